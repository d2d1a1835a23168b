"""The `streamplg` command. Each command imports what it needs, so that `--help` is quick."""

import sys

import typer

from streamplg.cli import (
    bridges,
    cluster,
    control,
    dashboard,
    demo,
    excite,
    export,
    feeds,
    models,
    offline,
    operating,
    serving,
)
from streamplg.errors import StreamplgError

app = typer.Typer(
    help="Streaming forecasts and control with predictive-state filters.",
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for _command in (
    demo.demo,
    excite.excite,
    models.fit,
    models.evaluate,
    offline.forecast,
    offline.smooth,
    serving.serve,
    cluster.cluster,
    feeds.publish,
    feeds.watch,
    bridges.from_json,
    bridges.from_mqtt,
    bridges.to_mqtt,
    dashboard.dashboard,
    control.rehearse,
    export.export_c,
    feeds.replay,
    operating.status,
    operating.steer,
    operating.reload,
    operating.forget,
    serving.keys,
):
    app.command()(_command)
app.add_typer(operating.model)


def main() -> None:
    """Run a command. A user's mistake ends it with one line on stderr."""
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], "streamplg", standalone_mode=False))
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except StreamplgError as error:
        _fail(str(error))
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))


def _fail(message: str, status: int = 1) -> None:
    from streamplg.cli.terminal import printable

    print(f"error: {printable(message)}", file=sys.stderr)
    sys.exit(status)
