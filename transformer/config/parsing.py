"""YAML as settings need it: scalars stay text, and a few lines cannot expand into millions."""

import re
from typing import Any

import yaml

from ..errors import InputError

MOST_BYTES = 100_000
MOST_VALUES = 10_000  # with aliases written out
MOST_LEVELS = 20


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic: YAML 1.1 takes `1e-3` for text and `no` for false."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for index, (key, _) in enumerate(node.value):
            if key.value in keys[:index]:
                problem = f"'{key.value}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
        return super().construct_mapping(node, deep)


_NULL = re.compile("^(~|null|Null|NULL|)$")
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", _NULL, None)


def parse(text: str | bytes, where: str) -> Any:
    if len(text) > MOST_BYTES:
        raise InputError(f"{where} is too large for settings, at over {MOST_BYTES:,} bytes")
    try:
        _check_size(text, where)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{where}{line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{where} is not UTF-8 text; save it as UTF-8") from None


def _check_size(text: str | bytes, where: str) -> None:
    """Count on the parser's events, before anything is built."""
    values, anchored = 0, dict[str | None, int]()
    open_at: list[tuple[str | None, int]] = []  # each open collection's anchor and first value
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_at.append((event.anchor, values))
            anchored[event.anchor] = MOST_VALUES  # inside itself, it has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, first = open_at.pop()
            anchored[anchor] = values - first
        values += anchored.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_at) > MOST_LEVELS:
            raise InputError(f"{where} is nested more than {MOST_LEVELS} levels deep")
        if values > MOST_VALUES:
            raise InputError(
                f"{where} holds more than {MOST_VALUES:,} values, with its aliases written out"
            )
