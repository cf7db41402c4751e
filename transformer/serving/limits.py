"""How much one request may ask for. Its characters alone say little about its work."""

from collections.abc import Sequence
from dataclasses import dataclass

from ..errors import InputError
from .forms import MAX_TEXTS
from .jobs import Job

CHARACTERS_PER_ITEM = 10  # of the limit, for each sentence and each placeholder that is allowed
MAX_SENTENCE_CONSTRAINTS = 32  # as search takes time in a high power of their number


class TooMuchError(InputError):
    """A request is over a limit."""


@dataclass(frozen=True)
class Limits:
    """What the flags of the same names set."""

    max_characters: int = 20_000  # of a request's texts
    max_seconds: float = 120  # that the model may spend on a request
    max_queue: int = 256  # requests that may wait

    @property
    def max_items(self) -> int:
        """How many sentences a request may have, and how many placeholders and tags."""
        return max(MAX_TEXTS, self.max_characters // CHARACTERS_PER_ITEM)

    def check_texts(self, texts: Sequence[str]) -> None:
        """Refuse texts that are too long even to look at."""
        _check(sum(map(len, texts)), self.max_characters, "the text has {:,} characters")

    def check_segments(self, count: int) -> None:
        """Refuse so many lines or blocks that even measuring them would hold up other requests."""
        _check(count, self.max_items, "the text has {:,} sentences")

    def check_job(self, job: Job) -> None:
        """Refuse a job that is more work than ordinary text of the greatest length."""
        sentences = [sentence for segment in job.segments for sentence in segment.sentences]
        constraints = [sentence.constraints for sentence in sentences]
        tags = sum(len(segment.source.pairs_and_marks()) for segment in job.segments)
        characters = sum(len(segment.source.text) for segment in job.segments)

        max_items = self.max_items
        prefix = f"with {job.alternatives} alternatives, " if job.weight > 1 else ""
        counts = [
            (characters, self.max_characters, "the text has {:,} characters"),
            (len(sentences), max_items, "the text has {:,} sentences"),
            (sum(constraints) + tags, max_items, "the text has {:,} placeholders and tags"),
        ]
        for count, limit, problem in counts:
            _check(count, limit // job.weight, prefix + problem)
        problem = "a sentence has {:,} placeholders, numbers and terms"
        _check(max(constraints, default=0), MAX_SENTENCE_CONSTRAINTS, problem)


def _check(count: int, limit: int, problem: str) -> None:
    if count > limit:
        raise TooMuchError(f"{problem.format(count)}; the limit is {limit:,}")
