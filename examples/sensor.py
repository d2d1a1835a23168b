"""A sensor that needs only pyzmq and msgpack: python sensor.py tcp://127.0.0.1:5555"""

import sys
import time

import msgpack
import zmq

with zmq.Context() as context, context.socket(zmq.XPUB) as node:
    node.connect(sys.argv[1])
    node.recv()  # the node's subscription; anything sent before it would be dropped
    for seq in range(100):
        node.send(b"sample/wave\0" + msgpack.packb({"y": 20.5 + seq % 8, "seq": seq}))
        time.sleep(0.01)
