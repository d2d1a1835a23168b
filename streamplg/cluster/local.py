"""Joining a Ray cluster, or starting one that only this machine can reach."""

import contextlib
import logging
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path

from streamplg.errors import ConfigError, LinkError

# Ray would otherwise report its use, look for a cloud's metadata, and ask the network for this
# machine's address. The last setting also keeps its servers on loopback.
PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@contextlib.contextmanager
def private_home() -> Iterator[None]:
    """Set up this process, before it imports Ray, so that a Ray that it starts tells nobody."""
    # Ray's sockets go there, and their paths must be short.
    with tempfile.TemporaryDirectory(prefix="ray-", dir="/tmp") as home:
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))  # compiled kernels
        os.environ.setdefault("XDG_STATE_HOME", str(Path.home() / ".local" / "state"))
        os.environ.update(PRIVATE, HOME=home, RAY_TMPDIR=home)
        yield


@contextlib.contextmanager
def on_ray(address: str | None, namespace: str, cpus: int) -> Iterator[None]:
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # or a late call would start another Ray
    with contextlib.ExitStack() as stack:
        if not address:
            stack.enter_context(private_home())
        try:
            import ray
            from ray.cluster_utils import Cluster
        except ImportError:
            raise ConfigError("a cluster needs Ray: install streamplg's extra `cluster`") from None
        if not address:
            head = {"num_cpus": cpus, "include_dashboard": False}
            cluster = Cluster(initialize_head=True, head_node_args=head)
            stack.callback(cluster.shutdown)
            address = cluster.address
        try:
            ray.init(address, namespace=namespace, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError) as error:
            raise LinkError(f"cannot join Ray at {address}: {str(error).splitlines()[0]}") from None
        stack.callback(ray.shutdown)
        yield
