"""`tot solve --file --csv` on a small file and on one ten times its size, each in a fresh process.

The model is a toy on loopback, and the reply cache starts empty. It needs Linux or macOS.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.replay import as_table
from benchmarks.server import toy_server

_SIZES = (2_000, 20_000)
_RSS_UNITS_A_MEGABYTE = 2**20 if sys.platform == "darwin" else 2**10


def measure(url: str, rows: int) -> dict[str, float]:
    """Label so many rows, and return what the command's process used."""
    with tempfile.TemporaryDirectory() as folder:
        lines = (f"{row},Where is parcel {row}? It was due on Monday.\n" for row in range(rows))
        Path(folder, "rows.csv").write_text("id,text\n" + "".join(lines))
        command = [sys.executable, "-m", "tot", "solve", "ask", "Topic of: {text}", "--quiet"]
        command += ["--file", "rows.csv", "--csv", "out.csv", "--cache-dir", "cache"]
        command += ["--model", "toy", "--base-url", url]
        env = os.environ | {"OPENAI_API_KEY": "none", "XDG_STATE_HOME": folder}
        with subprocess.Popen(command, cwd=folder, env=env, stdout=sys.stderr) as process:
            _, status, used = os.wait4(process.pid, 0)
        if status:
            raise RuntimeError(f"the command left some of its {rows:,} rows unanswered")
    return {
        "cpu_seconds": used.ru_utime + used.ru_stime,
        "peak_megabytes": used.ru_maxrss / _RSS_UNITS_A_MEGABYTE,
    }


def main() -> None:
    """Print both runs, and their ratio."""
    with toy_server() as url:
        figures = {f"{rows:,} rows": measure(url, rows) for rows in _SIZES}
    small, large = figures.values()
    figures["ratio"] = {name: large[name] / small[name] for name in small}
    print(f"Simulated:\n\n{as_table(figures)}")


if __name__ == "__main__":
    main()
