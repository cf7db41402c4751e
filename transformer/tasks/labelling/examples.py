"""Reading the examples of the tasks that label: a class, a tag for each word, or an answer."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace

from ...corpus.formats import conll, extension_of, squad
from ...corpus.formats.rows import Example
from ...corpus.named import Corpus
from ...corpus.options import ReadOptions, choice_for
from ...corpus.reading import Shape, read_corpus
from ...corpus.streams import TextFile, first_look
from ...errors import InputError
from ...log import log
from ...text.lines import normalize

OWN_FORMATS = {"tag": "conll", "extract": "squad"}
_CONLL_ENDINGS = (".conll", ".conllu", ".iob", ".iob2", ".bio")


def name_of(paths: Sequence[str]) -> str:
    return Corpus(paths).name


def count_texts(paths: Sequence[str], options: ReadOptions, answered: bool) -> int:
    """Of a classifier's example, by the files and the columns that the user names."""
    texts = max(1, max(len(paths), len(options.columns)) - answered)
    if texts > 2:
        raise InputError(
            f"{name_of(paths)} gives {texts} texts an example, but a classifier takes one or two"
        )
    return texts


def is_whole(example: Example, task: str) -> bool:
    return all(map(str.strip, example.texts)) and (bool(example.answers) or task == "extract")


def warn_of_partial(name: str, examples: Sequence[Example], task: str) -> None:
    if lines := [e.line for e in examples if not is_whole(e, task) and any(e.texts + e.answers)]:
        log.warning(
            f"{name}: {len(lines):,} example(s) lack a text or a label (the first is at "
            f"{lines[0]:,}), and are left out of the scores"
        )


def read_examples(
    task: str,
    paths: Sequence[str],
    options: ReadOptions,
    texts: int,
    answered: bool,
    tags: Collection[str] = (),
) -> Iterator[list[Example]]:
    """In blocks. `tags` are those of the model, by which a CoNLL file may be known."""
    named = (choice_for(paths[0], options.formats)[0] or "").lower()
    if len(paths) == 1 and task in OWN_FORMATS and named in ("", OWN_FORMATS[task]):
        (path,), opening = paths, choice_for(paths[0], options.encodings)
        ending = extension_of(path)
        if task == "tag" and (named or answered or options.columns or ending in _CONLL_ENDINGS):
            file = TextFile(path, *opening)
            return conll.read(file, options.columns, answered, ending == ".conllu")
        if task == "tag":
            return conll.read_unnamed(TextFile(path, *opening), tags)
        if named or (not options.columns and squad.may_be(first_look(path, *opening))):
            return squad.read(TextFile(path, *opening), answered)
    return _from_sides(task, paths, options, texts, answered)


def _from_sides(
    task: str, paths: Sequence[str], options: ReadOptions, texts: int, answered: bool
) -> Iterator[list[Example]]:
    """A table, or a file for each side."""
    if not answered and len(paths) == 1 and len(options.columns) == texts + 1:
        options = replace(options, columns=options.columns[:texts])  # as given to `prepare`
    is_extract = task == "extract"
    shape = Shape(texts, int(answered), all_references=is_extract, answer_lists=is_extract)
    for rows in read_corpus(paths, shape, options):
        block = []
        for line, row in zip(rows.lines, zip(*rows.sides, strict=True), strict=True):
            given, answers = tuple(map(normalize, row[:texts])), tuple(map(normalize, row[texts:]))
            if task == "tag" and answers and len(given[0].split()) != len(answers[0].split()):
                raise InputError(
                    f"{name_of(paths)}, line {line:,} has {len(given[0].split())} words but "
                    f"{len(answers[0].split())} tags; give one tag for each word"
                )
            block.append(Example(line, given, tuple(filter(None, answers))))
        yield block
