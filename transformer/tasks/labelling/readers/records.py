"""Words with their tags, and questions with their answers, from JSON objects or Parquet rows.

Their fields may be lists, as on the Hugging Face hub:

    {"tokens": ["It", "rains"], "ner_tags": ["O", "O"]}
    {"question": "Who?", "context": "Ana ran.", "answers": {"text": ["Ana"], "answer_start": [0]}}
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ....corpus.formats.columns import listed, matching
from ....corpus.formats.fields import NumberedObject, as_text, find, paths_in
from ....corpus.options import Column
from ....corpus.streams import TextFile
from ....errors import InputError
from ....log import WarningCounter
from ....text.lines import normalize
from ..examples import Example
from .squad import with_plain_spaces
from .tables import check_tag_count
from .words import SPACE_REPLACED, as_word

WORD_FIELDS = ("tokens", "words")


def read_tagged(
    file: TextFile, objects: Iterable[NumberedObject], columns: Sequence[Column], with_tags: bool
) -> Iterator[Example]:
    """Yield sentences. Words and tags are each a list, or one text with spaces."""
    names = _chosen_names(file, columns, texts=1, with_answers=with_tags)
    with WarningCounter(file.name, "word") as warnings:
        for line, fields in objects:
            names = names or _usual_tag_names(file, fields, with_tags)
            tokens, *tag_lists = (_tokens(file, line, fields, name) for name in names)
            for token in tokens:
                if " " in token:
                    warnings.add(SPACE_REPLACED, line)
            tags = tag_lists[0] if tag_lists else []
            for tag in tags:
                if len(tag.split()) != 1:
                    raise file.error(line, f"the tag {tag!r} is not one word")
            words = " ".join(map(as_word, tokens))
            example = Example(line, (words,), (" ".join(tags),) if tags else ())
            check_tag_count(file.name, example)
            yield example


def read_questions(
    file: TextFile, objects: Iterable[NumberedObject], columns: Sequence[Column], with_answers: bool
) -> Iterator[Example]:
    """Yield questions. An answer is a text or has SQuAD's fields, and there may be a list."""
    names = _chosen_names(file, columns, texts=2, with_answers=with_answers)
    for line, fields in objects:
        names = names or ["question", "context", "answer" if "answer" in fields else "answers"]
        question, context = (
            as_text(file, line, name, _value(file, line, fields, name)) for name in names[:2]
        )
        answers = _answers(file, line, fields, names[2]) if with_answers else []
        answer_start = answers[0][1] if answers else None
        # An offset counts the context's characters as they are written.
        clean = normalize if answer_start is None else with_plain_spaces
        texts = (normalize(question), clean(context))
        yield Example(line, texts, tuple(clean(text) for text, _ in answers), answer_start)


def _chosen_names(
    file: TextFile, columns: Sequence[Column], texts: int, with_answers: bool
) -> list[str]:
    """Check the user's columns. They may name the answers even where those are not read."""
    wanted = texts + 1 if with_answers else texts
    names = [column for column in columns if isinstance(column, str)]
    if columns and not wanted <= len(names) <= texts + 1:
        usual = "tokens,ner_tags" if texts == 1 else "question,context,answers"
        raise InputError(f"{file.name} has named fields; choose them as in --columns {usual}")
    return names[:wanted]


def _usual_tag_names(file: TextFile, fields: dict[str, Any], with_tags: bool) -> list[str]:
    """Without `--columns`, take the usual field of words, and the only other list."""
    words = [name for name in fields if name in WORD_FIELDS]
    lists = [name for name, value in fields.items() if isinstance(value, list)]
    tags = [name for name in lists if name not in words] if with_tags else []
    if len(words) != 1 or (with_tags and len(tags) != 1):
        raise InputError(
            f"{file.name} has the fields {listed(fields)}; "
            "choose those of the words and of the tags with --columns"
        )
    return words + tags


def _value(file: TextFile, line: int, fields: dict[str, Any], name: str) -> Any:
    """Get a field whole, be it an object, or else a field inside an object."""
    keys = list(fields)
    top_level = matching(name, keys)
    if len(top_level) == 1:
        return fields[keys[top_level[0]]]
    value: Any = fields
    for key in find(file, line, name, paths_in(fields)):
        value = value[key]
    return value


def _tokens(file: TextFile, line: int, fields: dict[str, Any], name: str) -> list[str]:
    value = _value(file, line, fields, name)
    if isinstance(value, list):
        return [normalize(as_text(file, line, name, item)) for item in value]
    return normalize(as_text(file, line, name, value)).split()


def _answers(
    file: TextFile, line: int, fields: dict[str, Any], name: str
) -> list[tuple[str, int | None]]:
    """List the answers that are not blank, each with any offset."""
    answers = []
    for item in _as_list(_value(file, line, fields, name)):
        if not isinstance(item, dict):
            item = {"text": item}
        if "text" not in item:
            raise file.error(line, f"{name!r} has no field 'text'; check --columns")
        starts = iter(_as_list(item.get("answer_start")))
        for text in _as_list(item["text"]):
            start = as_text(file, line, "answer_start", next(starts, None))
            is_offset = start.isdecimal() and len(start) < 16
            answers.append((as_text(file, line, name, text), int(start) if is_offset else None))
    return [(text, start) for text, start in answers if text.strip()]


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]
