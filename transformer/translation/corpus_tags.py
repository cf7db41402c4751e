"""The tags at the start of a line that steer a model, such as `<bt>`. They are no markup."""

from ..text.lines import is_blank
from ..text.placeholders import LANGUAGE_TAG
from ..vocabulary.base import Vocabularies


def split_tag(line: str, vocabularies: Vocabularies) -> tuple[str, str]:
    """Return the tag that a line brings, or "", and the rest of the line."""
    word, _, rest = line.lstrip().partition(" ")
    if not word or is_blank(rest):
        return "", line
    if vocabularies.tags is None:  # not recorded, but each became a piece
        is_corpus_tag = word.startswith("<") and f"▁{word}" in vocabularies.sources[0].pieces
    else:
        is_corpus_tag = word in vocabularies.tags
    if is_corpus_tag or LANGUAGE_TAG.fullmatch(word):
        return word, rest
    return "", line


def default_tag(vocabularies: Vocabularies, given_tag: str) -> str:
    """Return the tag for a line that brings none: the one that every training source had."""
    tags = vocabularies.tags or ()
    if given_tag or len(tags) != 1 or tags[0] in vocabularies.source_prefix.split():
        return ""
    return tags[0]
