"""The options that say how to read a log, stated once for every command that reads one."""

import re
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import msgspec
from typer import Option

from streamplg.cli.option_groups import shown_warnings, takes
from streamplg.errors import DataError

if TYPE_CHECKING:
    from streamplg.records import Record, Signals

Columns = list[str] | None
# Where a message of `read_log` names the option that settles it.
_OPTION = re.compile(
    r"(?<=set )(decimal|dt|encoding|time_format|time)\b|(?<= in )missing\b|(?<=larger )dt\b"
)


def _with_flags(message: str) -> str:
    return _OPTION.sub(lambda found: "--" + found[0].replace("_", "-"), message)


def _column(*flags: str, help: str) -> Any:
    return Option(*flags, metavar="COLUMN", help=help)


@dataclass
class LogOptions:
    observations: Annotated[
        Columns, _column("-y", help="An observation: a name, or a position from 1. Repeatable.")
    ] = None
    actions: Annotated[Columns, _column("-u", help="An action. Repeatable.")] = None
    time: Annotated[
        Columns, _column(help="The time; twice for a date and a time; '' for none.")
    ] = None
    dt: Annotated[float | None, Option(help="Seconds between ticks.")] = None
    missing: Annotated[
        list[str] | None, Option(help="A value that stands for no reading. Repeatable.")
    ] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, '.' or ','.")] = None
    time_format: Annotated[
        str | None, Option(help="A strptime pattern, or the time's unit, such as ms.")
    ] = None
    encoding: Annotated[str | None, Option(help="The text encoding, if not UTF-8.")] = None

    def read(self, path: Path, model: "Signals | None" = None) -> "Record":
        """Read a log. What no option says is as it was for the model's own logs."""
        from streamplg.logs import read_log

        given = {name: value for name, value in asdict(self).items() if value not in (None, [])}
        options: dict[str, Any] = {}
        if model is not None:
            options = msgspec.structs.asdict(model.reading) if model.reading else {}
            options |= {"observations": model.observations, "actions": model.actions}
        if self.time:  # another column need not be spelled like the model's
            options.pop("time_format", None)
        options |= given
        if "observations" not in options:
            raise DataError("name at least one observation with -y COLUMN")
        options["time"] = list(filter(None, options.get("time", ())))
        try:
            with shown_warnings(lambda message: f"{path}: {_with_flags(message)}"):
                return read_log(path, **options)
        except DataError as error:
            message = _with_flags(str(error))
            if not self.time and any(f"no column {t!r}" in message for t in options["time"]):
                message += "; set --time COLUMN, or leave out time for one tick a row"
            raise DataError(message.replace("leave out time", "set --time ''")) from None


reads_logs = takes(LogOptions, "log")
