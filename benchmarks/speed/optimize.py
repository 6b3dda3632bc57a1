"""An optimisation's time against the ideal, and its CPU as it grows. Simulated, on loopback.

python -m benchmarks.speed.optimize [--peers]
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time

from benchmarks.peers import PEERS, TOY
from benchmarks.server import read_log, toy_server
from tot import Budget, OpenAIModel, solve_sync

CANDIDATES, MANY, LATENCY, AT_ONCE = 500, 5_000, 0.2, 16


def run(url: str, candidates: int) -> tuple[float, float]:
    """Return the seconds of a search with the cache on, and its CPU in ms for each candidate."""
    with tempfile.TemporaryDirectory() as folder:
        model = OpenAIModel("toy", base_url=url, api_key="", cache_dir=folder, concurrency=AT_ONCE)
        task = TOY.task(run_id="timing")
        started, cpu = time.monotonic(), time.process_time()
        result = solve_sync(task, model=model, budget=Budget(calls=candidates))
        seconds, cpu = time.monotonic() - started, time.process_time() - cpu
    assert len(result.nodes) == candidates + 1
    return seconds, 1000 * cpu / candidates


def main() -> None:
    """Print the figures."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", action="store_true", help="needs openevolve and gepa")
    peers = PEERS if parser.parse_args().peers else ()
    ideal = CANDIDATES * LATENCY / AT_ONCE
    with toy_server() as url:
        run(url, AT_ONCE)  # imports are not timed
        few, many = run(url, CANDIDATES)[1], run(url, MANY)[1]
    figures = {"cpu_ms_at_500": few, "cpu_ms_at_5000": many, "cpu_growth": many / few}
    with toy_server(LATENCY) as url:
        seconds = run(url, CANDIDATES)[0]
        figures |= {"ideal_seconds": ideal, "seconds": seconds, "of_ideal": seconds / ideal}
        for peer in peers:
            read_log(url)
            arguments = map(str, [peer, "toy", 0, url, CANDIDATES, AT_ONCE])
            printed = subprocess.check_output(
                [sys.executable, "-m", "benchmarks.peers", *arguments]
            )
            figures[f"{peer}_seconds"] = json.loads(printed.splitlines()[-1])["seconds"]
            figures[f"{peer}_calls"] = len(read_log(url)["prompts"])
    print(json.dumps({name: round(value, 2) for name, value in figures.items()}, indent=2))


if __name__ == "__main__":
    main()
