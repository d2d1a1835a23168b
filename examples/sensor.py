"""A sensor that needs only pyzmq and msgpack: python sensor.py tcp://127.0.0.1:5555"""

import math
import sys
import time

import msgpack
import zmq

with zmq.Context() as context, context.socket(zmq.XPUB) as node:
    node.connect(sys.argv[1])
    node.recv()  # the node's subscription; anything sent before it would be dropped
    for seq in range(100):
        node.send(b"sample/wave\0" + msgpack.packb({"y": math.sin(seq / 5), "seq": seq}))
        time.sleep(0.01)
