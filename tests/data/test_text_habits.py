"""What `prepare` makes of the pairs of each kind of task."""

import random

import pytest

from tests.helpers import read_lines
from transformer.data.preparation.text_habits import LEFT_ALONE, TextHabits, measure_habits

TRANSLATION = TextHabits(single_sentences=True, keeps_placeholders=True, keeps_numbers=True)


@pytest.fixture(scope="module")
def pairs(text):
    return list(zip(*map(read_lines, text["train"]), strict=True))[:200]


def test_translations_are_split_and_protected_however_few(pairs):
    assert measure_habits(pairs) == measure_habits(pairs[:3]) == TRANSLATION
    assert measure_habits([("Open the new file now.", "现在打开新文件。")]) == TRANSLATION


def test_translations_of_paragraphs_are_not_split(pairs):
    doubled = [(f"{source} {source}", f"{target} {target}") for source, target in pairs]
    assert measure_habits(doubled) == TRANSLATION._replace(single_sentences=False)


def test_what_the_targets_do_not_keep_is_not_protected(pairs):
    spelled = [
        (f"{4001 + n} {source}", f"viele {target}") for n, (source, target) in enumerate(pairs)
    ]
    assert measure_habits(spelled) == TRANSLATION._replace(keeps_numbers=False)
    marked = [(source, f"<b>{target}</b>") for source, target in pairs]
    assert measure_habits(marked) == TRANSLATION._replace(keeps_placeholders=False)
    directed = [(f"<2de> {source}", target) for source, target in pairs]
    assert measure_habits(directed) == TRANSLATION


OTHER_TASKS = {
    "intents": lambda source, target, other: (source, "buy" if "buy" in source else "other"),
    "summaries": lambda source, target, other: (f"{source} {other} {other}", target[:30]),
    "replies": lambda source, target, other: (source, other),
    "descriptions": lambda source, target, other: (source, f"Here it comes. {target}"),
    "code": lambda source, target, other: (source, target.replace(" ", "\n    ", 1)),
    "pronunciations": lambda source, target, other: (max(source.split()), target.split()[-1]),
    "inflections": lambda source, target, other: (" ".join(source[-9:]), " ".join(source[-8:])),
}


@pytest.mark.parametrize("task", OTHER_TASKS)
def test_other_tasks_are_left_alone(pairs, task):
    others = random.Random(1).sample([source for source, _ in pairs], len(pairs))
    examples = [OTHER_TASKS[task](*pair, other) for pair, other in zip(pairs, others, strict=True)]
    assert measure_habits(examples) == LEFT_ALONE


def test_languages_make_a_word_list_a_translation():
    words = [("dog", "Hund"), ("house", "Haus"), ("tree", "Baum")]
    assert measure_habits(words) == LEFT_ALONE
    assert measure_habits(words, "en", "de") == TRANSLATION
