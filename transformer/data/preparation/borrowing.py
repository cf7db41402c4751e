"""Taking the vocabularies of `--vocab-from`, and checking that they suit the training text."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ... import registry
from ...errors import InputError
from ...log import log
from ...storage.hdf5 import Reader
from ...text.lines import NO_BREAK_SPACE
from ...vocabulary.base import Vocabularies, Vocabulary
from ...vocabulary.subwords import SubwordVocabulary
from .growth import grow_vocabularies
from .intake import Intake
from .options import Options

SAMPLE_PAIRS = 1_000
MAX_SWAPPED_COST = 0.85  # of the cost as given, below which the sides seem to be swapped
UNKNOWN_TOKEN_COST = 4  # it stands for the several tokens that would spell it
_HDF5_SIGNATURE = b"\x89HDF"
_LINE_BREAK_AND_INDENT = re.compile(r"\n\s*")


def borrow(options: Options, sources: int) -> Vocabularies | None:
    """Load the vocabularies of `--vocab-from`, if any, for examples with so many sources."""
    _check_options(options)
    if not options.vocab_from:
        return None
    loaded = [load_vocabularies(name, "generation") for name in options.vocab_from]
    if not all(vocabularies.target.holds_text for vocabularies in loaded):
        raise InputError(
            f"{options.vocab_from[0]} labels text; give --task classify, tag or extract"
        )
    loaded[0] = loaded[0].prompted(options.prompt, sources)
    if len(loaded) == 1:
        sides = loaded[0].sides
    else:
        sides = tuple(vocabularies.target for vocabularies in loaded)
    needed_sides = max(1, sources) + 1
    if len(set(sides)) == 1:
        sides = sides[:1] * needed_sides
    if len(sides) != needed_sides:
        raise InputError(
            f"--vocab-from gives vocabularies for {len(sides)} sides, "
            f"but the corpus has {needed_sides}"
        )
    borrowed = replace(loaded[0], sides=sides, sourceless=False)
    # Only on request, as a code that the model lacks is more often a slip than a new language.
    if options.grow_vocab is True:
        codes = [code for code in (options.source_lang, options.target_lang) if code]
        borrowed = borrowed.with_sides(side.with_codes(codes) for side in sides)
    return borrowed.adapted(options.source_prefix, options.source_lang, options.target_lang)


def _check_options(options: Options) -> None:
    """Refuse the options that need a borrowed vocabulary without one, and those of a new one."""
    if not options.vocab_from:
        if options.grow_vocab is True or options.prompt is not None:
            raise InputError("--grow-vocab and --prompt go with --vocab-from")
        return
    if options.vocab_size or options.tokenizer or options.separate_vocabs or options.keep_bpe_marks:
        raise InputError(
            "--vocab-from takes a vocabulary as it is; leave out --vocab-size, --tokenizer, "
            "--separate-vocabs and --keep-bpe-marks"
        )
    if options.protect:
        raise InputError("--protect shapes a new vocabulary, so it does not go with --vocab-from")


def load_vocabularies(name: str, task: str) -> Vocabularies:
    """Load those of a data set, a run, a model file, `hf:NAME` or a SentencePiece model.

    Args:
        name: As the user gave it.
        task: What a pretrained model is wanted for.
    """
    if name.startswith(registry.HUB_PREFIX):
        load: Callable[..., Vocabularies] = registry.lookup("hub", "vocabularies")
        return load(name, task)
    path = vocabulary_file(name)
    try:
        with path.open("rb") as raw_file:
            if raw_file.read(len(_HDF5_SIGNATURE)) != _HDF5_SIGNATURE:
                return Vocabularies((SubwordVocabulary(path.read_bytes()),))
    except (OSError, RuntimeError, ValueError):
        raise InputError(
            f"--vocab-from {name} is not a data set, a run, a model file or a SentencePiece model"
        ) from None
    with Reader(path) as file:
        return Vocabularies.read(file)


def vocabulary_file(name: str) -> Path:
    """Return the file that holds the vocabularies of a data set or a run; or else that path."""
    for file_name in ("train.h5", "best.h5", "last.h5"):
        if Path(name, file_name).exists():
            return Path(name, file_name)
    return Path(name)


def fit_borrowed(borrowed: Vocabularies, intake: Intake, tags: Sequence[str]) -> Vocabularies:
    """Grow borrowed vocabularies as the options say, and warn where they do not suit the text."""
    # Before growth, which would make either side's vocabulary fit the other's text.
    if _seem_swapped(borrowed, intake):
        log.warning(
            f"{intake.corpora[0].name}: the vocabularies of --vocab-from fit this corpus better "
            "the other way round; check that the sources come first, and that the model "
            "translates in this direction"
        )
    vocabularies = grow_vocabularies(borrowed, intake, tags)
    for warning in _lost_whitespace(vocabularies, intake):
        log.warning(warning)
    return vocabularies


def _seem_swapped(borrowed: Vocabularies, intake: Intake) -> bool:
    """Tell whether the source's vocabulary fits the targets better, and the reverse."""
    source = borrowed.sides[0]
    target = borrowed.target
    if source.pieces == target.pieces and (source is target or not target.editable):
        return False
    block = next(intake.corpora[0].kept_blocks())
    sources = block[0][:SAMPLE_PAIRS]
    targets = block[-1][:SAMPLE_PAIRS]
    cost_as_given = _cost(source, sources) + _cost(target, targets)
    cost_swapped = _cost(source, targets) + _cost(target, sources)
    return cost_swapped < MAX_SWAPPED_COST * cost_as_given


def _cost(vocabulary: Vocabulary, lines: list[str]) -> int:
    """Count the tokens that the lines take."""
    tokens = [token for row in vocabulary.encode(lines) for token in row[:-1]]
    return sum(UNKNOWN_TOKEN_COST if token == vocabulary.unknown else 1 for token in tokens)


def _lost_whitespace(vocabularies: Vocabularies, intake: Intake) -> Iterator[str]:
    """Yield a warning for each kind of white space that the training text has, but not its ids."""
    loses_layout = any(
        _LINE_BREAK_AND_INDENT.findall(vocabularies.sides[side].round_trip(text))
        != _LINE_BREAK_AND_INDENT.findall(text)
        for side, texts in intake.layout_samples.items()
        for text in texts
    )
    if loses_layout:
        if intake.options.grow_vocab:
            advice = "take another --vocab-from, or flatten the text with --no-keep-layout"
        else:
            advice = "leave out --no-grow-vocab, or flatten the text with --no-keep-layout"
        yield (
            "the vocabulary of --vocab-from loses some of the text's line breaks or indentation; "
            + advice
        )
    decoded_targets = [vocabularies.target.round_trip(text) for text in intake.no_break_samples]
    if decoded_targets and not any(map(NO_BREAK_SPACE.search, decoded_targets)):
        yield "the vocabulary of --vocab-from cannot hold no-break spaces, so they are lost"
