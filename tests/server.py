"""A scripted OpenAI-compatible server on loopback, in a thread of its own."""

import asyncio
import socket
import threading
import time

from aiohttp import web

from tot import OpenAIModel


class Server:
    """Set `reply(prompt, choice) -> text` and `delay(prompt) -> seconds`; read `requests`.

    For other servers' ways, set `profile` (see tests/models/profiles.py). For faults, fill `script`
    with responses, or with `async (request) -> response`; each takes the place of one reply.
    """

    def __init__(self, reply=lambda prompt, choice: "ok", delay=lambda prompt: 0, tls=None):
        self._tls = tls
        self.reply = reply
        self.delay = delay
        self.requests = []
        self.models = ["scripted"]  # names, or whole entries of the listing
        self.listings = 0
        self.props = {}  # as llama.cpp or Ollama describes itself
        self.profile = None
        self.script = []
        self.arrivals = []  # (time, HTTP request) for each of `requests`
        self.in_flight = self.most_in_flight = 0

    @property
    def prompts(self):
        return [prompt_of(body) for body in self.requests]

    def model(self, name="scripted", **options):
        return OpenAIModel(name, base_url=self.url, **{"api_key": "test-key", **options})

    def refuse_connections(self):
        self._await(self._site.stop())

    async def _complete(self, request):
        body = await request.json()
        self.requests.append(body)
        self.arrivals.append((time.monotonic(), request))
        if self.script:
            response = self.script.pop(0)
            return await response(request) if callable(response) else response
        if self.profile and (refusal := self.profile.refuse(request, body)) is not None:
            return refusal
        prompt = prompt_of(body)
        self.in_flight += 1
        self.most_in_flight = max(self.most_in_flight, self.in_flight)
        try:
            await asyncio.sleep(self.delay(prompt))
        finally:
            self.in_flight -= 1
        texts = [self.reply(prompt, choice) for choice in range(body.get("n", 1))]
        if self.profile:
            return await self.profile.answer(request, body, texts)
        choices = [
            {"index": i, "message": {"role": "assistant", "content": t}, "finish_reason": "stop"}
            for i, t in enumerate(texts)
        ]
        usage = {
            "prompt_tokens": len(prompt.split()),
            "completion_tokens": sum(len((text or "").split()) for text in texts),
        }
        return web.json_response({"choices": choices, "usage": usage})

    async def _list(self, request):
        self.listings += 1
        owner = self.profile.owner if self.profile else "someone"
        listed = [{"id": m, "owned_by": owner} if isinstance(m, str) else m for m in self.models]
        return web.json_response({"data": listed})

    async def _describe(self, request):
        return web.json_response(self.props)

    def __enter__(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_post("/openai/deployments/{name}/chat/completions", self._complete)
        app.router.add_post("/{route:pooling|classify}", self._complete)
        app.router.add_get("/v1/models", self._list)
        app.router.add_get("/{route:props|api/tags}", self._describe)
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http{'s' * bool(self._tls)}://127.0.0.1:{listener.getsockname()[1]}/v1"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self._await(self._runner.setup())
        self._site = web.SockSite(self._runner, listener, backlog=2048, ssl_context=self._tls)
        self._await(self._site.start())
        return self

    def __exit__(self, *exc_info):
        self._await(self._runner.cleanup())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def _await(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()


def prompt_of(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1]["text"]
