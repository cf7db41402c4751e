"""The corpora that the user has named: what task they are for, and whether they fit each other.

Nothing here reads more than the start of a file, so a mistake shows before any long work.
"""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ...corpus import formats
from ...corpus.chats import holds_chats
from ...corpus.formats.languages import name_for
from ...corpus.named import Corpus
from ...corpus.options import Column, choice_for
from ...corpus.streams import STDIN, display_name, first_look
from ...errors import InputError
from ...log import log
from ...memory.files import MemoryFiles
from ...text.directions import Direction
from .languages import NamedCorpora, languages_of
from .options import Options


def with_recognized_task(options: Options, corpora: Sequence[Corpus]) -> Options:
    """Set the task where the user has named none, and the files show what it is."""
    if options.task or options.columns or not corpora:
        return options
    if len(corpora[0].paths) == 1 and holds_chats(corpora[0].paths[0], options.reading):
        return options.model_copy(update={"task": "chat"})
    if options.format or not all(_is_one_plain_file(corpus, options) for corpus in corpora):
        return options
    log.warning(
        f"{corpora[0].name} has one side only, so this is data for a language model (--task "
        "language); to translate, give a file for each side, or the --format of a table"
    )
    return options.model_copy(update={"task": "language"})


def _is_one_plain_file(corpus: Corpus, options: Options) -> bool:
    if len(corpus.paths) != 1 or formats.by_extension(corpus.paths[0]):
        return False
    (path,) = corpus.paths
    head = first_look(path, *choice_for(path, options.encoding or ()))
    return head is not None and head != "" and "\t" not in head


def count_sides(named: NamedCorpora, memory_files: MemoryFiles | None, options: Options) -> int:
    """Check that corpora of parallel text fit each other, and return the sides of an example.

    Args:
        named: The corpora. The dev and test sets may have further references.
        memory_files: The files that a translation memory adds.
        options: The options of `prepare`.
    """
    if not named.train:
        raise InputError("there is no training corpus; give one with --train")
    training = list(named.train)
    held_out = [*named.dev, *named.test]
    if memory_files:
        training += [Corpus(files) for files in memory_files.pairs]
    all_corpora = [*training, *held_out]
    if options.has_source:
        _check_columns_are_used(all_corpora, named.mono, options)
        sides = _count_parallel_sides(training, held_out, options)
    else:
        _check_monolingual(all_corpora, options)
        sides = 2  # as stored, with an empty source
    if sides > 2 and (named.mono or options.both_ways):
        raise InputError(f"--both-ways and --mono need one source, but there are {sides - 1}")
    has_one_direction = len({corpus.langs for corpus in named.train}) == 1 and not options.both_ways
    if memory_files and (named.mono or not has_one_direction):
        raise InputError("a memory serves one direction, without --mono; leave out --memory")
    all_corpora += named.mono
    for corpus in all_corpora:
        if re.search(r"\s", corpus.tag):
            raise InputError(f"the tag {corpus.tag!r} holds a space; use one word, such as '<bt>'")
    paths = [path for corpus in all_corpora for path in corpus.paths]
    if memory_files:
        paths += memory_files.targets
    options.reading.check_files(paths)
    _check_readable(paths)
    return sides


def may_have_columns(corpus: Corpus, options: Options) -> bool:
    """Tell whether `--columns` may apply to a corpus.

    Parallel files are plain text whatever they are called, unless columns are chosen by name or
    the user names a format.
    """
    if len(corpus.files) == 1 or options.format:
        return True
    has_named_columns = any(isinstance(column, str) for column in options.columns or ())
    return has_named_columns and any(map(formats.by_extension, corpus.paths))


def parallel_columns(
    corpus: Corpus, options: Options, directions: Sequence[Direction]
) -> Sequence[Column]:
    """Choose the columns of a corpus, dev set or test set.

    `--columns` is for all of them. Where it names two of the data's languages, it cannot be right
    for every direction, so each corpus gets the columns of its own languages.
    """
    if not options.columns or not may_have_columns(corpus, options):
        return ()
    languages = languages_of(corpus)
    if not languages or len(options.columns) != 2:
        return options.columns
    names = [str(column).rpartition(".")[2] for column in options.columns]  # as in translation.en
    named = {
        code: options.columns[names.index(name)]
        for source, target, _ in directions
        for code in (source, target)
        if (name := name_for(code, names))
    }
    if len(set(named.values())) < 2:
        return options.columns
    return [named.get(code, code) for code in languages]


def monolingual_columns(text: Corpus, options: Options) -> list[Column]:
    """Choose the column of monolingual text: the only one of `--columns`, or else its language."""
    if options.columns and len(options.columns) == 1:
        return list(options.columns)
    return [text.langs] if formats.by_extension(text.paths[0]) else []


def _check_columns_are_used(
    corpora: Sequence[Corpus], mono: Sequence[Corpus], options: Options
) -> None:
    if not options.columns or (mono and len(options.columns) == 1):
        return
    if not any(may_have_columns(corpus, options) for corpus in corpora):
        raise InputError(
            "--columns chooses from a table, but no corpus is a single file; "
            "repeat --train for each table"
        )


def _stated_sides(corpus: Corpus, options: Options) -> int | None:
    """Count a corpus's sides by its files or by `--columns`. None if only its content can tell."""
    if len(corpus.files) > 1:
        return len(corpus.files)
    return len(options.columns) if options.columns else None


def _count_parallel_sides(
    training: Sequence[Corpus], held_out: Sequence[Corpus], options: Options
) -> int:
    """Return the sides of the first corpus, and refuse any corpus that has other sources."""
    all_corpora = [*training, *held_out]
    sides = _stated_sides(training[0], options) or 2
    if sides < 2:
        raise InputError("--columns needs a source and a target, as in --columns 1,2")
    for index, corpus in enumerate(all_corpora):
        stated = _stated_sides(corpus, options) or sides
        may_have_more = index >= len(training)
        if stated < sides or (stated > sides and not may_have_more):
            raise InputError(
                f"{corpus.name} has {stated} sides, but {training[0].name} has {sides}; "
                "give the same sources everywhere"
            )
    return sides


def _check_monolingual(corpora: Sequence[Corpus], options: Options) -> None:
    if any((_stated_sides(corpus, options) or 1) > 1 for corpus in corpora):
        raise InputError("--task language takes one file or column, as it has no source")
    if options.drop_copies or options.max_ratio or options.separate_vocabs:
        raise InputError("--drop-copies, --max-ratio and --separate-vocabs need two sides")
    if options.clean:
        raise InputError("--clean is for translations, so it does not go with --task language")


def _check_readable(paths: Sequence[str]) -> None:
    """Refuse a file that is missing, and a pipe that would have to be read twice."""
    for path, uses in Counter(paths).items():
        if path != STDIN and not os.path.exists(path):
            raise InputError(f"cannot read {path}: No such file or directory")
        if uses > 1 and (path == STDIN or Path(path).is_fifo()):
            raise InputError(f"{display_name(path)} can be read only once; save it to a file")
