"""The directions that a model translates in, and choosing the one that two language codes mean."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from ..errors import InputError
from .languages import Language

Languages = tuple[str, str]  # the codes of a source and its target


class Direction(NamedTuple):
    """A source and a target language that a model was trained on.

    Attributes:
        source: A code, as the user spelled it.
        target: Likewise.
        tag: The word before a source that asks for this target; "" if the model writes no other.
    """

    source: str
    target: str
    tag: str = ""

    def __str__(self) -> str:
        return f"{self.source}:{self.target}"


AnyDirection = TypeVar("AnyDirection", Direction, Languages)


def choose_direction(
    directions: Sequence[Direction], source: str | None, target: str | None
) -> Direction:
    """Return the direction that these codes single out. Either may be None if the other does."""
    fitting = fitting_directions(directions, source, target)
    if len(fitting) > 1:
        raise InputError(
            f"this model translates {_listed(directions)}; "
            "choose one with --source-lang and --target-lang"
        )
    return fitting[0]


def fitting_directions(
    directions: Sequence[AnyDirection], source: str | None, target: str | None
) -> list[AnyDirection]:
    """Return the directions that fit these codes best, and refuse codes that fit none.

    A code fits however it is spelled, so `deu` and `de-AT` both find `de`. Another script does not
    fit, and neither does another region of the target. None fits all.
    """
    distances = {}
    for direction in directions:
        target_distance = _distance(direction[1], target, region_matters=True)
        source_distance = _distance(direction[0], source, region_matters=False)
        if target_distance is not None and source_distance is not None:
            distances[direction] = (target_distance, source_distance)
    if not distances:
        asked = [f"{word} {code!r}" for word, code in (("from", source), ("into", target)) if code]
        raise InputError(
            f"this model does not translate {' '.join(asked)}; "
            f"its directions are {_listed(directions)}"
        )
    least = min(distances.values())
    return [direction for direction, distance in distances.items() if distance == least]


def _distance(known_code: str, wanted_code: str | None, region_matters: bool) -> int | None:
    """Rank a model's language as an answer to a wanted one, the lower the closer, if it is any."""
    if not wanted_code:
        return 0
    known = Language.parse(known_code)
    wanted = Language.parse(wanted_code)
    regions = {known.region, wanted.region} - {""}
    if not known.is_written_like(wanted) or (region_matters and len(regions) > 1):
        return None
    return known.distance(wanted)


def _listed(directions: Sequence[Direction | Languages]) -> str:
    return ", ".join(f"{source}:{target}" for source, target, *_ in directions)
