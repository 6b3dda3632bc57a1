"""A slow model on loopback, in a process of its own so that its CPU is not counted as ours."""

import asyncio
import multiprocessing
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random

from tot import Propose, Task, Value


def toy_task(name: str) -> Task[tuple[str, ...]]:
    """Three steps of eight proposals, each judged once."""
    return Task(
        root=(),
        depth=3,
        generator=Propose(f"Extend {name}:\n{{state}}"),
        evaluator=Value(f"Is {name} sure, likely or impossible?\n{{state}}"),
    )


@contextmanager
def slow_server() -> Iterator[str]:
    """Serve `toy_task`, and give the URL.

    The model's name sets the latency: `fixed-S` waits S seconds, and `tail-S` waits a log-normal
    time (sigma 1) with median S that depends only on the prompt.
    """
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=_serve, args=(listener,), daemon=True)
        process.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        finally:
            process.terminate()
            process.join()


def _serve(listener: socket.socket) -> None:
    from aiohttp import web

    async def complete(request: web.Request) -> web.Response:
        body = await request.json()
        prompt = body["messages"][-1]["content"]
        dice = Random(prompt)
        shape, _, seconds = body["model"].partition("-")
        await asyncio.sleep(float(seconds) * (dice.lognormvariate(0, 1) if shape == "tail" else 1))
        text = dice.choice(["sure", "likely", "impossible"])
        if prompt.startswith("Extend"):
            text = "\n".join(f"idea {number}" for number in range(8))
        choice = {"index": 0, "message": {"role": "assistant", "content": text}}
        usage = {"prompt_tokens": 20, "completion_tokens": 10, "total_tokens": 30}
        return web.json_response({"choices": [{**choice, "finish_reason": "stop"}], "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", complete)
    web.run_app(app, sock=listener, backlog=4096, print=None)
