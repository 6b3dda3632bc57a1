"""The embedded default, live: whole commands, each in a fresh process with no cached reply.

    python -m benchmarks.speed.embedded --data DIR [--peer OTHER/bin/tot] [--base-url URL]

The seconds include starting Python and loading the model. Run each `tot` once beforehand, so that
its model is on disk, and keep the machine idle.
"""

import argparse
import json
import re
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.replay import DATA_HELP, Figures, as_table, find_data

_QUESTION = (
    "14 hens each lay 5 eggs a week. 10 eggs break, and the rest go in boxes of 6. "
    "How many boxes are filled?"
)
_PROBLEMS = slice(500, 510)
_START = "Give the second letter of the word. Reply with the answer alone."
_JOBS = {
    "question": ["ask", _QUESTION],
    "problems": ["ask", "--file", "problems.jsonl"],
    "game24": ["game24", "2 4 6 8", "--max-calls", "20"],
    "prompt": ["prompt", "--start", "start.txt", "--examples", "rows.jsonl", "--max-calls", "60"],
}


def measure(command: Sequence[str], folder: Path) -> dict[str, float]:
    """Run one `tot solve` in `folder`, and return its time and tokens."""
    started = time.monotonic()
    done = subprocess.run([*command, "--json", "--quiet"], cwd=folder, stdout=subprocess.PIPE)
    seconds = time.monotonic() - started
    if not (usages := [json.loads(line)["usage"] for line in done.stdout.splitlines()]):
        raise SystemExit(f"{command[0]} gave no result")
    names = ("calls", "completions", "prompt_tokens", "cached_tokens", "completion_tokens")
    calls, samples, prompt, cached, output = (sum(each[n] for each in usages) for n in names)
    return {
        "seconds": seconds,
        "calls": calls,
        "samples": samples,
        "tokens_read": prompt - cached,
        "tokens_written": output,
        "tokens_a_second": (prompt - cached + output) / seconds,
    }


def main() -> None:
    """Time each job on each runtime, in turn."""
    parser = argparse.ArgumentParser(description="Time the embedded default model, live.")
    parser.add_argument("--data", metavar="DIR", help=DATA_HELP)
    parser.add_argument("--job", action="append", choices=_JOBS, help="default: all")
    parser.add_argument("--peer", type=Path, help="another release's `tot`, with its own default")
    parser.add_argument("--base-url", metavar="URL", help="a server with the same model")
    args = parser.parse_args()
    ours, embedded = [sys.executable, "-m", "tot"], ["--model", "local"]
    runtimes = {"embedded": (ours, embedded)}
    if args.peer:
        runtimes["peer"] = [str(args.peer.absolute())], embedded
    if args.base_url:
        runtimes["server"] = ours, ["--base-url", args.base_url]
    rows = (find_data(args.data) / "gsm8k" / "train_first1000.jsonl").read_bytes().splitlines()
    figures: Figures = {}
    with TemporaryDirectory() as folder:
        Path(folder, "problems.jsonl").write_bytes(b"\n".join(rows[_PROBLEMS]))
        Path(folder, "start.txt").write_text(_START, "utf-8")
        words = dict.fromkeys(re.findall(r"\b[a-z]{4,}", b" ".join(rows[_PROBLEMS]).decode()))
        examples = (json.dumps({"text": word, "label": word[1]}) for word in words)
        Path(folder, "rows.jsonl").write_text("\n".join(examples), "utf-8")
        for job in args.job or _JOBS:
            for name, (tot, model) in runtimes.items():
                command = [*tot, "solve", *_JOBS[job], *model, "--cache-dir", f"{job} {name}"]
                figures[f"{job}, {name}"] = measure(command, Path(folder))
    print(f"Live:\n\n{as_table(figures)}")


if __name__ == "__main__":
    main()
