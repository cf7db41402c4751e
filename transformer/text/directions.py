"""The directions that a model translates in, and choosing the one that two language codes mean."""

from collections.abc import Iterable, Sequence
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
    fit, and neither does another region or variety of the target. None fits all.
    """
    distances = {}
    for direction in directions:
        target_distance = _distance(direction[1], target, is_target=True)
        source_distance = _distance(direction[0], source, is_target=False)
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


def shared_directions(
    ours: Sequence[Direction], theirs: Sequence[Direction], names: str
) -> tuple[Direction, ...]:
    """Return those of one model's directions in which another can work together with it.

    Both must have the direction, however they spell it, and ask for it by the same tag.

    Args:
        ours: The first model's directions.
        theirs: The other's.
        names: What a message calls the two.
    """
    has_tags = any(direction.tag for direction in (*ours, *theirs))
    if not has_tags and not (ours and theirs):  # a model without --langs may be for any
        return tuple(ours)
    their_meanings = set(map(_meaning, theirs))
    shared = tuple(direction for direction in ours if _meaning(direction) in their_meanings)
    if not shared:
        raise InputError(
            f"{names} have no direction in common: one has {_listed_with_tags(ours)}, and the "
            f"other {_listed_with_tags(theirs)}; use models with the same --langs and --vocab-from"
        )
    return shared


def only_code(codes: Iterable[str]) -> str | None:
    """Return the language that all of some directions have on one side, if there is one."""
    first, *others = set(codes)
    return None if others else first


def _meaning(direction: Direction) -> tuple[Language, Language, str]:
    return Language.parse(direction.source), Language.parse(direction.target), direction.tag


def _listed_with_tags(directions: Sequence[Direction]) -> str:
    return ", ".join(f"{direction} {direction.tag}".strip() for direction in directions) or "none"


def _distance(known_code: str, wanted_code: str | None, is_target: bool) -> int | None:
    """Rank a model's language as an answer to a wanted one, the lower the closer, if it is any."""
    if not wanted_code:
        return 0
    known = Language.parse(known_code)
    wanted = Language.parse(wanted_code)
    fits = known.can_stand_for(wanted) if is_target else known.is_written_like(wanted)
    return known.distance(wanted) if fits else None


def _listed(directions: Sequence[Direction | Languages]) -> str:
    return ", ".join(f"{source}:{target}" for source, target, *_ in directions)
