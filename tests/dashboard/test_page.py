"""The page in a real browser."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

import streamplg as sp
from tests.browser import browsing, plotted, wait_for_points
from tests.processes import dashboard, same_ports, serving, started

MARKUP = "<b>x</b> $$y$$ #&%"
expect.set_options(timeout=30_000)


@pytest.fixture
def page(program):
    with browsing(program("chromium")) as page:
        yield page


def choose(page, name):
    page.locator("#rows .name").get_by_text(name, exact=True).click()


def test_the_demo_shows_its_streams_and_its_fault(page):
    with started("demo", "--seconds", 120) as demo:
        said = "".join(demo.stderr.readline() for _ in range(4))
        url, node = (re.search(rf"{label}: +(\S+)", said)[1] for label in ("Dashboard", "Requests"))
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(url)

        choose(page, "heater")
        wait_for_points(page, "heater", 1)
        wait_for_points(page, "heater", np.isfinite(plotted(page, "past")["y"]).sum() + 3)
        expect(page.locator("#badges")).to_contain_text("automatic")
        past, fan = plotted(page, "past"), plotted(page, "fan")
        assert past["setpoint"][-2] == 50
        assert past["u"][-2] == past["command"][-2]
        assert fan["x"] == list(range(1, 11))
        assert fan["low95"][0] < fan["low50"][0] < fan["mean"][0] < fan["high95"][0]

        with sp.Publisher(node) as sensor:
            sensor.sample(MARKUP, 1.0)
        page.fill("#search", "<b>")
        expect(page.locator("#rows .name")).to_have_text([MARKUP])
        choose(page, MARKUP)
        expect(page.locator("#name")).to_have_text(MARKUP)
        assert page.locator("b").count() == 0

        page.fill("#search", "")
        page.locator("#events li", has_text="stuck").get_by_role("link").first.click()
        wait_for_points(page, "pump", 50)
        expect(page.locator("#badges")).to_contain_text("stuck")
        expect(page.locator("#rows a", has_text="pump")).to_contain_text("stuck")
        expect(page.locator("#alarm-key")).to_contain_text("stuck")
        expect(page.locator("#stream-events")).to_contain_text("pressure has stopped moving")
        expect(page.locator("#learners")).to_contain_text("mixture")
        assert max(plotted(page, "fan")["mean"]) < 20  # bar
        page.select_option("#channel", index=1)
        page.wait_for_function(
            "() => Bokeh.documents[0].get_model_by_name('fan').data.mean[0] > 20"
        )

        page.set_viewport_size({"width": 360, "height": 700})
        page.wait_for_function("() => document.documentElement.scrollWidth === 360")
        assert page.errors == []
        assert all(address.startswith(url) for address in fetched)


def test_it_says_when_the_node_is_gone_and_recovers(page):
    with serving() as node, dashboard(node, "--keep", "a") as board:
        page.goto(board.url)
        expect(page.locator("#count")).to_have_text("The node has no streams yet.")
        with sp.Publisher(node.requests) as sensor:
            sensor.series("a", [1.0, 2.0])
        wait_for_points(page, "a", 2)
        node.kill()
        expect(page.locator("#banner")).to_contain_text("The node is gone")

        with serving(*same_ports(node)):
            expect(page.locator("#state")).to_have_text("live")
            expect(page.locator("#banner")).to_be_hidden()
            with sp.Publisher(node.requests) as sensor:
                sensor.sample("a", 3.0)
            wait_for_points(page, "a", 3)
            assert plotted(page, "past")["y"][:3] == [1, 2, 3]
            expect(page.locator("#restart-key")).to_be_visible()
            assert page.errors == []
            board.kill()
            expect(page.locator("#state")).to_have_text("offline")
