"""How often a node's alarms are false, what they find in labelled records, and what they cost.

python -m tools.alarm_quality healthy
python -m tools.alarm_quality records DATA_FOLDER
python -m tools.alarm_quality speed
"""

import argparse
import warnings
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import streamplg as sp
from tests.models import heater
from tests.node.harness import frame, packed
from tests.node.watching import Watched
from tests.oracles import feeds
from tools import records
from tools.timing import best_times, duration, print_table

# The budget, a stream's length, its channels, and how many false alarms are due over all streams.
TRIALS = (
    (1_000, 10_000, 1, 200),
    (1_000, 10_000, 8, 100),
    (10_000, 10_000, 1, 100),
    (10_000, 50_000, 4, 50),
    (100_000, 20_000, 1, 30),
    (100_000, 300_000, 1, 30),
)


def false_alarms(learns: bool, feed: str, budget: int, ticks: int, p: int, due: int) -> str:
    """Return the alarms raised on healthy streams from their first sample, over those due."""
    rng, raised = np.random.default_rng([budget, ticks, p]), 0
    for _ in range(due * budget // ticks):
        plant, y, u = feeds.healthy(rng, feed, p, ticks)
        model = None if learns else sp.CPLG.from_lds(**plant)
        node = Watched(model, horizon=1, alarms={"false_every": budget})
        raised += sum(event["active"] for event in node.events(y, u))
    return f"{raised / due:.1f}"


def healthy(_) -> None:
    header = [f"1 in {budget:,}; {ticks:,} × {p} ({due})" for budget, ticks, p, due in TRIALS]
    rows = (
        [kind, feed, *(false_alarms(kind == "PSIM", feed, *trial) for trial in TRIALS)]
        for kind in ("cPLG", "PSIM")
        for feed in feeds.FEEDS
    )
    print_table(["model", "feed", *header], rows)


class Run(NamedTuple):
    y: np.ndarray
    labels: np.ndarray
    train: int  # the rows that come first, and are not scored


def labelled(folder: Path, name: str) -> list[Run]:
    folder = folder / "records" if (folder / "records").is_dir() else folder
    runs = records.load(folder, name)
    labels = np.genfromtxt(folder / f"{name}.csv", delimiter=",", names=True)["anomaly"] == 1
    parts = np.split(labels, np.cumsum([len(run.y) for run in runs])[:-1])
    return [Run(run.y, part, int(np.sum(~run.test))) for run, part in zip(runs, parts, strict=True)]


def _spans(on: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(on, prepend=False, append=False)).reshape(-1, 2)


def scored(runs: list[Run], alarms: list[np.ndarray]) -> tuple[float, list[str]]:
    """Return the F1 over test rows, and the table's cells."""
    pairs = [(r.labels[r.train :], on[r.train :]) for r, on in zip(runs, alarms, strict=True)]
    truth, on = map(np.concatenate, zip(*pairs, strict=True))
    f1 = 2 * np.sum(on & truth) / (on.sum() + truth.sum())
    false = sum(not labels[a:b].any() for labels, own in pairs for a, b in _spans(own))
    faults = [own[a:b] for labels, own in pairs for a, b in _spans(labels)]
    delays = [np.argmax(fault) for fault in faults if fault.any()]
    return f1, [
        f"{f1:.3f}",
        f"{on[~truth].mean():.0%}",
        f"{1 - on[truth].mean():.0%}",
        str(false),
        f"{len(faults) - len(delays)} of {len(faults)}",
        f"{np.median(delays):.0f}" if delays else "",
    ]


def _contestants(runs: list[Run]):
    from tools.peers.detectors import DETECTORS

    yield "node, no model", *scored(runs, [Watched().alarmed(run.y) for run in runs])[1], ""
    for budget in (1000, 100):  # the one setting that it has, beside the peers' many
        alarmed = [Watched(alarms={"false_every": budget}).alarmed(run.y) for run in runs]
        yield f"the same, false_every = {budget}", *scored(runs, alarmed)[1], ""
    fitted = [Watched(sp.fit(sp.Record(run.y[: run.train]))).alarmed(run.y) for run in runs]
    yield "node, fitted cPLG", *scored(runs, fitted)[1], ""
    yield "always alarm", *scored(runs, [np.ones(len(run.y), bool) for run in runs])[1], ""
    for name, detector in DETECTORS.items():
        setups = defaultdict(list)
        for run in runs:
            for setup, on in detector(run.y, run.train):
                setups[setup].append(on)
        best = max(setups, key=lambda setup: scored(runs, setups[setup])[0])
        yield name, *scored(runs, setups[best])[1], best


def on_records(arguments) -> None:
    warnings.simplefilter("ignore", RuntimeWarning)  # from KSWIN's test, on tied values
    header = "F1", "false rows", "missed rows", "false alarms", "missed faults", "delay", "setup"
    for name in ("skab_valve1", "nab_machine_temperature"):
        print_table([name, *header], _contestants(labelled(arguments.folder, name)))
        print()


def added_time(model, streams: int, ticks: int) -> list[str]:
    """Return a bulk sample's time without alarms and with them, once the streams have settled."""
    rng, names = np.random.default_rng(0), [f"s{k}" for k in range(streams)]
    nodes = [Watched(model, alarms=alarms).harness.node for alarms in ({"kinds": []}, {})]

    def feed(node, messages) -> None:
        for message in messages:
            node.handle(message)

    def messages(count: int) -> list[bytes]:
        values = (packed(rng.normal(21, 0.1, streams)) for _ in range(count))
        return [frame("tick/all", streams=names, y=y) for y in values]

    jobs, timed = {}, messages(20)
    for name, node in zip(("off", "on"), nodes, strict=True):
        node.connect(lambda _: None)
        for _ in range(ticks // 10):
            feed(node, messages(10))
        jobs[name] = lambda node=node: feed(node, timed)
    return [duration(seconds / streams / len(timed)) for seconds in best_times(jobs, 15).values()]


def speed(_) -> None:
    cases = ("cPLG", heater(), 100_000, 300), ("PSIM", None, 100, 3000)
    rows = ([kind, f"{case[1]:,}", *added_time(*case)] for kind, *case in cases)
    print_table(["model", "streams", "no alarms", "default alarms"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(required=True)
    for name, job in (("healthy", healthy), ("speed", speed), ("records", on_records)):
        (last := jobs.add_parser(name)).set_defaults(job=job)
    last.add_argument("folder", type=Path)
    arguments = parser.parse_args()
    arguments.job(arguments)


if __name__ == "__main__":
    main()
