"""Which rewritings of a number are a good translation's, and which lose it."""

import pytest

from transformer.text.numbers import find_numbers, has_new_number, lost_numbers


@pytest.mark.parametrize(
    ("source", "translation"),
    [
        ("1,000.5 m", "1.000,5 m"),
        ("12,345,678", "12 345 678"),
        ("1,00,000", "100000"),
        ("$2.50", "2,5 $"),
        ("at 3 pm", "um 15 Uhr"),
        ("um 15:30 Uhr", "at 3:30 p.m."),
        ("at 3:00", "um 3 Uhr"),
        ("on 5/17/2020", "am 17.05.2020"),
        ("on May 5 100 came", "100 kamen am 5. Mai"),
        ("the 1990s", "die 90er"),
        ("1.5 million", "150万"),
        ("48,213", "4万8213"),
        ("2,000,000", "2 Millionen"),
        ("２０２０年", "in 2020"),
        ("42", "٤٢"),
    ],
)
def test_a_number_may_take_the_form_of_the_language(source, translation):
    assert not lost_numbers(source, translation)
    assert not has_new_number(source, translation)


@pytest.mark.parametrize(
    ("source", "translation"),
    [
        ("48213", "4821"),
        ("1,000", "100"),
        ("1,000", "1"),
        ("1.5", "15"),
        ("3 dogs", "15 Hunde"),
        ("555 and 555", "555 und"),
    ],
)
def test_other_digits_lose_it(source, translation):
    assert len(lost_numbers(source, translation)) == 1


def test_only_small_and_round_numbers_may_be_words():
    numbers = find_numbers("2; 48; 3:30; 1,000,000; 482; 1.2.3")
    assert [number.may_be_words for number in numbers] == [True] * 4 + [False] * 2
