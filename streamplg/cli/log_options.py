"""The options that say how to read a log, stated once for every command that reads one."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from streamplg.errors import DataError

if TYPE_CHECKING:
    from streamplg.records import Record, Signals

Columns = list[str] | None


def _column(*flags: str, help: str) -> Any:
    return Option(*flags, metavar="COLUMN", help=help)


@dataclass
class LogOptions:
    observations: Annotated[
        Columns, _column("-y", help="An observation: a name, or a position from 1. Repeatable.")
    ] = None
    actions: Annotated[Columns, _column("-u", help="An action. Repeatable.")] = None
    time: Annotated[Columns, _column(help="The time; twice for a date and a time.")] = None
    dt: Annotated[float | None, Option(help="Seconds between ticks.")] = None
    missing: Annotated[
        list[str] | None, Option(help="A value that stands for no reading. Repeatable.")
    ] = None
    decimal: Annotated[str | None, Option(help="The decimal mark, '.' or ','.")] = None
    time_format: Annotated[
        str | None, Option(help="A strptime pattern, or the time's unit, such as ms.")
    ] = None
    encoding: Annotated[str, Option(help="The text encoding.")] = "utf-8"

    def read(self, path: Path, model: "Signals | None" = None) -> "Record":
        """Read a log. Columns that no option names are those that the model was fitted on."""
        from streamplg.logs import read_log

        options = asdict(self)
        if model is not None:
            options["observations"] = self.observations or model.observations
            options["actions"] = self.actions or model.actions
        if not options["observations"]:
            raise DataError("name at least one observation with -y COLUMN")
        return read_log(path, **options)


def reads_logs(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the fields of `LogOptions` as options, and pass them to it as `log`."""
    shared = inspect.signature(LogOptions).parameters
    own = dict(inspect.signature(command).parameters)
    del own["log"]
    parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (shared | own).values()]

    @functools.wraps(command)
    def wrapper(**options: Any) -> None:
        command(log=LogOptions(**{name: options.pop(name) for name in shared}), **options)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
    return wrapper
