"""Options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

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
