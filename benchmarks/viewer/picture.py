"""Make the README's picture: `python -m benchmarks.viewer.picture DATA docs/images/viewer.png`.

It shows the default search on one hand, replayed from GPT-4's recorded replies.
"""

import argparse
import io
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image

from benchmarks.replay.game24 import RecordedModel
from benchmarks.replay.game24_recording import Recording
from benchmarks.viewer.browser import chromium
from tot import solve_sync
from tot_tasks import Game24

HAND = "2 5 8 11"


def main() -> None:
    """Replay the hand, open its page, click the answer's second step and take the picture."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public data")
    parser.add_argument("output", type=Path)
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        result = solve_sync(Game24(HAND), model=RecordedModel(Recording.read(args.data), folder))
        result.save(path := Path(folder, "run.html"))
        with chromium() as browser:
            page = browser.new_page(viewport={"width": 1420, "height": 800}, device_scale_factor=2)
            page.goto(path.as_uri())
            page.click(f"#item-{result.best.lineage[1].id} .label")
            page.wait_for_selector("#panel .box")
            page.mouse.move(0, 0)
            picture = Image.open(io.BytesIO(page.screenshot()))
    picture.convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE).save(
        args.output, optimize=True
    )


if __name__ == "__main__":
    main()
