import json
import re
import subprocess
from urllib.parse import urlencode

import pytest
import yaml

from tests.bridges.parts import free_port, until
from tests.deploy.stack import DEPLOY, ROOT, background, demo_stack
from tests.processes import fetch
from tools.monitoring.__main__ import FOLDER, generated

BOARDS = [json.loads(path.read_text()) for path in sorted(FOLDER.glob("grafana/*.json"))]
RULES = FOLDER / "prometheus/alerts.yml"
ALERTS = yaml.safe_load(RULES.read_text())["groups"][0]["rules"]


def test_the_committed_files_are_the_generated_ones():
    committed = {str(path.relative_to(FOLDER)): path.read_text() for path in FOLDER.glob("*/*")}
    assert committed == generated(), "run python -m tools.monitoring"


def test_every_alert_fires_and_clears_and_is_in_the_manual(program):
    stories = FOLDER / "prometheus/alerts.test.yml"
    for arguments in (["check", "rules", RULES], ["test", "rules", stories]):
        done = subprocess.run([program("promtool"), *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
    told = {
        story["name"]: [len(check["exp_alerts"]) for check in story["alert_rule_test"]]
        for story in yaml.safe_load(stories.read_text())["tests"]
    }
    assert told == {alert["alert"]: [0, 1, 0] for alert in ALERTS}
    manual = (ROOT / "docs/monitoring.md").read_text()
    assert [name for name in told if name not in manual] == []


@pytest.mark.parametrize("board", BOARDS, ids=lambda board: board["uid"])
def test_panels_tile_the_page_and_use_only_declared_variables(board):
    cells = []
    for panel in board["panels"]:
        x, y, w, h = (panel["gridPos"][key] for key in "xywh")
        cells += [(row, column) for row in range(y, y + h) for column in range(x, x + w)]
        assert panel["title"]
        assert panel["description"]
        assert panel["datasource"]["uid"] == "${datasource}"
        assert len({target["refId"] for target in panel["targets"]}) == len(panel["targets"]) > 0
    assert sorted(cells) == [divmod(cell, 24) for cell in range(len(cells))]
    assert len({panel["id"] for panel in board["panels"]}) == len(board["panels"])
    declared = {variable["name"] for variable in board["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]\w*)", json.dumps(board))) == declared


def test_every_query_finds_data_in_a_prometheus_that_scrapes_the_demo(program, tmp_path):
    address = f"127.0.0.1:{free_port()}"

    def empty(query):
        query = re.sub(r"\$\w+", ".*", query.replace("$__rate_interval", "1m"))
        try:
            answer = json.loads(fetch(address, "/api/v1/query?" + urlencode({"query": query})))
        except OSError:  # it is still starting
            return True
        return all(each["value"][1] == "NaN" for each in answer["data"]["result"])

    queries = [t["expr"] for board in BOARDS for panel in board["panels"] for t in panel["targets"]]
    for variable in (each for board in BOARDS for each in board["templating"]["list"][1:]):
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        queries.append(f"{series} unless on ({label}) vector(0)")  # those that have the label
    # Without its comparisons, an alert's expression shows that its metrics exist and match up.
    queries += [re.sub(r" (>|==) [\d.]+", "", alert["expr"]) for alert in ALERTS]
    queries.remove("min by (instance, shard) (streamplg_shard_up)")  # tests/cluster has that one

    config = (DEPLOY / "compose/prometheus.yml").read_text().replace("15s", "200ms")
    (tmp_path / "alerts.yml").write_text(RULES.read_text())
    command = [program("prometheus"), f"--config.file={tmp_path}/prometheus.yml"]
    command += [f"--storage.tsdb.path={tmp_path}/tsdb", f"--web.listen-address={address}"]
    with demo_stack(tmp_path) as endpoints:
        (tmp_path / "prometheus.yml").write_text(config.replace("node:9464", endpoints["metrics"]))
        with background(command, stderr=subprocess.DEVNULL):
            until(lambda: not empty("rate(streamplg_samples_total[1m]) > 0"))
            try:
                until(lambda: not any(map(empty, queries)))
            finally:
                assert list(filter(empty, queries)) == []
            assert not empty("abs(streamplg_loop_observation - 21) > 1")  # the heater is driven
