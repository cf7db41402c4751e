"""The languages of the corpora: `--langs`, `--both-ways` and `--mono`.

Where a model writes several languages, a *language tag* such as `<2de>` before each source tells it
which. Users never type it: the model records the tag of each direction.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from ...corpus.formats import extension_of
from ...corpus.named import Corpus
from ...errors import InputError
from ...log import log
from ...text.directions import Direction, Languages, only_code
from ...text.languages import Language
from ...vocabulary.base import Vocabularies
from .options import Options

_CODE = re.compile(r"[A-Za-z][A-Za-z0-9]{0,19}([-_][A-Za-z0-9]{1,19}){0,3}")


@dataclass(frozen=True)
class NamedCorpora:
    """All that one call of `prepare` names."""

    train: Sequence[Corpus]
    mono: Sequence[Corpus]
    dev: Sequence[Corpus]
    test: Sequence[Corpus]


def with_languages(given: NamedCorpora, options: Options) -> tuple[NamedCorpora, Options]:
    """Check the languages, and give them to every corpus if any has some.

    A corpus without `--langs` takes `--source-lang` and `--target-lang`, and a dev or test set
    the only direction. Each language gets the spelling that it has first.

    Returns:
        The corpora, and the options with the languages that all training corpora share.
    """
    has_langs = any(corpus.langs for corpus in [*given.train, *given.dev, *given.test])
    if not (has_langs or given.mono or options.both_ways) or not given.train:
        return given, options
    if options.task:
        raise InputError(f"--langs, --both-ways and --mono do not go with --task {options.task}")
    if options.separate_vocabs and (given.mono or options.both_ways):
        raise InputError("--both-ways and --mono need one vocabulary; leave out --separate-vocabs")

    speller = _Speller()
    default = ""
    if options.source_lang and options.target_lang:
        default = f"{options.source_lang}:{options.target_lang}"
    train = [speller.parallel(corpus, default) for corpus in given.train]
    distinct_langs = {corpus.langs for corpus in train}
    if len(distinct_langs) == 1:
        default = train[0].langs
    named = NamedCorpora(
        train=train,
        mono=[speller.monolingual(corpus) for corpus in given.mono],
        dev=[speller.parallel(corpus, default) for corpus in given.dev],
        test=[speller.parallel(corpus, default) for corpus in given.test],
    )
    directions = directions_of(map(languages_of, train), options.both_ways)
    _check_against_files(named, options.both_ways)
    for corpus in [*named.dev, *named.test]:
        if languages_of(corpus) not in directions:
            known = ", ".join(map(":".join, directions))
            raise InputError(
                f"{corpus.name} is for {corpus.langs}, but the training data has only {known}; "
                "correct --langs, or add that direction"
            )
    sources, targets = zip(*directions, strict=True)
    for text in named.mono:
        if text.langs not in (*sources, *targets):
            log.warning(
                f"{text.name} is in {text.langs}, which no pair has, so the model will not "
                "translate from it or into it; if it is one of their languages, correct --langs"
            )
    changes: dict[str, object] = {
        "source_lang": only_code(sources),
        "target_lang": only_code(targets),
    }
    if "drop_overlap" not in options.model_fields_set:
        changes["drop_overlap"] = True  # among many corpora, nobody could check that by eye
    return named, options.model_copy(update=changes)


def _check_against_files(named: NamedCorpora, both_ways: bool) -> None:
    """Refuse a corpus whose sides would be learned the wrong way round."""
    for corpus in [*named.train, *named.dev, *named.test]:
        source, target = corpus.langs.split(":")
        if source == target:
            if both_ways:
                raise InputError(
                    f"{corpus.name} has {source} on both sides, so a model could not tell it from "
                    "its reverse; give each side a code of its own, or leave out --both-ways"
                )
            continue
        by_name = [Language.parse(extension_of(path)[1:]) for path in corpus.paths]
        if by_name[0] == Language.parse(target) and by_name[-1] == Language.parse(source):
            raise InputError(
                f"{corpus.name} is taken for {corpus.langs}, but the files are named the other way "
                f"round; exchange them, or put --langs {target}:{source} after them"
            )


def languages_of(corpus: Corpus) -> Languages | None:
    """Return the source and the target language of a checked corpus. Monolingual text has one."""
    if not corpus.langs:
        return None
    codes = corpus.langs.split(":")
    return codes[0], codes[-1]


def directions_of(pairs: Iterable[Languages | None], both_ways: bool) -> list[Languages]:
    """List the distinct directions of the training corpora, with the reversed ones last."""
    directions = [languages for languages in pairs if languages]
    if both_ways:
        directions += [(target, source) for source, target in directions]
    return list(dict.fromkeys(directions))


def split_name(kind: str, languages: Languages | None, taken: Iterable[str]) -> str:
    """Name a further dev or test set: `dev`, then `dev2`; or `dev.en-de`, then `dev2.en-de`."""
    suffix = f".{languages[0]}-{languages[1]}" if languages else ""
    taken = set(taken)
    name = f"{kind}{suffix}"
    number = 1
    while name in taken:
        number += 1
        name = f"{kind}{number}{suffix}"
    return name


def choose_directions(
    train: Sequence[Corpus], mono: Sequence[Corpus], options: Options, borrowed: Vocabularies | None
) -> tuple[tuple[Direction, ...], dict[str, str]]:
    """Return the directions that the model will record, and the tag of each target language.

    A borrowed vocabulary's own tags stay. Otherwise a single target language needs none.
    """
    pairs = directions_of(map(languages_of, train), options.both_ways)
    if not pairs:
        if borrowed and any(direction.tag for direction in borrowed.directions):
            raise InputError(
                f"{options.vocab_from[0]} is for {', '.join(map(str, borrowed.directions))}; name "
                f"the languages after each corpus, as in --langs {borrowed.directions[0]}"
            )
        return (), {}
    targets = dict.fromkeys([*(target for _, target in pairs), *(text.langs for text in mono)])
    if borrowed:
        _check_borrowed(borrowed, options, has_mono=bool(mono))
    known = _borrowed_tags(borrowed) if borrowed else {}
    needs_tags = len(targets) > 1 or bool(known)
    tags = {
        code: known.get(Language.parse(code), f"<2{code}>") if needs_tags else ""
        for code in targets
    }
    return tuple(Direction(source, target, tags[target]) for source, target in pairs), tags


def _check_borrowed(borrowed: Vocabularies, options: Options, has_mono: bool) -> None:
    name = options.vocab_from[0]
    has_one_direction = options.source_lang and options.target_lang and not has_mono
    if borrowed.target.marks_languages and not has_one_direction:
        raise InputError(
            f"{name} marks languages in its own way, and is fine-tuned in one direction at a time; "
            "give corpora with the same --langs, and no --both-ways or --mono"
        )
    if (has_mono or options.both_ways) and 0 not in borrowed.like_target:
        raise InputError(f"--both-ways and --mono need one vocabulary, but {name} has two")


def _borrowed_tags(borrowed: Vocabularies) -> Mapping[Language, str]:
    marian_tags = [tag for tag in borrowed.tags or () if re.fullmatch(r">>\w+<<", tag)]
    tags = {Language.parse(tag[2:-2]): tag for tag in marian_tags}
    for direction in borrowed.directions:
        if direction.tag:
            tags[Language.parse(direction.target)] = direction.tag
    return tags


class _Speller:
    """Checks the codes of `--langs`, and spells each language in one way."""

    def __init__(self) -> None:
        self._spellings: dict[Language, str] = {}

    def parallel(self, corpus: Corpus, default: str) -> Corpus:
        return self._checked(corpus, corpus.langs or default, example="en:de")

    def monolingual(self, corpus: Corpus) -> Corpus:
        if len(corpus.files) > 1:
            raise InputError(f"{corpus.name}: monolingual text is one file; repeat --mono for each")
        return self._checked(corpus, corpus.langs, example="de")

    def _checked(self, corpus: Corpus, langs: str, example: str) -> Corpus:
        if not langs:
            raise InputError(
                f"{corpus.name} has no languages; name them after it, as in --langs {example}"
            )
        codes = [code.strip() for code in langs.split(":")]
        if len(codes) != len(example.split(":")) or not all(map(_CODE.fullmatch, codes)):
            raise InputError(
                f"{corpus.name}: --langs cannot be {langs[:60]!r}; write it as in --langs {example}"
            )
        spelled = [self._spellings.setdefault(Language.parse(code), code) for code in codes]
        return replace(corpus, langs=":".join(spelled))
