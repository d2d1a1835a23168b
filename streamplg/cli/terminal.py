"""Results on stdout, and logs and progress on stderr. Users' text stays text on both."""

import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def console(*, stderr: bool = False) -> "Console":
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(header: Sequence[str], rows: Iterable[Sequence[object]], labels: int = 1) -> "Table":
    """Return a table whose columns after the first `labels` hold numbers."""
    from rich import box
    from rich.table import Table

    result = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for index, title in enumerate(header):
        result.add_column(
            printable(title), justify="left" if index < labels else "right", overflow="fold"
        )
    for row in rows:
        result.add_row(*(f"{x:.4g}" if isinstance(x, float) else printable(str(x)) for x in row))
    return result


def start_logging() -> None:
    import logging

    import structlog

    # Its handler outlives a full disk or a closed pipe, where a print would end the node.
    logger = logging.Logger("streamplg")
    logger.addHandler(logging.StreamHandler(sys.stderr))
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper("iso"),
            structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty(), repr_native_str=True),
        ],
        logger_factory=lambda *_: logger,
    )
