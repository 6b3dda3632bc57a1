"""A scripted model for the modules, and a scripted search service on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

from chameleon_adapter import Query, Table, prompts
from tot import FunctionModel

PROGRAM = "program_generator, program_verifier, program_executor, answer_generator"
SOLUTION = "solution_generator, answer_generator"

FERRIES = "Ferry | Adults | Children\nHeron | 42 | 11\nOtter | 35 | 19\nPuffin | 58 | 6"
QUERY = Query("How many people were on the Otter?", table=Table.parse(FERRIES))


def script(**replies):
    """Reply by the name of the prompt. A list is one reply a sample; a function sees the prompt."""

    def reply(prompt, index=0):
        for name, text in replies.items():
            cue = getattr(prompts, f"{name.upper()}_CUE", ())  # a small model's comes last
            if prompt.startswith(getattr(prompts, name.upper())) or prompt.endswith(cue):
                if isinstance(text, list):
                    return text[index % len(text)]
                return text(prompt) if callable(text) else text
        raise AssertionError(f"no reply is scripted for {prompt[:60]!r}")

    return reply


def scripted(cache_dir=None, **replies):
    reply = script(**replies)
    return FunctionModel(lambda request: reply(request.prompt, request.index), cache_dir=cache_dir)


def asked(result, name):
    """The prompts of one kind that a search sent."""
    sent = [call.request.prompt for call in result.calls]
    return [prompt for prompt in sent if prompt.startswith(getattr(prompts, name.upper()))]


class Web(ThreadingHTTPServer):
    """Gives `replies`, each (status, body), in turn; the last one for ever."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.replies = [(200, {"query": {"search": []}})]
        self.requests = []
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, parts = self.server, urlsplit(self.path)
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        fields = json.loads(sent) if sent else dict(parse_qsl(parts.query))
        server.requests.append((self.command, parts.path, fields, self.headers))
        status, body = server.replies.pop(0) if len(server.replies) > 1 else server.replies[0]
        self.send_response(status)
        self.send_header("retry-after", "0")
        self.end_headers()
        self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

    do_POST = do_GET

    def log_message(self, *args):
        pass
