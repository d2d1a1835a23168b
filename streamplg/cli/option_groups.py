"""Options that several commands share."""

import contextlib
import functools
import inspect
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from streamplg.cli.terminal import printable

Command = Callable[..., None]


def takes(group: type, name: str) -> Callable[[Command], Command]:
    """Give a command the fields of a dataclass as options, and pass them to it as `name`."""

    def decorate(command: Command) -> Command:
        shared = inspect.signature(group).parameters
        own = dict(inspect.signature(command).parameters)
        del own[name]
        parameters = [each.replace(kind=each.KEYWORD_ONLY) for each in (shared | own).values()]

        @functools.wraps(command)
        def wrapper(**options: Any) -> None:
            grouped = group(**{field: options.pop(field) for field in shared})
            command(**{name: grouped}, **options)

        wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {each.name: each.annotation for each in parameters}
        return wrapper

    return decorate


@contextlib.contextmanager
def shown_warnings(reword: Callable[[str], str] = str) -> Iterator[None]:
    """Print the library's warnings about the options, one line each."""
    with warnings.catch_warnings(record=True) as caught:
        yield
    for warning in caught:
        print(printable(f"warning: {reword(str(warning.message))}"), file=sys.stderr)
