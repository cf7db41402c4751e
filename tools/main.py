"""The `h5nmt` command. Each tool imports the library only when it runs, so `--help` is quick."""

import argparse
import atexit
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import NoReturn

from transformer import __version__, registry, signals
from transformer.errors import InputError, RunError, Stopped

from . import (
    average,
    compare,
    convert,
    demo,
    distill,
    evaluate,
    export,
    inspect,
    plot,
    predict,
    prepare,
    score,
    serve,
    train,
    translate,
)

TOOLS = [
    demo,
    prepare,
    train,
    translate,
    predict,
    evaluate,
    score,
    serve,
    average,
    inspect,
    compare,
    plot,
    convert,
    distill,
    export,
]
NO_TORCH = (
    "this needs torch, which is not installed; without it, a MODEL must be a folder from "
    "'h5nmt export --format ctranslate2'. To add it, run in the h5nmt folder: pip install ."
)


class Parser(argparse.ArgumentParser):
    """Reports a wrong flag as any other wrong input is reported."""

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see '{self.prog} --help'")


def build_parser() -> Parser:
    """Build the parser of all commands. Each tool's docstring is its summary."""
    # No abbreviations: a script that used one would break when a new flag made it ambiguous.
    about = "Train and use sequence-to-sequence models."
    parser = Parser(prog="h5nmt", description=about, allow_abbrev=False)
    parser.add_argument("--version", action="version", version=f"h5nmt {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for tool in TOOLS:
        name = tool.__name__.rpartition(".")[2]
        summary = tool.__doc__
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        tool.add_arguments(command)
        command.add_argument(
            "--import",
            dest="imports",
            action="append",
            default=[],
            metavar="FILE|MODULE",
            help="your own code, which registers losses, metrics or models; repeatable",
        )
        command.set_defaults(run=tool.run)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command, and return its exit status."""
    try:
        with signals.handling(signals.stop_now):
            args = build_parser().parse_args(arguments)
            for name in args.imports:
                with signals.postponed():  # an exception in torch's import can abort the process
                    registry.import_code(name)
            args.run(args)
    except InputError as error:
        return _report(f"error: {error}", 2)
    except ModuleNotFoundError as error:
        if error.name != "torch":
            raise
        return _report(f"error: {NO_TORCH}", 2)
    except RunError as error:
        return _report(f"error: {error}", 1)
    except Stopped as stopped:
        return _report(str(stopped), 128 + stopped.signal)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    return 0


def _report(message: str, status: int) -> int:
    with suppress(OSError):
        print(message, file=sys.stderr)
    return status


def _occupy_closed_streams() -> None:
    """Point closed standard streams to the null device.

    Otherwise the next file opened would take a closed stream's number, and receive its text.
    """
    # Input and output are opened the wrong way round, so that using them is still an error.
    streams = [
        ("stdin", os.O_WRONLY, "r"),
        ("stdout", os.O_RDONLY, "w"),
        ("stderr", os.O_WRONLY, "w"),
    ]
    for name, access, mode in streams:
        if getattr(sys, name) is None:
            descriptor = os.open(os.devnull, access)
            os.set_inheritable(descriptor, True)
            setattr(sys, name, os.fdopen(descriptor, mode, errors="backslashreplace"))


def _skip_last_collection() -> None:
    if "triton" not in sys.modules:  # it would list each of its uncollected objects as a leak
        gc.freeze()


def run() -> NoReturn:
    """Run the command of this process, and exit."""
    _occupy_closed_streams()
    # Searching torch's objects for garbage takes a quarter of a short command, at import and exit.
    gc.set_threshold(100_000)
    atexit.register(_skip_last_collection)
    status = main()
    if status:  # or Python would complain about output that it cannot flush
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    sys.exit(status)
