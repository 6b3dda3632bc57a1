"""A made-up Llama, and a stand-in for Hugging Face on loopback that serves it."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WIDTH, HEADS, KV_HEADS, HEAD_SIZE, INNER, VOCABULARY = 64, 4, 2, 16, 96, 264
TEMPLATE = "{% for m in messages %}<s>{{ m['content'] }}</s>{% endfor %}"
TEMPLATE_WITH_TOOLS = """\
{% if tools %}<|im_start|>system
You can call these functions: {{ tools | tojson }}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ "user" if m.role == "tool" else m.role }}
{{ m.content or "" }}{% for call in m.tool_calls or [] %}<tool_call>\
{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}\
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


def tiny_weights():
    """Random weights that bfloat16 holds exactly."""
    import numpy as np

    shapes = {
        "model.embed_tokens": (VOCABULARY, WIDTH),
        "model.norm": (WIDTH,),
        "model.layers.0.input_layernorm": (WIDTH,),
        "model.layers.0.post_attention_layernorm": (WIDTH,),
        "model.layers.0.self_attn.q_proj": (HEADS * HEAD_SIZE, WIDTH),
        "model.layers.0.self_attn.k_proj": (KV_HEADS * HEAD_SIZE, WIDTH),
        "model.layers.0.self_attn.v_proj": (KV_HEADS * HEAD_SIZE, WIDTH),
        "model.layers.0.self_attn.o_proj": (WIDTH, HEADS * HEAD_SIZE),
        "model.layers.0.mlp.gate_proj": (INNER, WIDTH),
        "model.layers.0.mlp.up_proj": (INNER, WIDTH),
        "model.layers.0.mlp.down_proj": (WIDTH, INNER),
    }
    random = np.random.default_rng(0)
    return {
        f"{name}.weight": (random.integers(-64, 64, shape) / 256).astype(np.float32)
        for name, shape in shapes.items()
    }


def safetensors(weights, dtype="BF16"):
    header, data = {"__metadata__": {"format": "pt"}}, b""
    for name, values in weights.items():
        as_bfloat16 = (values.view("<u4") >> 16).astype("<u2")
        raw = {"BF16": as_bfloat16, "F16": values.astype("<f2"), "F32": values}[dtype].tobytes()
        offsets = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": dtype, "shape": values.shape, "data_offsets": offsets}
        data += raw
    text = json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def tiny_repository(template=TEMPLATE, **config):
    """The files of a repository, by name."""
    visible = [*range(33, 127), *range(161, 173), *range(174, 256)]
    letters = [*map(chr, visible), *(chr(256 + n) for n in range(256 - len(visible)))]
    settings = {
        "config.json": {
            "model_type": "llama",
            "hidden_size": WIDTH,
            "intermediate_size": INNER,
            "num_attention_heads": HEADS,
            "num_key_value_heads": KV_HEADS,
            "num_hidden_layers": 1,
            "max_position_embeddings": 2048,
            "rms_norm_eps": 1e-5,
            "vocab_size": VOCABULARY,
            **config,
        },
        "tokenizer.json": {
            "pre_tokenizer": {"type": "ByteLevel"},
            "model": {
                "type": "BPE",
                "vocab": {token: n for n, token in enumerate([*letters, "ab"])},
                "merges": [["a", "b"]],
            },
            "added_tokens": [
                {"id": 257, "content": "<s>", "special": True},
                {"id": 258, "content": "</s>", "special": True},
            ],
        },
        "tokenizer_config.json": {
            "bos_token": "<s>",
            "eos_token": "</s>",
            "chat_template": template,
        },
    }
    files = {name: json.dumps(value).encode() for name, value in settings.items()}
    return files | {"model.safetensors": safetensors(tiny_weights())}


class Hub(ThreadingHTTPServer):
    """Serves `files` as made-up/tiny. While `flowing` is clear, weights stall half sent."""

    def __init__(self, files):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files = files
        self.downloads = []
        self.stalled, self.flowing = threading.Event(), threading.Event()
        self.flowing.set()

    def handle_error(self, request, client_address):
        """Tests hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        name = self.path.partition("?")[0].rpartition("/")[2]
        status, headers = 200, {"X-Repo-Commit": "c" * 40}
        if "made-up/tiny" not in self.path:
            status, headers, data = 404, {"X-Error-Code": "RepoNotFound"}, b""
        elif self.path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in self.server.files]
            data = json.dumps(
                {"id": "made-up/tiny", "sha": "c" * 40, "siblings": siblings}
            ).encode()
        else:
            data = self.server.files[name]
        self.send_response(status)
        headers |= {"ETag": f'"{hashlib.sha256(data).hexdigest()}"', "Content-Length": len(data)}
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        return name, data

    def do_GET(self):
        name, data = self.do_HEAD()
        self.wfile.write(data[: len(data) // 2])
        if name.endswith((".safetensors", ".gguf")):
            self.server.downloads.append(name)
            self.server.stalled.set()
            self.server.flowing.wait()
        self.wfile.write(data[len(data) // 2 :])

    def log_message(self, *args):
        pass
