"""A node: frames and the time go in, and frames come out."""

import math
from collections.abc import Callable

import msgspec

from streamplg import wire
from streamplg.node.bulk import Bulk
from streamplg.node.changes import Changes
from streamplg.node.directory import Directory
from streamplg.node.events import Events
from streamplg.node.intake import Intake
from streamplg.node.loops import Loops
from streamplg.node.patrol import Patrol
from streamplg.node.refusals import Reason, Refusal, Refusals
from streamplg.node.sessions import Sessions
from streamplg.node.waiting import Waiting

_WAITING, _COMMANDS, _WATCHDOG, _PATROL = 1, 2, 4, 8

_decode_sample = msgspec.msgpack.Decoder(wire.Sample).decode


class Node:
    """Keeps each stream's state, and gives `emit` every frame that results.

    Set `directory.now`, `handle` the frames that wait, and then `tend`. The same calls give the
    same frames, bit for bit, which is what a journal and a recording rest on.
    """

    def __init__(self, emit: Callable[[bytes], object]) -> None:
        self.directory = directory = Directory()
        self.refusals, self.events = Refusals(), Events()
        self.loops = Loops(directory, self.events)
        self.intake = Intake(directory, self.events, self.refusals, self.loops.unsent)
        self.waiting = Waiting(directory, lambda frame: self.handle(frame, False))
        self.changes = Changes(directory, self.intake, self.waiting, self.loops, self.events)
        self.patrol = Patrol(directory, self.events, self.changes.retire)
        self.sessions = Sessions()
        self.epoch = math.nan  # the time of day at which the node's clock would have read 0
        self._bulk = Bulk(directory, self.intake, self.waiting, self.refusals)
        self._by_topic = directory.by_topic
        self.connect(emit)

    def connect(self, emit: Callable[[bytes], object]) -> None:
        """Send frames here from now on, and count from zero."""
        self.intake.emit = self.loops.emit = self.events.emit = emit
        self.messages = self.loops.commands = self.patrol.expired = 0
        self.events.raised.clear()
        self.refusals.clear()
        self.directory.clear_counters()

    def handle(self, frame: bytes, patient: bool = True) -> None:
        """Take one message. One that cannot be used is counted, and the node goes on.

        If `patient`, one that comes before its turn may wait.
        """
        topic, _, body = frame.partition(b"\0")
        try:
            stream = self._by_topic.get(topic)
            if stream is None:
                kind, name, _ = wire.split(topic)
                if kind != "sample":
                    return self._handle_other(kind, name, body, frame if patient else None)
                stream = self.intake.resized(name, _decode_sample(body))
            sample = _decode_sample(body)
            if not (stream.early or stream.pending):
                if self.intake.sample(stream, sample, patient) and not self.waiting.keeps(
                    stream, sample.seq, sample.t, sample.boot, frame
                ):  # a long hold, which is no gap
                    self.intake.sample(stream, sample, False)
            elif not patient:
                self.intake.sample(stream, sample, False)
            elif not self.waiting.keeps(stream, sample.seq, sample.t, sample.boot, frame):
                self.intake.sample(stream, sample, False)
                self.waiting.follow(stream)
        except Refusal as refusal:
            self.refusals.add(refusal)
        except wire.MALFORMED as error:
            self.refusals.add(Refusal(Reason.MALFORMED, f"{topic[:60]!r}: {error}"))
        return None

    def _handle_other(self, kind: str, name: str, body: bytes, frame: bytes | None) -> None:
        if kind == "series":
            self._bulk.series(name, body, frame)
        elif kind == "tick":
            self._bulk.tick(name, body, frame)
        elif kind == "action":
            action = msgspec.msgpack.decode(body, type=wire.Action)
            if action.seq is None and name in self.directory.streams:
                self.waiting.release(self.directory.streams[name])  # those were sent before it
            self.intake.action(name, action)
        else:
            raise Refusal(Reason.MALFORMED, f"{kind[:60]!r} is not a topic that a node takes")

    @property
    def due(self) -> float:
        """When `tend` next has something to look at."""
        return min(self.waiting.due, self.loops.due, self.patrol.due)

    def tend(self, repeat: int = 0) -> int:
        """Do the chores that are due, or else those of `repeat`. Return those that did anything."""
        now, done = self.directory.now, 0
        if (repeat & _WAITING if repeat else now >= self.waiting.due) and self.waiting.look(now):
            done |= _WAITING
        if self.loops.unsent:
            self.loops.flush(now)
            done |= _COMMANDS
        if (repeat & _WATCHDOG if repeat else now >= self.loops.due) and self.loops.look(now):
            done |= _WATCHDOG
        if (repeat & _PATROL if repeat else now >= self.patrol.due) and self.patrol.look(now):
            done |= _PATROL
        return done

    def resume(self, epoch: float) -> None:
        """Go on after a stop. If the time of day has gone back, the stop may have been long."""
        downtime, self.epoch = epoch - self.epoch, epoch
        self.loops.resume(self.directory.now, downtime if downtime >= 0 else math.inf)
