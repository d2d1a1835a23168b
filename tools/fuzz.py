"""Bad frames beside good streams, under a memory cap: python -m tools.fuzz [FRAMES] [SEED]

First, four real nodes on loopback each get a fiftieth as many: on either socket, with keys and
without. Then a node in memory gets them all, with atheris steering by the lines that they reach.
"""

import contextlib
import os
import resource
import signal
import sys
import tempfile
import time
import warnings
from pathlib import Path

import atheris
import zmq

# These come before atheris rewrites modules: numba could not compile the result.
import streamplg.control
import streamplg.kernels.streams
import streamplg.loading

with atheris.instrument_imports(include=["streamplg"]):
    import streamplg as sp
    from streamplg import wire
    from streamplg.node import Node
    from streamplg.service.client import request
    from streamplg.service.keys import make_keys
    from streamplg.service.sockets import open_socket, waiting
    from streamplg.storage.recording import replay
    from streamplg.storage.recovery import recover
    from tests.processes import PATIENCE, metrics, serving
    from tools import junk

HEADROOM = 2**29  # bytes of address space, over what a node has when it is ready
MOST_SECONDS = 2.0  # of CPU for one frame; tuning a loop for a new model takes the longest
CHECK_EVERY, CHECKED = 20_000, 2000  # frames, and how many of them are repeated from a snapshot
STEERED = 4  # one frame in so many; the rest keep the streams going
ROUND = 100  # bad frames on a socket between the good ones
SECURITY = """
[security]
key = "node.key_secret"
clients = [
    {key = "sensor.key", feed = ["*-good"], watch = true},
    {key = "junk.key", feed = ["*[0-9]"], operate = true},
]
"""


def megabytes(field, pid="self"):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) / 1024


def cap_memory(pid):
    cap = int(megabytes("VmSize", pid) * 2**20) + HEADROOM
    resource.prlimit(pid, resource.RLIMIT_AS, (cap, cap))


def configured(folder, keyed):
    """Return a node's options, and the keys of a sensor and of a sender of junk, who operates."""
    # Real time is not the calm node's, so no watchdog must come near the good loop.
    own = junk.CONFIG.split("\n\n")[0].replace("loop*", "loop-good").replace("0.5", "1e6")
    config, keys = junk.written(folder, own + junk.CONFIG + SECURITY * keyed), [None, None]
    if keyed:
        node, *pairs = (make_keys(folder, name) for name in ("node", "sensor", "junk"))
        keys = [sp.Keys(secret, node[0]) for _, secret in pairs]
    stores = ["--state-dir", folder / "state", "--record", folder / "recording"]
    return ["--config", config, *stores], keys


def good_forecasts(frames):
    return [frame for frame in frames if junk.is_good(frame) and frame.startswith(b"forecast/")]


def on_sockets(folder, count, seed, socket_name, keyed):
    options, (good_keys, bad_keys) = configured(folder, keyed)
    source, heard, expected = junk.Junk(seed), [], []
    (calm := Node(expected.append)).changes.set_up(junk.setup(), live=False)
    with contextlib.ExitStack() as stack:
        log = stack.enter_context((folder / "log").open("w"))
        node, context = stack.enter_context(serving(*options, log=log)), zmq.Context()
        stack.callback(context.destroy, 0)

        def connect(kind, endpoint, keys, **more):
            more |= {"rcvtimeo": 1000 * PATIENCE, "rcvhwm": 0, "sndhwm": 0}
            more |= keys.options if keys else {}
            stack.callback(
                (socket := open_socket(context, kind, endpoint, bind=False, **more)).close
            )
            return socket

        outputs = connect(zmq.SUB, node.publish, good_keys, subscribe=b"")
        outputs.subscribe(b"hello/fuzz\0")
        good = connect(zmq.DEALER, node.requests, good_keys)
        if socket_name == "listen":
            (bad := connect(zmq.XPUB, node.listen, bad_keys)).recv()
        else:
            bad = connect(zmq.DEALER, node.requests, bad_keys)
        while not outputs.recv().startswith(b"hello/"):
            pass
        for seq in range(-10, count // ROUND):
            if seq == 0:  # all its threads have run by now
                cap_memory(node.pid)
            for k in range(ROUND * (seq >= 0)):
                bad.send(source.frame(), zmq.SNDMORE * (k % 25 == 7))
            for frame in junk.good_frames(seq):
                good.send(frame)
                calm.handle(frame)
            calm.tend()
            for _ in junk.GOOD:
                assert b"error" not in good.recv()
            heard += waiting(outputs, 10**6)
            list(waiting(bad, 10**6))
            if seq % 50 == 0:
                metrics(node)
        time.sleep(1.0)
        status = request("status", endpoint=node.requests, keys=good_keys)
        peak = megabytes("VmHWM", node.pid)
        node.send_signal(signal.SIGTERM)
        assert node.wait(PATIENCE) == 0, (folder / "log").read_text()
        while outputs.poll(300):
            heard.append(outputs.recv())
    assert good_forecasts(heard) == good_forecasts(expected)
    replayed = []
    again = replay(folder / "recording", replayed.append)
    assert replayed == heard
    kept = recover(folder / "state", print).node
    again.directory.now = kept.directory.now  # its clock ran on after the last step
    assert junk.contents(again) == junk.contents(kept)
    print(
        f"{socket_name}, {'with' if keyed else 'no'} keys: {count:,} frames, "
        f"{sum(status['refusals'].values()):,} refusals, {len(heard):,} outputs, {peak:.0f} MB",
        flush=True,
    )


def in_memory(count, seed):
    def steered(data):
        take(data)
        for _ in range(STEERED - 1):
            take(b"")

    def take(data):
        if trial.frames % CHECK_EVERY == 0:
            trial.remember()
        trial.take(data)
        if trial.frames % CHECK_EVERY == CHECKED:
            trial.check_replay()
        assert trial.slowest[0] < MOST_SECONDS, trial.slowest
        assert trial.node.directory.bytes < 2 * junk.MEMORY_MB * 2**20
        if trial.frames % (count // 10) == 0:
            print(f"{trial.frames:>9,} frames: {megabytes('VmRSS'):.0f} MB", flush=True)
        if trial.frames == count:
            seconds, frame = trial.slowest
            refusals = {reason.value: n for reason, n in trial.node.refusals.counts.items()}
            print(f"refusals: {refusals}\nslowest: {seconds:.2f} s for {wire.split(frame)[:2]}")
            print(f"no crash and no difference, in {time.process_time() - start:.0f} s of CPU")
            sys.stdout.flush()
            os._exit(0)  # atheris never returns

    warnings.simplefilter("ignore")  # of setpoints that a spoiled model cannot reach
    trial, start = junk.Trial(seed), time.process_time()
    cap_memory(os.getpid())
    flags = f"-seed={seed + 1} -max_len=160 -verbosity=0 -artifact_prefix={tempfile.gettempdir()}/"
    atheris.Setup([sys.argv[0], *flags.split()], steered)
    atheris.Fuzz()


if __name__ == "__main__":
    frames = int(sys.argv[1]) if sys.argv[1:] else 1_000_000
    first_seed = int(sys.argv[2]) if sys.argv[2:] else 0
    for index in range(4):
        with tempfile.TemporaryDirectory() as scratch:
            name = ("listen", "requests")[index % 2]
            on_sockets(Path(scratch), frames // 50, first_seed + index, name, keyed=index >= 2)
    in_memory(frames, first_seed)
