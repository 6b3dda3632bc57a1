"""The image captioner and the text detector."""

import hashlib
import os
import threading
from collections.abc import Callable
from functools import cache
from importlib.util import find_spec
from typing import Any

import anyio.to_thread

from chameleon_adapter import prompts
from chameleon_adapter.inventory import Module, module
from chameleon_adapter.state import State
from tot import Context, Image, Model, ModelError

_NO_OCR = "text_detector needs the 'ocr' extra. In the project's folder: pip install '.[ocr]'"
_one_picture_at_a_time = threading.Lock()


def captioner(vision_model: Model | Callable[[Model], Model] | None) -> Module:
    """Make the captioner. Without a model of its own, it asks the search's."""

    @module(needs="image", gives="picture")
    async def image_captioner(state: State, ctx: Context) -> str:
        """Describes the picture."""
        assert state.query.image is not None
        [reply] = await ctx.sample(
            prompts.CAPTION,
            model=vision_model(ctx.model) if callable(vision_model) else vision_model,
            images=[state.query.image],
            temperature=0.0,
            max_tokens=200,
        )
        if not reply.strip():
            raise ModelError("the model gave no caption", kind="request")
        return reply.strip()

    return image_captioner


def detector() -> Module:
    """Make the text detector, which plans can use only where its extra is installed."""
    installed = find_spec("rapidocr") and find_spec("onnxruntime")

    @module(
        needs="image",
        gives="text_in_the_picture",
        unavailable=None if installed else _NO_OCR,
    )
    async def text_detector(state: State, ctx: Context) -> str:
        """Reads the words and numbers in the picture."""
        image = state.query.image
        assert image is not None
        lines = await ctx.remember(
            ["rapidocr", hashlib.sha256(image.data).hexdigest()],
            lambda: anyio.to_thread.run_sync(detect_text, image),
        )
        return "; ".join(lines) or "(none)"

    return text_detector


def detect_text(image: Image) -> list[str]:
    """Read a picture's lines of text. This blocks, for a second or so."""
    with _one_picture_at_a_time:
        try:
            found = _engine()(image.data)
        except Exception as error:  # rapidocr, OpenCV and onnxruntime share no base class
            raise ModelError(f"rapidocr failed: {error!r}", kind="request") from error
    return [line.strip() for line in found.txts or () if line.strip()]


@cache
def _engine() -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    from rapidocr import RapidOCR

    return RapidOCR(params={"Global.log_level": "critical"})
