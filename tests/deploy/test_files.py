import os
import re
import subprocess
import sys

import yaml
from typer.main import get_command

from streamplg.cli import app
from streamplg.service.config import configure
from tests.deploy.stack import DEPLOY, SERVICES
from tests.models import heater
from tests.processes import run


def test_the_unit_verifies_and_is_confined(program, tmp_path):
    unit = tmp_path / "streamplg.service"  # `verify` wants its program to be installed
    text = (DEPLOY / unit.name).read_text()
    unit.write_text(text.replace("/opt/streamplg/bin/streamplg", sys.executable))
    analyze = program("systemd-analyze")
    verified = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert (verified.returncode, verified.stderr) == (0, "")
    command = [analyze, "security", "--offline=true", "--threshold=20", unit]  # 2.0 of 10
    assert subprocess.run(command, capture_output=True).returncode == 0


def test_the_compose_file_validates_but_only_with_a_password(program):
    def check(password):
        command = [program("docker-compose"), "--file", DEPLOY / "compose.yaml", "config"]
        env = os.environ | {"GRAFANA_PASSWORD": password}
        return subprocess.run(command, capture_output=True, text=True, env=env)

    done = check("chosen")
    assert done.returncode == 0, done.stderr
    assert set(yaml.safe_load(done.stdout)["services"]) == set(SERVICES)
    assert "choose a password" in check("").stderr


def test_the_services_are_closed_and_their_files_exist():
    for service in SERVICES.values():
        assert service["read_only"]
        assert service["cap_drop"] == ["ALL"]
        assert "--insecure" not in service.get("command", [])
        for port in service.get("ports", []):
            assert re.fullmatch(r"127\.0\.0\.1:(3000:3000|5555-5557:5555-5557)", port)
        for source, *_, mode in (volume.split(":") for volume in service["volumes"]):
            if source.startswith("."):
                assert (DEPLOY / source).exists()
                assert mode == "ro"


def test_the_example_config_works_as_it_is_and_with_every_setting_uncommented(tmp_path):
    configure(DEPLOY / "node.toml")
    heater().save(tmp_path / "heater.json")
    for name in ("node", "oven", "operator"):
        assert run("keys", name, "--dir", tmp_path).returncode == 0
    text = re.sub(r"^#(?=\S)", "", (DEPLOY / "node.toml").read_text(), flags=re.M)
    (tmp_path / "node.toml").write_text(text)
    configure(tmp_path / "node.toml")


def test_the_kuberay_manifest_starts_gateways_that_the_command_accepts_and_leaves_room():
    found = {
        each["kind"]: each for each in yaml.safe_load_all((DEPLOY / "kuberay.yaml").read_text())
    }
    command, cpus, options = get_command(app).commands["cluster"], [], []
    for group in found["RayCluster"]["spec"]["workerGroupSpecs"]:
        pod = group["template"]["spec"]
        cpus += [int(group["rayStartParams"]["num-cpus"])] * group["replicas"]
        for container in pod["containers"]:
            mounted = {mount["name"] for mount in container["volumeMounts"]}
            assert mounted <= {volume["name"] for volume in pod["volumes"]}
            if "command" in container:
                arguments = container["command"][2:] + container["args"]
                options.append(command.make_context("cluster", arguments).params)
                assert (
                    group["template"]["metadata"]["labels"] == found["Service"]["spec"]["selector"]
                )
    assert [(each["join"], each["insecure"]) for each in options] == [(False, False), (True, False)]
    assert options[0]["shards"] <= sum(cpus) - max(cpus)
