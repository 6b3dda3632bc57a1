"""Safetensors to GGUF, with numpy alone and one tensor in memory at a time."""

import json
import math
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

_DTYPES = ("BF16", "F16", "F32")
_BLOCK = 32
_FOUR_BITS_FROM = 1e9  # parameters; smaller models fall apart at 4 bits
_LLAMA3_SPLIT = r"\p{N}{1,3}"
_ARCHITECTURES = {
    "granite": gguf.MODEL_ARCH.GRANITE,
    "llama": gguf.MODEL_ARCH.LLAMA,
    "smollm3": gguf.MODEL_ARCH.SMOLLM3,
}
# llama.cpp turns thinking on wherever it can. "/think" in a system message still does.
_THINKING_OFF = "{%- set enable_thinking = false -%}"
# Granite's default system message. With the date in it, a request would change overnight.
_TODAY = re.compile(r"""Today's Date: " \+ strftime_now\(.*?\) \+ "\.\n""")


class Unsupported(Exception):
    """The model is not one that we can convert. The message says why."""


class Checkpoint:
    """A model's settings and tokenizer, from their files by name. Raises `Unsupported`."""

    def __init__(self, files: Mapping[str, str | PathLike[str]]) -> None:
        with _reading():
            texts = {name: Path(path).read_text("utf-8") for name, path in files.items()}
            self._config = config = json.loads(texts["config.json"])
            self._architecture = _architecture(config)
            if config.get("quantization_config"):
                raise Unsupported("its weights are quantized for another runtime")
            self._rope = {
                "rope_theta": config.get("rope_theta", 10_000),
                **(config.get("rope_parameters") or config.get("rope_scaling") or {}),
            }
            self._scaling = self._rope.get("rope_type") or self._rope.get("type") or "default"
            if self._scaling not in ("default", "llama3"):
                raise Unsupported(f"its positions use {self._scaling} scaling")
            self._heads = config["num_attention_heads"]
            self._kv_heads = config.get("num_key_value_heads") or self._heads
            self._head_size = config.get("head_dim") or config["hidden_size"] // self._heads
            self._tokenizer = json.loads(texts["tokenizer.json"])
            self._splitter = _splitter(self._tokenizer)
            self._chat = json.loads(texts["tokenizer_config.json"])
            self._template = texts.get("chat_template.jinja") or self._chat.get("chat_template")
            if not self._template:
                raise Unsupported("it has no chat template; choose its Instruct version")
            if self._architecture == "smollm3":
                self._template = _THINKING_OFF + self._template
            if self._architecture == "granite":
                self._template = _TODAY.sub("", self._template)

    def write_gguf(
        self, weights: Sequence[Path], target: Path, advance: Callable[[int], None]
    ) -> None:
        """Write the model, telling `advance` of the bytes read."""
        with _reading(), closing(gguf.GGUFWriter(target, self._architecture)) as writer:
            self._describe_model(writer)
            self._describe_tokenizer(writer)
            tensors = [each for file in weights for each in SafetensorsLocal(file).tensors.items()]
            plan = self._plan(tensors)
            for name, tensor, kind in plan:
                size = math.prod(gguf.quant_shape_to_byte_shape(tensor.shape, kind))
                writer.add_tensor_info(name, tensor.shape, np.dtype(np.float32), size, kind)
            factors = self._rope_factors() if self._scaling == "llama3" else None
            if factors is not None:
                writer.add_tensor_info(
                    "rope_freqs.weight", factors.shape, factors.dtype, factors.nbytes
                )
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for name, tensor, kind in plan:
                writer.write_tensor_data(gguf.quantize(self._arrange(name, _read(tensor)), kind))
                advance(tensor.data_range.size)
            if factors is not None:
                writer.write_tensor_data(factors)
        total = sum(file.stat().st_size for file in weights)
        advance(total - sum(tensor.data_range.size for _, tensor, _ in plan))  # what we skipped
        with target.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could leave a short file under the final name

    def _plan(self, tensors: list[tuple[str, LocalTensor]]) -> list[tuple[str, LocalTensor, Kind]]:
        layers = self._config["num_hidden_layers"]
        names = gguf.get_tensor_name_map(_ARCHITECTURES[self._architecture], layers)
        large = sum(math.prod(tensor.shape) for _, tensor in tensors) >= _FOUR_BITS_FROM
        plan = []
        for given, tensor in tensors:
            if given.endswith("rotary_emb.inv_freq"):
                continue
            name = names.get_name(given, try_suffixes=(".weight", ".bias"))
            if name is None or tensor.dtype not in _DTYPES:
                raise Unsupported(f"{self._architecture} has no {tensor.dtype} tensor {given}")
            kind = Kind.Q4_0 if large and name.startswith("blk.") else Kind.Q8_0
            if len(tensor.shape) == 1 or tensor.shape[-1] % _BLOCK:
                kind = Kind.F32
            plan.append((name, tensor, kind))
        return plan

    def _arrange(self, name: str, values: NDArray[np.float32]) -> NDArray[np.float32]:
        """Transformers rotates a head's two halves; llama.cpp rotates neighbouring pairs."""
        if ".attn_q." not in name and ".attn_k." not in name:
            return values
        halves = values.reshape(len(values) // self._head_size, 2, self._head_size // 2, -1)
        return halves.swapaxes(1, 2).reshape(values.shape)

    def _rope_factors(self) -> NDArray[np.float32]:
        """Llama 3.1 divides low frequencies by `factor`, keeps high ones, and blends between."""
        rope = self._rope
        frequencies = rope["rope_theta"] ** -(np.arange(0, self._head_size, 2) / self._head_size)
        turns = rope["original_max_position_embeddings"] * frequencies / math.tau
        kept = np.interp(turns, (rope["low_freq_factor"], rope["high_freq_factor"]), (0, 1))
        return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)

    def _describe_model(self, writer: gguf.GGUFWriter) -> None:
        config = self._config
        writer.add_block_count(config["num_hidden_layers"])
        writer.add_context_length(config["max_position_embeddings"])
        writer.add_embedding_length(config["hidden_size"])
        writer.add_feed_forward_length(config["intermediate_size"])
        writer.add_head_count(self._heads)
        writer.add_head_count_kv(self._kv_heads)
        writer.add_key_length(self._head_size)
        writer.add_value_length(self._head_size)
        writer.add_rope_dimension_count(self._head_size)
        writer.add_rope_freq_base(self._rope["rope_theta"])
        writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
        if self._architecture == "granite":  # Llama with four scale factors
            writer.add_attention_scale(config["attention_multiplier"])
            writer.add_embedding_scale(config["embedding_multiplier"])
            writer.add_residual_scale(config["residual_multiplier"])
            writer.add_logit_scale(config["logits_scaling"])

    def _describe_tokenizer(self, writer: gguf.GGUFWriter) -> None:
        model, types = self._tokenizer["model"], gguf.TokenType
        tokens = {index: (text, types.NORMAL) for text, index in model["vocab"].items()}
        for added in self._tokenizer.get("added_tokens", ()):
            kind = types.CONTROL if added["special"] else types.USER_DEFINED
            tokens[added["id"]] = (added["content"], kind)
        table = [
            tokens.get(index, (f"[PAD{index}]", types.UNUSED))
            for index in range(self._config["vocab_size"])
        ]
        texts = [text for text, _ in table]
        writer.add_tokenizer_model("gpt2")
        writer.add_tokenizer_pre(self._splitter)
        writer.add_token_list(texts)
        writer.add_token_types([kind for _, kind in table])
        writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in model["merges"]])
        for role, add in (("bos", writer.add_bos_token_id), ("eos", writer.add_eos_token_id)):
            if token := self._chat.get(f"{role}_token"):
                add(texts.index(token if isinstance(token, str) else token["content"]))
        writer.add_add_bos_token(False)  # a chat template writes its own
        writer.add_chat_template(self._template)


def _architecture(config: dict[str, Any]) -> str:
    """Return llama.cpp's name for the architecture."""
    name = str(config.get("model_type"))
    if name not in _ARCHITECTURES:
        raise Unsupported(f"its architecture is {name}, not {' or '.join(_ARCHITECTURES)}")
    if name == "smollm3":
        # llama.cpp assumes full attention, and no rotary positions in every fourth layer.
        usual = [int(layer % 4 != 3) for layer in range(config["num_hidden_layers"])]
        if config["no_rope_layers"] != usual or config.get("use_sliding_window"):
            raise Unsupported("its attention layers differ from those of SmolLM3-3B")
    return name


def _splitter(tokenizer: dict[str, Any]) -> str:
    """Return llama.cpp's name for the way this tokenizer splits text before merging."""
    before = tokenizer.get("pre_tokenizer") or {}
    steps = before.get("pretokenizers", [before])
    if tokenizer["model"].get("type") == "BPE":
        match [step.get("type") for step in steps]:
            case ["ByteLevel"]:
                return "gpt-2"
            case ["Digits", "ByteLevel"]:
                return "smollm"
            case ["Split", "ByteLevel"] if _LLAMA3_SPLIT in steps[0]["pattern"].get("Regex", ""):
                return "llama-bpe"
    raise Unsupported("its tokenizer is not the byte-level kind of SmolLM2, Llama 3 or GPT-2")


def _read(tensor: LocalTensor) -> NDArray[np.float32]:
    return gguf.dequantize(tensor.mmap_bytes(), Kind[tensor.dtype]).reshape(tensor.shape)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise Unsupported(f"it lacks {error}") from None
    except (ValueError, TypeError, AttributeError) as error:
        raise Unsupported(f"one of its files is damaged ({error})") from None
