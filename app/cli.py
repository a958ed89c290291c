"""The `cuilink` command: picks a module of `app.commands`, and turns failures into one line."""

import argparse
import os
import re
import sys
from collections.abc import Sequence
from importlib import import_module

from pydantic import ValidationError

from app.commands.terminal import tell
from cuilink import __version__
from cuilink.errors import CuilinkError

COMMANDS = ("serve", "build", "normalize", "annotate", "evaluate", "calibrate", "train", "verify")
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # As a shell reports SIGINT and SIGPIPE.


def main(argv: Sequence[str] | None = None) -> int:
    try:
        status = _run(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        tell("cuilink: interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Python flushes once more at exit.
        return _PIPE_CLOSED
    except (CuilinkError, ValidationError, OSError) as error:
        tell(f"cuilink: {' '.join(_message(error).split())}")
        return 1


def _run(argv: list[str]) -> int:
    if not argv or argv[0] not in COMMANDS:
        overview = _overview()
        overview.parse_args(argv[:1] if argv and argv[0].startswith("-") else [])
        overview.print_help(sys.stderr)
        return 2
    command = import_module(f"app.commands.{argv[0]}")
    parser = argparse.ArgumentParser(f"cuilink {argv[0]}", description=command.__doc__, allow_abbrev=False)
    command.add_arguments(parser)
    parse = parser.parse_known_args if "--" in argv else parser.parse_known_intermixed_args
    args, surplus = parse(argv[1:])
    if surplus:  # argparse would quote them all, and any may be a phrase.
        flags = [found[0] for word in surplus if (found := re.match(r"--[a-z][a-z_-]*(?==|$)", word))]
        parser.error(
            f"unknown option {flags[0]}"
            if flags
            else "surplus arguments; put -- before a text that starts with -"
        )
    return int(command.run(args))


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("cuilink", description="Link clinical and lay phrases to UMLS concepts.")
    parser.add_argument("--version", action="version", version=f"cuilink {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name in COMMANDS:
        commands.add_parser(name, help=(import_module(f"app.commands.{name}").__doc__ or "").splitlines()[0])
    return parser


def _message(error: Exception) -> str:
    if isinstance(error, ValidationError):
        faults = []
        for fault in error.errors():
            fields = [part for part in fault["loc"] if isinstance(part, str)]
            flag = f"--{fields[-1].replace('_', '-')}: " if fields else ""
            faults.append(flag + fault["msg"].removeprefix("Value error, "))
        return "; ".join(faults)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
