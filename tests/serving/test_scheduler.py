"""The order in which requests get the model. No test depends on how long anything takes."""

import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest

from tests.helpers import read_lines
from tests.serving.helpers import JSON, PAIR, ask, serving, until
from tests.translation.scripted import scripted_translator
from transformer import InputError, Translator
from transformer.serving import scheduler


class Model:
    """It keeps the lines of each search. One with "held" goes on step by step until released."""

    def __init__(self, pauses=True):
        self.searches = []
        self.released = threading.Event()
        self.translator = scripted_translator(str.upper)
        search = self.translator.search

        def held_search(lines, between_steps, **options):
            self.searches.append(sorted(lines))
            while any("held" in line for line in lines) and not self.released.wait(0.005):
                if pauses:
                    between_steps()
            if "bad" in lines:
                raise InputError("bad")
            return search(lines, **options)

        self.translator.search = held_search


@contextmanager
def serving_model(model, **limits):
    with (
        serving("en:de", translator=model.translator, **limits) as (port, service),
        ThreadPoolExecutor(4) as clients,
    ):
        try:
            yield port, service.scheduler, clients
        finally:
            model.released.set()


@pytest.fixture(autouse=True)
def short_turns(monkeypatch):
    monkeypatch.setattr(scheduler, "TURN_SECONDS", 0)


def test_waiting_requests_share_a_batch_fail_alone_and_are_limited():
    model = Model(pauses=False)
    with serving_model(model, max_queue=3) as (port, queue, clients):
        answers = [clients.submit(ask, port, q="held")]
        until(lambda: model.searches)
        answers += [clients.submit(ask, port, q=text) for text in ("a", "b", "bad")]
        until(lambda: queue.waiting == 3)
        assert ask(port, q="more")[0] == 429
    assert [answer.result()[0] for answer in answers] == [200, 200, 200, 400]
    assert model.searches[1] == ["a", "b", "bad"]


def test_a_long_request_is_served_in_slices_with_short_ones_between():
    model = Model(pauses=False)
    lines = ["held", *(f"line {'x' * (number % 30)}" for number in range(300))]
    with serving_model(model) as (port, queue, clients):
        long = clients.submit(ask, port, q="\n".join(lines))
        until(lambda: model.searches)
        short = clients.submit(ask, port, q="short")
        until(lambda: queue.waiting == 1)
    assert short.result()[1]["translatedText"] == "SHORT"
    assert long.result()[1]["translatedText"] == "\n".join(lines).upper()
    assert model.searches[1] == ["short"]
    assert len(model.searches) > 3


def test_lighter_requests_are_answered_in_the_middle_of_a_search():
    model = Model()
    heavy_text = "held, " + "and so on " * 1000
    with serving_model(model) as (port, _, clients):
        heavy = clients.submit(ask, port, q=heavy_text)
        until(lambda: model.searches)
        for text in ("short", "a paragraph " * 50 + "ends"):
            assert ask(port, q=text)[1]["translatedText"] == text.upper()
        # Also while a second slow one has paused the first.
        slow = clients.submit(ask, port, q="held too")
        until(lambda: ["held too"] in model.searches)
        assert ask(port, q="short")[0] == 200
        assert not heavy.done() and not slow.done()
    assert heavy.result()[1]["translatedText"].split() == heavy_text.upper().split()


def test_a_search_ends_when_its_client_hangs_up():
    model = Model()
    with serving_model(model) as (port, _, _):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("POST", "/translate", json.dumps(PAIR | {"q": "held"}), JSON)
            until(lambda: model.searches)
        assert ask(port, q="too long to pause it\n" * 100)[0] == 200


def test_a_request_gets_only_so_much_of_the_models_time():
    with serving_model(Model(), max_seconds=0.05) as (port, _, _):
        status, answer = ask(port, q="held")
    assert status == 413
    assert "over 0.05 seconds" in answer["error"]


def test_a_real_search_that_is_paused_gives_the_same_translations(trained, text):
    translator = Translator.load(trained)
    lines = read_lines(text["dev"][0])
    expected = translator.translate(lines)
    search = translator.search
    answers = []

    def interrupted_search(given, between_steps, **options):
        def let_a_request_in():
            if len(given) > 1 and len(answers) < 3:
                answers.append(clients.submit(ask, port, q=lines[len(answers)]))
                until(lambda: service.scheduler.waiting)
                between_steps()
                until(answers[-1].done)

        return search(given, between_steps=let_a_request_in, **options)

    translator.search = interrupted_search
    with (
        serving("en:de", translator=translator) as (port, service),
        ThreadPoolExecutor() as clients,
    ):
        assert ask(port, q=lines)[1]["translatedText"] == expected
    assert [answer.result()[1]["translatedText"] for answer in answers] == expected[:3]
