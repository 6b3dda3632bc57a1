"""The embedded model: llama.cpp in this process. Importing this needs no extra; running it does."""

from tot.models.local.model import LocalModel

__all__ = ["LocalModel"]
