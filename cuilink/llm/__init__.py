"""Help from a chat model behind any OpenAI-compatible endpoint."""

from cuilink.llm.batches import Choice, Llm
from cuilink.llm.settings import LlmSettings

__all__ = ["Choice", "Llm", "LlmSettings"]
