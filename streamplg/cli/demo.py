"""`demo`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from streamplg.cli.terminal import console, table

if TYPE_CHECKING:
    from rich.console import RenderableType

    from streamplg.demo.trace import Trace

_BARS = "▁▂▃▄▅▆▇█"
_WIDTH = 56


def demo(seconds: Annotated[float, Option(min=1, help="How long it runs.")] = 20) -> None:
    """Control a simulated heater, and learn a real flow sensor online, through a real node."""
    from rich.live import Live

    from streamplg.demo import HEATER_SETPOINT, running

    errors = console(stderr=True)
    errors.print("Starting a node and two sensors. The first start compiles, so it takes longer.")
    with running(seconds) as show, Live(console=errors, transient=True, auto_refresh=False) as live:
        errors.print(f"Metrics: http://{show.metrics}/metrics")
        while show.advance(0.1):
            live.update(_view(show.heater, show.flow), refresh=True)
    heater, flow = show.heater, show.flow
    print(
        f"heater: PLQG took it from {heater.y[0]:.1f} °C to {heater.y[-1]:.1f} °C, for a setpoint "
        f"of {HEATER_SETPOINT:.1f} °C, with a draught from half time.\n"
        f"flow: a PSIM learned {len(flow.y):,} hourly readings of a water pipe from nothing.\n"
    )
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
