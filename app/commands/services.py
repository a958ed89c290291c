"""Who answers a command: an index on this machine, or a running service."""

import argparse
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from app.settings import IndexSettings, env
from cuilink.errors import OptionError

if TYPE_CHECKING:
    from cuilink.client import Client
    from cuilink.normalizer import Normalizer


def add_server(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--server",
        metavar="URL",
        help="ask a running service instead of an index; its key is CUILINK_API_KEY",
    )


def open_service(args: argparse.Namespace) -> "AbstractContextManager[Client | Normalizer]":
    if args.server is None:
        return open_normalizer(args)
    for name in ("index", "synonyms", "ray"):
        if getattr(args, name, None) not in (None, env(name.upper())):
            raise OptionError(f"--{name} has no effect on a running service: pass it or --server, not both")
    from cuilink.client import Client

    return Client(args.server, api_key=env("API_KEY"))


@contextmanager
def open_normalizer(args: argparse.Namespace) -> Iterator["Normalizer"]:
    """The LLM's settings are read only if the command asks for it."""
    from cuilink.llm import Llm, LlmSettings

    settings = LlmSettings.from_env() if getattr(args, "llm", None) not in (None, "off") else None
    with Llm(settings) if settings else nullcontext() as llm:
        yield IndexSettings.from_args(args).open(llm)
