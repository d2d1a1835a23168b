"""Ray contacts outside addresses, so tests and benchmarks run it where there is only loopback."""

import contextlib
import os
import socket
import subprocess
import sys

from streamplg.cluster.local import private_home

# Its own process ids too, so that nothing outlives the command.
UNSHARE = [
    "unshare",
    *["-r"] * bool(os.geteuid()),
    "-n",
    "-p",
    "-f",
    "--mount-proc",
    "--kill-child",
]
# A lost machine is noticed in 2 s rather than 15.
HEALTH_CHECKS = {
    "health_check_initial_delay_ms": 0,
    "health_check_period_ms": 500,
    "health_check_timeout_ms": 1000,
    "health_check_failure_threshold": 3,
}


def is_isolated():
    return os.environ.get("STREAMPLG_ISOLATED") and [x for _, x in socket.if_nameindex()] == ["lo"]


def isolated(*arguments):
    """Return the command that runs Python with these arguments in a network of its own."""
    # The shell stays as process 1, which collects the children of killed processes.
    script = 'ip link set lo up && STREAMPLG_ISOLATED=1 "$@"; exit $?'
    return [*UNSHARE, "bash", "-c", script, "-", sys.executable, *arguments]


def isolate(module):
    """Run this module again in a network of its own, unless it is in one."""
    if not os.environ.get("STREAMPLG_ISOLATED"):
        sys.exit(subprocess.run(isolated("-m", module, *sys.argv[1:])).returncode)
    assert is_isolated()


@contextlib.contextmanager
def ray_cluster(workers):
    """Yield a head that runs no shard, with workers of two CPUs each."""
    assert is_isolated()
    with private_home():
        import ray
        from ray.cluster_utils import Cluster

        head = {"num_cpus": 0, "include_dashboard": False}
        cluster = Cluster(True, head_node_args=head | {"_system_config": HEALTH_CHECKS})
        try:
            for _ in range(workers):
                cluster.add_node(num_cpus=2)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
