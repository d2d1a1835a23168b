"""The controlled streams: sending their commands, and their watchdog."""

import math
from collections.abc import Callable

from streamplg import wire
from streamplg.node.directory import Directory, Stream


class Loops:
    """A command waits here until the node has caught up, so only a stream's newest goes out."""

    def __init__(self, directory: Directory, emit: Callable[[bytes], object]) -> None:
        self._directory, self._emit = directory, emit
        self.due: dict[Stream, None] = {}  # streams with a command that has not gone out
        self.commands = 0
        self.faults: dict[Stream, str] = {}
        self._deadlines: dict[Stream, float] = {}
        ttls = [rule.ttl for rule in directory.rules if rule.controller]
        self.period = min(ttls, default=math.inf) / 4  # seconds between looks at the deadlines
        self._next_look = -math.inf

    def flush(self, now: float) -> None:
        """Send the waiting commands, and the safe action for each stream that has fallen silent."""
        for stream in self.due:
            self._deadlines[stream] = now + stream.table.rule.ttl
            self.send(stream)
        self.due.clear()
        if now >= self._next_look:
            self._next_look = now + self.period
            for stream in self._directory.controlled:
                ttl = stream.table.rule.ttl
                if now >= self._deadlines.setdefault(stream, now + ttl):
                    self._deadlines[stream] = now + ttl / 2  # before this one expires
                    stream.helm.trip()
                    self.send(stream)

    def send(self, stream: Stream) -> None:
        helm, seq = stream.helm, stream.next_seq
        command = wire.Command(helm.command.tolist(), seq, stream.table.rule.ttl)
        if helm.mode == "shadow":
            self._emit(wire.frame("shadow", stream.name, command))
        else:
            self._emit(wire.frame("command", stream.name, command))
            helm.sent()
            self.commands += 1
        fault = helm.fault
        if fault != self.faults.get(stream):
            if fault:
                self.faults[stream], message = fault, f"The action is the safe one: {fault}."
            else:
                del self.faults[stream]
                message = "Usable observations have come again."
            event = wire.Event("watchdog", bool(fault), seq - 1, message)
            self._emit(wire.frame("event", stream.name, event))
