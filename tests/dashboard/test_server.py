"""The dashboard's answers, beside a real node that has keys."""

import http.client
import json
import time
from urllib.parse import urlencode, urlsplit

import numpy as np
import pytest

import streamplg as sp
from streamplg.service.client import request
from streamplg.service.keys import make_keys
from tests.processes import PATIENCE, dashboard, run, serving

NAMES = [f"plant/{index:03}" for index in range(120)]
CONFIG = """
[security]
key = "node.key_secret"
clients = [{key = "page.key", watch = true}, {key = "plant.key", feed = ["*"], watch = true}]
"""


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in ("node", "page", "plant"):
        make_keys(folder, name)
    (folder / "node.toml").write_text(CONFIG)
    with serving("--config", folder / "node.toml") as node:
        node.folder, node.keys = folder, sp.Keys(folder / "plant.key_secret", folder / "node.key")
        yield node


@pytest.fixture(scope="module")
def board(node):
    keys = ["--key", node.folder / "page.key_secret", "--node-key", node.folder / "node.key"]
    with dashboard(node, *keys, "--host", "Plant.example") as board:
        until(lambda: ask(board, "fleet")["node"]["state"] == "live")
        yield board


def send(board, path, method="GET", **headers):
    connection = http.client.HTTPConnection(urlsplit(board.url).netloc, timeout=PATIENCE)
    connection.request(method, path, headers={k.replace("_", "-"): v for k, v in headers.items()})
    with connection.getresponse() as response:
        answer = response.status, response.read()
    connection.close()
    return answer


def ask(board, what, **query):
    return json.loads(send(board, f"/api/{what}?{urlencode(query)}")[1])


def until(condition):
    end = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < end
        time.sleep(0.05)


def latest(board, name):
    return ask(board, "stream", name=name)["sources"]["past"]["y"][-2:-1]


def test_a_stream_shows_however_it_is_fed_and_the_fleet_comes_in_pages(node, board):
    with sp.Publisher(node.requests, keys=node.keys) as sensors:
        feeds = [
            lambda y: sensors.tick("one", NAMES, y + np.arange(-7, 113), seq=next(ticks)),
            lambda y: sensors.tick("other", ["plant/007"], [y], seq=next(ticks)),
            lambda y: sensors.sample("plant/007", y, seq=next(ticks)),
        ]
        ticks = iter(range(10**6))
        for y, feed in enumerate(feeds):
            until(lambda: feed(y) or latest(board, "plant/007") == [y])  # noqa: B023
        sensors.series("plant/007", np.arange(3000.0), seq=next(ticks))
    until(lambda: latest(board, "plant/007") == [2999])
    shown = ask(board, "stream", name="plant/007", span=1000)["sources"]["past"]["y"]
    assert shown[:-1] == list(range(2000, 3000))

    pages = [ask(board, "fleet", search="plant/", offset=n)["fleet"] for n in (0, 50, 100)]
    assert [(page["total"], len(page["streams"])) for page in pages] == [(120, 50)] * 2 + [
        (120, 20)
    ]
    assert sorted(row["name"] for page in pages for row in page["streams"]) == NAMES


def test_a_stream_that_the_node_lacks_is_not_asked_for_over_and_over(node, board):
    def refusals():
        return sum(request("status", endpoint=node.requests, keys=node.keys)["refusals"].values())

    before = refusals()
    for _ in range(3):
        assert "no stream 'absent'" in ask(board, "stream", name="absent")["error"]
    assert refusals() == before + 1
    assert "name" in ask(board, "stream", name="a\0b")["error"]


@pytest.mark.parametrize(
    ("path", "options", "status"),
    [
        ("/", {}, 200),
        ("/bokeh.min.js", {"Host": "localhost:8080"}, 200),  # through a tunnel
        ("/api/fleet", {"Host": "plant.example", "Origin": "https://plant.example"}, 200),
        ("/api/fleet", {"Host": "[::1]:8080"}, 200),
        ("/", {"Host": "other.example"}, 403),
        ("/api/fleet", {"Host": "other.example"}, 403),
        ("/api/fleet", {"Origin": "http://other.example"}, 403),
        ("/api/fleet", {"Origin": "http://127.0.0.1:1"}, 403),
        ("/api/fleet", {"Sec_Fetch_Site": "cross-site"}, 403),
        ("/api/fleet", {"method": "POST"}, 405),
        ("/api/fleet?offset=-1", {}, 400),
        ("/api/stream?name=a&span=99999", {}, 400),
        ("/api/stream?name=%ff", {}, 400),
        ("/../server.py", {}, 404),
    ],
)
def test_it_answers_only_its_own_page(board, path, options, status):
    assert send(board, path, **options)[0] == status


@pytest.mark.parametrize(("bind", "cause"), [("0.0.0.0:0", "--insecure"), ("8080", "HOST:PORT")])
def test_a_mistake_gets_one_line(node, bind, cause):
    result = run("dashboard", "--from", node.publish, "--requests", node.requests, "--bind", bind)
    assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
    assert cause in result.stderr
