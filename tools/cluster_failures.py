"""Break a cluster under load: python -m tools.cluster_failures [ROUNDS]

Two shards run on a Ray of a head and two workers, with two gateways. The feed of `tools.kills` goes
in by one, and forecasts are heard at the other. All of them, and the final states, are compared
with those of a single node. A loop runs beside them, whose commands must never be stale.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import streamplg as sp
from streamplg.storage.shards import holder_of, layout_of
from tools import kills
from tools.isolation import isolate, ray_cluster
from tools.timing import print_table

TTL = 1.0
LOOP = f"""[[streams]]
match = "loop"
model = "heater.json"
control = {{setpoint = 50, limits = [0, 100], safe = 0, ttl = {TTL}}}
"""


class Gateway(kills.Node):
    verb = "cluster"


class Loop(threading.Thread):
    """A sensor at 50 Hz. It notes how old the sample behind each command is when that comes."""

    def __init__(self, endpoints):
        super().__init__(daemon=True)
        self._endpoints, self.ages, self.ending = endpoints, [], False
        self.start()

    def run(self):
        sent = []
        with (
            sp.Subscriber("loop", self._endpoints["publish"]) as results,
            sp.Publisher(self._endpoints["requests"]) as sensor,
        ):
            while not self.ending:
                sent.append(time.monotonic())
                sensor.sample("loop", 21.0)
                while message := results.receive(max(0.0, sent[-1] + 0.02 - time.monotonic())):
                    if message["type"] == "command" and message["u"] != [0.0]:
                        self.ages.append(time.monotonic() - sent[message["seq"] - 1])


class Troubles:
    def __init__(self, cluster, gateway):
        import ray

        ray.init(cluster.address, namespace="streamplg", log_to_driver=False, logging_level="error")
        self._ray, self._cluster, self._gateway, self.shard = ray, cluster, gateway, 0

    def _processes(self):
        """Return the shard's worker machine, and the ids of its processes, the actor first."""
        pid = self._ray.get(self._ray.get_actor(f"shard-{self.shard}-of-2").contact.remote()).pid
        parent = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        raylets = {n.all_processes["raylet"][0].process.pid: n for n in self._cluster.worker_nodes}
        children = Path(f"/proc/{parent}/task/{parent}/children").read_text().split()
        return raylets[parent], [pid, parent, *map(int, children)]

    def _signal(self, pids, number):
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)

    def _replace(self, worker):
        self._cluster.remove_node(worker, allow_graceful=False)
        self._cluster.add_node(num_cpus=2)

    def kill_an_actor(self):
        self._signal(self._processes()[1][:1], signal.SIGKILL)
        yield

    def kill_a_worker(self):
        worker, pids = self._processes()
        self._signal(pids, signal.SIGKILL)
        yield
        self._replace(worker)

    def freeze_and_thaw_a_worker(self):
        worker, pids = self._processes()
        self._signal(pids, signal.SIGSTOP)
        yield
        self._signal(pids[:1], signal.SIGCONT)  # the actor first, so that no raylet ends it for us
        time.sleep(1)
        self._signal(pids, signal.SIGCONT)
        self._replace(worker)

    def restart_a_gateway(self):
        self._gateway.end()
        self._gateway.start()
        yield


NAMES = ["kill_an_actor", "kill_a_worker", "freeze_and_thaw_a_worker", "restart_a_gateway"]


def trial(folder, rounds):
    def caught_up(listener):
        """Wait until each stream has a forecast for a sample that is sent from now on."""
        wanted, deadline = listener.round + 1, time.monotonic() + 60
        while min(listener.newest.get(name, -1) for name in kills.EACH_ROUND) < wanted:
            assert time.monotonic() < deadline, "the streams have not come back"
            time.sleep(0.01)

    def trouble(listener):
        for troubles.shard in (k % 2 for k in range(rounds)):
            for name in NAMES:
                caught_up(listener)
                time.sleep(0.5)
                start = time.monotonic()
                for _ in getattr(troubles, name)():
                    caught_up(listener)
                    seconds[name].append(time.monotonic() - start)

    seconds, options = {name: [] for name in NAMES}, kills.configured(folder / "broken", LOOP)
    with ray_cluster(workers=2) as cluster, contextlib.ExitStack() as stack:
        first = Gateway([*options, "--ray", cluster.address, "--shards", "2"])
        stack.callback(first.end)
        second = Gateway([*options, "--ray", cluster.address, "--join"])
        stack.callback(second.end)
        troubles, loop = Troubles(cluster, first), Loop(second.endpoints)
        listener, fed = kills.fed(
            second.endpoints | {"requests": first.endpoints["requests"]}, trouble
        )
        loop.ending = True
        loop.join()
        listener.finish()
        stop = [sys.executable, "-m", "streamplg", "cluster", "--stop", "--ray", cluster.address]
        subprocess.run(stop, check=True, stdout=subprocess.DEVNULL)
        assert second.process.wait(60) == 1  # with no shards, a gateway ends
    states = kills.states(*map(holder_of, layout_of(folder / "broken" / "state")))
    del states["loop"]
    result = kills.compared(listener, states, folder / "calm", fed)
    return {"seconds": seconds, "oldest": max(loop.ages), **result._asdict()}


if __name__ == "__main__":
    isolate("tools.cluster_failures")
    with tempfile.TemporaryDirectory() as scratch:
        found = trial(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else 2)
    rows = [
        (name.replace("_", " "), f"{max(times):.1f} s")
        for name, times in found.pop("seconds").items()
    ]
    print_table(["trouble", "until all streams have caught up, at worst"], rows)
    print(json.dumps(found))
