"""The API: its parameters, its limits, and who may use it."""

import pytest

from tests.serving.helpers import JSON, PAIR, ask, get, send, serving
from tests.translation.scripted import scripted_translator
from transformer import InputError
from transformer.serving.access import Access

FRENCH = "Le chat dort sur le canapé depuis ce matin."
GERMAN = "Die Katze schläft seit heute Morgen auf dem Sofa."
ENGLISH = "The cat has been asleep on the sofa since this morning."


@pytest.fixture(scope="module")
def port():
    with serving("en:de", "es:de", max_characters=3000) as (port, _):
        yield port


def test_lists_and_line_breaks_keep_their_shape(port):
    answer = ask(port, q=["one\r\n\n two ", "", "three"])
    assert answer == (200, {"translatedText": ["ONE\r\n\n TWO ", "", "THREE"]})
    assert ask(port, q=[], format="html") == (200, {"translatedText": []})
    page = ask(port, q=["<p>one <b>two</b></p>", "<hr>"], format="html", alternatives=1)[1]
    assert page == {"translatedText": ["<p>ONE <b>TWO</b></p>", "<hr>"], "alternatives": [[], []]}


def test_parameters_come_in_any_form(port):
    expected = (200, {"translatedText": "ÉTÉ"})
    query = "source=en&target=de&q=%C3%A9t%C3%A9"
    assert ask(port, body=query, headers={}) == expected
    assert ask(port, body=f"{query}&format=&alternatives=", headers={}) == expected
    assert ask(port, f"/translate?{query}", body="") == expected
    assert (
        ask(port, "/translate?source=en&target=de&q=no", body='{"q": "été"}'.encode()) == expected
    )
    assert ask(port, f"/translate?{query}&q=b", body="")[1] == {"translatedText": ["ÉTÉ", "B"]}

    parts = [
        f'--x\r\nContent-Disposition: form-data; name="{name}"\r\n\r\n{value}\r\n'
        for name, value in (PAIR | {"q": "été"}).items()
    ]
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert ask(port, body=("".join(parts) + "--x--\r\n").encode(), headers=headers) == expected


@pytest.mark.parametrize(
    ("status", "cause", "request_"),
    [
        (400, "q: field required", {}),
        (400, "q: ", {"q": 3}),
        (400, "q: ", {"q": "\ud800"}),
        (400, "en to de, es to de", {"q": "a", "target": "fr"}),
        (400, "en to de, es to de", {"q": "a", "source": "auto", "target": "fr"}),
        (400, "seems to be in French", {"q": FRENCH, "source": "auto"}),
        (400, "format: ", {"q": "a", "format": "pdf"}),
        (400, "alternatives: ", {"q": "a", "alternatives": 10}),
        (400, "256", {"q": [""] * 257}),
        (400, "the body", {"body": "[" * 5000}),
        (400, "the body", {"body": "q=%ff&source=en&target=de", "headers": {}}),
        (400, "the query string", {"path": "/translate?q=%ff"}),
        (400, "boundary", {"body": "a", "headers": {"Content-Type": "multipart/form-data"}}),
        (413, "3,001 characters; the limit is 3,000", {"q": "a" * 3001}),
        (413, "3,001 characters", {"path": "/detect", "q": "a" * 3001}),
        (413, "bytes", {"body": "", "headers": {"Content-Length": "999999999"}}),
        (413, "301 sentences; the limit is 300", {"q": "a\n" * 301}),
        (413, "301 sentences", {"q": "<li>a" * 301, "format": "html"}),
        (413, "302 placeholders and tags", {"q": "a %s %d\n" * 151}),
        (413, "301 placeholders and tags", {"q": "a<i>b</i>" * 301, "format": "html"}),
        (413, "a sentence has 33 placeholders", {"q": "a %s " * 33}),
        (413, "with 5 alternatives, the text has 1,501", {"q": "a" * 1501, "alternatives": 5}),
        (403, "turned off", {"path": "/suggest", "q": "a", "s": "b"}),
        (404, "Not Found", {"path": "/translate_file"}),
    ],
)
def test_a_bad_request_gets_its_cause_as_json(port, status, cause, request_):
    answered, answer = ask(port, **request_)
    assert answered == status
    assert cause in answer["error"]


def test_a_list_of_300_items_is_translated_whole(port):
    page = ask(port, q="<li>item" * 300, format="html")[1]
    assert page == {"translatedText": "<li>ITEM" * 300}


def test_languages_are_detected(port):
    for text, language in [(ENGLISH, "en"), (FRENCH, "fr"), (GERMAN, "de"), ("test", "en")]:
        (detected,) = ask(port, "/detect", q=text)[1]
        assert detected["language"] == language
        assert (detected["confidence"] > 90) == (text != "test")


def test_auto_chooses_among_the_sources_and_leaves_the_target_language_alone(port):
    spanish = "El gato duerme en el sofá desde esta mañana."
    for text, language, expected in [(spanish, "es", spanish.upper()), (GERMAN, "de", GERMAN)]:
        answer = ask(port, q=text, source="auto")[1]
        assert answer["detectedLanguage"]["language"] == language
        assert answer["translatedText"] == expected


def test_a_source_language_that_the_identifier_lacks_is_not_ruled_out():
    with serving("dsb:de", "en:de") as (port, _):
        sorbian = "Kócka spi wót źinsajšnego zajtša na sofje."
        assert ask(port, "/detect", q=sorbian)[1] == [{"language": "dsb", "confidence": 0}]
        assert ask(port, "/detect", q=ENGLISH)[1][0]["language"] == "en"


def test_one_model_serves_several_directions_each_with_its_options():
    translator = scripted_translator(str.upper)
    with serving("en:de", "en:fr", translator=translator) as (port, service):
        service.directions.find("en", "fr").options["glossary"] = {"cat": "42"}
        assert ask(port, q="a cat")[1]["translatedText"] == "A CAT"
        assert ask(port, q="a cat", target="fr")[1]["translatedText"] == "A 42"


def test_the_key_is_needed_for_all_but_looking():
    with serving("en:de", access=Access("secret")) as (port, _):
        for path in ("/translate", "/detect"):
            assert ask(port, path, q="a")[0] == 403
            assert ask(port, path, q="a", api_key="wrong")[0] == 403
            assert ask(port, path, q="a", api_key="secret")[0] == 200
        assert get(port, "/health") == {"status": "ok"}
        assert get(port, "/frontend/settings")["keyRequired"]


@pytest.mark.parametrize(
    ("origins", "may_read", "may_suggest"),
    [
        ([], False, False),
        (["https://other.example"], False, False),
        (["HTTPS://App.example:443/"], True, True),
        (["*"], True, False),
    ],
)
def test_only_the_named_origins_may_call_from_a_browser(tmp_path, origins, may_read, may_suggest):
    origin = {"Origin": "https://app.example"}
    preflight = {"Access-Control-Request-Method": "POST"}
    preflight["Access-Control-Request-Headers"] = "content-type"
    with serving("en:de", access=Access(None, origins), suggestions=tmp_path / "s") as (port, _):
        assert (send(port, "OPTIONS", "/translate", None, origin | preflight).status == 200) == (
            may_read
        )
        error = send(port, "POST", "/translate", "{}", origin)
        assert bool(error.getheader("Access-Control-Allow-Origin")) == may_read
        status = ask(port, "/suggest", headers=JSON | origin, q="a", s="b")[0]
        assert status == (200 if may_suggest else 403)


@pytest.mark.parametrize("origin", ["example.org", "https://a.org/page", "https://*.a.org", ""])
def test_what_is_no_origin_is_refused(origin):
    with pytest.raises(InputError, match="is no origin"):
        Access(None, [origin])
