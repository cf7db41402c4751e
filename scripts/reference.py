"""Write docs/commands.md and docs/python.md from the flags' help and the docstrings.

    python -m scripts.reference

A test fails if the pages are out of date.
"""

import argparse
import dataclasses
import inspect
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import transformer
from transformer.tools.main import build_parser

DOCS = Path(__file__).parents[1] / "docs"
NOTICE = "<!-- Made by `python -m scripts.reference`; edit the code, not this page. -->"
# The members that are public. The classes' others may change.
MEMBERS = {
    "Labeller": ["load", "predict"],
    "Network": ["forward", "layers", "begin"],
    "Policy": ["begin", "has_enough", "conclude", "state", "restore"],
    "Translator": [
        *("load", "translate", "translate_file", "search", "score"),
        *("reply", "remember", "remember_files"),
    ],
}
# Parameters for the server and the commands, which take types that are not public.
INTERNAL = ("self", "protected_spans", "warnings", "between_steps", "reading")
COMMANDS_INTRODUCTION = """\
`h5nmt COMMAND --help` prints the same. Results go to standard output, and messages to standard
error. The exit status is 0 when done, 2 for wrong input, 1 for a failed run, and 128 + signal after
an early stop. Every command takes `--import FILE|MODULE`, for [your own code](extending.md).\
"""
PYTHON_INTRODUCTION = """\
Import these names from `transformer`; they are the whole [stable](stability.md) interface. Keyword
options are [the commands' flags](commands.md), with underscores.
[Using a model](translating.md#python) has an example.\
"""


def commands_page() -> str:
    """Return the reference of the commands, in Markdown."""
    commands = build_parser()._subparsers._group_actions[0].choices
    links = ", ".join(f"[{name}](#{name})" for name in commands)
    parts = ["# Commands", NOTICE, COMMANDS_INTRODUCTION, links]
    for name, parser in commands.items():
        parts += [f"## {name}", parser.description, "\n".join(_flag_table(parser))]
    return "\n\n".join(parts) + "\n"


def _flag_table(parser: argparse.ArgumentParser) -> Iterator[str]:
    yield "| Argument | Meaning | Default |"
    yield "|---|---|---|"
    for action in parser._actions:
        if action.dest in ("help", "imports"):
            continue
        if not action.help:
            raise ValueError(f"{parser.prog} has no help for {_usage(action)}")
        meaning = (action.help % vars(action)).replace("<", "&lt;")
        cells = [f"`{_usage(action)}`", meaning, _default(action)]
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"


def _usage(action: argparse.Action) -> str:
    """Show a flag with its values, as in `--ref FILE ...`."""
    value = action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper()
    if isinstance(value, tuple):
        value = " ".join(value)
    values = {0: "", "+": f"{value} ...", "*": f"[{value} ...]", "?": f"[{value}]"}
    return f"{', '.join(action.option_strings)} {values.get(action.nargs, value)}".strip()


def _default(action: argparse.Action) -> str:
    if action.required and action.option_strings:
        return "required"
    if not action.default:
        return ""
    values = action.default if isinstance(action.default, list) else [action.default]
    return f"`{' '.join(map(str, values))}`"


def python_page() -> str:
    """Return the reference of the Python names, in Markdown."""
    names = sorted(transformer.__all__, key=lambda name: (name[0].isupper(), name))
    links = ", ".join(f"[{name}](#{name.lower()})" for name in names)
    parts = ["# Python", NOTICE, PYTHON_INTRODUCTION, links]
    for name in names:
        value = getattr(transformer, name)
        parts += [f"## {name}", *_describe(name, value)]
        for member in MEMBERS.get(name, ()):
            parts += [f"### {name}.{member}", *_describe(member, getattr(value, member))]
    return "\n\n".join(parts) + "\n"


def _describe(name: str, value: Any) -> Iterator[str]:
    """Give a function's or a record's signature, and its docstring."""
    is_record = dataclasses.is_dataclass(value) or hasattr(value, "_fields")
    if is_record or not inspect.isclass(value):
        yield f"```text\n{name}{_signature(value)}\n```"
    docstring = inspect.getdoc(value)
    if not docstring or docstring.startswith(f"{name}("):
        raise ValueError(f"{name} has no docstring")
    docstring = re.sub(r"\n {8}", " ", docstring)  # an entry's further lines
    docstring = re.sub(rf"\n {{4}}({'|'.join(INTERNAL)}): .*", "", docstring)
    if inspect.isclass(value) and not is_record:  # h5nmt makes these objects, not the user
        docstring = docstring.partition("\n\nArgs:")[0]
    docstring = re.sub(r"^ {4}(\*{0,2}\w+): ", r"- `\1`: ", docstring, flags=re.M)
    docstring = re.sub(r"^(Args|Attributes):\n", "", docstring, flags=re.M)
    docstring = re.sub(r"^Raises:\n", "Raises:\n\n", docstring, flags=re.M)
    yield re.sub(r"^Returns:\n {4}", "Returns: ", docstring, flags=re.M)


def _signature(value: Any) -> str:
    """Format the parameters with their defaults. The docstring says what each takes."""
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name not in INTERNAL
    ]
    return str(inspect.Signature(parameters))


PAGES = {"commands.md": commands_page, "python.md": python_page}

if __name__ == "__main__":
    for file_name, page in PAGES.items():
        (DOCS / file_name).write_text(page(), encoding="utf-8")
