"""From labelled examples to a data set. Unlike parallel text, they are held in memory."""

import json
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ...corpus.formats.columns import listed
from ...corpus.formats.rows import Example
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
from ...log import log, once_of_each_kind
from ...vocabulary.base import Vocabularies
from ...vocabulary.labels import (
    USUAL_LONGEST_ANSWER,
    EncoderVocabulary,
    Labelling,
    LabelVocabulary,
    NumberVocabulary,
)
from .entities import TagGrammar
from .examples import count_texts, is_whole, read_examples, warn_of_partial
from .schemes import Scheme, as_number, scheme_for, sides_of

OPTIONS = {
    *("task", "regression", "vocab_from", "grow_vocab", "max_length", "batch_tokens", "seed"),
    *("columns", "format", "encoding", "dev_size"),
}
BLOCK = 2_000  # examples that are encoded at once
SHORTEST_WINDOW = 16
Named = tuple[str, list[Example]]


def build_labelled(
    target: Destination,
    corpora: list[Corpus],
    held_out: dict[str, Corpus],
    draws_dev: bool,
    options: Options,
) -> bool:
    """Write the splits into the stage, unless the folder already holds the same."""
    _check(options, corpora, [*corpora, *held_out.values()])
    task = str(options.task)
    reader = load_vocabularies(options.vocab_from[0], task).sides[0]
    if not isinstance(reader, EncoderVocabulary):
        raise InputError(f"--task {task} needs --vocab-from hf:NAME, or a model that labels")
    texts = {"tag": 1, "extract": 2}.get(task) or count_texts(
        corpora[0].paths, options.reading, True
    )

    def read(corpus: Corpus) -> Named:
        blocks = read_examples(task, corpus.paths, options.reading, texts, answered=True)
        return corpus.name, [example for block in blocks for example in block]

    train = [read(corpus) for corpus in corpora]
    sets = {name: read(corpus) for name, corpus in held_out.items()}
    splits, defaults = ["train", *["dev"] * draws_dev, *sets], defaults_of(options)
    contents = (
        digest(reader.stored.hex()),
        [e for _, e in (*train, *sets.values())],
        splits,
        options.regression,
    )
    if target.is_up_to_date(recipe_for(options, target.recorded_defaults(), *contents), splits):
        return False

    dropped = [
        (n, e.line) for n, (_, own) in enumerate(train, 1) for e in own if not is_whole(e, task)
    ]
    train = [_whole(*each, task) for each in train]
    for each in sets.values():
        warn_of_partial(*each, task)
    sets = {name: _whole(*each, task) for name, each in sets.items()}
    everything = [example for _, examples in train for example in examples]
    training_texts = [text for example in everything for text in example.texts]
    (reader,) = grow([reader], lambda max_bytes: training_texts, [], options)
    assert isinstance(reader, EncoderVocabulary)
    numbers = NumberVocabulary()
    vocabularies = Vocabularies((reader, numbers, _labels(everything, options) or numbers))
    facts = _facts(everything, options, reader, texts)
    if draws_dev:
        sets["dev"] = _hold_out(train, options)
    _check_overlap(train, sets)

    shared: dict[str, object] = {
        "recipe": recipe_for(options, defaults, *contents),
        "defaults": defaults,
    }
    shared |= {"splits": splits, "target_lang": None, "task": task, "labelling": facts.model_dump()}
    scheme, label = scheme_for(facts, vocabularies), Reason.EMPTY.label
    write_dropped(target.stage, ((corpus, line, label) for corpus, line in dropped))
    for name, parts in {"train": train, **{name: [each] for name, each in sets.items()}}.items():
        writer = SplitWriter(target.scratch, name, vocabularies, by_source=True)
        for part in parts:
            _encode(*part, scheme, writer)
        text = [] if name == "train" else [[json.dumps(each) for each in parts[0][1]]]
        more = {"dropped": {label: len(dropped)} if dropped else {}} if name == "train" else {}
        writer.write(target.stage, shared | more, options.batch_tokens, options.seed, text)
    return True


def _check(options: Options, train: list[Corpus], everything: list[Corpus]) -> None:
    given = options.model_dump(exclude_defaults=True).keys() - OPTIONS
    if flags := sorted(given) + ["tag"] * any(corpus.tag for corpus in everything):
        raise InputError(f"--{flags[0].replace('_', '-')} does not go with --task {options.task}")
    if not train:
        raise InputError("there is no training corpus; give one with --train")
    if len(options.vocab_from) != 1:
        raise InputError(
            f"--task {options.task} fine-tunes a pretrained model; name one, as in "
            "--vocab-from hf:google-bert/bert-base-cased"
        )
    options.reading.check_files([path for corpus in everything for path in corpus.paths])


def _whole(name: str, examples: list[Example], task: str) -> Named:
    if kept := [each for each in examples if is_whole(each, task)]:
        return name, kept
    raise InputError(f"{name} has no example with both its text and its label")


def _labels(examples: Sequence[Example], options: Options) -> LabelVocabulary | None:
    """None if the targets are numbers."""
    if options.task == "extract" or options.regression:
        return None
    answers = (each.answers[0] for each in examples)
    counts = Counter(" ".join(answers).split() if options.task == "tag" else answers)
    values = [as_number(label) for label in counts]
    amounts = values.count(None) < len(values) / 2 and any(value and value % 1 for value in values)
    if options.task == "classify" and options.regression is None and amounts:
        log.info("the labels have fractions, so they are amounts; --no-regression makes classes")
        return None
    labels = sorted(counts, key=lambda label: (as_number(label) or 0, label))
    if len(labels) < 2:
        raise InputError(f"every label is {labels[0]!r}, so there is nothing to learn")
    whole = "; if they are amounts, add --regression" * (len(labels) > 2 and None not in values)
    log.info(f"{len(labels):,} labels: {listed(labels)}{whole}")
    if len({label.casefold() for label in labels}) < len(labels):
        log.warning("some labels differ only in their capitals, and count as different ones")
    if options.task == "classify" and (once := [each for each in labels if counts[each] == 1]):
        log.warning(
            f"{len(once):,} label(s) occur only once ({listed(once)}); check that the label is "
            "the last of --columns, and that a header is named there"
        )
    return LabelVocabulary.of(labels)


def _facts(
    examples: Sequence[Example], options: Options, reader: EncoderVocabulary, texts: int
) -> Labelling:
    is_set = "max_length" in options.model_fields_set
    window = options.max_length if is_set else reader.usual_window(options.task)
    if not SHORTEST_WINDOW <= window <= reader.room:
        raise InputError(f"--max-length must be from {SHORTEST_WINDOW} to {reader.room:,} here")
    facts = {"task": options.task, "window": window, "texts": texts}
    if options.task == "extract":
        answers = reader.pieces_of([each.answers[:1] for each in examples if each.answers])
        lengths = (len(answer.places(0)) for answer in answers)
        facts["longest_answer"] = max([USUAL_LONGEST_ANSWER, *lengths])
        facts["unanswerable"] = len(answers) < len(examples)
    if options.task == "tag":
        lines = [each.answers[0] for each in examples]
        facts["well_formed"] = TagGrammar(sorted({*" ".join(lines).split()})).holds_for(lines)
    return Labelling.model_validate(facts)


def _hold_out(train: list[Named], options: Options) -> Named:
    """Move a dev set out of `train`. Equal texts stay together, as do a context's questions."""

    def group_of(example: Example) -> tuple[str, ...]:
        return example.texts[-1:] if options.task == "extract" else example.texts

    names = [name for name, _ in train]
    corpora = [examples for _, examples in train]
    kept, dev = draw_dev_examples(names[0], corpora, group_of, options)
    train[:] = zip(names, kept, strict=True)
    return names[0], dev


def _check_overlap(train: list[Named], sets: dict[str, Named]) -> None:
    seen = {example.texts for _, examples in train for example in examples}
    for split, (_, examples) in sets.items():
        if lines := [each.line for each in examples if each.texts in seen]:
            log.warning(
                f"{len(lines):,} of the {len(examples):,} {split} examples also occur in the "
                f"training data (the first is at {lines[0]:,}), which flatters their scores"
            )


def _encode(name: str, examples: list[Example], scheme: Scheme, writer: SplitWriter) -> None:
    if examples:
        writer.begin_corpus()
    with once_of_each_kind():
        for start in range(0, len(examples), BLOCK):
            windows = scheme.windows(examples[start : start + BLOCK], name)
            writer.add(sides_of(windows), np.array([start + each.example + 1 for each in windows]))
