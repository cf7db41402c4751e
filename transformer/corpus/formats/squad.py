"""SQuAD's JSON, in versions 1 and 2. Its examples are numbered by question, not by line."""

import re
from collections.abc import Iterator

from pydantic import BaseModel, ValidationError

from ...errors import InputError
from ...text.lines import normalize
from ..streams import TextFile
from .rows import Example


class _Answer(BaseModel):
    text: str
    answer_start: int | None = None


class _Question(BaseModel):
    question: str
    answers: list[_Answer] | None = None
    is_impossible: bool = False


class _Paragraph(BaseModel):
    context: str
    qas: list[_Question]


class _Article(BaseModel):
    paragraphs: list[_Paragraph]


class _File(BaseModel):
    data: list[_Article]


def may_be(head: str | None) -> bool:
    return head is None or bool(re.match(r'(?s)\s*\{.*?"(data|paragraphs)"\s*:\s*\[', head))


def read(file: TextFile, answered: bool) -> Iterator[list[Example]]:
    try:
        articles = _File.model_validate_json(file.read()).data
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the file"
        raise InputError(f"{file.name} is not SQuAD's JSON ({place}: {problem['msg']})") from None
    examples: list[Example] = []
    for paragraph in (each for article in articles for each in article.paragraphs):
        # Each character keeps its place, and an answer stays on one line.
        context = _plain(paragraph.context)
        for asked in paragraph.qas:
            number = len(examples) + 1
            if answered and asked.answers is None and not asked.is_impossible:
                raise InputError(f"{file.name}: question {number:,} has no list of answers")
            answers = [] if asked.is_impossible or not answered else asked.answers or []
            texts = normalize(asked.question), context
            start = answers[0].answer_start if answers else None
            examples.append(Example(number, texts, tuple(_plain(a.text) for a in answers), start))
    yield examples


def _plain(text: str) -> str:
    return re.sub(r"\s", " ", text)
