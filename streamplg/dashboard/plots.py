"""The four plots. They are built once, empty, and the page sets sources and ranges by name."""

from typing import Any

from bokeh.embed import json_item
from bokeh.models import ColumnDataSource, HoverTool, NoOverlap, PrintfTickFormatter, Range1d, Span
from bokeh.plotting import figure

from streamplg.dashboard.history import History, View
from streamplg.reports.page import BLUE, GREEN, GREY, INK, ORANGE, RED, plot

_MUTED = "#5d6570"


def plots() -> dict[str, Any]:
    """Return each plot as Bokeh embeds it, by the id of its place on the page."""
    built = {
        "forecast": _forecast(),
        "hindsight": _hindsight(),
        "actions": _actions(),
        "progress": _progress(),
    }
    return {name: json_item(figure, name) for name, figure in built.items()}


def _source(name: str, *more: str) -> ColumnDataSource:
    columns = [*History().columns(View(""))[name], *more]
    return ColumnDataSource({column: [] for column in columns}, name=name)


def _plot(x_label: str, height: int, **options: Any) -> figure:
    ranges = {"x_range": Range1d(1, 2, name="x"), "y_range": Range1d(1, 2, name="y")}
    result = plot(x_label, height=height, **ranges, **options)
    # The page has legends of its own, which wrap. Without tools, a finger scrolls the page.
    result.update(above=[], tools=[], toolbar_location=None, outline_line_color=None)
    result.update(min_border_left=48, min_border_right=12)
    for axis in result.axis:
        axis.update(axis_line_color=None, major_tick_line_color=None)
        axis.update(axis_label_text_color=_MUTED, major_label_text_color=_MUTED)
        axis.axis_label_text_font_size = "12px"
    return result


def _timeline(height: int, past: ColumnDataSource, **tips: str) -> figure:
    """Return a plot over ticks that shows alarms and restarts, and these columns on hover."""
    result = _plot("ticks from the latest sample", height)
    result.vstrip("left", "right", source=_source("alarms"), color=RED, alpha=0.09, line_color=None)
    result.vspan("x", source=_source("restarts"), color=GREY, line_dash="dotted", line_width=2)
    target = result.vspan("x", source=past, line_alpha=0)
    rows = [("tick", "@seq{0}"), *((label, f"@{column}{{%.6g}}") for column, label in tips.items())]
    formats = {f"@{column}": "printf" for column in tips}
    result.add_tools(HoverTool(renderers=[target], tooltips=rows, formatters=formats, limit=1))
    return result


def _forecast() -> figure:
    past, fan = _source("past"), _source("fan")
    result = _timeline(280, past, y="observed")
    for level in (95, 50):
        result.varea("x", f"low{level}", f"high{level}", source=fan, color=BLUE, alpha=0.2)
    result.step("x", "setpoint", source=past, color=GREEN, line_width=2, mode="center")
    result.line("x", "y", source=past, color=INK, line_width=1.2)
    result.scatter("x", "y", source=past, color=INK, size=2.5)
    result.line("x", "mean", source=fan, color=BLUE, line_width=2)
    result.scatter("x", "mean", source=fan, color=BLUE, size=2.5)
    return result


def _hindsight() -> figure:
    past = _source("past")
    result = _timeline(200, past, y="observed", mean="forecast")
    # Bars, as an area cannot have gaps.
    result.vbar("x", 1, "high", "low", source=past, color=BLUE, alpha=0.18, line_color=None)
    result.line("x", "mean", source=past, color=BLUE, line_width=1.5)
    result.scatter("x", "y", source=past, color=INK, size=2.5)
    return result


def _actions() -> figure:
    past = _source("past")
    result = _timeline(200, past, u="applied", command="command")
    result.step("x", "command", source=past, color=ORANGE, line_width=3.5, mode="center")
    result.step("x", "u", source=past, color=INK, line_width=1.2, mode="center")
    return result


def _progress() -> figure:
    result = _plot("samples", 200, y_axis_type="log")
    result.add_layout(Span(location=1, dimension="width", line_color=GREY, line_dash="dashed"))
    source = _source("progress", "color", "width")
    result.multi_line("samples", "ratio", source=source, color="color", line_width="width")
    result.yaxis.ticker = [step * 10.0**power for power in range(-9, 10) for step in (1, 3)]
    result.yaxis.major_label_policy = NoOverlap()
    result.yaxis.formatter = PrintfTickFormatter(format="%g")
    return result
