"""A loopback server, in a process of its own, that can fail a share of its requests."""

import asyncio
import json
import multiprocessing
import socket
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from random import Random
from typing import Any

import httpx
from aiohttp import web

from tot import Propose, Result, Task, Value

Ideas = tuple[str, ...]


def toy_task(name: str) -> Task[Ideas]:
    """Three steps of four proposals, each with two verdicts."""
    return Task(
        root=(),
        depth=3,
        generator=Propose[Ideas](f"Extend {name}:\n{{state}}"),
        evaluator=Value[Ideas](f"Is {name} sure or likely?\n{{state}}", n=2),
    )


def tree_of(result: Result) -> str:
    """Write out what faults must not change."""
    nodes = [(n.parent and n.parent.id, n.thought.text, n.score, n.dropped) for n in result.nodes]
    return json.dumps([result.answer, nodes])


async def too_many_requests(request: web.Request) -> web.StreamResponse:
    """Answer 429."""
    return web.json_response({"error": "Slow down."}, status=429, headers={"retry-after-ms": "20"})


async def server_error(request: web.Request) -> web.StreamResponse:
    """Answer 500."""
    return web.json_response({"error": {"message": "Something broke."}}, status=500)


async def unavailable(request: web.Request) -> web.StreamResponse:
    """Answer 503, as a proxy would."""
    return web.Response(status=503, text="<h1>Service Unavailable</h1>", content_type="text/html")


async def reset(request: web.Request) -> web.StreamResponse:
    """Drop the connection before answering."""
    assert request.transport is not None
    request.transport.abort()
    return web.Response()


async def reset_midway(request: web.Request) -> web.StreamResponse:
    """Drop the connection in the middle of a 200."""
    response = web.StreamResponse(headers={"Content-Length": "1000"})
    await response.prepare(request)
    await response.write(b'{"choices": [')
    await reset(request)
    return response


async def stall(request: web.Request) -> web.StreamResponse:
    """Never answer."""
    return await asyncio.Future[web.StreamResponse]()


async def drip(request: web.Request) -> web.StreamResponse:
    """Send blank lines for ever."""
    response = web.StreamResponse()
    await response.prepare(request)
    while True:
        await response.write(b"\n")
        await asyncio.sleep(0.1)


async def error_in_a_200(request: web.Request) -> web.StreamResponse:
    """Report a failure as a success."""
    return web.json_response({"error": {"code": 502, "message": "The provider failed."}})


async def html_in_a_200(request: web.Request) -> web.StreamResponse:
    """Answer with a page."""
    return web.Response(text="<html><h1>Back soon</h1></html>", content_type="text/html")


FAULTS = (
    *(too_many_requests, server_error, unavailable, reset, reset_midway),
    *(stall, drip, error_in_a_200, html_in_a_200),
)


@contextmanager
def faulty_server() -> Iterator[str]:
    """Serve `toy_task`, and give the URL. Replies depend only on the prompt.

    A request's extra fields `fail` (a share) and `latency` (seconds) set how it is treated.
    """
    with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
        spawn = multiprocessing.get_context("spawn")
        process = spawn.Process(target=_serve, args=(listener,), daemon=True)
        process.start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
            read_log(url)  # waits until it is up
            yield url
        finally:
            process.kill()
            process.join()


def read_log(url: str) -> dict[str, Any]:
    """Return the `prompts` received and `faults` made since the last reading."""
    log: dict[str, Any] = httpx.get(f"{url}/log", timeout=60).json()
    return log


def _serve(listener: socket.socket) -> None:
    dice = Random(0)
    prompts: list[str] = []
    faults: Counter[str] = Counter()

    async def complete(request: web.Request) -> web.StreamResponse:
        body = await request.json()
        prompts.append(prompt := body["messages"][-1]["content"])
        if dice.random() < body.get("fail", 0):
            fault = dice.choice(FAULTS)
            faults[fault.__name__] += 1
            return await fault(request)
        await asyncio.sleep(body.get("latency", 0) * dice.uniform(0.5, 1.5))
        return web.json_response(_completion(prompt, body.get("n", 1)))

    async def log(request: web.Request) -> web.Response:
        response = web.json_response({"prompts": prompts, "faults": faults})
        prompts.clear()
        faults.clear()
        return response

    app = web.Application()
    app.add_routes([web.post("/v1/chat/completions", complete), web.get("/v1/log", log)])
    web.run_app(app, sock=listener, backlog=4096, print=None, handler_cancellation=True)


def _completion(prompt: str, n: int) -> dict[str, Any]:
    dice = Random(prompt)
    if prompt.startswith("Extend"):
        texts = ["\n".join(f"idea {idea}" for idea in dice.sample(range(999), 4)) for _ in range(n)]
    else:
        texts = dice.choices(["sure", "likely"], k=n)
    choices = [
        {"index": index, "message": {"role": "assistant", "content": text}, "finish_reason": "stop"}
        for index, text in enumerate(texts)
    ]
    return {"choices": choices, "usage": {"prompt_tokens": 20, "completion_tokens": 10 * n}}
