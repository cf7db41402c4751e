"""The real server, on loopback."""

import http.client
import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
import uvicorn
from libretranslatepy import LibreTranslateAPI

from tests.helpers import finish, read_lines, spawn
from tests.tools.test_memory import remembered, run  # noqa: F401
from transformer import InputError, Translator
from transformer.serving.app import Service
from transformer.serving.suggestions import Suggestions

PAIR = {"source": "en", "target": "de"}


def ask(port, path="/translate", body=None, headers=None, **fields):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        body = json.dumps(PAIR | fields) if body is None else body
        connection.request("POST", path, body, headers or {"Content-Type": "application/json"})
        answer = connection.getresponse()
        return answer.status, json.load(answer)


def until(condition):
    assert any(condition() or threading.Event().wait(0.01) for _ in range(6000))


@contextmanager
def serving(service):
    server = uvicorn.Server(uvicorn.Config(service.app(), port=0, log_config=None))
    (thread := threading.Thread(target=server.run)).start()
    (worker := threading.Thread(target=service.batcher.translate_until_closed)).start()
    try:
        until(lambda: server.started)
        yield server.servers[0].sockets[0].getsockname()[1]
    finally:
        server.should_exit = True
        thread.join()
        service.batcher.close()
        worker.join()


@pytest.fixture(scope="module")
def translator(trained):
    return Translator.load(trained)


@pytest.fixture(scope="module")
def service(translator):
    return Service({("en", "de"): translator}, {}, max_characters=500, max_queue=3)


@pytest.fixture(scope="module")
def port(service):
    with serving(service) as port:
        yield port


def test_the_client_works_and_sigterm_finishes_accepted_work(trained, translator, text):
    lines = read_lines(text["dev"][0])
    process = spawn("serve", f"en:de={trained}", f"en:fr={trained}", "--port", 0, "--api-key", "k")
    try:
        url, port = re.search(r"http://127.0.0.1:(\d+)", process.stderr.readline()).group(0, 1)
        client = LibreTranslateAPI(url, "k")
        assert client.translate(lines[0], "en", "de") == translator.translate(lines[:1])[0]
        assert client.languages()[1] == {"code": "en", "name": "English", "targets": ["de", "fr"]}
        assert ask(port, q="a", api_key="wrong")[0] == 403
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
            connection.request(
                "POST", "/translate", json.dumps(PAIR | {"q": lines * 20, "api_key": "k"})
            )
            client.languages()  # answered later, so the first has been accepted
            process.terminate()
            assert len(json.load(connection.getresponse())["translatedText"]) == 20 * len(lines)
    except BaseException:
        process.kill()
        raise
    assert finish(process) == (0, "")


def test_lists_lines_alternatives_and_html(port, translator):
    one, two = translator.translate(lines := ["We will buy apples.", "She can sell books."])
    answer = ask(port, q=[f"{lines[0]}\r\n\n{lines[1]}", ""], alternatives=2, source="auto")[1]
    assert answer["translatedText"] == [f"{one}\r\n\n{two}", ""]
    assert [len(each) for each in answer["alternatives"]] == [2, 0]
    page = ask(port, q=f'<p id="a">{lines[0]}</p><p>We <b>buy</b> &lt;i&gt;</p>', format="html")[1]
    assert page["translatedText"].startswith(f'<p id="a">{one}</p><p>')
    assert re.findall("</?b>|&lt;i&gt;|<i>", page["translatedText"]).count("&lt;i&gt;") == 1
    assert re.findall("</?[bi]>", page["translatedText"]) == ["<b>", "</b>"]
    assert "a number is not in" in ask(port, q="We buy 48213 apples.")[1]["warnings"][0]


def test_a_multipart_form_is_read(port):
    fields = (
        f'--x\r\nContent-Disposition: form-data; name="{k}"\r\n\r\n{v}\r\n'
        for k, v in (PAIR | {"q": "We"}).items()
    )
    headers = {"Content-Type": "multipart/form-data; boundary=x"}
    assert ask(port, body="".join(fields) + "--x--\r\n", headers=headers) == ask(port, q="We")


@pytest.mark.parametrize(
    ("status", "request_"),
    [
        (400, {}),
        (400, {"q": 3}),
        (400, {"q": "\ud800"}),
        (400, {"q": "a", "target": "fr"}),
        (400, {"q": "a", "format": "pdf"}),
        (400, {"q": [""] * 257}),
        (400, {"body": "[" * 5000}),
        (400, {"body": "q=%ff&source=en&target=de", "headers": {"Content-Type": "text/plain"}}),
        (400, {"body": "a", "headers": {"Content-Type": "multipart/form-data"}}),
        (413, {"q": "a" * 501}),
        (413, {"body": "", "headers": {"Content-Length": "999999999"}}),
        (403, {"path": "/suggest", "q": "a", "s": "b"}),
        (404, {"path": "/detect"}),
    ],
)
def test_a_bad_request_gets_an_error_as_json(port, status, request_):
    found, answer = ask(port, **request_)
    assert (found, list(answer)) == (status, ["error"])


def test_waiting_requests_share_a_batch_fail_alone_and_are_limited(
    port, service, translator, monkeypatch
):
    batches, release, search = [], threading.Event(), translator.search

    def held(lines, **options):
        batches.append(sorted(lines))
        release.wait()
        if "bad" in lines:
            raise InputError("bad")
        return search(lines, **options)

    monkeypatch.setattr(translator, "search", held)
    with ThreadPoolExecutor(4) as pool:
        try:
            answers = [pool.submit(ask, port, q="first")]
            until(lambda: batches)
            answers += [pool.submit(ask, port, q=q) for q in ("a", "b", "bad")]
            until(lambda: len(service.batcher.waiting) == 3)
            assert ask(port, q="more")[0] == 429
        finally:
            release.set()
    assert [answer.result()[0] for answer in answers] == [200, 200, 200, 400]
    assert batches[1] == ["a", "b", "bad"]


def test_a_suggestion_joins_the_memory_and_survives_a_restart(run, tmp_path):  # noqa: F811
    def started():
        translators = {("en", "de"): Translator.load(run)}
        return Service(translators, {}, 500, 3, None, Suggestions(tmp_path / "kept", translators))

    (tmp_path / "kept").write_text('{"source": "en", "tar')  # as a kill leaves it
    with serving(started()) as port:
        assert ask(port, "/suggest", q="quite new", s="ganz neu") == (200, {"success": True})
        assert ask(port, "/suggest", q="quite new", s=" ")[0] == 400
        foreign = {"Origin": "http://elsewhere.invalid"}
        assert ask(port, "/suggest", headers=foreign, q="quite new", s="falsch")[0] == 403
    ((found,),) = started().translators["en", "de"].search(["quite new"])
    assert found.matches[0].target == "ganz neu"


def test_the_languages_must_be_known(h5nmt, trained):
    assert "--source-lang" in h5nmt("serve", trained, status=2).err
