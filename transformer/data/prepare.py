"""From parallel text to a data set."""

import hashlib
import json
import os
import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..config import Count, Seed, checked
from ..errors import InputError
from ..hardware import usable_cores
from ..log import log, progress_bar
from ..storage.atomic import replacing
from ..text.parallel import Block, collect, read_sides
from ..text.streams import STDIN, display_name
from ..text.vocabulary import Vocabularies
from . import vocabularies as vocabulary_sources
from .cleaning import Filters, Reason, count_dropped
from .intake import Intake, SpooledCorpus
from .sequences import Sequences
from .summary import summarize
from .writer import DEFAULT_BATCH_TOKENS, Destination, SplitWriter, destination, split_names

NOTABLE_UNKNOWN_SHARE = 0.005
PathName = str | os.PathLike[str]


@dataclass(frozen=True)
class Corpus:
    """Parallel files (sources, then target or references) or one TSV file, and an optional tag."""

    files: Sequence[PathName]
    tag: str = ""

    @property
    def paths(self) -> list[str]:
        return [os.fspath(file) for file in self.files]

    @property
    def name(self) -> str:
        return " + ".join(map(display_name, self.paths))


Corpora = PathName | Corpus | Sequence[PathName] | Sequence[Corpus | Sequence[PathName]]


class Options(Filters, vocabulary_sources.VocabularyOptions):
    batch_tokens: Count = DEFAULT_BATCH_TOKENS
    columns: list[Count] | None = None
    encoding: str | None = None
    seed: Seed = 1


def prepare(
    train: Corpora,
    dev: Corpora,
    out: PathName,
    *,
    test: Corpora = (),
    force: bool = False,
    threads: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write the data set `out`, and return its summary. `options` are the command's flags."""
    if names := options.get("vocab_from"):
        names = [names] if isinstance(names, str | os.PathLike) else names
        options["vocab_from"] = [os.fspath(name) for name in names]
    settings = checked(Options, {key: value for key, value in options.items() if value is not None})
    corpora, held_out = _as_corpora(train), dict[str, Corpus]()
    for kind, given in (("dev", _as_corpora(dev)), ("test", _as_corpora(test))):
        held_out |= dict(zip(split_names(kind, len(given)), given, strict=True))
    sides = _count_sides(corpora, list(held_out.values()), settings)
    with destination(Path(out), force) as target:
        fresh = _build(target, corpora, held_out, sides, settings, threads or usable_cores())
    if not fresh:
        log.info(f"{out} is up to date")
    return summarize(Path(out))


def _as_corpora(given: Corpora) -> list[Corpus]:
    items: list[Any] = [given] if isinstance(given, str | os.PathLike | Corpus) else list(given)
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return [Corpus(items)]
    return [item if isinstance(item, Corpus) else _as_corpora(item)[0] for item in items]


def _count_sides(corpora: list[Corpus], held_out: list[Corpus], options: Options) -> int:
    """Check that the corpora fit each other, before any of them is read."""

    def width(corpus: Corpus, otherwise: int) -> int:
        return (
            len(corpus.files) if len(corpus.files) > 1 else len(options.columns or []) or otherwise
        )

    if not corpora:
        raise InputError("there is no training corpus; give one with --train")
    everything = corpora + held_out
    if options.columns and all(len(corpus.files) > 1 for corpus in everything):
        raise InputError("--columns chooses from a TSV file, but no corpus is a single file")
    sides = width(corpora[0], 2)
    if sides < 2:
        raise InputError("--columns needs a source and a target, as in --columns 1,2")
    for index, corpus in enumerate(everything):
        found = width(corpus, sides)
        if found < sides or (found > sides and index < len(corpora)):
            raise InputError(
                f"{corpus.name} has {found} sides, but {corpora[0].name} has {sides}; "
                "give the same sources everywhere"
            )
        if re.search(r"\s", corpus.tag):
            raise InputError(f"the tag {corpus.tag!r} holds a space; use one word, such as '<bt>'")
    paths = [path for corpus in everything for path in corpus.paths]
    for path, uses in Counter(paths).items():
        if path != STDIN and not os.path.exists(path):
            raise InputError(f"cannot read {path}: No such file or directory")
        if uses > 1 and (path == STDIN or Path(path).is_fifo()):
            raise InputError(f"{display_name(path)} can be read only once; save it to a file")
    return sides


def _build(
    target: Destination,
    corpora: list[Corpus],
    held_out: dict[str, Corpus],
    sides: int,
    options: Options,
    threads: int,
) -> bool:
    """Write the splits into the stage, unless the folder already holds the same."""

    def blocks(corpus: Corpus) -> Iterator[Block]:
        return read_sides(corpus.paths, sides, options.columns, options.encoding)

    borrowed = vocabulary_sources.borrow(options, sides) if options.vocab_from else None
    texts = {name: collect(blocks(corpus)) for name, corpus in held_out.items()}
    for name, text in texts.items():
        if not text or not any(text[sides - 1]):
            raise InputError(f"the {name} set {held_out[name].name} has no sentences")
    intake = Intake(target.scratch, sides, options, texts)
    for corpus in corpora:
        intake.read(corpus.name, corpus.tag, blocks(corpus))
    intake.finish()

    recipe = _digest(
        options.model_dump(exclude={"vocab_from", "columns", "encoding"}, exclude_defaults=True),
        borrowed and [borrowed.source_prefix, *(_digest(v.stored.hex()) for v in borrowed.sides)],
        [(corpus.tag, corpus.digests) for corpus in intake.corpora],
        [(name, held_out[name].tag, text) for name, text in texts.items()],
    )
    if target.is_up_to_date(recipe, ["train", *texts]):
        return False
    for warning in intake.warnings:
        log.warning(warning)

    tags = sorted({corpus.tag for corpus in [*corpora, *held_out.values()]} - {""})
    pairs = sum(int(corpus.kept.sum()) for corpus in intake.corpora)
    sample = partial(intake.sample, seed=options.seed)
    vocabularies = borrowed or vocabulary_sources.learn(options, sample, sides, pairs, tags)

    training = SplitWriter(target.scratch, "train", vocabularies)
    for spooled in intake.corpora:
        _encode_corpus(spooled, training, options, threads)
    dropped = _report_dropped(intake.corpora, target.stage / "dropped.tsv")
    shared = {"recipe": recipe, "splits": ["train", *texts], "target_lang": options.target_lang}
    training.write(target.stage, shared | dropped, options.batch_tokens, options.seed, text=[])
    for name, text in texts.items():
        writer, tag = SplitWriter(target.scratch, name, vocabularies), held_out[name].tag
        writer.begin_corpus(tag)
        writer.add(_encode(vocabularies, text[:sides], tag, threads), np.arange(len(text[0])) + 1)
        writer.write(target.stage, shared, options.batch_tokens, options.seed, text)
    return True


def _digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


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
                unknown[index] += np.count_nonzero(side.tokens == vocabulary.unknown)
                tokens[index] += len(side.tokens) - len(side)
            bar.update(len(lines))
    corpus.spool.delete()
    corpus.check_not_empty()
    for index, share in enumerate(unknown / np.maximum(tokens, 1)):
        if share > NOTABLE_UNKNOWN_SHARE:
            side_name = "target" if index == len(tokens) - 1 else f"source {index + 1}"
            log.warning(
                f"{corpus.name}: {share:.1%} of the {side_name} tokens are unknown to the "
                "vocabulary, and their text is lost; choose a vocabulary that covers this text"
            )


def _report_dropped(corpora: list[SpooledCorpus], path: Path) -> dict[str, Any]:
    total: Counter[str] = Counter()
    with replacing(path) as temporary, temporary.open("w", encoding="utf-8") as file:
        file.write("corpus\tline\treason\n")
        for number, corpus in enumerate(corpora, 1):
            for line in np.flatnonzero(corpus.reasons):
                file.write(f"{number}\t{line + 1}\t{Reason(corpus.reasons[line]).label}\n")
            counts = count_dropped(corpus.reasons)
            total += counts
            if counts.total() > len(corpus.reasons) / 2:
                log.warning(
                    f"{corpus.name}: most pairs are dropped ({counts.total():,} of "
                    f"{len(corpus.reasons):,}, chiefly {counts.most_common(1)[0][0]})"
                )
    return {"dropped": dict(total)}
