"""Samples and waiting for a vote that stops early, beside its_hub's two, on one loopback server.

The server answers after a fixed delay with recorded answers to AIME 2024, in the order in which
they are asked for. It counts every sample asked for, as a provider bills a cancelled one too.
Needs `pip install 'its-hub[lm]'`.
"""

import argparse
import asyncio
import re
import socket
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from random import Random
from statistics import fmean

import its_hub
from aiohttp import web

from benchmarks.replay import DATA_HELP, Figures, as_table, find_data
from benchmarks.replay.votes import MOST_SAMPLES, Recording, recordings
from tot import OpenAIModel, baseline, solve
from tot.parsing import read_answer, same_answer

_SURE = 0.95


class _Server:
    def __init__(self, rows: Sequence[Recording], latency: float) -> None:
        self.asked = Counter[int]()
        self._rows = rows
        self._latency = latency

    async def complete(self, request: web.Request) -> web.Response:
        body = await request.json()
        number, n = int(re.findall(r"\d+", body["messages"][-1]["content"])[0]), body.get("n", 1)
        answers = self._rows[number].answers[self.asked[number] :][:n]
        self.asked[number] += n
        await asyncio.sleep(self._latency)
        messages = [{"role": "assistant", "content": f"Answer: {a}" if a else ""} for a in answers]
        choices = [{"message": message, "finish_reason": "stop"} for message in messages]
        usage = {"prompt_tokens": 20, "completion_tokens": 5 * n}
        return web.json_response({"choices": choices, "usage": usage})


async def _measure(rows: Sequence[Recording], latency: float) -> Figures:
    server, app = _Server(rows, latency), web.Application()
    app.add_routes([web.post("/v1/chat/completions", server.complete)])
    await (runner := web.AppRunner(app)).setup()
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    await web.SockSite(runner, listener).start()
    url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"

    async def run(ask: Callable[[str], Awaitable[str | None]]) -> dict[str, float]:
        await ask("Problem 0")  # to import and connect
        server.asked.clear()
        right, seconds = [], []
        for number, row in enumerate(rows):
            start = time.perf_counter()
            answer = await ask(f"Problem {number}")
            seconds.append(time.perf_counter() - start)
            right.append(answer is not None and same_answer(answer, row.key))
        samples = server.asked.total() / len(rows)
        return {"right_%": 100 * fmean(right), "samples": samples, "seconds": fmean(seconds)}

    def ours(until: float | None) -> Callable[[str], Awaitable[str | None]]:
        async def ask(question: str) -> str | None:
            task = baseline(question, "self_consistency", k=MOST_SAMPLES, until=until)
            return (await solve(task, model=model)).answer

        return ask

    def theirs(kind: type) -> Callable[[str], Awaitable[str | None]]:
        orchestrator = its_hub.LMOrchestrator(max_concurrency=-1)
        vote = kind(consistency_space_projection_func=read_answer, orchestrator=orchestrator)

        async def ask(question: str) -> str | None:
            return read_answer((await vote.ainfer(peer, question, MOST_SAMPLES))["content"])

        return ask

    peer = its_hub.OpenAICompatibleLanguageModel(url, "none", "recording")
    try:
        async with OpenAIModel("recording", base_url=url, api_key="", cache=False) as model:
            return {
                f"tot until={_SURE}": await run(ours(_SURE)),
                "tot until=0.8": await run(ours(0.8)),
                "tot, no early stop": await run(ours(None)),
                "its_hub BetaSelfConsistency": await run(theirs(its_hub.BetaSelfConsistency)),
                "its_hub AdaptiveSelfConsistency": await run(
                    theirs(its_hub.AdaptiveSelfConsistency)
                ),
            }
    finally:
        await peer.close()
        await runner.cleanup()


def main() -> None:
    """Print the means for a problem. Problems are put one after another."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", metavar="DIR", help=DATA_HELP)
    parser.add_argument("--latency", type=float, default=0.25, help="seconds")
    parser.add_argument("--count", type=int, default=100, help="how many recordings")
    args = parser.parse_args()
    rows = Random(0).sample(list(recordings(find_data(args.data), "aime2024", 1)), args.count)
    figures = asyncio.run(_measure(rows, args.latency))
    print(f"Replayed answers, simulated delay:\n\n{as_table(figures)}")


if __name__ == "__main__":
    main()
