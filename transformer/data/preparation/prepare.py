"""From parallel text to a data set."""

import os
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ... import registry
from ...corpus import formats, structure
from ...corpus.formats.rows import Block, Rows
from ...corpus.named import Corpora, Corpus, PathName, as_corpora
from ...corpus.options import choice_for
from ...corpus.reading import Shape, joined, normalized, read_corpus
from ...corpus.references import arrange_references
from ...corpus.streams import STDIN, display_name, first_look
from ...errors import InputError
from ...hardware import usable_cores
from ...log import log, progress_bar
from ...memory.entries import Entries
from ...memory.files import MemoryFiles
from ...storage.atomic import replacing
from ...text.sentences import are_single
from ...vocabulary.base import Vocabularies
from ...vocabulary.unfamiliar import dropped_text, unfamiliar_tag
from ..sequences import Sequences
from . import vocabularies as vocabulary_sources
from .cleaning import Filters, Reason, count_dropped
from .holdout import hold_out
from .intake import Intake, SpooledCorpus
from .options import Options, checked_options
from .recipe import FIRST_DEFAULTS, defaults_of, digest, recipe_for, under_defaults
from .summary import summarize
from .writer import DROPPED_FILE, DROPPED_HEADER, Destination, SplitWriter, destination, split_names

FIT_SAMPLE_PAIRS = 1_000
SENTENCE_SAMPLE_CHARACTERS = 1_000_000


def prepare(
    train: Corpora,
    dev: Corpora | None = None,
    out: PathName | None = None,
    *,
    test: Corpora = (),
    memory: bool | Corpora = False,
    memory_targets: PathName | Sequence[PathName] = (),
    force: bool = False,
    threads: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the data set `out`, and return its summary. `options` are the command's flags.

    Without `dev`, a sample of `train` is held out. `format` and `encoding` take a name, or a
    mapping from files to names. `memory` is true for a translation memory of the training pairs,
    or else names further corpora for it; `memory_targets` are files of target-language text.
    """
    if out is None:
        raise InputError("name the folder to write, as in prepare(train, out='data')")
    settings = checked_options(options)
    if dev is not None and settings.dev_size is not None:
        raise InputError("--dev-size sets the sample that stands in for --dev; give only one")
    corpora, held_out = as_corpora(train), dict[str, Corpus]()
    for kind, given in (("dev", as_corpora(dev or ())), ("test", as_corpora(test))):
        held_out |= dict(zip(split_names(kind, len(given)), given, strict=True))
    further = None
    if memory or memory_targets:
        further = MemoryFiles.of(() if isinstance(memory, bool) else memory, memory_targets)
    draws_dev = dev is None and settings.dev_size != 0
    settings = _with_task(settings, corpora, list(held_out.values()))
    if further and settings.task:
        raise InputError(f"--memory does not go with --task {settings.task}")
    if settings.task and registry.is_built_in("preparation", settings.task):
        build = registry.lookup("preparation", settings.task)  # its data is not parallel text
    else:
        sides = _count_sides(corpora, list(held_out.values()), further, settings)
        build = partial(_build, further=further, sides=sides, threads=threads)
    with destination(Path(out), force) as target:
        fresh = build(target, corpora, held_out, draws_dev=draws_dev, options=settings)
    if not fresh:
        log.info(f"{out} is up to date")
    return summarize(Path(out))


def _with_task(options: Options, corpora: list[Corpus], held_out: list[Corpus]) -> Options:
    """Where every corpus is one plain file, there is nothing to translate from."""
    paths = [corpus.paths for corpus in corpora + held_out]
    if options.task or options.columns or options.format or {*map(len, paths)} != {1}:
        return options
    for (path,) in paths:
        encoding = choice_for(path, options.encoding or ())
        head = None if formats.by_extension(path) else first_look(path, *encoding)
        if not head or "\t" in head:
            return options
    log.warning(
        f"{corpora[0].name} has one side only, so this is data for a language model (--task "
        "language); to translate, give a file for each side, or the --format of a table"
    )
    return options.model_copy(update={"task": "language"})


def _count_sides(
    corpora: list[Corpus], held_out: list[Corpus], further: MemoryFiles | None, options: Options
) -> int:
    """Check that the corpora fit each other, before any of them is read."""

    def width(corpus: Corpus, otherwise: int) -> int:
        return (
            len(corpus.files) if len(corpus.files) > 1 else len(options.columns or []) or otherwise
        )

    if not corpora:
        raise InputError("there is no training corpus; give one with --train")
    corpora = corpora + [Corpus(files) for files in (further.pairs if further else ())]
    everything = corpora + held_out
    if options.task == "language":
        if any(width(corpus, 1) > 1 for corpus in everything):
            raise InputError("--task language takes one file or column, as it has no source")
        if options.drop_copies or options.max_ratio or options.separate_vocabs:
            raise InputError("--drop-copies, --max-ratio and --separate-vocabs need two sides")
    elif options.columns and not any(_may_have_columns(each, options) for each in everything):
        raise InputError(
            "--columns chooses from a table, but no corpus is a single file; "
            "repeat --train for each table"
        )
    sides = 2 if options.task == "language" else width(corpora[0], 2)
    if sides < 2:
        raise InputError("--columns needs a source and a target, as in --columns 1,2")
    for index, corpus in enumerate(everything):
        found = width(corpus, sides)
        if options.task != "language" and (
            found < sides or (found > sides and index < len(corpora))
        ):
            raise InputError(
                f"{corpus.name} has {found} sides, but {corpora[0].name} has {sides}; "
                "give the same sources everywhere"
            )
        if re.search(r"\s", corpus.tag):
            raise InputError(f"the tag {corpus.tag!r} holds a space; use one word, such as '<bt>'")
    paths = [path for corpus in everything for path in corpus.paths]
    paths += further.targets if further else ()
    options.reading.check_files(paths)
    for path, uses in Counter(paths).items():
        if path != STDIN and not os.path.exists(path):
            raise InputError(f"cannot read {path}: No such file or directory")
        if uses > 1 and (path == STDIN or Path(path).is_fifo()):
            raise InputError(f"{display_name(path)} can be read only once; save it to a file")
    return sides


def _may_have_columns(corpus: Corpus, options: Options) -> bool:
    """Parallel files are plain text whatever their names, unless a name or a format says more."""
    by_name = any(isinstance(column, str) for column in options.columns or ())
    has_table = by_name and any(map(formats.by_extension, corpus.paths))
    return len(corpus.files) == 1 or has_table or bool(options.format)


def _build(
    target: Destination,
    corpora: list[Corpus],
    held_out: dict[str, Corpus],
    further: MemoryFiles | None,
    draws_dev: bool,
    sides: int,
    options: Options,
    threads: int | None,
) -> bool:
    """Write the splits into the stage, unless the folder already holds the same."""
    earlier_defaults = target.recorded_defaults() or FIRST_DEFAULTS
    # Data that is there is only compared, so the text is read as it was for that data.
    reading = under_defaults(options, earlier_defaults) if target.keeps_data else options
    sources = 0 if options.task == "language" else sides - 1
    borrowed = vocabulary_sources.borrow(reading, sources)
    intake, texts = _read(target.scratch, corpora, held_out, sides, reading, borrowed)
    added = further and further.read(sides - 1, reading.reading, _keeps_spaces(reading, borrowed))
    tags = {name: corpus.tag for name, corpus in held_out.items()}
    contents = [
        borrowed and [borrowed.source_prefix, *(digest(v.stored.hex()) for v in borrowed.sides)],
        [(corpus.tag, corpus.digests) for corpus in intake.corpora],
        [(name, tags[name], rows.sides) for name, rows in texts.items()],
        *["drawn dev set"] * draws_dev,
        *([] if added is None else [("memory", added.sources, added.targets)]),
    ]
    splits = ["train", *["dev"] * draws_dev, *texts]
    if target.is_up_to_date(recipe_for(options, earlier_defaults, *contents), splits):
        return False
    for warning in intake.warnings:
        log.warning(warning)
    if draws_dev:
        texts["dev"] = hold_out(intake.corpora, options.dev_size, options.max_length, options.seed)
        tags["dev"] = corpora[0].tag

    all_tags = sorted({*tags.values(), *(corpus.tag for corpus in corpora)} - {""})
    vocabularies = _choose_vocabularies(intake, options, borrowed, all_tags)
    vocabularies = replace(vocabularies, sourceless=not sources)
    training, threads = (
        SplitWriter(target.scratch, "train", vocabularies),
        threads or usable_cores(),
    )
    sample = intake.sample([0], SENTENCE_SAMPLE_CHARACTERS, options.seed)
    single_sentences = are_single(sample, options.source_lang)
    memory = None if added is None else Entries()
    if further and 0 not in vocabularies.like_target:
        raise InputError("--memory needs one vocabulary for the first source and the target")
    for spooled in intake.corpora:
        _encode_corpus(spooled, training, options, threads)
        for block in spooled.spool.blocks(spooled.kept) if further else ():
            assert memory is not None
            memory.extend(block[0], block[-1])
        spooled.spool.delete()
    if memory and added:
        _check_not_remembered(added, texts, sides)
        memory.extend(added.sources, added.targets)
    dropped = _report_dropped(intake.corpora, target.stage / DROPPED_FILE)
    defaults = defaults_of(options)
    shared = {
        "recipe": recipe_for(options, defaults, *contents),
        "defaults": defaults,
        "splits": splits,
        "source_lang": options.source_lang,
        "target_lang": options.target_lang,
        "single_sentences": single_sentences,
        **({"task": options.task} if options.task else {}),
    }
    training.write(target.stage, shared | dropped, options.batch_tokens, options.seed, [], memory)
    trained = replace(vocabularies, tags=tuple(sorted({corpus.tag for corpus in corpora})))
    for name, rows in texts.items():
        _check_held_out(name, trained, rows.sides, tags[name])
        writer = SplitWriter(target.scratch, name, vocabularies)
        writer.begin_corpus(tags[name])
        references = zip(*rows.sides[sides - 1 :], strict=True)
        targets = [next(filter(None, row), "") for row in references]  # for the loss
        encoded = _encode(vocabularies, [*rows.sides[: sides - 1], targets], tags[name], threads)
        writer.add(encoded, np.arange(len(rows)) + 1)
        writer.write(target.stage, shared, options.batch_tokens, options.seed, rows.sides)
    return True


def _check_held_out(name: str, vocabularies: Vocabularies, block: Block, tag: str) -> None:
    warnings = list(unfamiliar_tag(vocabularies, tag, block[0]))
    for vocabulary, lines in zip(vocabularies.sources, block, strict=False):
        warnings += dropped_text(vocabulary, lines, "source")
    for warning in warnings:
        log.warning(f"the {name} set: {warning}")


def _check_not_remembered(added: Entries, held_out: dict[str, Rows], sides: int) -> None:
    pairs = set(zip(added.sources, added.targets, strict=True))
    for name, rows in held_out.items():
        own = zip(rows.lines, rows.sides[0], rows.sides[sides - 1], strict=True)
        if lines := [line for line, source, to in own if {(source, to), ("", to)} & pairs]:
            log.warning(
                f"the {name} set: the memory has the answer to {len(lines):,} example(s) (the "
                f"first is line {lines[0]:,}), so its scores will be too high"
            )


def _keeps_spaces(options: Options, borrowed: Vocabularies | None) -> bool:
    return borrowed.target.keeps_no_break_spaces if borrowed else options.keep_no_break_spaces


def _read(
    scratch: Path,
    corpora: list[Corpus],
    held_out: dict[str, Corpus],
    sides: int,
    options: Options,
    borrowed: Vocabularies | None,
) -> tuple[Intake, dict[str, Rows]]:
    """Spool the training corpora, and read the dev and test sets whole."""
    by_words = options.tokenizer == "words" or (borrowed and borrowed.target.kind == "words")
    keep_spaces = _keeps_spaces(options, borrowed)

    def blocks(corpus: Corpus, all_references: bool) -> Iterator[Rows]:
        marks = structure.PIECES if by_words else ()
        shape, reading = Shape(sides - 1, 1, all_references, marks, True), options.reading
        if not _may_have_columns(corpus, options):
            reading = replace(reading, columns=())
        if options.task == "language":
            # Until it is encoded, a line is its own source, so that it is counted as a pair is.
            found = read_corpus(corpus.paths, replace(shape, sources=0), reading)
            return (Rows(rows.sides[:1] * 2, rows.lines) for rows in found)
        return read_corpus(corpus.paths, shape, reading)

    texts = {}
    for name, corpus in held_out.items():
        rows = normalized(joined(blocks(corpus, True)), sides - 1, keep_spaces)
        if not rows or not any(rows.sides[sides - 1]):
            raise InputError(f"the {name} set {corpus.name} has no sentences")
        texts[name] = arrange_references(corpus.name, rows, sides - 1, options.merge_references)
    intake = Intake(scratch, sides, options, texts)
    for corpus in corpora:
        intake.read(corpus.name, corpus.tag, blocks(corpus, False), keep_spaces)
    intake.finish()
    return intake, texts


def _choose_vocabularies(
    intake: Intake, options: Options, borrowed: Vocabularies | None, tags: list[str]
) -> Vocabularies:
    if borrowed and options.grow_vocab:
        borrowed = vocabulary_sources.grow_all(borrowed, partial(intake.sample, seed=0), tags)
    if borrowed:
        first = intake.corpora[0]
        sample = [side[:FIT_SAMPLE_PAIRS] for side in next(first.spool.blocks(first.kept))]
        for warning in vocabulary_sources.misfits(borrowed, sample):
            log.warning(f"{first.name}: {warning}")
        return borrowed
    pairs = sum(int(corpus.kept.sum()) for corpus in intake.corpora)
    lines = partial(intake.sample, seed=options.seed)
    return vocabulary_sources.learn(options, lines, intake.sides, pairs, tags)


def _encode(vocabularies: Vocabularies, block: Block, tag: str, threads: int) -> list[Sequences]:
    return [Sequences.from_lists(rows) for rows in vocabularies.encode(block, tag, threads)]


def _encode_ahead(
    vocabularies: Vocabularies, blocks: Iterable[Block], tag: str, threads: int
) -> Iterator[list[Sequences]]:
    """Keep two blocks in flight, so that the tokenizer's threads work while Python does."""
    with ThreadPoolExecutor(2) as pool:
        running: deque[Future[list[Sequences]]] = deque()
        for block in blocks:
            running.append(pool.submit(_encode, vocabularies, block, tag, threads))
            if len(running) > 2:
                yield running.popleft().result()
        for future in running:
            yield future.result()


def _encode_corpus(
    corpus: SpooledCorpus, writer: SplitWriter, filters: Filters, threads: int
) -> None:
    vocabularies, kept = writer.vocabularies, corpus.kept
    remaining = np.flatnonzero(kept)
    lead = len(vocabularies.encode([[""]], corpus.tag)[0][0]) - 1
    unknown, tokens = np.zeros((2, len(vocabularies.sides)), np.int64)
    first_rows: dict[int, int] = {}  # with an unknown token, by side
    writer.begin_corpus(corpus.tag)
    with progress_bar("encoding", " pairs", total=len(remaining)) as bar:
        for sides in _encode_ahead(vocabularies, corpus.spool.blocks(kept), corpus.tag, threads):
            lines, remaining = np.split(remaining, [len(sides[0])])
            reasons = filters.judge_lengths([side.lengths for side in sides], lead)
            corpus.reasons[lines] = reasons
            rows = np.flatnonzero(reasons == Reason.KEPT)
            whole = len(rows) == len(lines)
            writer.add(sides if whole else [side.take(rows) for side in sides], lines[rows] + 1)
            for index, (side, vocabulary) in enumerate(zip(sides, vocabularies.sides, strict=True)):
                places = np.flatnonzero(side.tokens == vocabulary.unknown)
                if len(places) and index not in first_rows:
                    first_rows[index] = lines[side.lengths.cumsum().searchsorted(places[0] + 1)]
                unknown[index] += len(places)
                tokens[index] += len(side.tokens) - len(side)
            bar.update(len(lines))
    corpus.check_not_empty()
    for index, row in sorted(first_rows.items()):
        side_name = "target" if index == len(tokens) - 1 else f"source {index + 1}"
        log.warning(
            f"{corpus.name}: {unknown[index] / tokens[index]:.1%} of the {side_name} tokens are "
            f"unknown to the vocabulary ({unknown[index]:,}; the first is in line "
            f"{corpus.lines()[row]:,}), and their text is lost; "
            "--grow-vocab or another vocabulary may cover it"
        )


def _report_dropped(corpora: list[SpooledCorpus], path: Path) -> dict[str, Any]:
    total: Counter[str] = Counter()
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write(DROPPED_HEADER)
        for number, corpus in enumerate(corpora, 1):
            lines = corpus.lines()
            for row in np.flatnonzero(corpus.reasons):
                file.write(f"{number}\t{lines[row]}\t{Reason(corpus.reasons[row]).label}\n")
            counts = count_dropped(corpus.reasons)
            total += counts
            if counts.total() > len(corpus.reasons) / 2:
                log.warning(
                    f"{corpus.name}: most pairs are dropped ({counts.total():,} of "
                    f"{len(corpus.reasons):,}, chiefly {counts.most_common(1)[0][0]})"
                )
    return {"dropped": dict(total)}
