"""Progress bars, on stderr and only where a person watches it."""

from collections.abc import Iterator, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

Item = TypeVar("Item")


def tracked(items: Sequence[Item], label: str, show: bool = True) -> Iterator[Item]:
    console = Console(stderr=True)
    disable = not (show and console.is_terminal)
    yield from track(items, label, console=console, transient=True, disable=disable)
