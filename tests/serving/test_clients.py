"""What Weblate, Discourse and Mastodon send and expect, against a server without English to German.

The requests follow the LibreTranslate client in each project's source.
"""

from urllib.parse import urlencode

import pytest

from tests.serving.helpers import ask, get, serving
from tests.translation.scripted import scripted_translator
from transformer.serving.access import Access

KEY = "secret"


@pytest.fixture(scope="module")
def port():
    with serving("en:pt_BR", "en:zh_CN", "de:en", access=Access(KEY)) as (port, _):
        yield port


def listed_codes(port):
    return [language["code"] for language in get(port, "/languages")]


def weblate_asks(port, texts, source, target, key=KEY):
    return ask(port, api_key=key, q=texts, source=source, target=target)


def test_weblate_can_save_the_service_and_gets_no_false_translation(port):
    assert listed_codes(port)
    status, answer = weblate_asks(port, ["test"], "en", "de")
    assert (status, answer["translatedText"]) == (200, [""])
    assert weblate_asks(port, "test", "en", "de")[1]["translatedText"] == ""
    assert weblate_asks(port, ["test"], "en", "de", key="")[0] == 403
    # It takes any two listed languages for a pair, so real strings do come in this direction.
    assert {"en", "de"} <= set(listed_codes(port))
    assert weblate_asks(port, ["Save"], "en", "de")[0] == 400
    assert weblate_asks(port, ["test", "Save"], "en", "de")[0] == 400


def test_weblates_probe_is_translated_where_that_is_possible():
    with serving("en:de") as (port, _):
        assert weblate_asks(port, ["test"], "en", "de", "")[1] == {"translatedText": ["TEST"]}


@pytest.mark.parametrize("tried", [["pt-BR", "pt"], ["zh-Hans", "zh"]])
def test_weblate_finds_its_language_and_gets_its_placeholders_back(tried):
    careless = scripted_translator(lambda text: text.lower().replace("[", ""))
    with serving("en:pt_BR", "en:zh_CN", translator=careless) as (port, _):
        target = next(code for code in tried if code in listed_codes(port))
        answer = weblate_asks(port, ["Delete [X7X] of [X15X] files", "Save"], "en", target, "")[1]
    first, second = answer["translatedText"]
    assert first.count("[X7X]") == first.count("[X15X]") == 1
    assert second == "save"


def discourse_asks(port, path, **fields):
    headers = {"Content-Type": "application/x-www-form-urlencoded"}
    status, answer = ask(port, path, urlencode(fields | {"api_key": KEY}), headers)
    assert status == 200
    return answer


@pytest.mark.parametrize("target", ["zh", "pt"])
def test_discourse_detects_checks_and_translates(port, target):
    source = discourse_asks(port, "/detect", q="Please run ls and tell me.")[0]["language"]
    assert source == "en"
    assert {source, target} <= set(listed_codes(port))
    post = '<p>{} <code>ls</code> {} <img src="/a.png" class="emoji" alt=":smile:"></p>'
    text = post.format("Please run", "and tell me.")
    answer = discourse_asks(port, "/translate", q=text, source=source, target=target, format="html")
    assert answer == {"translatedText": post.format("PLEASE RUN", "AND TELL ME.")}


def test_discourse_learns_that_a_post_is_in_a_language_that_is_not_served(port):
    text = "Pouvez-vous lancer cette commande et me dire le résultat ?"
    assert discourse_asks(port, "/detect", q=text)[0]["language"] == "fr"
    assert "fr" not in listed_codes(port)


@pytest.mark.parametrize("source", ["de", "auto"])
def test_mastodon_gets_mentions_links_and_custom_emoji_back(port, source):
    targets = {language["code"]: language["targets"] for language in get(port, "/languages")}
    assert targets["de"] == ["en"]
    mention = (
        '<span class="h-card" translate="no"><a href="https://social.example/@news" '
        'class="u-url mention">@<span>news</span></a></span>'
    )
    link = (
        '<a href="https://example.org/a" translate="no"><span class="invisible">https://</span>'
        '<span class="">example.org/a</span><span class="invisible"></span></a>'
    )
    emoji = '<span translate="no">:blob_cat:</span>'
    status = f"<p>{mention} {{}} {link}<br>{{}}</p>"
    texts = [status.format("Hier steht die ganze Geschichte", "Danke"), f"Vorsicht {emoji}", "Ja"]

    answer = ask(port, q=texts, source=source, target="en", format="html", api_key=KEY)[1]
    expected = [
        status.format("HIER STEHT DIE GANZE GESCHICHTE", "DANKE"),
        f"VORSICHT {emoji}",
        "JA",
    ]
    assert answer["translatedText"] == expected
    if source == "auto":
        assert [detected["language"] for detected in answer["detectedLanguage"]] == ["de"] * 3
