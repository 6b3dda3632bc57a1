"""SmolVLM behind an OpenAI-compatible loopback server, to try the image captioner with no key.

    pip install torch transformers pillow      # in an environment of its own
    python benchmarks/vision_server.py --port 8011

It answers one request at a time, greedily, with one choice. It is no server for real use.
"""

import argparse
import base64
import io
import json
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import import_module
from typing import Any

from PIL import Image

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"

_MAX_TOKENS = 256


class VisionModel:
    """The model, taking and giving OpenAI's chat format."""

    def __init__(self) -> None:
        transformers = import_module("transformers")  # no dependency of this project
        # One 512-pixel view of a picture. Its default of 17 tiles takes minutes on a CPU.
        self._processor = transformers.AutoProcessor.from_pretrained(
            MODEL, do_image_splitting=False
        )
        self._model = transformers.AutoModelForImageTextToText.from_pretrained(
            MODEL, dtype="float32"
        )

    def complete(self, body: dict[str, Any]) -> dict[str, Any]:
        """Answer one chat completion request."""
        messages = [{"role": m["role"], "content": _parts(m["content"])} for m in body["messages"]]
        images = [part["image"] for m in messages for part in m["content"] if "image" in part]
        prompt = self._processor.apply_chat_template(messages, add_generation_prompt=True)
        inputs = self._processor(text=prompt, images=images or None, return_tensors="pt")
        asked = body.get("max_completion_tokens") or body.get("max_tokens") or _MAX_TOKENS
        limit = min(asked, _MAX_TOKENS)
        read = inputs["input_ids"].shape[1]
        written = self._model.generate(**inputs, max_new_tokens=limit, do_sample=False)[0, read:]
        text = self._processor.decode(written, skip_special_tokens=True).strip()
        choice = {
            "index": 0,
            "message": {"role": "assistant", "content": text},
            "finish_reason": "length" if len(written) == limit else "stop",
        }
        usage = {"prompt_tokens": read, "completion_tokens": len(written)}
        return {"object": "chat.completion", "model": MODEL, "choices": [choice], "usage": usage}


def _parts(content: str | list[dict[str, Any]]) -> list[dict[str, Any]]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [
        {"type": "image", "image": _picture(part["image_url"]["url"])}
        if part["type"] == "image_url"
        else {"type": "text", "text": part["text"]}
        for part in content
    ]


def _picture(url: str) -> Image.Image:
    if not url.startswith("data:"):
        raise ValueError("a picture must be a data: URL; this server fetches nothing")
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2]))).convert("RGB")


def serve(model: VisionModel, port: int) -> None:
    """Answer on 127.0.0.1 until interrupted."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self._send(200, {"object": "list", "data": [{"id": MODEL, "object": "model"}]})

        def do_POST(self) -> None:
            try:
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                status, reply = 200, model.complete(body)
            except (ValueError, KeyError, TypeError, OSError) as error:
                status, reply = 400, {"error": {"message": repr(error)}}
            self._send(status, reply)

        def _send(self, status: int, reply: dict[str, Any]) -> None:
            data = json.dumps(reply).encode()
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

    with HTTPServer(("127.0.0.1", port), Handler) as server:
        print(f"Serving {MODEL} at http://127.0.0.1:{server.server_port}/v1", flush=True)
        server.serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=f"Serve {MODEL} on loopback.")
    parser.add_argument("--port", type=int, default=8011, help="0 takes any free port")
    chosen = parser.parse_args().port
    serve(VisionModel(), chosen)
