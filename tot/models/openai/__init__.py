"""Any server that speaks OpenAI's chat completions, or nearly does."""

from tot.models.openai.model import OpenAIModel

__all__ = ["OpenAIModel"]
