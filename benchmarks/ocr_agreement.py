"""`python -m benchmarks.ocr_agreement`: the text detector beside EasyOCR, on ScienceQA's pictures.

EasyOCR's recorded output is a peer's reading, not the truth. Words are compared in lower case,
without punctuation, and each as often as it occurs.
"""

import argparse
import re
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from benchmarks.replay import DATA_HELP, Figures, as_table, find_data
from chameleon_adapter import read_image
from chameleon_adapter.modules.vision import detect_text
from tot.reading import read_json


def measure(data: Path) -> Figures:
    """Count words, apart for the pictures in which EasyOCR found text and for the rest."""
    folder = data / "scienceqa"
    totals = {"with text": Counter[str](), "without": Counter[str]()}
    for name, lines in read_json(folder / "easyocr_text.json").items():
        theirs = _words(lines)
        ours = _words(detect_text(read_image(folder / "images" / "test" / name / "image.png")))
        if ours != theirs:
            print(f"{name}: only EasyOCR {list(theirs - ours)}, only ours {list(ours - theirs)}")
        totals["with text" if lines else "without"].update(
            pictures=1,
            same_words=int(ours == theirs),
            easyocr_words=theirs.total(),
            our_words=ours.total(),
            shared_words=(ours & theirs).total(),
        )
    return {group: dict(total) for group, total in totals.items()}


def _words(lines: Iterable[str]) -> Counter[str]:
    return Counter(re.findall(r"\w+", " ".join(lines).casefold()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", metavar="DIR", help=DATA_HELP)
    print(f"\n{as_table(measure(find_data(parser.parse_args().data)))}")
