"""Carrying streams between any numbers of shards, and taking a shard over."""

import pytest
from msgspec.structs import replace

import streamplg as sp
from streamplg import wire
from streamplg.kernels.clock import CLOCK
from streamplg.node.requests import answer
from streamplg.node.routing import Router, shard_of
from streamplg.node.rules import Rule
from streamplg.node.steps import Step
from streamplg.storage.shards import holder_of, spread, take_over
from tests.node.harness import frame, packed
from tests.storage.feeds import SETUP, Kept, untidy
from tests.storage.test_store import settle

NAMES = [f"fixed{k}" for k in range(20)]


def opened(root, count):
    """Return the nodes of so many shards, or for 0 the single node."""
    if not count:
        return [Kept(root)]
    return [
        Kept(take_over(folder), replace(SETUP, shard=(k, count)))
        for k, folder in enumerate(spread(root, SETUP, count))
    ]


def closed(nodes):
    for kept in nodes:
        kept.crash()
    return {name: row[8 * CLOCK :] for kept in nodes for name, row in kept.rows().items()}


def test_the_hash_is_fixed_and_even():
    assert [shard_of(name, 1000) for name in (b"", b"oven/1", b"oven/2")] == [0, 927, 6]
    homes = [shard_of(b"sensor-%d" % k, 8) for k in range(8000)]
    assert all(900 < homes.count(shard) < 1100 for shard in range(8))


def test_every_stream_and_archive_is_carried_through_any_numbers_of_shards(tmp_path):
    [kept] = opened(tmp_path, 0)
    kept.take(untidy(120))
    for stream in list(kept.node.waiting.streams):
        kept.take([Step(kept.node.directory.now + 0.11)])
        assert not stream.early
    earlier, rows = kept.store.last_model("fixed1"), closed([kept])
    for count in (3, 3, 2, 5, 1, 0):
        nodes = opened(tmp_path, count)
        for name in rows:
            holders = [k for k, each in enumerate(nodes) if name in each.node.directory.streams]
            assert holders == [shard_of(name.encode(), len(nodes))]
        home, fixed = (nodes[shard_of(name, len(nodes))] for name in (b"fixed1", b"fixed"))
        assert home.store.last_model("fixed1") == earlier
        assert list(home.node.directory.pinned) == ["fixed1"]
        assert [seq for seq, _ in fixed.node.directory.streams["fixed"].pending] in ([], [119])
        assert closed(nodes) == rows
    assert not list(tmp_path.glob("*layout*"))


@pytest.mark.parametrize("counts", [(3,), (0,), (5, 4)])
def test_parcels_that_only_some_shards_had_taken_count_once_after_a_change(tmp_path, counts):
    def send(nodes, number, only=None):
        tick = frame("tick/all", streams=NAMES, y=packed([21 + number / 99] * 20))
        for shard, part in Router(len(nodes)).parts(tick):
            if only in (None, shard):
                parcel = wire.Parcel(number, number - 1, 0, [part])
                nodes[shard].take([Step(0.0, (), [wire.frame("parcel", "sender", parcel)])])

    nodes = opened(tmp_path, 2)
    for number, only in [(1, None), (2, 1), (3, 1)]:
        send(nodes, number, only)
    for count in counts:
        closed(nodes)
        nodes = opened(tmp_path, count)
    for number in range(1, 6):
        send(nodes, number)
    closed(nodes)
    streams = [
        s for kept in nodes for s in kept.node.directory.streams.values() if s.name != "loop"
    ]
    assert [stream.samples for stream in streams] == [5] * 20


def test_a_replaced_holder_can_store_and_acknowledge_nothing_more(tmp_path):
    steps, [old] = untidy(60), opened(tmp_path, 1)
    settle(old.take(steps[:30]).store.journal)
    rows, shard = old.rows(), old.store.folder.parent
    own = take_over(shard)
    settle(old.take(steps[30:]).store.journal)
    assert old.store.error
    old.store.checkpoint()
    old.crash()
    assert (holder_of(shard), list(shard.iterdir())) == (own, [own])
    new = Kept(own)
    new.crash()
    assert new.rows() == rows


def test_stored_learning_keeps_its_own_model_when_a_release_designs_another(tmp_path, monkeypatch):
    def model_of_a(nodes):
        home = nodes[shard_of(b"a", len(nodes))].node
        closed(nodes)
        return answer(home, frame("model/a"))["file"]

    [kept] = opened(tmp_path, 0)
    kept.take([Step(0.0, [frame("series/a", ticks=99, y=packed([k % 7 for k in range(99)]))])])
    learned = model_of_a([kept])
    monkeypatch.setattr(Rule, "model_for", lambda rule, p, l: rule.model or sp.PSIM(p, l))
    assert [model_of_a(opened(tmp_path, count)) for count in (0, 2, 0)] == [learned] * 3
