import time

import numpy as np
import zmq

from streamplg import wire
from streamplg.dashboard.outputs import Outputs


def tick_answer(label, names):
    zeros, count = np.zeros(len(names)).tobytes(), len(names)
    packed = dict.fromkeys(("seq", "t", "mean", "std", "score", "y"), zeros)
    others = {"shape": [count, 1, 1], "boot": 1, "status": bytes(count), "u": b"", "streams": names}
    return wire.frame("tick-forecasts", label, packed | others)


def test_it_subscribes_to_no_more_than_it_needs():
    with zmq.Context() as context, context.socket(zmq.XPUB) as node:
        node.rcvtimeo, node.linger, topics = 10_000, 0, set()
        port = node.bind_to_random_port("tcp://127.0.0.1")

        def subscribed():
            outputs.greet()  # its subscription arrives after all earlier ones
            while not (change := node.recv()).startswith(b"\0hello/"):
                (topics.add if change[0] else topics.remove)(change[1:].decode().rstrip("\0"))
            return {topic for topic in topics if not topic.startswith("hello/")}

        with Outputs(f"tcp://127.0.0.1:{port}", None) as outputs:
            node.poll()
            assert subscribed() == {"event/"}
            outputs.follow("a")
            own = {"event/", "forecast/a", "forecasts/a", "command/a", "shadow/a"}
            assert subscribed() == own | {"tick-forecasts/"}
            node.send(tick_answer("east", ["b", "aa"]))
            node.send(tick_answer("west", ["c", "a"]))
            while not (messages := outputs.take(0.1)):
                time.sleep(0.01)
            assert [message["stream"] for message in messages] == ["a"]
            assert subscribed() == own | {"tick-forecasts/west"}
            outputs.drop("a")
            assert subscribed() == {"event/"}
