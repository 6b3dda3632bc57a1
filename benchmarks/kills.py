"""Kill a search at random moments, run it again, and count what is paid for twice.

python -m benchmarks.kills
"""

import argparse
import json
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from random import Random

from benchmarks.server import read_log, toy_server, toy_task, tree_of
from tot import OpenAIModel, Price, Result, solve_sync

CONCURRENCY = 4
LATENCY = 0.01


def kill_and_rerun(kills: int, seed: int = 0) -> dict[str, int]:
    """Send SIGKILL to so many searches, each on a new cache, and rerun each to its end."""
    dice = Random(seed)
    figures = Counter(kills=kills)
    with toy_server() as url, tempfile.TemporaryDirectory() as folder:
        _search(url, Path(folder, "warm-up"))
        read_log(url)
        unbroken = _search(url, Path(folder, "unbroken"))
        figures["calls_a_search"] = len(read_log(url)["prompts"])
        # A fork has its imports behind it, so that every kill lands in the search itself.
        forks = multiprocessing.get_context("fork")
        attempt = done = 0
        while done < kills:
            attempt += 1
            cache_dir = Path(folder, str(attempt))
            victim = forks.Process(target=_search, args=(url, cache_dir))
            victim.start()
            while victim.is_alive() and not cache_dir.exists():
                time.sleep(0.001)
            victim.join(dice.uniform(0, unbroken.seconds))
            victim.kill()
            victim.join()
            if victim.exitcode == 0:  # it finished first
                read_log(url)
                continue
            assert victim.exitcode == -9, "the search failed by itself"
            done += 1
            before = read_log(url)["prompts"]
            rerun = _search(url, cache_dir)
            twice = len(before) + len(read_log(url)["prompts"]) - figures["calls_a_search"]
            figures["same_trees"] += tree_of(rerun) == tree_of(unbroken) and not rerun.notes
            figures["within_bound"] += twice <= CONCURRENCY
            figures["sent_before_kills"] += len(before)
            figures["paid_twice"] += twice
            figures["most_paid_twice"] = max(figures["most_paid_twice"], twice)
    return dict(figures)


def _search(url: str, cache_dir: Path) -> Result:
    model = OpenAIModel(
        "toy",
        base_url=url,
        api_key="",
        extra={"latency": LATENCY, "sigma": 0.3},
        cache_dir=cache_dir,
        concurrency=CONCURRENCY,
        price=Price(1, 2),
    )
    task = toy_task("the task", proposals=4, verdicts=2)
    return solve_sync(task, strategy="bfs", b=8, model=model)


def main() -> int:
    """Print the figures. The status is 1 if a tree differs, or more was lost than was in flight."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    figures = kill_and_rerun(args.kills, args.seed)
    print(json.dumps(figures, indent=2))
    return int(min(figures["same_trees"], figures["within_bound"]) < args.kills)


if __name__ == "__main__":
    sys.exit(main())
