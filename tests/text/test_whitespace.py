import pytest
from hypothesis import given
from hypothesis import strategies as st

from transformer.text.lines import normalize
from transformer.text.whitespace import Whitespace, join_texts, on_one_line, split_texts

EVERYTHING = Whitespace(layout=True, no_break_spaces=True)
texts = st.text("ab é\u0301\n\n\r\t\xa0\x1f\x85\u2028\u200b\ufeff", max_size=14)


@pytest.mark.parametrize(
    ("written", "kept"),
    [
        ("def f(x):\r\n    y  = x \r\n\r\n\treturn y\r\n", "def f(x):\n    y  = x\n\n\treturn y"),
        ("\n\n  - a\n  - b\n\n", "  - a\n  - b"),
        ("    return x\n", "    return x\n"),
        (" Yes,  sir\n", "Yes, sir"),
        ("\n      Pretty printed\n    ", "Pretty printed"),
        ("  A plain\tline\rwith\u2028breaks ", "A plain line with breaks"),
        (" \n\u200b\n", ""),
    ],
)
def test_layout_is_kept_only_where_a_text_has_line_feeds(written, kept):
    assert EVERYTHING.normalize_source(written) == EVERYTHING.normalize_target(written) == kept
    assert Whitespace().normalize_target(written) == normalize(written)


def test_only_targets_keep_no_break_spaces():
    sides = [["a\xa0:\n b"], ["a\xa0:\n b"]]
    assert EVERYTHING.normalize_sides(sides, 1) == [["a :\n b"], ["a\xa0:\n b"]]
    assert on_one_line("a\xa0:\n b") == "a\xa0: b"


@given(written=st.lists(texts, min_size=1, max_size=3))
def test_normal_texts_stay_normal_and_can_be_stored_as_lines(written):
    normal = [EVERYTHING.normalize_target(text) for text in written]
    assert [EVERYTHING.normalize_target(text) for text in normal] == normal
    assert split_texts(join_texts(normal)) == normal
