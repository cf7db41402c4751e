"""YAML as settings need it: scalars stay text, and a few lines cannot expand into millions."""

import re
from typing import Any

import yaml

from ..errors import InputError

MAX_BYTES = 100_000
MAX_VALUES = 10_000  # with aliases written out
MAX_DEPTH = 20


class _Loader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic: YAML 1.1 takes `1e-3` for text and `no` for false."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        """Refuse a repeated key, of which PyYAML would silently keep the last."""
        earlier_keys = []
        for key, _ in node.value:
            if key.value in earlier_keys:
                problem = f"'{key.value}' is given twice"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
            earlier_keys.append(key.value)
        return super().construct_mapping(node, deep)


_NULL = re.compile("^(~|null|Null|NULL|)$")
_Loader.add_implicit_resolver("tag:yaml.org,2002:null", _NULL, None)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Parse YAML into lists, mappings, strings and None.

    Args:
        text: The document. Bytes may be UTF-8, or UTF-16 with a byte-order mark.
        origin: The file or flag that it came from, for error messages.
    """
    if len(text) > MAX_BYTES:
        raise InputError(f"{origin} is too large for settings, at over {MAX_BYTES:,} bytes")
    try:
        _check_size(text, origin)
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{origin}{line} is not valid YAML: {error.problem}") from None
    except yaml.YAMLError:
        raise InputError(f"{origin} is not UTF-8 text; save it as UTF-8") from None


def _check_size(text: str | bytes, origin: str) -> None:
    """Refuse too many values or levels, counting the parser's events before anything is built."""
    value_count = 0
    anchor_sizes: dict[str | None, int] = {}
    # For each collection that has begun and not ended: its anchor, and the count at its start.
    open_collections: list[tuple[str | None, int]] = []
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, value_count))
            anchor_sizes[event.anchor] = MAX_VALUES  # an alias inside its own anchor has no end
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, count_at_start = open_collections.pop()
            anchor_sizes[anchor] = value_count - count_at_start

        if isinstance(event, yaml.AliasEvent):
            value_count += anchor_sizes.get(event.anchor, 1)
        else:
            value_count += 1

        if len(open_collections) > MAX_DEPTH:
            raise InputError(f"{origin} is nested more than {MAX_DEPTH} levels deep")
        if value_count > MAX_VALUES:
            raise InputError(
                f"{origin} holds more than {MAX_VALUES:,} values, with its aliases written out"
            )
