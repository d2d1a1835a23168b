"""Write dashboards/. Run `python -m tools.monitoring`."""

from pathlib import Path

import yaml

from tools.monitoring import alerts, boards

FOLDER = Path(__file__).parents[2] / "dashboards"
_NOTICE = "# Written by `python -m tools.monitoring`. Make changes there.\n"


def generated() -> dict[str, str]:
    """Return each file's text, by its path in the folder."""
    rules = {"alerts.yml": alerts.rules(), "alerts.test.yml": alerts.tests("alerts.yml")}
    return {f"grafana/{name}.json": text for name, text in boards.documents().items()} | {
        f"prometheus/{name}": _NOTICE + yaml.safe_dump(content, sort_keys=False, width=100)
        for name, content in rules.items()
    }


if __name__ == "__main__":
    for name, text in generated().items():
        (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        (FOLDER / name).write_text(text, "utf-8")
