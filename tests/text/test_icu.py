import pytest

from transformer.text.codes import Code, CodeTable, Role
from transformer.text.icu import IcuMessage, is_icu


def translated(text, translate=str.upper, is_java=False):
    """Return the message with its texts translated, and the texts that the translator got."""
    codes = CodeTable(text)
    message = IcuMessage(text, codes, is_java)
    shown = [codes.show(masked)[0] for masked in message.texts]
    return message.with_texts([translate(masked) for masked in message.texts]), shown


def test_only_the_text_of_branches_is_translated():
    text = "{who} has {n, plural, offset:1 =0 {none} other {# of {g, select, other {its #}}}}."
    assert is_icu(text) and not is_icu("{name}, select one")
    assert translated(text) == (
        "{who} HAS {n, plural, offset:1 =0 {NONE} other {# OF {g, select, other {ITS #}}}}.",
        ["none", "its #", "# of {g}", "{who} has {n}."],
    )


def test_quoted_syntax_stays_and_a_translation_makes_none():
    assert translated("it''s '{a}' {d, date, ::yMd}")[0] == "IT'S '{a}' {d, date, ::yMd}"
    result, _ = translated("{n, plural, other {x#}}", lambda text: text.replace("x", "{#l'"))
    assert result == "{n, plural, other {l’#}}"


def test_java_doubles_apostrophes():
    text = "don''t {0,choice,0#no box|1<{0} boxes}"
    assert translated(text, is_java=True) == (
        "DON''T {0,choice,0#NO BOX|1<{0} BOXES}",
        ["no box", "{0} boxes", "don't {0}"],
    )


@pytest.mark.parametrize("text", ["{n, plural, one {a}", "{n, plural, a}", "{n,select,a{" * 30])
def test_a_malformed_message_is_refused(text):
    with pytest.raises(ValueError, match=r"formed|deeply"):
        translated(text)


@pytest.mark.parametrize(
    ("translation", "mended"),
    [
        ("<i>b</g> %s <b>a</g> %d", "<i>b</i> %s <b>a</b> %d"),
        ("%d <b></g><i></g> %s %s", "<b> </b><i></i>%s %d "),
        ("nothing", "nothing <b> </b> <i> </i> %s %d"),
    ],
)
def test_each_code_comes_back_once_in_an_allowed_order(translation, mended):
    codes = CodeTable("")
    source = ""
    for name in "bi":
        source += codes.add(Code(f"<{name}>", Role.TAG, pair=name))
        source += codes.add(Code("</g>", Role.TAG, f"</{name}>", pair=name, closes=True))
    source += codes.add(Code("%s", Role.ORDERED)) + codes.add(Code("%d", Role.ORDERED))
    assert codes.write(codes.recover(translation, source)) == mended
