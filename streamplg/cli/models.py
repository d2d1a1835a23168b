"""`fit` and `evaluate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

import streamplg as sp
from streamplg.cli.log_options import LogOptions, reads_logs
from streamplg.cli.terminal import console, printable, table
from streamplg.errors import DataError, FitError

if TYPE_CHECKING:
    from streamplg.fitting import Evaluation

Logs = Annotated[list[Path], Argument(metavar="LOG...", help="CSV, other text, or Parquet.")]
Horizon = Annotated[int, Option(min=1, help="Steps ahead to score.")]


@reads_logs
def fit(
    log: LogOptions,
    paths: Logs,
    output: Annotated[Path, Option("-o", "--output", help="The model file to write.")],
    order: Annotated[int | None, Option(help="States. Chosen from the data if left out.")] = None,
    method: Annotated[
        Literal["subspace", "dagger", "forward"],
        Option(help="dagger and forward train a PSIM; the others fit a cPLG."),
    ] = "subspace",
    horizon: Horizon = 10,
) -> None:
    """Fit a model to one log or several."""
    from streamplg.fitting import evaluate_fit

    if any(output.resolve() == path.resolve() for path in paths):
        raise DataError(f"the model would overwrite the log {output}")
    records = [log.read(path) for path in paths]

    def train(records: "list[sp.Record]") -> "sp.Model":
        if method == "subspace":
            return sp.fit(records, order)
        if order is not None:
            raise FitError("a PSIM has no order; leave --order out")
        return sp.fit_psim(records, method=method, horizon=horizon, progress=True)

    model = train(records)
    model.save(output)
    ticks = sum(map(len, records))
    print(printable(f"Wrote {output}: {model.summary}, from {ticks:,} ticks."))
    try:
        evaluation = evaluate_fit(records, train, horizon)
    except FitError as error:
        print(printable(f"No held-out errors: {error}"))
    else:
        print("Errors on the last quarter, of a model fitted without it:\n")
        _show(evaluation)


@reads_logs
def evaluate(
    log: LogOptions,
    paths: Logs,
    model: Annotated[Path, Option(help="The model file.")],
    horizon: Horizon = 10,
) -> None:
    """Score a model's forecasts on a log, beside repeating the last value."""
    loaded = sp.load(model)
    _show(sp.evaluate(loaded, [log.read(path, loaded.signals) for path in paths], horizon))


def _show(evaluation: "Evaluation") -> None:
    header = ["channel", "steps ahead", "RMS error", "repeating the last", "in 90% interval"]
    rows = [
        (name, h + 1, rms[i], evaluation.naive_rms[h, i], f"{evaluation.coverage[h, i]:.0%}")
        for i, name in enumerate(evaluation.observations)
        for h, rms in enumerate(evaluation.rms)
    ]
    console().print(table(header, rows))
    print(f"\nSquared error is {evaluation.score:.3g} of that of repeating the last value.")
