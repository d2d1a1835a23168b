"""`demo`."""

import contextlib
from typing import TYPE_CHECKING, Annotated

from typer import Option

from streamplg.cli.terminal import console, table

if TYPE_CHECKING:
    from rich.console import RenderableType

    from streamplg.demo.show import Show
    from streamplg.demo.trace import Trace

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 56


def demo(
    seconds: Annotated[
        float | None,
        Option(min=1, help="How long it runs.  [default: 180 in a terminal, or else 20]"),
    ] = None,
) -> None:
    """Control a heater, learn a flow sensor and catch a pump's fault, with a node and its page."""
    from rich.live import Live

    from streamplg.demo import running

    errors = console(stderr=True)
    seconds = seconds or (180 if errors.is_terminal else 20)
    errors.print("Starting a node and three sensors. The first start compiles, so takes longer.")
    with running(seconds) as show, contextlib.suppress(KeyboardInterrupt):
        errors.print(
            f"Dashboard: {show.dashboard}  (for {seconds:g} s; Ctrl-C ends it sooner)\n"
            f"Metrics:   http://{show.endpoints['metrics']}/metrics\n"
            f"Requests:  {show.endpoints['requests']}"
        )
        with Live(console=errors, transient=True, auto_refresh=False) as live:
            while show.advance(0.1):
                live.update(_view(show.heater, show.flow), refresh=True)
    if show.heater.can_be_scored and show.flow.can_be_scored:
        _summarise(show)


def _summarise(show: "Show") -> None:
    from streamplg.demo import HEATER_SETPOINT

    heater, flow = show.heater, show.flow
    draught = ", with a draught from half time" * (2 * len(heater.y) > heater.ticks)
    print(
        f"heater: PLQG took it from {heater.y[0]:.1f} °C to {heater.y[-1]:.1f} °C, for a setpoint "
        f"of {HEATER_SETPOINT:.1f} °C{draught}.\n"
        f"flow: a PSIM learned {len(flow.y):,} hourly readings of a water pipe from nothing."
    )
    if alarms := ", ".join(f"{count} {kind}" for kind, count in show.pump_alarms.items()):
        print(f"pump: its pressure gauge sticks now and then. The alarms raised: {alarms}.")
    print()
    rows = [
        (name, len(trace.means), steps, *trace.errors(steps))
        for name, trace in (("heater, °C", heater), ("flow, l/s", flow))
        for steps in (1, 10)
    ]
    header = ["stream", "forecasts", "steps ahead", "RMS error", "repeating the last value"]
    console().print(table(header, rows))


def _view(heater: "Trace", flow: "Trace") -> "RenderableType":
    lines = {
        "heater, °C": heater.y,
        "  power, %": heater.u,
        "flow, l/s": flow.y[-_WIDTH:],
        "  forecast": [means[0] for means in flow.means[-_WIDTH - 1 : -1]],
    }
    rows = [(name, _sparkline(values), values[-1]) for name, values in lines.items() if values]
    return table(["", "", "now"], rows, labels=2)


def _sparkline(values: list[float]) -> str:
    shown = values[:: -(-len(values) // _WIDTH)]
    low, span = min(shown), (max(shown) - min(shown)) or 1.0
    return "".join(_BARS[round((value - low) / span * 7)] for value in shown).ljust(_WIDTH)
