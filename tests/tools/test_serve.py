"""The command, with real models. tests/serving has the API itself."""

import http.client
import json
import re
from contextlib import closing

import pytest
from libretranslatepy import LibreTranslateAPI

from tests.helpers import MICRO, finish, read_lines, spawn
from tests.serving.helpers import PAIR, ask, send, serving
from transformer import Translator, prepare, train


def test_the_client_works_and_sigterm_finishes_accepted_work(trained, text):
    lines = read_lines(text["dev"][0])
    (expected,) = Translator.load(trained).translate(lines[:1])
    models = [f"en:de={trained}", f"en:fr={trained}"]
    flags = ["--port", 0, "--api-key", "k", "--allow-origin", "https://a.example"]
    process = spawn("serve", *models, *flags)
    try:
        url, port = re.search(r"http://127.0.0.1:(\d+)", process.stderr.readline()).group(0, 1)
        client = LibreTranslateAPI(url, "k")
        assert client.translate(lines[0], "en", "de") == expected
        assert client.languages()[1] == {"code": "en", "name": "English", "targets": ["de", "fr"]}
        assert client.detect(lines[0])[0]["language"] == "en"
        assert ask(port, q="a", api_key="wrong")[0] == 403
        health = send(port, "GET", "/health", None, {"Origin": "https://a.example"})
        assert health.getheader("Access-Control-Allow-Origin") == "https://a.example"

        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            body = json.dumps(PAIR | {"q": lines * 8, "api_key": "k"})
            connection.request("POST", "/translate", body)
            client.languages()  # answered later, so the first has been accepted
            process.terminate()
            assert len(json.load(connection.getresponse())["translatedText"]) == 8 * len(lines)
    except BaseException:
        process.kill()
        raise
    assert finish(process) == (0, "")


def test_alternatives_of_text_and_of_html(trained):
    translator = Translator.load(trained)
    lines = ["We will buy apples.", "She can sell books."]
    one, two = translator.translate(lines)
    with serving("en:de", translator=translator) as (port, _):
        answer = ask(port, q=["\r\n\n".join(lines), ""], alternatives=2, source="auto")[1]
        markup = "<p>We will <b>buy</b> <kbd>red  apples</kbd> &lt;i&gt;.</p>"
        page = ask(port, q=markup, format="html", alternatives=2)[1]
    assert answer["translatedText"] == [f"{one}\r\n\n{two}", ""]
    assert [len(others) for others in answer["alternatives"]] == [2, 0]
    assert page["alternatives"]
    for version in [page["translatedText"], *page["alternatives"]]:
        assert re.findall("</?[bi]>", version) == ["<b>", "</b>"]
        assert version.count("<kbd>red  apples</kbd>") == version.count("&lt;i&gt;") == 1


def test_a_warning_goes_to_the_client(trained):
    with serving("en:de", translator=Translator.load(trained)) as (port, _):
        (warning, *_) = ask(port, q="we will buy apples and " * 20)[1]["warnings"]
        assert "far more tokens" in warning
        assert "warnings" not in ask(port, q="We will buy apples.")[1]


def test_a_suggestion_joins_a_models_memory_also_after_a_restart(text, tmp_path):
    prepare(text["train"], text["dev"], tmp_path / "data", vocab_size=400, memory=True)
    model = train(tmp_path / "data", tmp_path / "run", "tiny", MICRO | {"train.max_updates": 1})
    with serving("en:de", translator=Translator.load(model), suggestions=tmp_path / "s") as (
        port,
        _,
    ):
        assert ask(port, "/suggest", q="this is quite new", s="ganz neu")[0] == 200
    restarted = Translator.load(model)
    with serving("en:de", translator=restarted, suggestions=tmp_path / "s"):
        ((translation,),) = restarted.search(["this is quite old"])
    assert translation.matches[0].target == "ganz neu"


@pytest.mark.parametrize(
    ("flags", "cause"),
    [([], "--source-lang"), (["--api-key", ""], "empty"), (["--allow-origin", "a.org"], "origin")],
)
def test_wrong_flags_are_refused(h5nmt, trained, flags, cause):
    assert cause in h5nmt("serve", trained, *flags, status=2).err
