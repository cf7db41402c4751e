import pytest

from transformer.text.languages import Language, english_name, hyphenated


@pytest.mark.parametrize(
    ("code", "spelled", "short", "name"),
    [
        ("pt_br", "pt-BR", "pt", "Portuguese (Brazil)"),
        ("deu_latn", "deu-Latn", "de", "German"),
        ("ZH-TW", "zh-TW", "zh-Hant", "Chinese (Traditional, Taiwan)"),
        ("zh_Hans", "zh-Hans", "zh", "Chinese"),
        ("en_XX", "en-XX", "en", "English"),
        ("phones", "phones", "phones", "phones"),
    ],
)
def test_a_code_is_understood_in_any_spelling(code, spelled, short, name):
    assert hyphenated(code) == spelled
    assert Language.parse(code).short_code == short
    assert english_name(code) == name
