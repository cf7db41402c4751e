"""The options of a search: a model's `decode` settings, and those that only a call can give."""

from collections.abc import Collection, Iterator
from typing import Annotated, Self

from pydantic import Field, model_validator

from .. import registry
from ..config import Count, DecodeConfig, Positive, Seed

LENGTH_ALLOWANCE = 16  # tokens beyond `max_length_ratio` times the source's
NO_LIMIT = 1 << 30  # tokens
# Beyond the first, a length to that power overflows. Beyond the others, a search never ends.
MOST = {"length_penalty": 50, "beam": 100_000, "nbest": 100_000, "min_length": 100_000}
MOST_CANDIDATES = 1_024  # of `mbr`, which compares each with each


class SearchSettings(DecodeConfig):
    """Each field is the command-line flag of the same name."""

    nbest: Count = 1
    mbr: Count | None = None
    sample: bool = False
    temperature: Positive = 1.0
    top_k: Count | None = None
    top_p: Annotated[float, Field(gt=0, le=1)] = 1.0
    seed: Seed = 1
    batch_tokens: Count | None = None

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        for name, most in MOST.items():
            value = getattr(self, name)
            if value > most:
                raise ValueError(f"{flag_name(name)} cannot be {value:,}; the most is {most:,}")
        if self.mbr and self.mbr > MOST_CANDIDATES:
            raise ValueError(
                f"--mbr compares at most {MOST_CANDIDATES:,} candidates; ask for fewer"
            )
        if not self.sample and (self.temperature != 1 or self.top_k or self.top_p != 1):
            raise ValueError("--temperature, --top-k and --top-p need --sample")
        if self.mbr and self.nbest > self.mbr:
            raise ValueError(f"--nbest {self.nbest} needs --mbr {self.nbest} or more")
        if not (self.sample or self.mbr) and self.nbest > self.beam:
            raise ValueError(f"--nbest {self.nbest} needs --beam {self.nbest} or more")
        for name in self.rules:
            registry.lookup("rule", name)
        return self

    @property
    def width(self) -> int:
        """How many hypotheses each request has at a time."""
        return 1 if self.sample else self.beam

    @property
    def changed_fields(self) -> list[str]:
        """The names of the fields that an engine gets, and that lack their default values."""
        return list(self.for_engine().model_dump(exclude_defaults=True))

    def for_engine(self) -> Self:
        """Return the settings with which an engine finds all that `mbr` chooses from."""
        if not self.mbr:
            return self
        beam = self.beam if self.sample else max(self.beam, self.mbr)
        return self.model_copy(update={"mbr": None, "nbest": self.mbr, "beam": beam})

    def without_effect(self, given: Collection[str]) -> Iterator[str]:
        """Yield a warning for each of the `given` fields that the other fields make idle."""
        if "beam" in given and self.sample:
            yield "--beam has no effect with --sample"
        elif "beam" in given and self.mbr and self.mbr > self.beam:
            yield f"--beam has no effect: --mbr {self.mbr} needs a beam of {self.mbr}"
        if "seed" in given and not self.sample:
            yield "--seed has no effect without --sample"
        if "max_length_ratio" in given and self.max_length:
            yield f"--max-length-ratio has no effect at a maximum length of {self.max_length}"

    def length_limit(self, source_tokens: int, prefix_tokens: int) -> int:
        """Return the most tokens that a translation may have before its end token."""
        scaled = int(min(self.max_length_ratio * source_tokens, NO_LIMIT))
        limit = self.max_length or scaled + LENGTH_ALLOWANCE + prefix_tokens
        return max(limit, self.min_length, prefix_tokens)


def flag_name(field: str) -> str:
    """Return the command-line flag that sets a field."""
    return "--rule" if field == "rules" else "--" + field.replace("_", "-")
