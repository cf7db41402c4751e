"""The stages that turn parallel text into a data set.

1. Read the text once, and spool the training corpora to disk (`intake`).
2. Stop if the folder already holds what would be written (`recipe`).
3. Drop noisy pairs on request (`cleaning`), and hold out a dev set if there is none (`holdout`).
4. Learn a vocabulary (`learning`), or fit a borrowed one to the text (`borrowing`).
5. Encode and filter the examples (`encoding`, `filters`), and check them (`overlap`).
6. Sort each split into batches, and write it (`writer`).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...corpus.named import Corpus
from ...log import log
from ...memory.files import MemoryFiles
from ...text.whitespace import Whitespace
from ...vocabulary.base import Vocabularies
from ..denoising import MASK
from .borrowing import borrow, fit_borrowed
from .cleaning.corpora import clean, warn_of_noise
from .destination import Destination
from .encoding import Encoder
from .filters import SpooledCorpus, report_dropped
from .holdout import dev_origins, draw_dev_sets, reversed_names, reversed_set
from .intake import HeldOutSet, Intake
from .languages import choose_directions
from .learning import learn_vocabularies
from .memory import MemoryBuilder
from .options import Options
from .overlap import OverlapDetector
from .positions import position_limit
from .recipe import defaults_of, digest, recipe_for, under_defaults
from .text_habits import LEFT_ALONE, measure_habits, sample_pairs
from .writer import SplitWriter


def build_parallel(
    target: Destination,
    corpora: Sequence[Corpus],
    held_out: dict[str, Corpus],
    *,
    draws_dev: bool,
    options: Options,
    mono: Sequence[Corpus],
    sides: int,
    memory_files: MemoryFiles | None,
    threads: int,
) -> bool:
    """Write the splits of parallel text, and return whether that was needed.

    Args:
        target: Where to write.
        corpora: The training corpora.
        held_out: The dev and test sets, by the names of their splits.
        draws_dev: Whether to hold out a dev set from the training corpora.
        options: The options of `prepare`.
        mono: The monolingual texts.
        sides: The number of sources, plus one for the target.
        memory_files: The files that a translation memory adds; None for no memory.
        threads: The threads that encode.
    """
    recorded_defaults = target.recorded_defaults()
    # Where the text will only be compared with existing data, it is read as it was for that data.
    read_options = under_defaults(options, recorded_defaults) if target.keeps_data else options
    borrowed = borrow(read_options, sources=sides - 1 if options.has_source else 0)
    directions, language_tags = choose_directions(corpora, mono, options, borrowed)
    intake = Intake(target.scratch, sides, read_options, borrowed, directions)
    held_out_sets = {name: intake.read_held_out(name, corpus) for name, corpus in held_out.items()}
    held_out_rows = {name: held_out_set.rows for name, held_out_set in held_out_sets.items()}
    overlap = OverlapDetector(held_out_rows, sides, options.both_ways)
    intake.read_training(corpora, mono, overlap)
    memory = MemoryBuilder(memory_files, intake) if memory_files else None

    contents = _recipe_contents(intake, held_out_sets, borrowed, draws_dev, memory)
    drawn = dev_origins(intake.corpora, options.both_ways) if draws_dev else {}
    languages = {name: origin.languages for name, origin in (drawn | held_out_sets).items()}
    reverses = reversed_names(languages) if options.both_ways else {}
    splits = ["train", *languages, *reverses.values()]
    if target.is_up_to_date(recipe_for(options, recorded_defaults, *contents), splits):
        return False
    for warning in intake.warnings:
        log.warning(warning)

    for corpus in intake.corpora:
        if options.clean:
            clean(corpus, options)
        else:
            warn_of_noise(corpus, options)
    if options.drop_overlap:
        overlap.drop_matches(intake.corpora)
    if draws_dev:
        held_out_sets |= draw_dev_sets(intake.corpora, options)
    for name, reverse in reverses.items():
        held_out_sets[reverse] = reversed_set(held_out_sets[name], reverse)
    vocabularies = _choose_vocabularies(intake, held_out_sets, borrowed, language_tags.values())
    vocabularies = replace(vocabularies, directions=directions)
    if memory:
        memory.check_vocabularies(vocabularies)
    defaults = defaults_of(options)
    shared_meta = {
        "recipe": recipe_for(options, defaults, *contents),
        "defaults": defaults,
        "splits": splits,
        **_describe_text(intake),
    }

    limit = position_limit(options, vocabularies)
    encoder = Encoder(vocabularies, options, limit, threads, language_tags)
    # The held-out sets go first, so that a fault in one does not wait for the training text.
    for name, held_out_set in held_out_sets.items():
        writer = SplitWriter(target.scratch, name, vocabularies)
        text = encoder.encode_held_out(held_out_set, writer, intake.tags)
        writer.write(target.stage, shared_meta, options.batch_tokens, options.seed, text)

    writer = SplitWriter(target.scratch, "train", vocabularies)
    for corpus in _in_stored_order(intake):
        encoder.encode_corpus(corpus, writer)
    for warning in overlap.warnings(intake.kept):
        log.warning(warning)
    stored_memory = memory.build(held_out_sets, vocabularies.whitespace) if memory else None
    for corpus in intake.corpora:
        corpus.spool.delete()
    train_meta = shared_meta | {"dropped": report_dropped(intake.corpora, target.stage)}
    writer.write(target.stage, train_meta, options.batch_tokens, options.seed, [], stored_memory)
    return True


def _in_stored_order(intake: Intake) -> Iterator[SpooledCorpus]:
    """Yield the corpora as given, then any reversed ones, and then the monolingual texts."""
    yield from intake.parallel
    if intake.options.both_ways:  # only now, so that what encoding has dropped stays out
        yield from (corpus.reversed() for corpus in intake.parallel)
    yield from (corpus for corpus in intake.corpora if corpus.monolingual)


def _recipe_contents(
    intake: Intake,
    held_out_sets: dict[str, HeldOutSet],
    borrowed: Vocabularies | None,
    draws_dev: bool,
    memory: MemoryBuilder | None,
) -> list[object]:
    """List all that the data depends on, besides the options.

    Stored data is recognised by the digest of this list, so its form must not change. Something
    new is appended, and only where it is used.
    """
    borrowed_digests = None
    if borrowed:
        side_digests = [digest(vocabulary.stored.hex()) for vocabulary in borrowed.sides]
        borrowed_digests = [borrowed.source_prefix, *side_digests]
    contents: list[object] = [
        borrowed_digests,
        [(corpus.tag, corpus.digests) for corpus in intake.corpora],
        [(name, held_out.tag, held_out.rows.sides) for name, held_out in held_out_sets.items()],
    ]
    if draws_dev:
        contents.append("drawn dev set")
    if memory:
        contents.append(memory.recipe_content)
    if intake.corpora[0].languages:
        contents.append([(corpus.languages, corpus.monolingual) for corpus in intake.corpora])
        contents.append([held_out.languages for held_out in held_out_sets.values()])
    return contents


def _choose_vocabularies(
    intake: Intake,
    held_out_sets: dict[str, HeldOutSet],
    borrowed: Vocabularies | None,
    language_tags: Iterable[str],
) -> Vocabularies:
    """Learn vocabularies from the training text, or fit the borrowed ones to it."""
    options = intake.options
    held_out_tags = [held_out.tag for held_out in held_out_sets.values()]
    corpus_tags = [corpus.tag for corpus in intake.corpora]
    masks = [MASK] if intake.corpora[-1].monolingual else []
    tags = sorted({*corpus_tags, *held_out_tags, *language_tags, *masks} - {""})
    # A model keeps only the white space that it, or the model that it continues, was trained on.
    inherited = borrowed.whitespace if borrowed else Whitespace()
    whitespace = Whitespace(
        layout=bool(intake.layout_samples) or (inherited.layout and options.keep_layout),
        no_break_spaces=bool(intake.no_break_samples) or inherited.no_break_spaces,
    )
    if borrowed:
        vocabularies = fit_borrowed(borrowed.with_whitespace(whitespace), intake, tags)
    else:
        vocabularies = learn_vocabularies(intake, tags, whitespace)
    return replace(vocabularies, tags=None, sourceless=not options.has_source)


def _describe_text(intake: Intake) -> dict[str, Any]:
    """Return the facts about the training text that a model records, and `translate` acts on."""
    options = intake.options
    habits = LEFT_ALONE
    if options.has_source:
        pairs = sample_pairs(intake.parallel, options.seed)
        languages = intake.corpora[0].languages or (options.source_lang, options.target_lang)
        habits = measure_habits(pairs, *languages)
        if habits == LEFT_ALONE:
            log.info("the pairs do not look like translations, so lines will be taken whole")
    facts: dict[str, Any] = {
        "source_lang": options.source_lang,
        "target_lang": options.target_lang,
        **habits._asdict(),
    }
    if options.task:
        facts["task"] = options.task
    return facts
