"""Search behind an OpenAI-compatible endpoint. It needs the extra `serve`."""

from tot.serve.app import App

__all__ = ["App"]
