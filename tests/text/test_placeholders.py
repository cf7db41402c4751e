import random
import string

import pytest
import regex

from transformer.text import placeholders
from transformer.text.placeholders import Finder, order_of, placeholders_and_numbers
from transformer.text.sentences import join_sentences, sentences
from transformer.translation.glossary import Glossary, occurrences


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            'open "%s": %-5.2f%% at %2$s, %(name)s %1',
            ["%s", "%-5.2f", "%%", "%2$s", "%(name)s", "%1"],
        ),
        ("%PRODUCTNAME is 100% sure", ["%PRODUCTNAME", "%"]),
        ("{0} {name!r:>4} {} {{x}} ${y}", ["{0}", "{name!r:>4}", "{}", "{{x}}", "${y}"]),
        ('<a href="x">a</a><br/> &amp; a < b', ['<a href="x">', "</a>", "<br/>", "&amp;", "<"]),
        ("(https://a.org/b?c=1), or x.y@z.org.", ["https://a.org/b?c=1", "x.y@z.org"]),
        (
            "%minutes% or %a_b%%c_d%, %dx%d %ld%%",
            ["%minutes%", "%a_b%", "%c_d%", "%d", "%d", "%ld", "%%"],
        ),
        (
            "%{count} #{x} %<n>d, :customer's :Name.",
            ["%{count}", "#{x}", "%<n>d", ":customer", ":Name"],
        ),
        ("$product, $USER$ and $t(a.b) for US$5", ["$product", "$USER$", "$t(a.b)"]),
        ("{ $name } { -brand } { NUMBER($n) }", ["{ $name }", "{ -brand }", "{ NUMBER($n) }"]),
        ("[X15X] {n, number} {% if a %}", ["[X15X]", "{n, number}", "{% if a %}"]),
        (
            "%L1 %2 %<PRIu64> %.f %2d %1$@ %#@n@",
            ["%L1", "%2", "%<PRIu64>", "%.f", "%2d", "%1$@", "%#@n@"],
        ),
        (
            "Edit /etc/hosts, ~/.profile or C:\\Temp\\a.txt and/or run `make all`.",
            ["/etc/hosts", "~/.profile", "C:\\Temp\\a.txt", "`make all`"],
        ),
        (
            "--dry-run sets max_size, LC_ALL and ###NAME###",
            ["--dry-run", "max_size", "LC_ALL", "###NAME###"],
        ),
        ("at https://a.org/{id}/b.", ["https://a.org/{id}/b"]),
        (
            "Ask @anna@a.org or (@bob) :thumbs_up: at example.com/help, e.g. on %s.txt or a.json.",
            ["@anna@a.org", "@bob", ":thumbs_up:", "example.com/help", "%s", "a.json"],
        ),
        ("Note: at 3:30, std::map or key:value <unk>", []),
        ("见https://a.org/b。好", ["https://a.org/b"]),
        ("so 👩‍👩‍👧🇩🇪 1️⃣ 12", ["👩‍👩‍👧", "🇩🇪", "1️⃣"]),
    ],
)
def test_placeholders_are_found_whole(text, expected):
    assert [each.text for each in Finder()(text)] == expected


def test_in_prose_a_percent_sign_is_text():
    text = "50% off, 100%ig, it&apos;s %s &amp; {a}"
    assert [each.text for each in Finder(strict=False)(text)] == ["%s", "&amp;", "{a}"]


def test_an_argument_within_a_tag_keeps_its_place_among_the_others():
    orders = order_of(Finder()('%d <a href="%s">b</a> %s'))
    assert [order.after for order in orders] == [[], [0], [], [1]]


def test_the_users_patterns_come_first():
    assert [each.text for each in Finder([r"#\d+%s", "x*"])("%d #12%s")] == ["%d", "#12%s"]


def test_numbers_are_compared_without_their_separators():
    assert placeholders_and_numbers("%5d: 1,200.5") == placeholders_and_numbers("%5d: 1.200,5")
    assert placeholders_and_numbers("48213") != placeholders_and_numbers("484")


def test_terms_match_as_whole_words_and_the_longest_first():
    glossary = Glossary(
        {"file": "D", "old file": "A", "file name list": "L", "IT": "E", "文件": "W"}.items()
    )
    line = "It profiles the old file name list, an Old File, IT and 打开文件夹"
    found = [(line[start:stop], to) for start, stop, to in glossary.find(line)]
    assert found == [("file name list", "L"), ("Old File", "A"), ("IT", "E"), ("文件", "W")]
    assert occurrences("Datei", "Dateien, »Datei« und Datei") == 2


@pytest.mark.parametrize(
    ("line", "language", "count"),
    [
        ("Dr. Smith came. He left! Why?", None, 3),
        ("a man runs . a dog sits .", "en", 2),
        ("Am 5. Mai kam er. Gut.", "de-AT", 2),
        ("Am 5. Mai kam er. Gut.", "deu_Latn", 2),
        ("你好。我很好！", "zh", 2),
        ("As \U000f0000.\U000f0001 is off. <b>Go.\U000f0002 Now.", "en", 3),
        ("See www.Example.Org now", "en", 1),
    ],
)
def test_sentences_join_up_to_the_line_again(line, language, count):
    assert (
        len(sentences(line, language)) == count
        and join_sentences(sentences(line, language)) == line
    )


@pytest.mark.parametrize("strict", [True, False])
def test_skipping_plain_prose_loses_no_placeholder(strict, monkeypatch):
    words = [
        "",
        " ",
        "a",
        "name",
        "C",
        "X1X",
        "7",
        "www",
        "com",
        "AB",
        "--dry",
        "😀",
        "🇩🇪",
        "1\u20e3",
    ]
    generator = random.Random(1)
    texts = [
        "".join(generator.choices([*words, *[sign] * 5], k=5))
        for sign in string.punctuation
        for _ in range(200)
    ]
    texts += ["[X1X]", "###AB###", "`a`", "C:\\a", "a_b"]
    find = Finder(strict=strict)
    found = list(map(find, texts))
    assert any(found)

    monkeypatch.setattr(placeholders, "_HINT", regex.compile(""))
    assert found == list(map(find, texts))
