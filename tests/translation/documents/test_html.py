"""Pages: what is translated, what stays, and where the tags go."""

import re

import numpy as np
import pytest
import turbohtml
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import read_lines
from tests.translation.scripted import scripted_translator
from transformer import Translator
from transformer.translation.documents.html import Page
from transformer.translation.documents.html_file import translate_page
from transformer.translation.documents.phrase_alignment import MAX_SCORED_PHRASES


def translated(markup, script=str.upper, **options):
    return translate_page(markup, scripted_translator(script), **options).text


@pytest.mark.parametrize(
    "kept",
    [
        '<span translate="no">Happy &amp;  Little</span>',
        "<span TRANSLATE=NO>Happy <b>Little</b></span>",
        '<a class="link notranslate" href="a>b">the house</a>',
        "<kbd>open window</kbd>",
        "<kbd><kbd>ctrl</kbd> + <kbd>c</kbd></kbd>",
        "<code>a &lt; b<br>c</code>",
        "<samp>no such file</samp>",
        "<var>count</var>",
        "<math><mi>sin</mi></math>",
        "<pre>first line\r\n  second <b>line</b></pre>",
        "<textarea>some <b>typed</textarea>",
        '<script>if (a<b) write("<p>hello</p>")</script>',
        "<style>p > a { color: red }</style>",
        "<noscript><p>no scripts</p></noscript>",
        "<!-- a <b>remark</b> -->",
        '<img alt="a cat" onload="if (n<3) more();">',
        "<?php echo $name ?>",
    ],
)
@pytest.mark.parametrize("protect", [True, False])
def test_what_is_not_to_be_translated_stays_byte_for_byte(kept, protect):
    result = translated(f"<div>we sell {kept} today</div>", protect=protect)
    assert result == f"<div>WE SELL {kept} TODAY</div>"


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<p class=notranslate>one<p>two", "<p class=notranslate>one<p>TWO"),
        ("<li translate=no>one<li>two", "<li translate=no>one<li>TWO"),
        ("<td translate=no>one<td>two", "<td translate=no>one<td>TWO"),
        ("<div><span translate=no>one</div>two", "<div><span translate=no>one</div>TWO"),
        ("<p><code>one</p><p>two</code></p>", "<p><code>one</p><p>two</code></p>"),
        ("<img translate=no>one", "<img translate=no>ONE"),
        ("<body translate=no><p>one</p></body>", "<body translate=no><p>one</p></body>"),
        (
            "<div translate=no>one<div>two</div><p translate=yes>three</p>four</div>",
            "<div translate=no>one<div>two</div><p translate=yes>THREE</p>four</div>",
        ),
        ("<title>a <B> c</title>", "<title>A &lt;B&gt; C</title>"),
        ('<p>a <a onclick="n<3">b</a> c</p>', '<p>A <a onclick="n<3">B</a> C</p>'),
        ("<p>\r\n  one\r\n  two\r\n</p>", "<p>\r\n  ONE TWO\r\n</p>"),
        ("<p>&copy; 2024&nbsp;</p><p>a &amp; b</p>", "<p>&copy; 2024&nbsp;</p><p>A &amp; B</p>"),
        ("one <b>two<br>three</b>", "ONE <b>TWO<br>THREE</b>"),
        ('one <a href="cut', 'ONE <a href="cut'),
        ("metres<sup>2</sup> long", "METRES<sup>2</sup> LONG"),
        ("<i></i> one. Two. <img>", "<i></i> ONE. TWO. <img>"),
    ],
)
def test_a_page_is_read_as_a_browser_reads_it(markup, expected):
    assert translated(markup) == expected


def test_the_model_reads_sentences_without_tags_and_menus_link_by_link():
    page = Page("<li><a>Go <b>home</b></a></li>\n<p><a>Help</a> | <a>About</a></p><p>42</p>")
    assert [(text.text, text.line) for text in page.texts] == [
        ("Go home", 1),
        ("Help", 2),
        ("About", 2),
    ]


def test_what_the_model_writes_stays_text():
    result = translated("<p>a <b>b</b> c</p>", lambda _: "<script>x & y", protect=False)
    assert re.sub("</?b>", "", result) == "<p>&lt;script&gt;x &amp; y</p>"


def reversing_translator(scored):
    """It shouts each sentence backwards, and knows which word it has from which."""

    def score_parts(lines, targets, tag):
        scored.extend(lines)
        return [
            np.array([0 if part.strip() in line.upper() else -5 for part in parts])
            for line, parts in zip(lines, targets, strict=True)
        ]

    translator = scripted_translator(lambda text: " ".join(text.upper()[:-1].split()[::-1]) + ".")
    translator.score_parts = score_parts
    return translator


@pytest.mark.parametrize(
    ("markup", "expected"),
    [
        ("<b>One</b> two <i>three four</i>.", "<i>FOUR THREE</i> TWO <b>ONE</b>."),
        ("One <a>two <b>three</b></a> four.", "FOUR <a><b>THREE</b> TWO</a> ONE."),
        ("One <b>two</b>. Three <i>four</i>.", "<b>TWO</b> ONE. <i>FOUR</i> THREE."),
        ("<b>One two.</b> Three four.", "<b>TWO ONE.</b> FOUR THREE."),
        ("<b>One two. Three four.</b> Five.", "<b>TWO ONE. FOUR THREE.</b> FIVE."),
        ("One<sup>1</sup> two three.", "THREE TWO ONE<sup>1</sup>."),
        ("One two.<img> Three four.", "TWO ONE.<img> FOUR THREE."),
        ("Drink H<sub>2</sub>O.", "H<sub>2</sub>O DRINK."),
        ("<a><kbd>ls</kbd> one</a> two.", "TWO <a>ONE <kbd>ls</kbd></a>."),
    ],
)
def test_tags_follow_their_words(markup, expected):
    assert translate_page(markup, reversing_translator([])).text == expected


def test_the_work_for_a_sentence_does_not_grow_with_its_tags():
    scored = []
    words = [f"<b>{letter * 3}</b>" for letter in "abcdefghijklmnop"]
    result = translate_page(" ".join(words) + ".", reversing_translator(scored)).text
    assert len(scored) == 2 * MAX_SCORED_PHRASES
    assert len(re.findall("<b>[A-P]{3}</b>", result)) == len(words)


def test_a_real_model_translates_a_page_as_it_does_its_text(trained, text):
    translator = Translator.load(trained)
    lines = read_lines(text["dev"][0])
    markup = "".join(re.sub(r"(\w+) (\w+) (.*)", r"<li>\1 <b>\2</b> \3</li>", x) for x in lines)
    items = turbohtml.parse(translate_page(markup, translator).text).select("li")
    assert [item.text for item in items] == translator.translate(lines)
    assert all(item.select_one("b").text.strip() for item in items)


WORDS = st.sampled_from(["we ", "go", " Stay. ", "&lt;i&gt;", ", ", "\n", "猫", "<kbd>k  k</kbd>"])
INLINE = st.recursive(
    WORDS | st.just("<img id=#>"),
    lambda inner: st.lists(inner, max_size=4).map(lambda x: f"<span id=#>{''.join(x)}</span>"),
    max_leaves=12,
)


def parents(markup):
    elements = turbohtml.parse(markup).select("[id]")
    return sorted((element.attrs["id"], element.parent.attrs.get("id", "")) for element in elements)


@given(st.lists(INLINE, max_size=6), st.text("ab .<&猫", max_size=12), st.randoms())
def test_whatever_a_model_writes_each_element_stays_once_within_its_parent(parts, nonsense, rng):
    markup = re.sub("#", lambda match: str(match.start()), f"<p id=#>{''.join(parts)}</p>")

    def scramble(source):
        words = re.findall(r"\d+", source) + nonsense.split()
        return " ".join(rng.sample(words, len(words)))

    result = translated(markup, scramble)
    assert parents(result) == parents(markup)
    assert result.count("<kbd>k  k</kbd>") == markup.count("<kbd>k  k</kbd>")


@given(st.lists(st.sampled_from([*"<>/&\"'=!-?a \r\n\0", "<b>", "</b>", "<p", "<script>", "😀"])))
def test_any_input_is_cut_without_loss(pieces):
    markup = "".join(pieces)
    page = Page(markup)
    assert page.with_texts([text.markup for text in page.texts]) == markup


def test_deep_nesting_is_no_problem():
    markup = "<b>a " * 1500 + "</b>" * 1500
    result = translated(markup)
    assert re.findall("</?b>", result) == re.findall("</?b>", markup)
    assert re.sub("</?b>", "", result).split() == ["A"] * 1500


@pytest.mark.parametrize(
    "declaration",
    ["", "<meta charset=latin1>", '<meta http-equiv=Content-Type content="a; charset=latin1">'],
)
def test_a_file_declares_its_new_language_and_encoding(declaration):
    translator = scripted_translator(str.upper, target_lang="pt_BR")
    page = translate_page(f"<html lang=en><head>{declaration}</head><p>olá", translator)
    assert page == ('<html lang="pt-BR"><head><meta charset="utf-8"/></head><p>OLÁ', 1)
