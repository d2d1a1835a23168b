"""A sender, a gateway's relay and two shards, joined in memory by links that fail at random."""

import random
from collections import deque

import msgspec
import pytest

from streamplg import wire
from streamplg.cluster.relay import Relay
from streamplg.node.routing import shard_of
from streamplg.node.sessions import Sessions
from streamplg.service.outbox import Outbox
from streamplg.service.ports import Address

SAMPLES = [b"sample/s%d\0%d" % (k % 5, k) for k in range(400)]


class Shard:
    """It journals when told to, and in a crash forgets the rest."""

    def __init__(self):
        self.inbox, self.full = deque(), False
        self.sessions, self.taken = self.safe = Sessions(), []

    def offer(self, frame):
        self.inbox.append(frame)
        return True

    def take(self):
        self.sessions, self.taken = self.sessions.copy(), list(self.taken)
        parcel = msgspec.msgpack.decode(wire.split(self.inbox.popleft())[2], type=wire.Parcel)
        receipt = self.sessions.unwrap("sender", parcel, self.taken.append)
        if self.full:
            receipt.error = "the disk is full"
        else:
            self.safe = self.sessions, self.taken
        return receipt

    def crash(self):
        (self.sessions, self.taken), self.full = self.safe, False
        self.inbox.clear()


@pytest.mark.parametrize("seed", range(30))
def test_each_sample_counts_once_and_in_order(seed):
    def new_relay():
        return Relay(shards, lambda _, receipt: receipts.append(receipt))

    rng, shards, wire_in, receipts = random.Random(seed), [Shard(), Shard()], deque(), deque()
    sender = Outbox("sender", lambda frame: not wire_in.append(frame))
    relay, unsent = new_relay(), deque(SAMPLES)
    for step in range(100_000):
        now, index, luck = 0.01 * step, rng.randrange(2), rng.random() if unsent else 1.0
        shard = shards[index]
        shard.full = bool(unsent) and (shard.full != (luck < 0.02))
        if unsent and rng.random() < 0.3:
            sender.put([unsent.popleft() for _ in range(min(len(unsent), 3))], now)
        if 0.02 < luck < 0.03:
            shard.crash()
            relay.go_back(index, now)
        elif 0.03 < luck < 0.04:
            relay = new_relay()
        elif 0.04 < luck < 0.08 and (queue := rng.choice([wire_in, receipts, shard.inbox])):
            queue.popleft()
        while wire_in and rng.random() < 0.7:
            parcel = msgspec.msgpack.decode(wire.split(wire_in.popleft())[2], type=wire.Parcel)
            relay.take("sender", parcel, Address((), b""), now, lambda _: True)
        while shard.inbox and rng.random() < 0.8:
            relay.hear(index, "sender", shard.take(), now)
        relay.tend(now)
        relay.send_receipts()
        while receipts and rng.random() < 0.7:
            sender.hear(receipts.popleft(), now)
        sender.pump(now)
        assert sender.journalled <= sum(len(each.safe[1]) for each in shards)
        if sender.is_empty and not unsent:
            break
    assert sender.journalled == len(SAMPLES)
    for index, shard in enumerate(shards):
        assert shard.safe[1] == [each for each in SAMPLES if shard_of(each[7:9], 2) == index]
