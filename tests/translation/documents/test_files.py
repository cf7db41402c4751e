"""Whole files, through the library and the command."""

import polib
import pytest

from tests.translation.scripted import scripted_translator
from transformer import InputError
from transformer.corpus.options import ReadOptions

CATALOGUE = 'msgid "we go"\nmsgstr ""\n\nmsgid "you stay"\nmsgstr ""\n'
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
