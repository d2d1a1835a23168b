"""JSON lines from a file or a pipe, into a node."""

import os
import select
import time
from threading import Event

from streamplg.bridges.feeder import Feeder
from streamplg.bridges.payloads import MAX_PAYLOAD, Reader
from streamplg.errors import DataError

_CHUNK = 2**16  # bytes


def forward_lines(
    descriptor: int, reader: Reader, stream: str | None, feeder: Feeder, stop: Event
) -> None:
    """Send each line as a sample, until the input ends. While the node is away, the pipe waits."""
    number, rest, ended = 0, b"", False
    while not (ended or stop.is_set()):
        if feeder.full:
            time.sleep(0.01)
        elif select.select([descriptor], [], [], feeder.patience)[0]:
            chunk = os.read(descriptor, _CHUNK)
            ended = not chunk
            *lines, rest = (rest + (chunk or b"\n")).split(b"\n")
            rest = rest[: MAX_PAYLOAD + 1]  # enough to be refused as too long
            for line in lines:
                number += 1
                if line and not line.isspace():
                    try:
                        feeder.add(reader.read(line, stream))
                    except DataError as error:
                        text = line[:80].decode(errors="replace")
                        feeder.tally.trouble("bad", line=number, cause=str(error), text=text)
        feeder.deliver()
    while not (feeder.finish(1.0) or stop.is_set()):
        pass
