"""SQuAD's JSON, in versions 1 and 2. Its examples are numbered by question, not by line."""

import re
from collections.abc import Iterator

from pydantic import BaseModel, ValidationError

from ....corpus.streams import TextFile
from ....errors import InputError
from ....text.lines import normalize
from ..examples import Example, in_blocks

_START = re.compile(r'(?s)\s*\{.*?"(data|paragraphs)"\s*:\s*\[')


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


def may_be_squad(head: str | None) -> bool:
    """Judge a file by its start, which is None for a pipe."""
    return head is None or bool(_START.match(head))


def with_plain_spaces(text: str) -> str:
    """Turn all white space into spaces. Offsets stay valid, and an answer stays on one line."""
    return re.sub(r"\s", " ", text)


def read(file: TextFile, with_answers: bool) -> Iterator[list[Example]]:
    """Yield the questions in blocks. The file is parsed whole."""
    return in_blocks(_examples(file, with_answers))


def _examples(file: TextFile, with_answers: bool) -> Iterator[Example]:
    number = 0
    for paragraph in _paragraphs(file):
        context = with_plain_spaces(paragraph.context)
        for question in paragraph.qas:
            number += 1
            texts = (normalize(question.question), context)
            if question.is_impossible or not with_answers:
                yield Example(number, texts)
                continue
            if question.answers is None:
                raise InputError(f"{file.name}: question {number:,} has no list of answers")
            answers = [answer for answer in question.answers if answer.text.strip()]
            answer_texts = tuple(with_plain_spaces(answer.text) for answer in answers)
            yield Example(number, texts, answer_texts, answers[0].answer_start if answers else None)


def _paragraphs(file: TextFile) -> list[_Paragraph]:
    try:
        articles = _File.model_validate_json(file.read().lstrip("\ufeff")).data
    except ValidationError as error:
        problem = error.errors()[0]
        place = ".".join(map(str, problem["loc"])) or "the file"
        raise InputError(f"{file.name} is not SQuAD's JSON ({place}: {problem['msg']})") from None
    return [paragraph for article in articles for paragraph in article.paragraphs]
