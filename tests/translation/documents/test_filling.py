"""With a translator that only changes the case, so that every character of the result is known."""

import re
import shutil
import subprocess

import polib
import pytest

from transformer import InputError
from transformer.corpus.streams import TextFile
from transformer.translation.documents import po, xliff
from transformer.translation.documents.markup import Page

HEADER = r"""msgid ""
msgstr ""
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && "
"n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2;\n"

"""
CATALOGUE = r"""#: a.c:1
#, c-format
msgid "We buy %d "
"\"books\".\n"
msgstr ""

# A note.
#| msgid "Older"
msgctxt "x"
msgid "One book"
msgid_plural "%d books"
msgstr[0] ""
msgstr[1] "schon %d"
msgid   "Done"
msgstr  "Fer" 

#~ msgid "Gone"
#~ msgstr ""
"""  # noqa: W291
FILLED = (
    CATALOGUE.replace("#, c", "#, fuzzy, c")
    .replace('.\\n"\nmsgstr ""', '.\\n"\nmsgstr "WE BUY %D \\"BOOKS\\".\\n"')
    .replace("#|", "#, fuzzy\n#|")
    .replace('[0] ""', '[0] "%D BOOKS"')
    .replace('schon %d"', 'schon %d"\nmsgstr[2] "%D BOOKS"')
)


def filled(module, tmp_path, text, encoding="utf-8"):
    (path := tmp_path / "in").write_bytes(text.encode(encoding))
    file = TextFile(str(path), self_declared=True)
    return module.fill(file, lambda texts, lines: list(map(shout, texts))).text


def shout(text):
    return re.sub("[a-z]", lambda letter: letter[0].upper(), text)


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_catalogue_changes_only_where_it_was_empty(tmp_path, newline, encoding):
    before, after = ((HEADER + each).replace("\n", newline) for each in (CATALOGUE, FILLED))
    assert filled(po, tmp_path, before, encoding) == after
    assert filled(po, tmp_path, after) == after


def test_another_encoding_becomes_utf8_and_is_declared(tmp_path):
    text = HEADER.replace("UTF-8", "ISO-8859-1") + 'msgid "a"\nmsgstr "ä"\n'
    assert filled(po, tmp_path, text, "latin-1") == HEADER + 'msgid "a"\nmsgstr "ä"\n'


@pytest.mark.parametrize(
    ("module", "text"),
    [
        (po, 'msgid "a"\nmsgstr "b\n'),
        (po, '\nmsgid "a"\n'),
        (xliff, "<xliff>\n<a></xliff>"),
        (xliff, '\n<!DOCTYPE x [<!ENTITY a "b">]><xliff/>'),
    ],
)
def test_damage_is_named_with_its_line(tmp_path, module, text):
    with pytest.raises(InputError, match="line 2"):
        filled(module, tmp_path, text)


def test_xliff_1_keeps_its_inline_tags_and_its_text_stays_text(tmp_path):
    source = '李 &lt;b&gt; <g id="1">a</g><ph id="2">&lt;br&gt;</ph><x id="3"/>'
    target = '李 &lt;B&gt; <g id="1">A</g><ph id="2">&lt;br&gt;</ph><x id="3"/>'
    start = '<target state="needs-review-translation" state-qualifier="mt-suggestion">'
    page = f"""<?xml version="1.0"?><xliff version="1.2"><file><body><!-- é -->
      <trans-unit id='1'>
        <source>{source}</source>{{}}<alt-trans><target>old</target></alt-trans>
      </trans-unit>
      <trans-unit id="2"><source>b</source>{{}}</trans-unit>
      <trans-unit id="3"><source>c</source><target>done</target></trans-unit>
      <group translate="no"><trans-unit id="4"><source>d</source></trans-unit></group>
    </body></file></xliff>"""
    expected = page.format(f"\n        {start}{target}</target>", f"{start}B</target>")
    assert filled(xliff, tmp_path, page.format("", "<target/>")) == expected


def test_xliff_2_marks_the_segment(tmp_path):
    segment = '<x:segment id="a"{}><x:source>a</x:source>{}</x:segment>'
    page = f'<x:xliff xmlns:x="u"><x:unit>{segment}</x:unit></x:xliff>'
    marks = ' state="translated" subState="h5nmt:needs-review"'
    assert filled(xliff, tmp_path, page.format("", "")) == page.format(
        marks, "<x:target>A</x:target>"
    )


def test_html_is_cut_at_blocks_and_its_code_is_left_alone():
    page = Page(
        '<p title="a>b">one\n two <b>&lt;i&gt;</b></p><script>a<b</script><li>x<code>y</code>'
    )
    expected = '<p title="a>b">ONE TWO <b>&lt;I&gt;</b></p><script>a<b</script><li>X<code>y</code>'
    assert page.with_texts(list(map(shout, page.texts))) == expected


def test_the_command_fills_in_a_catalogue(h5nmt, trained, tmp_path):
    (source := tmp_path / "app.po").write_text(HEADER + CATALOGUE)
    result = h5nmt("translate", trained, "-i", source, "-o", out := tmp_path / "de.po")
    assert "2 message(s) are translated" in result.err
    first, second = polib.pofile(str(out)).fuzzy_entries()
    assert first.msgstr.count("%d") == 1 and first.msgstr.endswith("\n")
    assert [form.count("%d") for form in second.msgstr_plural.values()] == [1, 1, 1]
    if shutil.which("msgfmt"):
        subprocess.run(["msgfmt", "--check", "--use-fuzzy", "-o", tmp_path / "mo", out], check=True)
    refused = h5nmt("translate", trained, "-i", source, "-o", tmp_path / "de.xlf", status=2)
    assert "keep the file's format" in refused.err
