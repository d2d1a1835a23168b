"""The nodes that users write by hand: python -m tools.peers.nodes filterpy|numpy|echo"""

import json
import sys

import filterpy.kalman
import msgpack
import numpy as np
import scipy.linalg
import zmq

from tests.oracles import plants

PLANT = plants.random_plant(np.random.default_rng(0), 4, 1, 1)
A, B, H, Q, R, X0, P0 = PLANT.values()
HORIZON = 10


def filterpy_stream():
    f = filterpy.kalman.KalmanFilter(4, 1, 1)
    f.F, f.B, f.H, f.Q, f.R, f.x, f.P = A, B, H, Q, R, X0.copy(), P0.copy()

    def step(y, u):
        u = np.array([u])
        f.update(y)
        f.predict(u)
        x, P, mean, std = f.x, f.P, [], []
        for _ in range(HORIZON):
            mean.append((H @ x).tolist())
            std.append(np.sqrt(np.diag(H @ P @ H.T + R)).tolist())
            x, P = A @ x + B @ u, A @ P @ A.T + Q
        return mean, std

    return step


def numpy_stream():
    """A fixed gain, with the update and the forecasts folded into one matrix. It takes no gaps."""
    P = scipy.linalg.solve_discrete_are(A.T, H.T, Q, R)
    gain = A @ P @ H.T / (H @ P @ H.T + R)
    rows = [ahead := np.hstack([A - gain @ H, gain, B])]
    std = []
    for _ in range(HORIZON):
        rows.append(H @ ahead)
        std.append(np.sqrt(np.diag(H @ P @ H.T + R)).tolist())
        ahead, P = A @ ahead + np.pad(B, ((0, 0), (5, 0))), A @ P @ A.T + Q
    matrix, vector = np.vstack(rows), np.r_[X0, 0.0, 0.0]

    def step(y, u):
        vector[4], vector[5] = y, u
        out = matrix.dot(vector)
        vector[:4] = out[:4]
        return out[4:, None].tolist(), std

    return step


def serve(kind):
    context = zmq.Context()
    samples, outputs = context.socket(zmq.SUB), context.socket(zmq.PUB)
    samples.subscribe(b"")
    outputs.sndhwm = 0
    endpoints = {}
    for name, socket in (("listen", samples), ("publish", outputs)):
        socket.bind("tcp://127.0.0.1:*")
        endpoints[name] = socket.last_endpoint.decode()
    print(json.dumps(endpoints), flush=True)
    while kind == "echo":
        outputs.send(samples.recv())
    new_stream = {"filterpy": filterpy_stream, "numpy": numpy_stream}[kind]
    streams, pack = {}, msgpack.Packer().pack
    while True:
        topic, _, body = samples.recv().partition(b"\0")
        if topic not in streams:
            streams[topic] = new_stream(), topic.replace(b"sample", b"forecast", 1) + b"\0"
        sample, (step, reply) = msgpack.unpackb(body), streams[topic]
        mean, std = step(sample["y"], sample["u"])
        outputs.send(reply + pack({"seq": sample.get("seq"), "mean": mean, "std": std}))


if __name__ == "__main__":
    serve(sys.argv[1])
