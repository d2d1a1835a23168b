"""A state directory: crashes, damage, and a full disk."""

import contextlib
import os
import resource
import time

import pytest
import structlog.testing

from streamplg.errors import StorageError
from streamplg.node import Limits, Node, Setup, recipe
from streamplg.node.snapshot import Snapshot, restore
from streamplg.node.steps import Step
from streamplg.storage import chunks
from tests.models import heater
from tests.node.harness import frame
from tests.storage.feeds import Kept, untidy

STEPS = untidy(240)


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    kept = Kept(tmp_path_factory.mktemp("unbroken")).take(STEPS)
    kept.crash()
    return kept


def with_two_checkpoints(folder):
    kept = Kept(folder)
    for part in (STEPS[:50], STEPS[50:150]):
        kept.take(part).store.checkpoint()
    kept.take(STEPS[150:]).crash()
    return sorted(folder.glob("*.checkpoint")), sorted(folder.glob("*.journal"))


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[len(data) * 3 // 4] ^= 1
    path.write_bytes(data)


def test_crashes_and_checkpoints_at_any_step_change_no_state_and_no_output(tmp_path, unbroken):
    outputs = []
    for start in range(0, 240, 16):
        kept = Kept(tmp_path).take(STEPS[start : start + 9])
        if start % 3:
            kept.store.checkpoint()
        kept.take(STEPS[start + 9 : start + 16]).crash()
        outputs += kept.outputs
    assert (outputs, kept.rows()) == (unbroken.outputs, unbroken.rows())
    kinds = {each.split(b"\xa4kind")[1][1:7] for each in outputs if each.startswith(b"event/")}
    assert {b"silent", b"watchd", b"restar"} <= kinds
    assert len(list(tmp_path.glob("*.checkpoint"))) == 2


def test_the_last_forecasts_are_offered_again_but_no_command(tmp_path, unbroken):
    Kept(tmp_path).take(STEPS).crash()
    kept = Kept(tmp_path)
    kept.crash()
    sent = [each for each in unbroken.outputs if not each.startswith(b"command/")]
    assert 50 < len(kept.unsure) < len(sent) / 4
    assert kept.unsure == sent[-len(kept.unsure) :]


def test_a_snapshot_is_of_its_moment_while_the_node_goes_on(tmp_path, unbroken):
    kept = Kept(tmp_path).take(STEPS[:100])
    snapshot, then = Snapshot(kept.node), Kept(tmp_path / "then").take(STEPS[:100])
    kept.take(STEPS[100:]).crash()
    then.crash()
    assert kept.outputs == unbroken.outputs
    restore(node := Node(print), snapshot.head, snapshot.sheets())
    assert {name: s.values.tobytes() for name, s in node.directory.streams.items()} == then.rows()


@pytest.mark.parametrize(
    "harm", [flip_a_bit, lambda path: path.write_bytes(path.read_bytes()[:-9])]
)
def test_a_damaged_checkpoint_loses_nothing_and_is_set_aside(tmp_path, unbroken, harm):
    newest = with_two_checkpoints(tmp_path)[0][-1]
    harm(newest)
    kept = Kept(tmp_path)
    assert (kept.rows(), list(kept.damage), kept.store.failures) == (unbroken.rows(), [newest], 1)
    kept.store.checkpoint()
    kept.crash()
    assert (tmp_path / "archive" / f"damaged-{newest.name}").exists()


def test_a_damaged_journal_counts_up_to_the_damage(tmp_path, unbroken):
    journal = with_two_checkpoints(tmp_path)[1][-1]
    journal.write_bytes(journal.read_bytes() + chunks.chunk(STEPS)[:-1])
    kept = Kept(tmp_path)
    kept.crash()
    assert kept.rows() == unbroken.rows()
    assert "cut short" in kept.damage[journal]


def test_with_no_whole_checkpoint_the_node_refuses_to_start_and_touches_nothing(tmp_path):
    for path in with_two_checkpoints(tmp_path)[0]:
        flip_a_bit(path)
    before = {path: path.read_bytes() for path in tmp_path.glob("0*")}
    with pytest.raises(StorageError, match=r"damaged.*move it away"):
        Kept(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.glob("0*")} == before


def test_a_directory_in_use_or_of_a_later_version_is_refused(tmp_path, monkeypatch):
    kept = Kept(tmp_path)
    with pytest.raises(StorageError, match="another node"):
        Kept(tmp_path)
    kept.crash()
    monkeypatch.setattr(chunks, "VERSION", chunks.VERSION - 1)
    with pytest.raises(StorageError, match="upgrade streamplg"):
        Kept(tmp_path)


@contextlib.contextmanager
def full_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def settle(journal):
    journal.sync_within(0)
    while journal.synced < journal.steps:
        time.sleep(0.005)


@pytest.mark.parametrize("freed", [True, False])
def test_a_full_disk_keeps_the_last_good_state_and_the_node_goes_on(tmp_path, unbroken, freed):
    kept = Kept(tmp_path).take(STEPS[:100])
    good = kept.rows()
    settle(kept.store.journal)
    with full_disk():
        settle(kept.take(STEPS[100:200]).store.journal)
        kept.store.checkpoint()
        settle(kept.take(STEPS[200:]).store.journal)
    assert "File too large" in kept.store.error
    assert kept.outputs == unbroken.outputs
    if freed:
        kept.store.checkpoint()
        assert not kept.store.failing
    kept.crash()
    kept = Kept(tmp_path)
    kept.crash()
    assert (kept.rows(), kept.damage) == (unbroken.rows() if freed else good, {})


def test_the_archive_is_bounded_and_gives_the_newest_model(tmp_path):
    kept = Kept(tmp_path, Setup([recipe()], Limits(archive_mb=1)))
    for delay in range(30):
        kept.node.changes.load("b", kept.node.directory.rules[0].model_for(1, 1).to_json())
        kept.node.changes.load("a", heater(delay=delay % 3).to_json())
        kept.node.handle(frame("sample/a", y=21.0))
    assert kept.store.last_model("a") == heater(delay=1).to_json()
    with pytest.raises(StorageError, match="no earlier model"):
        kept.store.last_model("c")
    kept.crash()
    assert 2**19 < sum(path.stat().st_size for path in (tmp_path / "archive").iterdir()) <= 2**20


def test_other_files_in_the_directory_are_left_alone(tmp_path):
    names = ("notes.tmp", "work/draft.1.tmp", "archive/2019.csv", "archive/old/log.csv")
    for name in (*names, "0000000007.checkpoint.99.tmp", "archive/0000000001.archive.99.tmp"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(bytes(2**20))
    kept = Kept(tmp_path, Setup([recipe()], Limits(archive_mb=1)))
    for _ in range(2):
        kept.node.changes.load("a", heater().to_json())
    kept.crash()
    assert all((tmp_path / name).exists() for name in names)
    assert not list(tmp_path.glob("**/*.99.tmp"))


def test_a_journal_that_fails_the_moment_it_is_begun_is_not_taken_for_sound(tmp_path, monkeypatch):
    def switch_and_yield(path, follows):
        switch(path / "unwritable", follows)
        while not journal.failures:
            time.sleep(0.005)

    kept = Kept(tmp_path)
    journal, switch = kept.store.journal, kept.store.journal.switch
    monkeypatch.setattr(journal, "switch", switch_and_yield)
    kept.store.checkpoint()
    kept.crash()
    assert kept.store.error


def test_a_disk_that_stays_full_gathers_no_files_and_fills_no_memory(tmp_path):
    kept = Kept(tmp_path, Setup([recipe()], Limits(archive_mb=1)))
    file = kept.node.directory.rules[0].model_for(1, 1).to_json()
    with full_disk(), structlog.testing.capture_logs():
        for k in range(30):
            kept.node.changes.load("a", file)
            settle(kept.take([Step(k, [bytes(3000)])]).store.journal)
            kept.store.checkpoint()
        kept.crash()
    assert len(list(tmp_path.glob("*.journal"))) <= 3
    assert 0 < sum(len(each.sheets[0].rows) for each in kept.store._unwritten) <= 2**20


def test_a_recovered_journal_is_synced_before_its_steps_can_be_acknowledged(tmp_path, monkeypatch):
    Kept(tmp_path).take(STEPS[:9]).crash()
    [journal], synced = tmp_path.glob("*.journal"), set()
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.add(os.fstat(descriptor).st_ino))
    Kept(tmp_path).crash()
    assert journal.stat().st_ino in synced
