import subprocess

import streamplg as sp
from tests.bridges.parts import forecasts
from tests.processes import COMMAND, run


def test_bad_lines_are_named_and_the_rest_arrive(node):
    lines = ["booting\x1b[2J", "1", "", '{"y": 2}\r', "9" * 3_000_000, "[1, 2]", "3"]
    with sp.Subscriber("serial", node.publish) as results:
        done = run("from-json", "--stream", "serial", "--to", node.requests, input="\n".join(lines))
        assert [each["y"] for each in forecasts(results, 3)] == [1, 2, 3]
    assert done.returncode == 0
    for part in ("line=1", "line=5", "2 bad", "1 refused by the node", "3 taken"):
        assert part in done.stderr
    assert "\x1b" not in done.stderr


def test_a_live_pipe_is_not_held_back_and_a_sensor_may_count_anew(node):
    options = ["--stream-field", "id", "-y", "env.t", "--seq", "n", "--to", node.requests]
    with (
        sp.Subscriber("17", node.publish) as results,
        subprocess.Popen([*COMMAND, "from-json", *options], stdin=subprocess.PIPE) as pipe,
    ):
        for count in (0, 1, 2, 0, 1):
            pipe.stdin.write(b'{"id": 17, "n": %d, "env": {"t": 20.5}}\n' % count)
            pipe.stdin.flush()
            assert forecasts(results, 1)[0]["seq"] == count
    assert pipe.returncode == 0


def test_input_with_no_sample_fails_without_flooding_the_log(node):
    done = run("from-json", "--to", node.requests, input='{"temp": 1}\n' * 1000)
    assert done.returncode == 1
    assert "1,000 bad" in done.stderr
    assert done.stderr.count("\n") < 15
