"""A real server on loopback, whose models follow a script."""

import http.client
import json
import threading
import time
from contextlib import closing, contextmanager

from tests.translation.scripted import scripted_translator
from transformer.serving.access import Access
from transformer.serving.directions import Direction, Directions
from transformer.serving.limits import Limits
from transformer.serving.server import Server
from transformer.serving.service import Service
from transformer.serving.suggestions import Suggestions

PAIR = {"source": "en", "target": "de"}
JSON = {"Content-Type": "application/json"}


def directions_of(*pairs, translator=None):
    """For pairs such as "en:de". By default, each has a model that writes in capitals."""
    return Directions(
        Direction(*pair.split(":"), translator or scripted_translator(str.upper), {})
        for pair in pairs
    )


@contextmanager
def serving(*pairs, translator=None, suggestions=None, access=None, port=0, **limits):
    """Yield the server's port and its service."""
    directions = directions_of(*pairs, translator=translator)
    kept = suggestions and Suggestions(suggestions, directions)
    service = Service(directions, Limits(**limits), kept)
    server = Server(service, access or Access(), "127.0.0.1", port)
    thread = threading.Thread(target=server.run)
    thread.start()
    try:
        yield server.port, service
    finally:
        server.stop()
        thread.join()


def send(port, method, path, body=None, headers=None):
    """Return the response, with its body in `content`."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        response.content = response.read()
        return response


def ask(port, path="/translate", body=None, headers=JSON, **fields):
    """Post the fields, by default for English to German. Return the status and the answer."""
    response = send(
        port, "POST", path, json.dumps(PAIR | fields) if body is None else body, headers
    )
    return response.status, json.loads(response.content)


def get(port, path):
    return json.loads(send(port, "GET", path).content)


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)
