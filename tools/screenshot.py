"""Draw docs/images/dashboard.png anew from the running demo: python -m tools.screenshot"""

import io
import shutil
from pathlib import Path

from PIL import Image

from streamplg.demo import running
from tests.browser import browsing

TARGET = Path(__file__).parent.parent / "docs" / "images" / "dashboard.png"


def main():
    with running(120) as show, browsing(shutil.which("chromium"), 1280, 812) as page:
        page.goto(f"{show.dashboard}#stream=pump")
        # Just after the gauge's second fault, by when the pump has been learned.
        page.locator("#stream-events :text('stuck cleared')").nth(1).wait_for(timeout=90_000)
        page.wait_for_timeout(3500)
        image = Image.open(io.BytesIO(page.screenshot())).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(TARGET, optimize=True)
    print(f"{TARGET}: {TARGET.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
