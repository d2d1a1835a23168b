"""The controlled streams: sending their commands, and their watchdog."""

import contextlib
import math
from collections.abc import Callable, Iterator

from streamplg import wire
from streamplg.node.directory import Directory
from streamplg.node.events import Events
from streamplg.node.stream import Stream


class Loops:
    """A command waits here until the node has caught up, so only a stream's newest goes out."""

    emit: Callable[[bytes], object]

    def __init__(self, directory: Directory, events: Events) -> None:
        self._directory, self._events = directory, events
        self.unsent: dict[Stream, None] = {}  # streams with a command that has not gone out
        self.commands = 0
        self.faults: dict[Stream, str] = {}
        self.deadlines: dict[Stream, float] = {}
        self.period = self.due = math.inf  # seconds between looks at the deadlines, and the next

    def adjust(self) -> None:
        """Follow a change of the directory's rules."""
        directory = self._directory
        for known in (self.unsent, self.faults, self.deadlines):
            for stream in [stream for stream in known if stream not in directory.controlled]:
                del known[stream]
        ttls = [rule.ttl for rule in directory.rules if rule.controller]
        self.period, self.due = min(ttls, default=math.inf) / 4, -math.inf

    def flush(self, now: float) -> None:
        for stream in self.unsent:
            self.deadlines[stream] = now + stream.table.rule.ttl
            self.send(stream)
        self.unsent.clear()

    @contextlib.contextmanager
    def delayed(self, age: float) -> Iterator[None]:
        """Send no command for samples so old that one sent in time would have expired."""
        earlier = dict(self.unsent)
        self.unsent.clear()
        yield
        for stream in [stream for stream in self.unsent if stream.table.rule.ttl < age]:
            del self.unsent[stream]
            earlier.pop(stream, None)
        self.unsent.update(earlier)

    def look(self, now: float) -> bool:
        """Send the safe action for each stream that has fallen silent."""
        self.due, acted = now + self.period, False
        for stream in self._directory.controlled:
            ttl = stream.table.rule.ttl
            if stream not in self.deadlines:
                self.deadlines[stream], acted = now + ttl, True
            elif now >= self.deadlines[stream]:
                self.deadlines[stream], acted = now + ttl / 2, True  # before this one expires
                stream.helm.trip()
                self.send(stream)
        return acted

    def resume(self, now: float, downtime: float) -> None:
        """The node was down. Its commands went on expiring, and those unsent are stale."""
        self.unsent.clear()
        for stream in self.deadlines:
            self.deadlines[stream] -= downtime
        self.look(now)

    def send(self, stream: Stream) -> None:
        helm = stream.helm
        command = wire.Command(helm.command.tolist(), stream.next_seq, stream.table.rule.ttl)
        if helm.mode == "shadow":
            self.emit(wire.frame("shadow", stream.name, command))
        else:
            self.emit(wire.frame("command", stream.name, command))
            helm.sent()
            self.commands += 1
        fault = helm.fault
        if fault != self.faults.get(stream):
            if fault:
                self.faults[stream], message = fault, f"The action is the safe one: {fault}."
            else:
                del self.faults[stream]
                message = "Usable observations have come again."
            self._events.send(stream, "watchdog", message, bool(fault))
