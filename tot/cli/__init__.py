"""The `tot` command. Each subcommand is a module with `add_arguments(parser)` and `run(args)`."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module, metadata

from tot.base.errors import InputError, ModelError
from tot.cli.console import Status, complain

COMMANDS = {
    "solve": "search for the answer to a problem, or to a file of them",
    "view": "turn a saved run into a page, or a Mermaid, DOT or GraphML graph",
    "bench": "compare methods on many problems",
    "serve": "answer OpenAI's chat and Responses requests by search",
    "data": "get the public data sets",
    "cache": "show or clear the stored replies",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a paid answer must not fail to print
    try:
        try:
            return _dispatch(list(sys.argv[1:] if argv is None else argv))
        finally:
            sys.stdout.flush()
    except SystemExit as leaving:  # argparse has printed its help or its complaint
        if not isinstance(leaving.code, int):
            raise
        return leaving.code
    except InputError as error:
        complain(error)
        return Status.BAD_INPUT
    except ModelError as error:
        complain(error)
        return Status.FAILED
    except KeyboardInterrupt:
        return Status.INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return Status.BROKEN_PIPE
    except MemoryError:
        complain("out of memory: the input is too large for this machine")
        return Status.BAD_INPUT


def parser_of(name: str) -> argparse.ArgumentParser:
    """Make a command's parser. Only now is it imported, so that each pays only for its own."""
    summary = COMMANDS[name]
    parser = argparse.ArgumentParser(
        prog=f"tot {name}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False
    )
    import_module(f"{__name__}.{name}").add_arguments(parser)
    return parser


def _dispatch(argv: list[str]) -> int:
    name = _overview().parse_args(argv[:1] or ["--help"]).command
    parser, command = parser_of(name), import_module(f"{__name__}.{name}")
    # A command whose flags depend on its arguments parses them itself.
    parse = getattr(command, "parse_arguments", argparse.ArgumentParser.parse_args)
    return int(command.run(parse(parser, argv[1:])))


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tot",
        description="Tree-of-Thoughts search with language models.",
        epilog="Try: tot solve game24 2 4 6 8. Each command has its own --help.",
    )
    version = metadata.version("tot-search")
    parser.add_argument("--version", action="version", version=f"tot {version}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
