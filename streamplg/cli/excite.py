"""`excite`."""

from typing import Annotated, Literal

from typer import Option

import streamplg as sp
from streamplg.cli.files import TablePath
from streamplg.errors import DataError


def excite(
    actions: Annotated[list[str], Option("-u", "--action", help="An action's name; repeat it.")],
    lower: Annotated[list[float], Option(help="The lowest value.")],
    upper: Annotated[list[float], Option(help="The highest value.")],
    time_constant: Annotated[float, Option(help="The plant's, roughly, in seconds.")],
    dt: Annotated[float, Option(help="Seconds between ticks.")] = 1.0,
    duration: Annotated[
        float | None, Option(help="In seconds. By default, 40 time constants for each action.")
    ] = None,
    kind: Annotated[
        Literal["prbs", "steps", "multisine"], Option(help="Two levels, many, or a smooth wave.")
    ] = "prbs",
    rate: Annotated[list[float] | None, Option(help="The largest change in a second.")] = None,
    rest: Annotated[
        list[float] | None, Option(help="The opening level; by default midway.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Another seed gives another signal.")] = 0,
    output: TablePath = None,
) -> None:
    """Write a test signal to apply to a plant.

    Give --lower, --upper, --rate and --rest once for all actions, or once for each.
    """
    import numpy as np

    from streamplg.logs import write_table

    for name, values in {"lower": lower, "upper": upper, "rate": rate, "rest": rest}.items():
        if values and len(values) not in (1, len(actions)):
            raise DataError(f"--{name} is given {len(values)} times, and -u {len(actions)}")
    if len({name.lower() for name in ("tick", "seconds", *actions)}) < len(actions) + 2:
        raise DataError("each action needs a name of its own, other than tick and seconds")
    u = sp.excitation(
        (np.broadcast_to(lower, len(actions)), upper),
        time_constant,
        dt=dt,
        duration=duration,
        kind=kind,
        rate=rate or None,
        rest=rest or None,
        seed=seed,
    )
    # Rounding spares the file times such as 0.30000000000000004.
    seconds = np.round(np.arange(len(u)) * dt, 8 - int(np.log10(dt)))
    write_table(output, sp.Record(u), ["seconds", *actions], [np.column_stack([seconds, u])])
