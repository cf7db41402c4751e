"""From labelled examples to a data set. Unlike parallel text, they are held in memory."""

import json
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from ...corpus.named import Corpus
from ...data.preparation.borrowing import load_vocabularies
from ...data.preparation.destination import Destination
from ...data.preparation.filters import Reason, write_dropped
from ...data.preparation.growth import grow
from ...data.preparation.holdout import draw_dev_examples
from ...data.preparation.options import Options
from ...data.preparation.recipe import defaults_of, digest, recipe_for
from ...data.preparation.writer import SplitWriter
from ...errors import InputError
from ...log import log
from ...vocabulary.base import Vocabularies
from .entities import TagGrammar
from .examples import Example, ExampleWarnings, complete_rows, in_blocks
from .facts import TEXTS_OF_TASK, USUAL_LONGEST_ANSWER, LabellingFacts
from .labels import are_amounts, placeholders_among, report_labels, sorted_labels
from .readers import count_texts, open_examples, without_labels
from .schemes import Scheme, scheme_for
from .schemes.spans import locate_answer
from .tokenizer import EncoderVocabulary
from .vocabularies import LabelVocabulary, NumberVocabulary
from .windows import stored_sides

ALLOWED_OPTIONS = {
    *("task", "regression", "vocab_from", "grow_vocab", "max_length", "batch_tokens", "seed"),
    *("columns", "format", "encoding", "dev_size"),
}
SHORTEST_WINDOW = 16

DroppedRow = tuple[int, int, str]  # the corpus's number, the line, and the reason


@dataclass
class _Examples:
    """The examples of one corpus, or of a dev or test set."""

    examples: list[Example]
    warnings: ExampleWarnings


def build_labelled(
    target: Destination,
    corpora: list[Corpus],
    held_out: dict[str, Corpus],
    draws_dev: bool,
    options: Options,
) -> bool:
    """Write the splits into the stage, unless the folder already holds the same.

    Args:
        target: Where the data set goes.
        corpora: The training corpora.
        held_out: The dev and test sets, by the names of their splits.
        draws_dev: Whether to hold out a dev set from the training examples.
        options: The options of `prepare`.

    Returns:
        Whether anything was written.
    """
    _check_options(options, corpora, list(held_out.values()))
    task = str(options.task)
    tokenizer = load_vocabularies(options.vocab_from[0], task).sides[0]
    if not isinstance(tokenizer, EncoderVocabulary):
        raise InputError(f"--task {task} needs --vocab-from hf:NAME, or a model that labels")
    texts = TEXTS_OF_TASK.get(task) or count_texts(corpora[0].paths, options.reading, True)
    train = [_read(corpus, texts, options) for corpus in corpora]
    labels = _count_labels(train, task)
    sets = {name: _read(corpus, texts, options, labels) for name, corpus in held_out.items()}
    placeholders = placeholders_among(labels, options.regression) if task == "classify" else set()

    if draws_dev and options.dev_size is None and _is_one_group(train[0], task):
        name = train[0].warnings.name
        log.warning(f"{name} has only one distinct text, so none is held out as a dev set")
        draws_dev = False
    splits = ["train", "dev", *sets] if draws_dev else ["train", *sets]
    contents = [
        digest(tokenizer.stored.hex()),
        [part.examples for part in (*train, *sets.values())],
        splits,
        options.regression,
    ]
    if placeholders:
        contents.append(sorted(placeholders))
    if target.is_up_to_date(recipe_for(options, target.recorded_defaults(), *contents), splits):
        return False

    dropped = list(_drop_unusable(train, task, placeholders))
    scheme, vocabularies = _make_scheme(train, tokenizer, texts, options)
    for part in sets.values():
        examples = without_labels(part.examples, scheme.is_placeholder)
        part.examples = [examples[row] for row in complete_rows(examples, task, part.warnings)]
    if draws_dev:
        sets["dev"] = _hold_out(train, options)
    _count_overlap(train, sets)

    defaults = defaults_of(options)
    shared: dict[str, Any] = {
        "recipe": recipe_for(options, defaults, *contents),
        "defaults": defaults,
        "splits": splits,
        "target_lang": None,
        "task": task,
        "labelling": scheme.facts.model_dump(),
    }
    write_dropped(target.stage, dropped)
    for name, parts in {"train": train, **{name: [part] for name, part in sets.items()}}.items():
        writer = SplitWriter(target.scratch, name, vocabularies, by_source=True)
        for part in parts:
            _encode(part, scheme, writer)
        if name == "train":
            meta = shared | {"dropped": dict(Counter(reason for *_, reason in dropped))}
            text = []
        else:  # validation labels the examples themselves, as `predict` does
            meta = shared
            text = [[json.dumps(example) for example in parts[0].examples]]
        writer.write(target.stage, meta, options.batch_tokens, options.seed, text)
    return True


def _check_options(options: Options, corpora: list[Corpus], held_out: list[Corpus]) -> None:
    unsuitable = sorted(options.model_dump(exclude_defaults=True).keys() - ALLOWED_OPTIONS)
    if any(corpus.tag for corpus in corpora + held_out):
        unsuitable.append("tag")
    if unsuitable:
        flag = f"--{unsuitable[0].replace('_', '-')}"
        raise InputError(f"{flag} does not go with --task {options.task}")
    if not corpora:
        raise InputError("there is no training corpus; give one with --train")
    if len(options.vocab_from) != 1:
        raise InputError(
            f"--task {options.task} fine-tunes a pretrained model; name one, as in "
            "--vocab-from hf:google-bert/bert-base-cased"
        )
    options.reading.check_files([path for corpus in corpora + held_out for path in corpus.paths])


def _read(
    corpus: Corpus, texts: int, options: Options, known_labels: Collection[str] = ()
) -> _Examples:
    task = str(options.task)
    file = open_examples(task, corpus.paths, options.reading, texts, True, known_labels)
    return _Examples(file.read(), file.warnings())


def _all_examples(parts: Sequence[_Examples]) -> list[Example]:
    return [example for part in parts for example in part.examples]


def _count_labels(train: Sequence[_Examples], task: str) -> Counter[str]:
    """Count how often each class or tag occurs."""
    if task == "extract":
        return Counter()
    answers = [example.answers[0] for example in _all_examples(train) if example.answers]
    return Counter(" ".join(answers).split() if task == "tag" else answers)


def _drop_unusable(
    train: Sequence[_Examples], task: str, placeholders: Collection[str]
) -> Iterator[DroppedRow]:
    """Take out the training examples that nothing can be learned from, and list them."""
    for number, part in enumerate(train, 1):
        kept = []
        for example in part.examples:
            if not example.is_complete(task):
                yield number, example.line, Reason.EMPTY.label
            elif placeholders and example.answers[0] in placeholders:
                problem = f"with {example.answers[0]!r} in place of a label left out"
                part.warnings.add(problem, example.line)
                yield number, example.line, "unlabelled"
            elif task == "extract" and example.answers and not locate_answer(example):
                problem = "with an answer that is not in its context left out"
                part.warnings.add(problem, example.line)
                yield number, example.line, "answer-not-found"
            else:
                kept.append(example)
        part.examples = kept
        part.warnings.report()
        if not kept:
            name = part.warnings.name
            raise InputError(f"{name} has no example with both its text and a usable label")


def _make_scheme(
    train: Sequence[_Examples], tokenizer: EncoderVocabulary, texts: int, options: Options
) -> tuple[Scheme, Vocabularies]:
    """Fit the vocabularies and the facts to the training examples."""
    examples = _all_examples(train)
    training_texts = list(dict.fromkeys(text for example in examples for text in example.texts))
    (grown,) = grow([tokenizer], lambda max_bytes: training_texts, [], options)
    assert isinstance(grown, EncoderVocabulary)
    numbers = NumberVocabulary()
    labels = _label_vocabulary(_count_labels(train, str(options.task)), options)
    vocabularies = Vocabularies((grown, numbers, labels or numbers))
    return scheme_for(_facts(examples, grown, texts, options), vocabularies), vocabularies


def _label_vocabulary(counts: Counter[str], options: Options) -> LabelVocabulary | None:
    """Number the classes or tags. There are none if the targets are amounts or positions."""
    if options.task == "extract" or options.regression:
        return None
    if options.task == "classify" and options.regression is None and are_amounts(counts):
        return None
    report_labels(counts, str(options.task))
    return LabelVocabulary.of(sorted_labels(counts))


def _facts(
    examples: Sequence[Example], tokenizer: EncoderVocabulary, texts: int, options: Options
) -> LabellingFacts:
    window = tokenizer.usual_window(str(options.task))
    if "max_length" in options.model_fields_set:
        window = options.max_length
    if not SHORTEST_WINDOW <= window <= tokenizer.max_tokens:
        raise InputError(
            f"--max-length must be from {SHORTEST_WINDOW} to {tokenizer.max_tokens:,} here"
        )
    facts: dict[str, Any] = {"task": options.task, "window": window, "texts": texts}
    if options.task == "extract":
        answers = [example.answers[:1] for example in examples if example.answers]
        lengths = [len(pieces.first_text) for pieces in tokenizer.pieces_of(answers)]
        facts["longest_answer"] = max([USUAL_LONGEST_ANSWER, *lengths])
        facts["unanswerable"] = len(answers) < len(examples)
    if options.task == "tag":
        lines = [example.answers[0] for example in examples]
        facts["well_formed"] = TagGrammar(sorted(set(" ".join(lines).split()))).holds_for(lines)
    return LabellingFacts.model_validate(facts)


def _group_of(task: str, example: Example) -> tuple[str, ...]:
    """Give what the examples share that must not be parted: their texts, or just their context."""
    return example.texts[-1:] if task == "extract" else example.texts


def _is_one_group(part: _Examples, task: str) -> bool:
    complete = [example for example in part.examples if example.is_complete(task)]
    return len({_group_of(task, example) for example in complete}) == 1


def _hold_out(train: Sequence[_Examples], options: Options) -> _Examples:
    """Move a dev set out of `train`."""
    group_of = partial(_group_of, str(options.task))
    corpora = [part.examples for part in train]
    kept, dev = draw_dev_examples(train[0].warnings.name, corpora, group_of, options)
    for part, examples in zip(train, kept, strict=True):
        part.examples = examples
    return replace(train[0], examples=dev)


def _count_overlap(train: Sequence[_Examples], sets: dict[str, _Examples]) -> None:
    seen = {example.texts for example in _all_examples(train)}
    for name, part in sets.items():
        lines = [example.line for example in part.examples if example.texts in seen]
        part.warnings.add(f"also in the training data, which flatters the {name} scores", *lines)


def _encode(part: _Examples, scheme: Scheme, writer: SplitWriter) -> None:
    """Cut the examples into windows, and store with each the number of its example."""
    if part.examples:
        writer.begin_corpus()
    first_number = 1
    for block in in_blocks(part.examples):
        windows = scheme.windows(block, part.warnings)
        numbers = np.arange(first_number, first_number + len(block))
        sides = stored_sides([window for row in windows for window in row])
        writer.add(sides, numbers.repeat([len(row) for row in windows]))
        first_number += len(block)
    part.warnings.report()
