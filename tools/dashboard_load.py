"""Hold the dashboard open on a large fleet: python -m tools.dashboard_load [MINUTES]

A real node serves 10,000 streams at 10 Hz, fed as one `tick` message, and one more that is fed by
single samples. In headless Chromium, a stream is searched for and opened every ten seconds. That
page's heap is taken after a collection. Resident memory is that of the dashboard's process, and of
a second page, which is left open on one stream. Linux only.
"""

import contextlib
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np

import streamplg as sp
from tests.browser import OFFLINE, browsing, wait_for_points
from tests.processes import dashboard, serving
from tools.node_speed import cpu_seconds
from tools.timing import print_table

NAMES = [f"plant/{index:05}" for index in range(10_000)]
RATE = 10  # Hz
PHASE = 20  # seconds, over which a CPU share is taken
MODEL = sp.CPLG.from_lds(A=0.95, B=np.empty((1, 0)), H=1, Q=0.1, R=0.01, P0=1)
WATCH_TASKS = """window.longest = 0;
new PerformanceObserver((tasks) => {
  for (const task of tasks.getEntries()) longest = Math.max(longest, task.duration);
}).observe({type: "longtask"})"""


@contextlib.contextmanager
def feeding(endpoint):
    done = threading.Event()

    def feed():
        rng, x, start = np.random.default_rng(0), np.zeros(len(NAMES) + 1), time.monotonic()
        with sp.Publisher(endpoint) as sensors:
            for tick in itertools.count():
                if done.wait(start + tick / RATE - time.monotonic()):
                    return
                x = 0.95 * x + 0.1**0.5 * rng.standard_normal(len(x))
                y = x + 0.1 * rng.standard_normal(len(x))
                y[rng.integers(len(y))] += 20  # a spike somewhere in each tick, for events
                sensors.tick("plant", NAMES, y[1:])
                sensors.sample("single", y[0])

    thread = threading.Thread(target=feed)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def resident_mb(pid):
    return int(Path(f"/proc/{pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def shares(*processes):
    """Return the part of a core that each process takes."""
    before = [cpu_seconds(process.pid) for process in processes]
    time.sleep(PHASE)
    return [
        f"{(cpu_seconds(p.pid) - b) / PHASE:.1%}" for p, b in zip(processes, before, strict=True)
    ]


def visit(page, name):
    """Search for a stream and open it. Return the seconds until it is listed, and then plotted."""
    start = time.monotonic()
    page.fill("#search", name)
    listed = "name => [...document.querySelectorAll('#rows .name')].map(e => e.textContent) == name"
    page.wait_for_function(listed, arg=name)
    found = time.monotonic()
    page.evaluate("document.querySelector('#rows a').click()")
    wait_for_points(page, name, 1)
    shown = time.monotonic()
    page.fill("#search", "")
    return found - start, shown - found


def heap(page):
    tab = page.context.new_cdp_session(page)
    tab.send("HeapProfiler.collectGarbage")
    used, counts = tab.send("Runtime.getHeapUsage")["usedSize"], tab.send("Memory.getDOMCounters")
    tab.detach()
    return f"{used / 2**20:.1f}", counts["nodes"]


@contextlib.contextmanager
def left_open(url, profile):
    """Show a page in a browser that nothing drives, as a driver makes it keep every response."""
    command = [shutil.which("chromium"), "--headless", "--remote-debugging-port=0", *OFFLINE]
    command += [f"--user-data-dir={profile}", "--window-size=1280,800", url]
    command += ["--no-sandbox"] * (os.geteuid() == 0)
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as browser:
        try:
            yield browser
        finally:
            browser.terminate()


def busiest_renderer(browser):
    family = [browser.pid]
    for pid in family:
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            family += map(int, children.read_text().split())
    renderers = [pid for pid in family if b"=renderer" in Path(f"/proc/{pid}/cmdline").read_bytes()]
    return max(renderers, key=cpu_seconds)


def main(minutes):
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True)))
        MODEL.save(folder / "model.json")
        node = stack.enter_context(serving("--model", folder / "model.json"))
        stack.enter_context(feeding(node.requests))
        time.sleep(5)
        costs = [["no dashboard", *shares(node), ""]]
        board = stack.enter_context(dashboard(node))
        page = stack.enter_context(browsing(shutil.which("chromium")))
        page.goto(f"{board.url}#stream=single")
        wait_for_points(page, "single", 1)
        costs.append(["the fleet, and the stream of single samples", *shares(node, board)])
        visit(page, NAMES[0])
        costs.append(["the fleet, and a stream of the tick", *shares(node, board)])
        print_table(["CPU, while showing", "node", "dashboard"], costs)

        second = stack.enter_context(left_open(f"{board.url}#stream=single", folder / "profile"))
        page.evaluate(WATCH_TASKS)
        rng, rows = np.random.default_rng(1), []
        for minute in range(1, minutes + 1):
            delays = []
            for name in rng.choice(NAMES, 6).tolist():
                delays.append(visit(page, name))
                time.sleep(max(0, 10 - sum(delays[-1])))
            longest = page.evaluate("longest")
            medians = [f"{1000 * delay:.0f}" for delay in np.median(delays, axis=0)]
            sizes = [f"{resident_mb(pid):.0f}" for pid in (busiest_renderer(second), board.pid)]
            rows.append([minute, *medians, longest or "< 50", *heap(page), *sizes])
            page.evaluate("longest = 0")
        header = ["minute", "search, ms", "open, ms", "longest task, ms", "heap, MB", "DOM nodes"]
        print_table([*header, "second page, MB", "dashboard, MB"], rows)
        print(page.inner_text("#totals"), f"· {len(page.errors)} errors in the console")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 8)
