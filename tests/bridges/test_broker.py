import subprocess
import sys
from pathlib import Path

import pytest

import streamplg as sp
from streamplg.bridges.broker import Broker, Connection
from streamplg.bridges.mqtt_in import check_topics
from streamplg.errors import ConfigError, LinkError
from tests.bridges.parts import Device, Mosquitto, bridge, forecasts, until


@pytest.fixture
def guarded(program, tmp_path):
    """A broker that wants TLS, a client's certificate and a password."""
    cert, key, users = tmp_path / "cert.pem", tmp_path / "key.pem", tmp_path / "users"
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", cert]
    subprocess.run([program("openssl"), *request.split(), *names], check=True, capture_output=True)
    subprocess.run([program("mosquitto_passwd"), "-c", "-b", users, "ann", "se cret"], check=True)
    settings = [f"cafile {cert}", f"certfile {cert}", f"keyfile {key}", "require_certificate true"]
    with Mosquitto(program("mosquitto"), tmp_path, *settings, f"password_file {users}") as broker:
        broker.url, broker.cert, broker.key = f"mqtts://127.0.0.1:{broker.port}", cert, key
        yield broker


def test_tls_with_a_certificate_and_a_password(guarded, node, tmp_path):
    def log_in(client):
        client.tls_set(guarded.cert, guarded.cert, guarded.key)
        client.username_pw_set("ann", "se cret")

    (tmp_path / "password").write_text("se cret\n")
    options = ["--ca-file", guarded.cert, "--cert", guarded.cert, "--cert-key", guarded.key]
    options += ["--user", "ann", "--password-file", tmp_path / "password"]
    with (
        bridge("from-mqtt", "tls", "--broker", guarded.url, *options, "--to", node.requests),
        Device(guarded, prepare=log_in) as device,
        sp.Subscriber("tls", node.publish) as results,
    ):
        device.send("tls", *({"y": y, "padding": "x" * 30_000} for y in range(20)))
        assert [each["y"] for each in forecasts(results, 20)] == list(range(20))


def test_a_wrong_password_and_an_untrusted_broker_are_errors(guarded):
    files = guarded.cert, guarded.cert, guarded.key
    for broker, cause in (
        (Broker(guarded.url, "ann", "wrong", *files), "not authorized"),
        (Broker(guarded.url, "ann", "se cret"), "not trusted"),
    ):
        serve = Connection(broker, "test").serve
        with pytest.raises(LinkError, match=cause):
            until(lambda serve=serve: serve(0.01))


@pytest.mark.parametrize(
    ("broker", "cause"),
    [
        (Broker("mqtt://ann:secret@127.0.0.1"), "STREAMPLG_MQTT_PASSWORD"),
        (Broker("mqtt://broker.invalid", "ann", "secret"), "would show the password"),
        (Broker("mqtt://127.0.0.1", None, "secret"), "needs --user"),
        (Broker("mqtt://127.0.0.1", ca_file=Path("ca.pem")), "mqtts://"),
        (Broker("http://127.0.0.1:80"), "looks like"),
        (Broker("mqtt://127.0.0.1:port"), "looks like"),
    ],
)
def test_settings_are_checked_before_any_connection(broker, cause):
    with pytest.raises(ConfigError, match=cause) as caught:
        broker.address()
    assert "secret" not in str(caught.value)


def test_topics_are_checked():
    check_topics(["a/+/c", "a/b", "b/#", "a/b/d", "$share/group/c/#"])
    for topics in ([""], ["a/#/b"], ["a+"], ["a#"], ["a/#", "a"], ["+/b", "a/+"]):
        with pytest.raises(ConfigError):
            check_topics(topics)


def test_without_paho_the_error_is_one_line():
    code = "import sys; sys.modules['paho'] = None; from streamplg.cli import main; main()"
    done = subprocess.run([sys.executable, "-c", code, "from-mqtt", "a"], capture_output=True)
    assert (done.returncode, done.stderr.count(b"\n")) == (1, 1)
    assert b"[mqtt]" in done.stderr
