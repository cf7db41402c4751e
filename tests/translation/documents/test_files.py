"""Whole files, through the library and the command."""

import re
from xml.etree import ElementTree

import polib
import pytest

from tests.translation.documents.filling import assert_msgfmt_accepts
from tests.translation.scripted import scripted_translator
from transformer import InputError
from transformer.corpus.options import ReadOptions

CATALOGUE = 'msgid "we go"\nmsgstr ""\n\nmsgid "you stay"\nmsgstr ""\n'
CATALOGUES = {
    "a.po": CATALOGUE,
    "a.xlf": '<xliff version="1.2"><file source-language="en"><body>'
    '<trans-unit id="1"><source>we go</source></trans-unit>'
    '<trans-unit id="2"><source>you stay</source></trans-unit></body></file></xliff>',
}
UNSUPPORTED = {
    "film.srt": ("SubRip.*sub2po", "\ufeff1\r\n00:00:01,200 --> 00:00:03,400\r\nWe go.\r\n"),
    "film.txt": ("WebVTT.*XLIFF", "WEBVTT\n\n00:01.200 --> 00:03.400\nWe go.\n"),
    "film.ass": ("SubStation", "[Script Info]\nTitle: We go\n"),
    "guide.md": ("Markdown.*md2po", "Read [the guide](a.md).\n"),
    "README": ("Markdown", "# Steps\n\n```sh\nmake\n```\n"),
    "strings.xml": ("Android.*XLIFF", '<resources>\n<string name="a">We go</string></resources>'),
    "en.json": ("i18next.*PO", '{\n  "menu": {\n    "go": "We go"\n  }\n}\n'),
    "min.json": ("i18next.*PO", '{"menu":{"go":"We go"}}'),
}


@pytest.fixture
def shouter():
    return scripted_translator(str.upper)


def test_lines_and_tables(shouter, tmp_path):
    (tmp_path / "in.csv").write_text("id,en\n1,we go\n2,you stay\n")
    reading = ReadOptions(columns=["en"])
    assert shouter.translate_file(tmp_path / "in.csv", tmp_path / "out", reading=reading) == 2
    assert (tmp_path / "out").read_text() == "WE GO\nYOU STAY\n"
    with pytest.raises(InputError, match="also an input"):
        shouter.translate_file(tmp_path / "out", tmp_path / "out")


@pytest.mark.parametrize("name", UNSUPPORTED)
def test_other_documents_are_refused_by_name(shouter, tmp_path, name):
    message, content = UNSUPPORTED[name]
    (tmp_path / name).write_bytes(content.encode())
    with pytest.raises(InputError, match=message):
        shouter.translate_file(tmp_path / name, tmp_path / "out")
    assert not (tmp_path / "out").exists()
    as_text = ReadOptions(formats=["text"])
    assert shouter.translate_file(tmp_path / name, tmp_path / "out", reading=as_text) > 0


@pytest.mark.parametrize("name", CATALOGUES)
def test_a_corrected_draft_stays_and_the_others_are_translated_again(shouter, tmp_path, name):
    (source := tmp_path / name).write_text(CATALOGUES[name])
    out = tmp_path / f"out.{name}"
    assert shouter.translate_file(source, out) == 2
    out.write_text(out.read_text().replace("WE GO", "Wir gehen"))  # its mark stays
    if name.endswith("po"):
        polib.pofile(str(out)).save()  # as an editor would
    for script in (str.title, str.capitalize):
        assert scripted_translator(script).translate_file(source, out) == 1
        text = out.read_text()
        assert "Wir gehen" in text and script("you stay") in text
        assert len(re.findall("fuzzy|needs-review", text)) == 2
        assert text.count("h5nmt drafts") == 1
    if name.endswith("po"):
        assert_msgfmt_accepts(text)
    else:
        ElementTree.fromstring(text)


def test_an_empty_catalogue_of_the_source_language_is_a_template(tmp_path):
    header = 'msgid ""\nmsgstr "Language: en\\nPlural-Forms: nplurals=2; plural=n != 1;\\n"\n\n'
    entry = 'msgid "a day"\nmsgid_plural "days"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    (source := tmp_path / "en.po").write_text(header + entry)
    translator = scripted_translator(str.upper, source_lang="en", target_lang="ja")
    translator.translate_file(source, tmp_path / "ja.po")
    result = polib.pofile(str(tmp_path / "ja.po"))
    assert (result.metadata["Language"], result[0].msgstr_plural) == ("ja", {0: "DAYS"})
    source.write_text(header + 'msgid "color"\nmsgstr "colour"\n')
    with pytest.raises(InputError, match="is for the language en"):
        translator.translate_file(source, tmp_path / "other.po")


def test_an_html_file_is_translated_as_a_page(shouter, tmp_path):
    page = '<meta charset="{}"><p>{}</p>\n<pre>café</pre>\n<script>go()</script>\n'
    (source := tmp_path / "a.html").write_bytes(page.format("cp1252", "we\ngo").encode("cp1252"))
    assert shouter.translate_file(source, tmp_path / "out") == 1
    expected = page.format("utf-8", "WE GO").replace('8">', '8"/>')
    assert (tmp_path / "out").read_text() == expected
    with pytest.raises(InputError, match="--nbest does not go with an HTML page"):
        shouter.translate_file(source, tmp_path / "out", nbest=2)


def test_the_command_keeps_what_was_reviewed(h5nmt, trained, tmp_path):
    (source := tmp_path / "app.po").write_text(CATALOGUE)
    (lines := tmp_path / "lines").write_text("we go\n")
    out = tmp_path / "de.po"

    def translate(*flags, source=source, out=out, status=0):
        return h5nmt("translate", trained, "-i", source, "-o", out, *flags, status=status).err

    assert "2 message(s) are translated" in translate()
    catalogue = polib.pofile(str(out))
    catalogue[0].msgstr = "Wir gehen"
    catalogue[0].flags.remove("fuzzy")
    catalogue.save()
    assert "1 reviewed translation(s)" in translate()
    assert "would be replaced by lines" in translate(source=lines, status=2)
    assert "--nbest does not go with" in translate("--nbest", 2, status=2)
    assert "--no-protect does not go with" in translate("--no-protect", status=2)
    assert "keep the file's format" in translate(out=tmp_path / "de.xlf", status=2)
    assert [(e.msgstr, e.msgid) for e in polib.pofile(str(out)).translated_entries()] == [
        ("Wir gehen", "we go")
    ]
    out.write_text(damaged := out.read_text() + '\nmsgid "cut')
    assert "de.po, line" in translate(status=2)
    assert out.read_text() == damaged
