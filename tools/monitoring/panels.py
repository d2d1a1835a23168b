"""The look that the dashboards share."""

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, timeseries
from grafana_foundation_sdk.models import common as styles
from grafana_foundation_sdk.models import dashboard as parts

Panel = stat.Panel | timeseries.Panel

_SOURCE = styles.DataSourceRef("prometheus", "${datasource}")
_WIDTH = 24  # of Grafana's grid


def figure(title: str, meaning: str, query: str, bad: float | None = None) -> Panel:
    """Return one number, which is red from `bad` up."""
    return (
        stat.Panel()
        .title(title)
        .description(meaning)
        .with_target(prometheus.Dataquery().ref_id("A").expr(query).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .thresholds(_levels("text" if bad is None else "green", bad))
        .height(4)
    )


def chart(
    title: str,
    meaning: str,
    queries: dict[str, str],
    unit: str = "short",
    level: float | None = None,
    *,
    signed: bool = False,
) -> Panel:
    """Return queries over time, by their legends, with a line at the `level` of an alert."""
    legend = common.VizLegendOptions().show_legend(True)
    panel = (
        timeseries.Panel()
        .title(title)
        .description(meaning)
        .unit(unit)
        .legend(legend.display_mode(styles.LegendDisplayMode.LIST))
        .tooltip(common.VizTooltipOptions().mode(styles.TooltipDisplayMode.MULTI))
        .height(8)
    )
    for letter, (name, query) in zip("ABCD", queries.items(), strict=False):
        panel.with_target(
            prometheus.Dataquery().ref_id(letter).expr(query).legend_format(name).range()
        )
    if level is not None:
        dashed = common.GraphThresholdsStyleConfig().mode(styles.GraphThresholdsStyleMode.DASHED)
        panel.thresholds(_levels("green", level)).thresholds_style(dashed)
    return panel if signed else panel.min(0)


def board(
    name: str, title: str, choices: dict[str, str], rows: list[list[Panel]]
) -> dashboard.Dashboard:
    """Return a dashboard. `choices` has the labels to filter by, and the series that list them."""
    others = dashboard.DashboardLink("streamplg").type(parts.DashboardLinkType.DASHBOARDS)
    result = (
        dashboard.Dashboard(f"streamplg: {title}")
        .uid(f"streamplg-{name}")
        .tags(["streamplg"])
        .link(others.tags(["streamplg"]).keep_time(True))
        .time("now-30m", "now")
        .refresh("10s")
        .tooltip(parts.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").type("prometheus"))
    )
    for label, series in choices.items():
        result.with_variable(
            dashboard.QueryVariable(label)
            .datasource(_SOURCE)
            .query(f"label_values({series}, {label})")
            .refresh(parts.VariableRefresh.ON_TIME_RANGE_CHANGED)
            .current(parts.VariableOption(True, "All", "$__all"))
            .multi(True)
            .include_all(True)
            .all_value(".*")
        )
    panels = [panel.span(_WIDTH // len(row)) for row in rows for panel in row]
    for number, panel in enumerate(panels, 1):
        result.with_panel(panel.id(number).datasource(_SOURCE))
    return result


def _levels(colour: str, bad: float | None) -> dashboard.ThresholdsConfig:
    steps = [parts.Threshold(None, colour), *([] if bad is None else [parts.Threshold(bad, "red")])]
    return dashboard.ThresholdsConfig().mode(parts.ThresholdsMode.ABSOLUTE).steps(steps)
