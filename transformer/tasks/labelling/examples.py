"""An example of a labelling task, and the counter of what is amiss with a file's examples."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ...errors import InputError
from ...log import WarningCounter

CHARACTERS_AT_ONCE = 1 << 20  # of the examples that are tokenized together


class Example(NamedTuple):
    """What is to be labelled, with any right answers. Data sets store it as a JSON list."""

    line: int  # where it starts in its file; in SQuAD's JSON, the number of its question
    texts: tuple[str, ...]  # one or two; or the words, with spaces; or the question and context
    answers: tuple[str, ...] = ()  # the label; or the tags, with spaces; or each right answer
    answer_start: int | None = None  # of the first answer in its context, if the file tells

    def is_complete(self, task: str) -> bool:
        """Whether it has its texts and its label. Only a question may have no answer."""
        has_texts = all(text.strip() for text in self.texts)
        return has_texts and (bool(self.answers) or task == "extract")


def in_blocks(examples: Iterable[Example]) -> Iterator[list[Example]]:
    """Group examples into blocks whose pieces fit into memory."""
    block = []
    characters = 0
    for example in examples:
        block.append(example)
        characters += sum(map(len, example.texts))
        if characters >= CHARACTERS_AT_ONCE:
            yield block
            block = []
            characters = 0
    if block:
        yield block


class ExampleWarnings(WarningCounter):
    """Counts the problems of one input's examples, and words its errors.

    Args:
        name: What the input is called.
        numbered_by: What `Example.line` counts: "line", or "question".
        warn: Shows one warning.
    """

    def __init__(
        self, name: str = "", numbered_by: str = "line", warn: Callable[[str], None] | None = None
    ) -> None:
        super().__init__(name, "example", numbered_by=numbered_by, warn=warn)

    def error(self, example: Example, problem: str) -> InputError:
        """Make the error for a problem such as "has no label"."""
        return InputError(f"{self.name}, {self._numbered_by} {example.line:,} {problem}")


def complete_rows(examples: list[Example], task: str, warnings: ExampleWarnings) -> list[int]:
    """List the places of the examples that can be scored, and count the others."""
    rows = []
    for row, example in enumerate(examples):
        if example.is_complete(task):
            rows.append(row)
        elif any(example.texts + example.answers):
            warnings.add("without a text or a label left out of the scores", example.line)
    if not rows:
        raise InputError(f"{warnings.name} has no example with both its text and its label")
    return rows
