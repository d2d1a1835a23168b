"""Draw docs/images/dashboard.png anew from the running demo: python -m tools.screenshot"""

import io
import shutil
from pathlib import Path

from PIL import Image

from streamplg.demo import running
from tests.browser import browsing, wait_for_points

TARGET = Path(__file__).parent.parent / "docs" / "images" / "dashboard.png"


def main():
    with running(120) as show, browsing(shutil.which("chromium"), 1280, 800) as page:
        page.goto(f"{show.dashboard}#stream=pump")
        wait_for_points(page, "pump", 100)
        page.wait_for_selector("#badges :text('stuck')", timeout=60_000)
        page.wait_for_timeout(1000)
        image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    image.quantize(128, Image.Quantize.FASTOCTREE).save(TARGET, optimize=True)
    print(f"{TARGET}: {TARGET.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
