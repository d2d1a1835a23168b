"""`fit` and `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import streamplg as sp
from streamplg.cli.files import ModelPath, check_outputs
from streamplg.cli.log_options import LogOptions, reads_logs
from streamplg.cli.terminal import console, printable, table
from streamplg.errors import DataError, FitError

if TYPE_CHECKING:
    from streamplg.reports.findings import Findings

Logs = Annotated[list[Path], Argument(metavar="LOG...", help="CSV, other text, or Parquet.")]
Horizon = Annotated[int, Option(min=1, help="Steps ahead to score.")]
Report = Annotated[Path | None, Option(metavar="PAGE.html", help="Also write a page with plots.")]

_ROWS = 10  # observations or responses that the terminal shows


@reads_logs
def fit(
    log: LogOptions,
    paths: Logs,
    output: Annotated[Path, Option("-o", "--output", help="The model file to write.")],
    order: Annotated[
        int | None, Option(help="States, besides dead time. Chosen if left out.")
    ] = None,
    method: Annotated[
        Literal["ml", "subspace", "ce", "dagger", "forward"],
        Option(help="dagger and forward train a PSIM; the others fit a cPLG."),
    ] = "ml",
    direct: Annotated[
        bool, Option("--direct", help="Let an action show in the same tick's observation.")
    ] = False,
    rest: Annotated[
        list[float] | None,
        Option(
            metavar="VALUE", help="The action that held before the log began; once for each -u."
        ),
    ] = None,
    horizon: Horizon = 10,
    report: Report = None,
) -> None:
    """Fit a model to one log or several, and say how far it can be trusted."""
    from streamplg.filtering.samples import checked_horizon
    from streamplg.fitting.evaluation import evaluate_fit, short_warm_up
    from streamplg.reports.findings import Findings

    check_outputs([output, report], paths)
    if method in ("dagger", "forward") and (order is not None or direct or rest):
        raise FitError("--order, --direct and --rest are for a cPLG; leave them out for a PSIM")
    checked_horizon(horizon)
    records = [log.read(path) for path in paths]

    def train(records: "list[sp.Record]", order: int | None) -> "sp.Model":
        if method == "dagger" or method == "forward":
            return sp.fit_psim(records, method=method, horizon=horizon, progress=True)
        return sp.fit(records, order, method, direct=direct, rest=rest or None, progress=True)

    model = train(records, order)
    model.save(output)
    ticks = f"{sum(map(len, records)):,} ticks" + (f" of {model.dt:g} s" if model.dt else "")
    ticks += "" if log.time else " (one a row: gaps show only with --time)"
    print(printable(f"Wrote {output}: {model.summary}, from {ticks}."), flush=True)

    whole = sp.evaluate(model, records, horizon, warm_up=short_warm_up(max(map(len, records))))
    basis = "Errors on the last quarter, of a model fitted without it"
    if isinstance(model, sp.CPLG) and order is None:
        # The search for the order is most of a fit's time, so it is not done twice.
        # States that only hold dead time have no noise, and do not count.
        order = max(int((model.lds.Q.diagonal() > 0).sum()), 1)
        basis += ", at the same order"
    try:
        findings = Findings(
            whole, evaluate_fit(records, lambda seen: train(seen, order), horizon), basis
        )
    except (FitError, DataError) as error:
        findings = Findings(whole, None, f"Errors on the fitted ticks, since {error}")
    _show(findings, records, report, output, paths)


@reads_logs
def evaluate(
    log: LogOptions, paths: Logs, model: ModelPath, horizon: Horizon = 10, report: Report = None
) -> None:
    """Score a model's forecasts on logs, which are read as its own were."""
    from streamplg.reports.findings import Findings

    check_outputs([report], [model, *paths])
    loaded = sp.load(model)
    records = [log.read(path, loaded.signals) for path in paths]
    findings = Findings(sp.evaluate(loaded, records, horizon))
    print(printable(f"{model}: {loaded.summary}, on {sum(map(len, records)):,} ticks."))
    _show(findings, records, report, model, paths)


def _show(
    findings: "Findings",
    records: "list[sp.Record]",
    report: Path | None,
    model: Path,
    logs: list[Path],
) -> None:
    channels = findings.worst(_ROWS)
    errors = findings.errors(channels, max(2 * _ROWS // max(len(channels), 2), 2))
    for each in (errors, findings.checks(channels), findings.effects(_ROWS)):
        if each.rows:
            print(f"\n{printable(each.title)}:")
            console().print(table(each.header, each.rows, each.labels))
    print("", findings.verdict, *map(printable, findings.warnings), sep="\n")
    if report:
        from streamplg.reports.validation import validation_page

        title = f"{model.name} on {logs[0].name}" + f" and {len(logs) - 1} more" * (len(logs) > 1)
        validation_page(findings, records, title).save(report)
        print(printable(f"Wrote {report}."))
