"""The bridges as a user would write them by hand: no checks, and no word from the node."""

import json
import sys
from datetime import datetime

import msgpack
import zmq
from paho.mqtt import client as paho


def sender(endpoint, picking):
    node = zmq.Context.instance().socket(zmq.XPUB)
    node.xpub_nodrop = 1
    node.connect(endpoint)
    node.recv()

    def number(stream, payload):
        node.send(f"sample/{stream}\0".encode() + msgpack.packb({"y": float(payload)}))

    def fields(stream, payload):
        reading = json.loads(payload)
        y = [reading["env"]["temp"], reading["env"]["rh"]]
        t = datetime.fromisoformat(reading["at"]).timestamp()
        node.send(f"sample/{stream}\0".encode() + msgpack.packb({"y": y, "t": t}))

    return fields if picking == "objects" else number


def from_json(endpoint, stream, picking):
    send = sender(endpoint, picking)
    for line in sys.stdin:
        send(stream, line)


def from_mqtt(endpoint, stream, picking, port):
    send, client = sender(endpoint, picking), paho.Client(paho.CallbackAPIVersion.VERSION2)
    client.on_message = lambda _, __, message: send(message.topic, message.payload)
    client.on_subscribe = lambda *_: print("subscribed", file=sys.stderr)
    client.connect("127.0.0.1", int(port))
    client.subscribe(stream, 1)
    client.loop_forever()


def to_mqtt(endpoint, stream, port):
    node, client = zmq.Context().socket(zmq.SUB), paho.Client(paho.CallbackAPIVersion.VERSION2)
    node.connect(endpoint)
    node.subscribe(f"forecast/{stream}\0")
    client.connect("127.0.0.1", int(port))
    client.loop_start()
    print("Watching", file=sys.stderr)
    while True:
        topic, _, body = node.recv().partition(b"\0")
        client.publish(f"streamplg/{topic.decode()}", json.dumps(msgpack.unpackb(body)))


if __name__ == "__main__":
    globals()[sys.argv[1].replace("-", "_")](*sys.argv[2:])
