"""Link clinical and lay phrases to UMLS concepts."""

from importlib import import_module
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from cuilink.errors import CuilinkError
from cuilink.schema import Annotation, Candidate, Concept, Mention, Options, Phrase, Result, SearchOptions

if TYPE_CHECKING:
    from cuilink.client import Client
    from cuilink.llm import LlmSettings
    from cuilink.normalizer import Normalizer

__all__ = [
    "Annotation",
    "Candidate",
    "Client",
    "Concept",
    "CuilinkError",
    "LlmSettings",
    "Mention",
    "Normalizer",
    "Options",
    "Phrase",
    "Result",
    "SearchOptions",
]
__version__ = version("cuilink")

# Imported on first use, so that a client or `--help` does not wait for torch.
_LAZY = {"Client": "client", "LlmSettings": "llm", "Normalizer": "normalizer"}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'cuilink' has no attribute {name!r}")
    return getattr(import_module(f"cuilink.{_LAZY[name]}"), name)
