"""Time reading, fitting and the offline commands on odd and large inputs, and each start-up.

python -m tools.sweep_fitting [plants] [inputs] [growth] [commands] [start]

With no name, all five tables. Times are CPU time, with the compiler's cache warm. Each library job
runs in a forked process, and its memory is what that process grows by. It needs Linux.
"""

import argparse
import contextlib
import json
import multiprocessing
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import typer
from scipy.signal import lfilter

import streamplg as sp
from streamplg.cli import app
from streamplg.logs import write_table
from streamplg.records import Reading, Signals, Times
from tests.fitting.plants import random_plant, with_gaps
from tests.processes import COMMAND, serving
from tools.timing import duration, print_table

Rows = Iterator[list[object]]

# States, observations, actions, and the share of observations that is missing.
PLANTS = [(3, 1, 1, 0), (7, 2, 2, 0), (40, 1, 1, 0), (7, 17, 3, 0), (7, 2, 2, 0.3)]
SEED = 77
COLUMNS = "-y y -u u --time time"
# A child's peak memory starts from its parent's size, so a small parent stands between.
LAUNCHER = """
import os, subprocess, sys
child = subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL)
_, status, usage = os.wait4(child.pid, 0)
print(usage.ru_utime + usage.ru_stime, usage.ru_maxrss)
sys.exit(status != 0)
"""


class Cost(NamedTuple):
    seconds: float
    kilobytes: float

    def __str__(self) -> str:
        return f"{duration(self.seconds)}, {self.kilobytes / 1000:.0f} MB"


def of_call(job: Callable[[], object]) -> Cost:
    def measure() -> None:
        start, size = time.process_time(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        job()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        results.put(Cost(time.process_time() - start, peak - size))

    context = multiprocessing.get_context("fork")
    results, child = context.SimpleQueue(), context.Process(target=measure)
    child.start()
    child.join()
    assert child.exitcode == 0
    return results.get()


def of_command(line: str, stdin: str = "") -> Cost:
    command = [sys.executable, "-S", "-c", LAUNCHER, *COMMAND, *line.split()]
    done = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Cost(*map(float, done.stdout.split()))


def cpu_time(pid: int) -> str:
    """Of a process that is still running."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return duration(sum(map(int, fields[11:13])) / os.sysconf("SC_CLK_TCK"))


def until_ready(line: str) -> str:
    """Time a command that runs for ever, up to its first line."""
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([*COMMAND, *line.split()], **streams) as process:
        first, spent = process.stdout.readline(), cpu_time(process.pid)
        process.terminate()
    assert not first.startswith(b"error"), first
    return spent


@cache
def long_log(ticks: int) -> sp.Record:
    """A plant of order 3, with 30% missing. It is saved with dates, as CSV and as Parquet."""
    u, w, v = np.random.default_rng(SEED).standard_normal((3, ticks))
    y = lfilter([0, 1, 0.5], [1, -1.2, 0.6, -0.1], u + 0.3 * w) + 0.3 * v
    record = with_gaps(sp.Record(y.round(4), u.round(4)), 0.3)
    record.signals = Signals(("y",), ("u",), 1.0, Reading(("time",)))
    record.times = Times(1.7e9 + np.arange(ticks), "date")
    for suffix in ("csv", "parquet"):
        write_table(
            Path(f"{ticks}.{suffix}"), record, ["y", "u"], [np.hstack([record.y, record.u])]
        )
    return record


def warm_up() -> None:
    """Load the libraries and the kernels, and leave a model for the commands."""
    long_log(500)
    record = sp.read_log("500.csv", "y", "u", "time")
    sp.fit(record).save("model.json")
    for model in (sp.load("model.json"), sp.fit_psim(record[:200], features="linear")):
        judged(model, record)
    sp.load("model.json").smooth(record)


def judged(model: sp.Model, record: sp.Record, horizon: int = 10) -> list[object]:
    """All that `streamplg evaluate` works out."""
    return [each.shape for each in sp.evaluate(model, record, horizon).responses]


def plants() -> Rows:
    yield [
        "states, observations, actions; 1,500 ticks",
        "`fit`",
        "order given",
        "`fit_psim`",
        "`evaluate`",
        "at horizon 200",
    ]
    for n, p, l, missing in PLANTS:
        plant = random_plant(n, p, l, SEED)
        record, model = with_gaps(plant.log(1500), missing), plant.model()
        judged(model, record[:50])  # each size of model loads its own kernels
        jobs = [
            partial(sp.fit, record),
            partial(sp.fit, record, n),
            partial(sp.fit_psim, record),
            partial(judged, model, record),
            partial(judged, model, record, 200),
        ]
        name = f"{n}, {p}, {l}" + f", {missing:.0%} missing" * bool(missing)
        yield [name, *(duration(of_call(job).seconds) for job in jobs)]


def inputs() -> Rows:
    """Every fit and evaluation starts from a `Record`, which is where arrays are converted."""
    record, model = long_log(100_000), sp.load("model.json")
    forms = {
        "float64": lambda x: x,
        "float32": lambda x: x.astype(np.float32),
        "strided": lambda x: np.repeat(x, 3, axis=1)[:, 1:2],
        "lists": lambda x: x.tolist(),
    }
    yield ["100,000 ticks as", "`Record`", "`Record` and `evaluate`"]
    for name, form in forms.items():
        make = partial(sp.Record, form(record.y), form(record.u))
        jobs = make, lambda make=make: sp.evaluate(model, make())
        yield [name, *(duration(of_call(job).seconds) for job in jobs)]


def grown(name: str, ticks: int, cost: Callable[[int], Cost]) -> list[object]:
    long_log(ticks), long_log(10 * ticks)
    small, large = cost(ticks), cost(10 * ticks)
    return [name, f"{ticks:,}", small, large, f"{large.seconds / small.seconds:.1f}"]


def growth() -> Rows:
    model = sp.load("model.json")
    jobs = {
        "`read_log`, CSV": lambda n: sp.read_log(f"{n}.csv", "y", "u", "time"),
        "`read_log`, Parquet": lambda n: sp.read_log(f"{n}.parquet", "y", "u", "time"),
        "`fit`": lambda n: sp.fit(long_log(n)),
        "`evaluate`": lambda n: judged(model, long_log(n)),
        "`fit_psim`": lambda n: sp.fit_psim(long_log(n)),
    }
    yield ["library, 30% missing", "ticks", "cost", "at ten times the ticks", "time grows by"]
    for name, job in jobs.items():
        ticks = 1000 if name == "`fit_psim`" else 100_000
        yield grown(name, ticks, lambda n, job=job: of_call(partial(job, n)))


def commands() -> Rows:
    lines = {
        "`fit`": f"fit {{}}.csv {COLUMNS} -o fitted.json",
        "`evaluate`": "evaluate {}.csv --model model.json",
        "`forecast`, to CSV": "forecast {}.csv --model model.json -o out.csv",
        "`smooth`, to Parquet": "smooth {}.csv --model model.json -o out.parquet",
        "`excite`": "excite -u u --lower 0 --upper 1 --time-constant 20 --duration {} -o out.csv",
    }
    yield ["command, 30% missing", "ticks", "cost", "at ten times the ticks", "time grows by"]
    for name, line in lines.items():
        ticks = 10_000 if name == "`fit`" else 100_000
        yield grown(name, ticks, lambda n, line=line: of_command(line.format(n)))


def node_jobs() -> dict[str, str]:
    """Time the commands that are a node or need one, on ports that are free."""
    with serving("--model", "model.json", "--record", "feed", log=subprocess.DEVNULL) as node:
        found, to = {"serve": cpu_time(node.pid)}, f"--to {node.requests}"
        lines = [
            f"publish 500.csv {COLUMNS} --stream s {to}",
            f"from-json --stream j {to}",
            f"status {to}",
            f"steer s {to}",
            f"reload {to}",
            f"model show s {to}",
        ]
        for line in lines:
            cost = of_command(line, json.dumps({"y": 1, "u": 1}) + "\n")
            found[line.split()[0]] = duration(cost.seconds)
        found["watch"] = until_ready(f"watch --from {node.publish}")
        found["dashboard"] = until_ready(
            f"dashboard --from {node.publish} --requests {node.requests} --bind 127.0.0.1:0"
        )
        node.terminate()
        node.wait()
    return found


def start() -> Rows:
    control = "--setpoint 1 --lower -5 --upper 5"
    lines = [
        "excite -u u --lower 0 --upper 1 --time-constant 20",
        f"fit 500.csv {COLUMNS} -o fitted.json",
        *(f"{verb} 500.csv --model model.json" for verb in ("evaluate", "forecast", "smooth")),
        f"rehearse --model model.json {control}",
        f"export-c model.json {control}",
        "replay feed",
        "keys node",
    ]
    with serving(
        "--model", "model.json", log=subprocess.DEVNULL
    ):  # these have kernels of their own
        of_command(f"rehearse --model model.json {control}")
        of_command(f"export-c model.json {control}")
    jobs = node_jobs()
    jobs |= {line.split()[0]: duration(of_command(line).seconds) for line in lines}
    yield ["command", "`--help`", "a small job, or until ready"]
    for name in typer.main.get_command(app).commands:
        yield [f"`{name}`", duration(of_command(f"{name} --help").seconds), jobs.get(name, "")]


if __name__ == "__main__":
    tables = {each.__name__: each for each in (plants, inputs, growth, commands, start)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    chosen = [tables[name] for name in parser.parse_args().tables or tables]
    os.environ["PYTHONPATH"] = str(Path(sp.__file__).parent.parent)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        warm_up()
        for table in chosen:
            rows = table()
            print_table(next(rows), rows)
            print()
