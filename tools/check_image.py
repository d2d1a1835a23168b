"""Run the Dockerfile's install and start commands without a container, in a temporary folder.

    python -m tools.check_image

It installs every dependency, so it takes minutes. What needs a container's root is left out:
making the user, and giving it its folders.
"""

import json
import os
import re
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

from tests.bridges.parts import free_port, until
from tests.deploy.stack import DEPLOY, ROOT, background, demo_stack
from tests.processes import fetch


def instructions(root):
    text = re.sub(r"^#.*\n|\\\n", "", (DEPLOY / "Dockerfile").read_text(), flags=re.M)
    text = re.sub(r"/(src|opt/streamplg|var/\w+/streamplg)\b", rf"{root}\g<0>", text)
    return [line.split(maxsplit=1) for line in text.splitlines() if line]


def copy(sources, target):
    if sources == ["."]:  # the build's context
        sources = re.findall(r"^!([^/\n]+)$", (ROOT / ".dockerignore").read_text(), re.M)
    target.mkdir(parents=True, exist_ok=True)
    for source in (ROOT / name for name in sources):
        if source.is_dir():
            shutil.copytree(source, target / source.name, ignore=lambda *_: ["__pycache__"])
        else:
            shutil.copy(source, target)


def build(root):
    """Return the image's environment, its command, and its health check."""
    env, commands = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"}, {}
    for verb, rest in instructions(root):
        if verb == "COPY" and not rest.startswith("--from"):
            *sources, target = rest.split()
            copy(sources, Path(target))
        elif verb == "ENV":
            env |= dict(pair.replace("$PATH", env["PATH"]).split("=", 1) for pair in rest.split())
        elif verb == "RUN" and not rest.startswith(("useradd", "install")):
            start = time.monotonic()
            subprocess.run(rest, shell=True, check=True, env=env, cwd=root, stdout=subprocess.PIPE)
            print(f"{time.monotonic() - start:.0f} s: {' '.join(rest.split())}", flush=True)
        elif verb in ("CMD", "HEALTHCHECK"):
            commands[verb] = json.loads(rest[rest.index("[") :])
    return env, commands["CMD"], commands["HEALTHCHECK"]


def main():
    with tempfile.TemporaryDirectory() as folder:
        root, port = Path(folder), str(free_port())
        env, command, check = build(root)
        os.chdir(root)  # away from the sources, so that only the installed package is found
        kernels = set(root.rglob("*.nbc"))
        assert kernels, "nothing was compiled"

        command += [f"--{name}=tcp://127.0.0.1:*" for name in ("listen", "publish", "requests")]
        start = time.monotonic()
        with background(
            [*command, f"--metrics=127.0.0.1:{port}"], env=env, stdout=subprocess.PIPE
        ) as node:
            assert node.stdout.readline()
            print(f"The image's command is ready in {time.monotonic() - start:.1f} s.")
            subprocess.run([word.replace("9464", port) for word in check], check=True, env=env)
            node.terminate()
            assert node.wait() == 0

        image = root / "opt/streamplg"
        with demo_stack(root, image / "bin/python", image, env) as endpoints:
            pattern = r'^streamplg_samples_total{rule="demo/heater"} [1-9]\d\d'
            until(lambda: re.search(pattern, fetch(endpoints["metrics"], "/metrics"), re.M))
        compiled = sorted(path.name for path in set(root.rglob("*.nbc")) - kernels)
        assert not compiled, f"these were not warm: {compiled}"
        print(
            f"The compose file's demo runs on the {len(kernels)} kernels that the build compiled."
        )


if __name__ == "__main__":
    main()
