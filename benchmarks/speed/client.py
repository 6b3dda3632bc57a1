"""Client CPU per call, cache write included, beside the bare openai SDK's.

The server has its own process. Ours is measured as all threads' CPU from a request to its priced
and stored record; the SDK's as one `chat.completions.create` with default settings.
"""

import argparse
import asyncio
import resource
import statistics
import tempfile
import time
from collections.abc import Awaitable, Callable

import openai

from benchmarks.server import read_log, toy_server
from tot import Call, OpenAIModel, Request

MODEL = "gpt-5.4-mini"  # a name with a published price, so that pricing is counted
PROMPT = "Judge these numbers. " * 50
LATENCY = {64: 0.1, 256: 0.4, 1_000: 1.6}  # long enough for that many to be in flight


def _delay(concurrency: int) -> dict[str, float]:
    return {"latency": LATENCY[concurrency], "sigma": 0.3}


async def _per_call(call: Callable[[str], Awaitable[None]], concurrency: int, calls: int) -> float:
    """Return CPU seconds per call, once the connections are open. A failed call raises."""

    async def run(label: str, count: int) -> None:
        prompts = (f"{PROMPT}{label} {number}" for number in range(count))

        async def work() -> None:
            for prompt in prompts:
                await call(prompt)

        await asyncio.gather(*(work() for _ in range(concurrency)))

    await run("warm-up", concurrency)
    started = time.process_time()
    await run("measured", calls)
    return (time.process_time() - started) / calls


async def _bare_sdk(url: str, concurrency: int, calls: int) -> float:
    async def call(prompt: str) -> None:
        await sdk.chat.completions.create(
            model=MODEL,
            messages=[{"role": "user", "content": prompt}],
            max_tokens=1024,
            extra_body=_delay(concurrency),
        )

    async with openai.AsyncOpenAI(base_url=url, api_key="none") as sdk:
        return await _per_call(call, concurrency, calls)


async def _ours(url: str, concurrency: int, calls: int) -> float:
    async def call(prompt: str) -> None:
        record = Call(purpose="evaluate", model=MODEL, request=Request(prompt))
        client.worst_case(record.request)
        await client.answer(record, gate=lambda: asyncio.sleep(0))
        assert record.billed.cost and not record.notes

    with tempfile.TemporaryDirectory() as cache_dir:
        async with OpenAIModel(
            MODEL,
            base_url=url,
            api_key="none",
            retries=0,
            extra=_delay(concurrency),
            cache_dir=cache_dir,
            concurrency=concurrency,
        ) as model:
            client = model.open_clients.current
            await client.open()
            return await _per_call(call, concurrency, calls)


def main() -> None:
    """Print the median of a few interleaved rounds."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--calls", type=int, default=3_000)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(4_096, most_files), most_files))
    cases = [("bare SDK", _bare_sdk, 64), *(("tot", _ours, concurrency) for concurrency in LATENCY)]
    times: dict[tuple[str, int], list[float]] = {}
    with toy_server() as url:
        for _ in range(args.rounds):
            for name, measure, concurrency in cases:
                seconds = asyncio.run(measure(url, concurrency, args.calls))
                assert len(read_log(url)["prompts"]) == args.calls + concurrency
                times.setdefault((name, concurrency), []).append(seconds)
    median = {case: statistics.median(seconds) for case, seconds in times.items()}
    for (name, concurrency), seconds in median.items():
        print(f"{name:>8} at concurrency {concurrency:>5,}: {seconds * 1e3:.2f} ms a call")
    print(f"tot / bare SDK at 64: {median['tot', 64] / median['bare SDK', 64]:.2f}")
    print(f"tot at 1,000 / at 64: {median['tot', 1_000] / median['tot', 64]:.2f}")


if __name__ == "__main__":
    main()
