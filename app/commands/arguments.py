"""Flags that several commands share, and their way into the pydantic options."""

import argparse
from pathlib import Path
from typing import TypeVar, get_args

from pydantic import BaseModel

from app.settings import env
from cuilink.schema import LlmMode, Method

M = TypeVar("M", bound=BaseModel)


def options_from(model: type[M], args: argparse.Namespace, **given: object) -> M:
    """Each field comes from the flag of its name; an absent flag leaves the model's default."""
    flags = {name: value for name in model.model_fields if (value := getattr(args, name, None)) is not None}
    return model(**(flags | given))


def user_path(text: str) -> Path:
    return Path(text).expanduser()


def add_list(parser: argparse.ArgumentParser, flag: str, help: str) -> None:
    parser.add_argument(flag, type=_comma_separated, action="extend", metavar="A,B", help=help)


def add_encoding(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--encoding",
        default=env("ENCODING"),
        help="of a text file, such as cp1252 (CUILINK_ENCODING; default: UTF-8)",
    )


def add_destination(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", type=user_path, required=True, metavar="DIR", help="folder of the new index")
    parser.add_argument("--overwrite", action="store_true", help="replace an index that is there")


def add_ray(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--ray", metavar="ADDRESS", help="spread the work over the Ray cluster at HOST:PORT")


def add_search_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--min-confidence",
        type=float,
        metavar="P",
        help="answer only at this confidence or above; 0 always answers",
    )
    add_list(parser, "--semantic-types", "keep these types, by TUI (T184) or name")
    add_list(parser, "--semantic-groups", "keep these semantic groups (DISO)")
    add_list(parser, "--sources", "search only the names of these sources (MSH)")


def add_codes(parser: argparse.ArgumentParser) -> None:
    add_list(parser, "--codes", "show the codes of these sources (ICD10CM); filters nothing")


def add_method(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--method",
        choices=get_args(Method),
        help="full (default), dense (the nearest name) or exact (a lookup)",
    )
    parser.add_argument(
        "--llm",
        choices=get_args(LlmMode),
        help="off (default), rewrite (every phrase) or auto (unsure phrases)",
    )


def _comma_separated(text: str) -> list[str]:
    if items := [item.strip() for item in text.split(",") if item.strip()]:
        return items
    raise argparse.ArgumentTypeError("the list is empty")
