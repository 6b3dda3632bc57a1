"""OpenAI's and Anthropic's APIs on loopback, and the real libraries' models for them."""

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tot import Task, Thought, solve

KEY = "sk-made-up-0123456789"
NAMES = {"openai": "gpt-4o-mini", "responses": "gpt-4o-mini", "anthropic": "claude-haiku-4-5"}


def pydantic_ai_model(api, url, name=None, key=KEY, **settings):
    if api != "anthropic":
        from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
        from pydantic_ai.providers.openai import OpenAIProvider

        provider = OpenAIProvider(base_url=f"{url}/v1", api_key=key)
        kind = OpenAIChatModel if api == "openai" else OpenAIResponsesModel
        return kind(name or NAMES[api], provider=provider, settings=settings or None)
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(base_url=url, api_key=key)
    settings.setdefault("extra_headers", {"anthropic-version": "2023-06-01"})  # has temperature
    return AnthropicModel(name or NAMES[api], provider=provider, settings=settings or None)


def langchain_model(api, url, name=None, key=KEY, **settings):
    if api != "anthropic":
        from langchain_openai import ChatOpenAI

        settings["use_responses_api"] = api == "responses" or None
        return ChatOpenAI(model=name or NAMES[api], base_url=f"{url}/v1", api_key=key, **settings)
    from langchain_anthropic import ChatAnthropic

    return ChatAnthropic(model=name or NAMES[api], base_url=url, api_key=key, **settings)


LIBRARIES = {"pydantic-ai": pydantic_ai_model, "langchain": langchain_model}


async def run(model, step, **options):
    """Run `step(ctx)` as a search's one expansion; return what it gave, and the result."""
    given = []

    async def generator(state, ctx):
        given.append(await step(ctx))
        return [Thought("done", "done")]

    task = Task(root="", depth=1, generator=generator)
    result = await solve(task, model=model, widen=False, **options)
    return given[0], result


async def complete(model, prompt="Hi", n=1, **sampling):
    return await run(model, lambda ctx: ctx.complete(prompt, n, **sampling))


@dataclass
class Says:
    """A reply, in any API's form. It counts 100 tokens in, 40 of them cached, and 10 out."""

    text: str = "ok"
    thinking: str = ""
    calls: list = field(default_factory=list)
    truncated: bool = False
    refused: bool = False
    cache_writes: int = 0

    def openai(self, body):
        message = {"role": "assistant", "content": self.text}
        if self.thinking:
            message["reasoning_content"] = self.thinking
        if self.calls:
            message["tool_calls"] = [
                {"id": f"id{n}", "type": "function", "function": {"name": f, "arguments": given}}
                for n, (f, given) in enumerate(self.calls)
            ]
        finish = "content_filter" if self.refused else "length" if self.truncated else "stop"
        choice = {"index": 0, "message": message, "finish_reason": finish}
        if body.get("logprobs"):
            top = [{"token": self.text, "logprob": -0.25}, {"token": "no", "logprob": -1.5}]
            choice["logprobs"] = {"content": [top[0] | {"top_logprobs": top}]}
        usage = {
            "prompt_tokens": 100,
            "completion_tokens": 10,
            "total_tokens": 110,
            "prompt_tokens_details": {"cached_tokens": 40},
            "completion_tokens_details": {"reasoning_tokens": 4 * bool(self.thinking)},
        }
        head = {"id": "c1", "object": "chat.completion", "created": 1, "model": body["model"]}
        return head | {"choices": [choice], "usage": usage}

    def responses(self, body):
        part = {"type": "output_text", "text": self.text, "annotations": []}
        if "message.output_text.logprobs" in body.get("include", ()):
            token = {"token": self.text, "logprob": -0.25, "bytes": []}
            part["logprobs"] = [token | {"top_logprobs": [token]}]
        output = [{"type": "message", "id": "m1", "role": "assistant", "content": [part]}]
        output += [
            {
                "type": "function_call",
                "id": "f1",
                "call_id": f"id{n}",
                "name": f,
                "arguments": given,
            }
            for n, (f, given) in enumerate(self.calls)
        ]
        usage = {
            "input_tokens": 100,
            "output_tokens": 10,
            "total_tokens": 110,
            "input_tokens_details": {"cached_tokens": 40},
        }
        end = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        head = {"id": "r1", "object": "response", "created_at": 1, "model": body["model"]}
        end = end if self.truncated else {"status": "completed"}
        return head | end | {"output": output, "usage": usage}

    def anthropic(self, body):
        content = [{"type": "thinking", "thinking": self.thinking, "signature": "signed"}]
        content = content * bool(self.thinking) + [{"type": "text", "text": self.text}]
        content += [
            {"type": "tool_use", "id": f"id{n}", "name": name, "input": json.loads(arguments)}
            for n, (name, arguments) in enumerate(self.calls)
        ]
        finish = "refusal" if self.refused else "max_tokens" if self.truncated else "end_turn"
        usage = {
            "input_tokens": 60 - self.cache_writes,
            "cache_read_input_tokens": 40,
            "cache_creation_input_tokens": self.cache_writes,
            "output_tokens": 10,
        }
        head = {"id": "m1", "type": "message", "role": "assistant", "model": body["model"]}
        return head | {"content": content, "stop_reason": finish, "usage": usage}


@dataclass
class Fails:
    status: int
    message: str = "Something went wrong."
    code: str = "error"

    def openai(self, body):
        return {"error": {"message": self.message, "type": self.code, "code": self.code}}

    def anthropic(self, body):
        return {"type": "error", "error": {"message": self.message, "type": self.code}}


class Provider(ThreadingHTTPServer):
    """Answers from `script`, then with `reply(body)`. Read `requests` for the bodies."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.paths, self.script = [], [], []
        self.reply = lambda body: Says()

    def handle_error(self, request, client_address):
        """Clients hang up on idle connections."""

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        self.server.paths.append(self.path)
        reply = self.server.script.pop(0) if self.server.script else self.server.reply(body)
        if reply is None:
            self.close_connection = True
            return
        if isinstance(reply, Says | Fails):
            api = self.path.partition("?")[0].rpartition("/")[2]
            data = getattr(reply, {"messages": "anthropic", "completions": "openai"}.get(api, api))(
                body
            )
        else:
            data = reply
        data = data if isinstance(data, bytes) else json.dumps(data).encode()
        self.send_response(getattr(reply, "status", 200))
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.send_header("retry-after-ms", "1")
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass
