import shlex
import sys

import pytest

from streamplg.cli import main


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command in this process and in `tmp_path`. Return its stdout, or its one error line."""
    monkeypatch.chdir(tmp_path)

    def command(line, fails=False):
        monkeypatch.setattr(sys, "argv", ["streamplg", *shlex.split(line)])
        with pytest.raises(SystemExit) as end:
            main()
        out, command.stderr = capsys.readouterr()
        assert bool(end.value.code) == fails, command.stderr
        if fails:
            assert (out, command.stderr.count("\n")) == ("", 1)
        return command.stderr if fails else out

    return command
