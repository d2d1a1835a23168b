"""The page that shows a model beside its data.

There is one set of plots, and a menu swaps their data, so fifty channels open as quickly as one.
"""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from bokeh.models import ColumnDataSource, CustomJS, Select
from numpy.typing import NDArray

from streamplg.fitting.evaluation import Z90, Evaluation, Trace
from streamplg.records import Array, Record
from streamplg.reports.findings import Findings
from streamplg.reports.page import BLUE, GREEN, GREY, INK, ORANGE, Page, plot

Columns: TypeAlias = dict[str, NDArray[Any]]

_POINTS = 25_000  # of one kind of line, over all channels
_MOST_EFFECTS = 100
_SWAP = "const row = all[u.value] ?? all[0]; source.data = {...(row[y.value] ?? row[0])}"


def validation_page(findings: Findings, records: Sequence[Record], title: str) -> Page:
    whole, page = findings.whole, Page(title)
    channels, ticks = range(len(whole.observations)), sum(map(len, records))
    page.text(f"{whole.model.summary}, on {ticks:,} ticks. {findings.verdict}")
    for warning in findings.warnings:
        page.warning(warning)
    steps = 10 if len(channels) == 1 else 2
    tables = (
        findings.errors(channels, steps),
        findings.checks(channels),
        findings.effects(_MOST_EFFECTS),
    )
    for table in tables:
        if table.rows:
            page.heading(table.title)
            page.table(table.header, table.rows, table.labels)

    menus = _Menus(whole.observations, whole.model.signals.actions)
    page.heading("Plots" if len(channels) > 1 else f"Plots of {whole.observations[0]}")
    if shown := menus.shown():
        page.plots(*shown, pinned=True)
    trace = max(whole.traces, key=lambda each: len(each.free), default=None)
    if trace is None or min(len(trace.free), menus.points) < 0.95 * ticks:
        _add_overview(page, menus, whole, records)
    if trace:
        _add_forecasts(page, menus, whole, trace)
    page.plots(_errors(menus, findings.judged), _correlation(menus, findings.judged))
    if whole.responses:
        page.plots(_response(menus, whole))
    return page


class _Menus:
    """The choice of an observation and an action, and the data that follow it."""

    def __init__(self, observations: Sequence[str], actions: Sequence[str]) -> None:
        self.p, self.l = len(observations), len(actions)
        self.points = int(np.clip(_POINTS // (self.p + self.l), 300, 1500))  # in one line
        self.observation, self.action = (
            Select(
                value="0",
                options=[(str(i), name) for i, name in enumerate(names)],
                sizing_mode="stretch_width",
            )
            for names in (observations, actions)
        )

    def shown(self) -> list[tuple[str, Any]]:
        menus = [("Observation", self.observation, self.p), ("Action", self.action, self.l)]
        return [(name, menu) for name, menu, count in menus if count > 1]

    def source(self, choices: list[list[Columns]]) -> ColumnDataSource:
        """`choices[j][i]` is for action j and observation i; a lone entry serves for all."""
        source = ColumnDataSource(choices[0][0])
        if len(choices) * len(choices[0]) > 1:
            swap = CustomJS(
                args={"source": source, "all": choices, "y": self.observation, "u": self.action},
                code=_SWAP,
            )
            for menu in (self.observation, self.action):
                menu.js_on_change("value", swap)
        return source


def _add_overview(page: Page, menus: _Menus, found: Evaluation, records: Sequence[Record]) -> None:
    y = np.vstack([record.y for record in records])
    t, label, kind = np.arange(len(y), dtype=float), "tick", "linear"
    if len(records) == 1:
        t, label, kind = _axis(records[0], 0)
    choices = []
    for i, column in enumerate(y.T):
        free = np.full(len(y), np.nan)
        for trace in found.traces:
            free[trace.first : trace.first + len(trace.free)] = trace.free[:, i]
        choices.append(_thinned(t, menus.points, y=column, free=_near(free, column)))
    source, figure = menus.source([choices]), plot(label, height=230, x_axis_type=kind)
    figure.line("t", "y", source=source, color=GREY, legend_label="measured")
    if menus.l:
        figure.line("t", "free", source=source, color=ORANGE, legend_label="free run")
    page.plots(("All the data", figure))


def _add_forecasts(page: Page, menus: _Menus, found: Evaluation, trace: Trace) -> None:
    """Show the end of the trace, with every tick."""
    ticks, horizon = slice(max(len(trace.free) - menus.points, 0), None), len(found.rms)
    record, choices = trace.record[ticks], []
    t, label, kind = _axis(record, trace.first + ticks.start)
    arrays = record.y, trace.free[ticks], trace.mean[ticks], trace.std[ticks]
    for y, free, mean, std in zip(*(array.T for array in arrays), strict=True):
        # A band cannot hold NaN, so where there is no forecast it has no width.
        low, high = (np.clip(mean + sign * Z90 * std, *_reach(y)) for sign in (-1, 1))
        band = np.where(np.isnan(low), np.append(y[~np.isnan(y)], 0)[0], [low, high])
        lines = {"y": y, "mean": _near(mean, y), "free": _near(free, y)}
        choices.append(_thinned(t, len(t), **lines, low=band[0], high=band[1]))
    source, data = (
        menus.source([choices]),
        plot(label * (not menus.l), height=340, x_axis_type=kind),
    )
    data.varea("t", "low", "high", source=source, color=BLUE, alpha=0.15, legend_label="forecast")
    data.scatter(
        "t", "y", source=source, color=INK, size=2.5, line_width=0, legend_label="measured"
    )
    data.line("t", "mean", source=source, color=BLUE, legend_label="forecast")
    caption = f"Forecasts made {horizon} ticks earlier, with their 90% interval"
    if not menus.l:
        page.plots((caption, data))
        return
    data.line("t", "free", source=source, color=ORANGE, line_width=1.5, legend_label="free run")
    source = menus.source([[_thinned(t, len(t), u=column)] for column in record.u.T])
    actions = plot(label, height=150, x_axis_type=kind, x_range=data.x_range)
    actions.step("t", "u", source=source, color=GREEN, mode="after")
    data.min_border_left = actions.min_border_left = 64
    page.plots((f"{caption}, and a free run on the actions alone", data))
    page.plots(("The action" if menus.l > 1 else found.model.signals.actions[0], actions))


def _reach(y: Array) -> tuple[float, float]:
    """Return the bounds beyond which a line is cut off, so that the data keep their scale."""
    known = y[~np.isnan(y)]
    margin = (2 * np.ptp(known) or 1.0) if len(known) else 0.0
    return (known.min() - margin, known.max() + margin) if margin else (-np.inf, np.inf)


def _near(line: Array, y: Array) -> Array:
    low, high = _reach(y)
    return np.where((line < low) | (line > high), np.nan, line)


def _axis(record: Record, first: int) -> tuple[Array, str, str]:
    """Return the ticks' places, the axis's label, and its kind."""
    if record.times is None:
        ticks = first + np.arange(len(record), dtype=float)
        return ticks * (record.dt or 1), "seconds" if record.dt else "tick", "linear"
    if record.times.style == "clock":
        return record.times.seconds / 3600, "hours since midnight", "linear"
    if record.times.style in ("date", "utc"):
        return 1000 * record.times.seconds, "UTC" * (record.times.style == "utc"), "datetime"
    return record.times.seconds, "seconds", "linear"


def _thinned(t: NDArray[Any], points: int, **series: Array) -> Columns:
    """Keep about `points` ticks: where the first series is least and greatest in each stretch."""
    lead, kept = next(iter(series.values())), np.arange(len(t))
    if len(t) > points:
        size = -(-2 * len(t) // points)
        rows = np.pad(lead, (0, -len(t) % size), constant_values=np.nan).reshape(-1, size)
        ends = [np.where(np.isnan(rows), np.inf, sign * rows).argmin(axis=1) for sign in (1, -1)]
        # The first ticks stay too, since a step response does most there.
        kept = np.union1d(np.array(ends) + size * np.arange(len(rows)), np.arange(points // 4))
    return {"t": t[kept].astype(float)} | {name: _compact(x[kept]) for name, x in series.items()}


def _compact(values: Array) -> NDArray[Any]:
    """Halve the bytes, unless the movement would be lost in the rounding."""
    known = values[np.isfinite(values)]
    size = np.abs(known).max(initial=0)
    return (
        values.astype(np.float32) if 1e-30 < size < 1e30 and size < 1e3 * np.ptp(known) else values
    )


def _errors(menus: _Menus, found: Evaluation) -> tuple[str, Any]:
    steps = np.arange(1, len(found.rms) + 1)
    pairs = zip(found.rms.T, found.naive_rms.T, strict=True)
    source = menus.source([[_thinned(steps, 200, model=a, naive=b) for a, b in pairs]])
    figure = plot("steps ahead")
    for column, label, color in [("naive", "repeating the last", GREY), ("model", "model", BLUE)]:
        figure.line("t", column, source=source, color=color, line_width=2, legend_label=label)
        figure.scatter("t", column, source=source, color=color, size=5, legend_label=label)
    figure.y_range.start, figure.xaxis.ticker.min_interval = 0, 1
    return "RMS error at each step ahead", figure


def _correlation(menus: _Menus, found: Evaluation) -> tuple[str, Any]:
    lags = np.arange(1, len(found.correlation) + 1)
    bounds = np.outer(2.576 / np.sqrt(np.maximum(found.count[0], 1)), np.ones(len(lags)))
    pairs = zip(found.correlation.T.copy(), bounds, strict=True)
    source = menus.source([[{"lag": lags, "r": r, "low": -b, "high": b} for r, b in pairs]])
    figure = plot("lag, in ticks")
    band = {"color": GREY, "alpha": 0.2, "line_width": 0, "legend_label": "white errors, 99%"}
    figure.vbar("lag", 1, "high", "low", source=source, **band)
    figure.vbar("lag", 0.4, "r", source=source, color=BLUE, legend_label="model")
    return "Correlation of each one-step error with earlier ones", figure


def _response(menus: _Menus, found: Evaluation) -> tuple[str, Any]:
    signals, points = found.model.signals, int(np.clip(_POINTS // len(found.responses), 60, 1000))
    curves = {
        (each.action, each.observation): _thinned(
            np.arange(len(each.curve)) * (each.dt or 1), points, y=each.curve
        )
        for each in found.responses
    }
    unknown: Columns = {"t": np.empty(0), "y": np.empty(0)}
    source = menus.source(
        [[curves.get((u, y), unknown) for y in signals.observations] for u in signals.actions]
    )
    figure = plot("seconds" if found.responses[0].dt else "ticks", height=260)
    figure.line("t", "y", source=source, color=BLUE, line_width=2)
    action = "the action" if menus.l > 1 else signals.actions[0]
    return f"The change after {action} rises by one unit", figure
