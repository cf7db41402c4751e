"""Corrections: they take effect at once, and outlast the server."""

import pytest

from tests.serving.helpers import ask, directions_of, serving
from transformer import InputError
from transformer.serving.suggestions import Suggestions


def test_a_correction_replaces_the_translation_also_after_a_restart(tmp_path):
    def check(port):
        asked = ["Save all", " Save  all\nother", "One. Two.", "b", "c\nd", "c d"]
        expected = ["Alles <sichern>", " Alles <sichern>\nOTHER", "Eins, zwei.", "y", "z", "C D"]
        assert ask(port, q=asked)[1]["translatedText"] == expected
        page = ask(port, q="<p>Save all</p>", format="html")[1]
        assert page["translatedText"] == "<p>Alles &lt;sichern&gt;</p>"
        assert ask(port, q="Save all", target="fr")[1]["translatedText"] == "SAVE ALL"

    path = tmp_path / "kept"
    path.write_text('{"source": "en", "tar')  # as a kill leaves it
    corrections = [("Save all", "Falsch"), ("Save all", "Alles <sichern>")]
    corrections += [("One. Two.", "Eins, zwei."), ("a\n\nb", "x\ny"), ("c\nd", "z")]
    with serving("en:de", "en:fr", suggestions=path) as (port, _):
        for text, correction in corrections:
            assert ask(port, "/suggest", q=text, s=correction) == (200, {"success": True})
        assert ask(port, "/suggest", q="Save all", s=" ")[0] == 400
        check(port)
    with serving("en:de", "en:fr", suggestions=path) as (port, _):
        check(port)


def test_a_correction_that_cannot_be_kept_has_no_effect(tmp_path):
    with serving("en:de", suggestions=tmp_path / "kept") as (port, _):
        (tmp_path / "kept").unlink()
        (tmp_path / "kept").mkdir()
        assert "cannot write" in ask(port, "/suggest", q="a", s="b")[1]["error"]
        assert ask(port, q="a")[1]["translatedText"] == "A"


def test_another_kind_of_file_is_not_written_to(tmp_path):
    (tmp_path / "notes").write_text("my notes\n")
    with pytest.raises(InputError, match="holds no suggestions"):
        Suggestions(tmp_path / "notes", directions_of("en:de"))
