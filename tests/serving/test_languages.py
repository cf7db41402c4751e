"""Codes as models record them, and as clients send them."""

import pytest

from tests.serving.helpers import directions_of
from transformer import InputError


@pytest.mark.parametrize(
    ("served", "asked", "chosen"),
    [
        ("pt_BR", "pt-BR", "pt_BR"),
        ("pt_BR", "PT-br", "pt_BR"),
        ("pt_BR", "pt", "pt_BR"),
        ("pt_BR", "pt-PT", None),
        ("pt", "pt-BR", "pt"),
        ("pt pt_BR", "pt-BR", "pt_BR"),
        ("pt_BR pt", "pt", "pt"),
        ("zh", "zh-Hans", "zh"),
        ("zh", "zh-Hant", None),
        ("zh_Hant", "zh", None),
        ("zh_TW zh_CN", "zh", "zh_CN"),
        ("zh_CN zh_TW", "zh-Hant", "zh_TW"),
        ("zho_Hans zho_Hant", "zh-HK", "zho_Hant"),
        ("sr_Latn", "sr", None),
        ("deu_Latn", "de", "deu_Latn"),
        ("fr_XX", "fr-CA", "fr_XX"),
        ("he", "iw", "he"),
        ("nb", "no", "nb"),
        ("de de-formal", "de-formal", "de-formal"),
        ("phones", "Phones", "phones"),
        ("de", "", None),
    ],
)
def test_a_target_fits_in_any_spelling_but_never_in_another_script(served, asked, chosen):
    direction = directions_of(*(f"en_US:{code}" for code in served.split())).find("en-GB", asked)
    assert (direction and direction.target) == chosen


def test_languages_are_listed_as_clients_look_them_up():
    assert directions_of("en:pt_br", "en:zho_Hant").listing() == [
        {"code": "en", "name": "English", "targets": ["pt-BR", "pt", "zho-Hant", "zh-Hant"]},
        {"code": "pt", "name": "Portuguese", "targets": []},
        {"code": "pt-BR", "name": "Portuguese (Brazil)", "targets": []},
        {"code": "zh-Hant", "name": "Chinese (Traditional)", "targets": []},
        {"code": "zho-Hant", "name": "Chinese (Traditional)", "targets": []},
    ]


def test_two_models_for_one_direction_are_refused():
    with pytest.raises(InputError, match="two models are for"):
        directions_of("en:de", "eng:deu_Latn")
