"""A scripted OpenAI-compatible server on loopback, in a thread of its own."""

import asyncio
import socket
import threading

from aiohttp import web

from tot import OpenAIModel


class Server:
    """Set `reply(prompt, choice) -> text` and `delay(prompt) -> seconds`; read `requests`."""

    def __init__(self, reply=lambda prompt, choice: "ok", delay=lambda prompt: 0):
        self.reply = reply
        self.delay = delay
        self.requests = []
        self.models = ["scripted"]

    @property
    def prompts(self):
        return [prompt_of(body) for body in self.requests]

    def model(self, name="scripted", **options):
        return OpenAIModel(name, base_url=self.url, **{"api_key": "test-key", **options})

    async def _complete(self, request):
        body = await request.json()
        self.requests.append(body)
        prompt = prompt_of(body)
        await asyncio.sleep(self.delay(prompt))
        texts = [self.reply(prompt, choice) for choice in range(body.get("n", 1))]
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
        return web.json_response({"data": [{"id": name} for name in self.models]})

    def __enter__(self):
        app = web.Application(client_max_size=2**26)
        app.router.add_post("/v1/chat/completions", self._complete)
        app.router.add_get("/v1/models", self._list)
        listener = socket.create_server(("127.0.0.1", 0), backlog=2048)
        self.url = f"http://127.0.0.1:{listener.getsockname()[1]}/v1"
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        self._await(self._runner.setup())
        self._await(web.SockSite(self._runner, listener, backlog=2048).start())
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
