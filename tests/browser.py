"""A page in headless Chromium."""

import contextlib

from playwright.sync_api import sync_playwright

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]


@contextlib.contextmanager
def browsing(chromium, width=1280, height=800):
    """Yield a blank page, whose `errors` collect its exceptions and its console's complaints."""
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=OFFLINE) as browser,
    ):
        page = browser.new_page(viewport={"width": width, "height": height})
        page.errors = []
        page.on("pageerror", lambda error: page.errors.append(str(error)))
        page.on("console", lambda m: m.type in ("error", "warning") and page.errors.append(m.text))
        yield page


def plotted(page, source):
    """Return the columns that the dashboard's first plot draws from, with NaN where missing."""
    return page.evaluate("name => Bokeh.documents[0].get_model_by_name(name).data", source)


def wait_for_points(page, name, count):
    """Wait until the dashboard plots at least so many observations of this stream."""
    page.wait_for_function(
        """([name, count]) => document.getElementById("name").textContent === name &&
        Bokeh.documents[0].get_model_by_name("past").data.y.filter(Number.isFinite).length >= count
        """,
        arg=[name, int(count)],
    )
