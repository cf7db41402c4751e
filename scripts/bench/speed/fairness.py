"""How long one sentence waits beside the heaviest requests, and what HTML costs beside its text.

    python -m scripts.bench.speed.fairness MODEL SOURCES [--part waits|html] [-- FLAGS OF SERVE]

SOURCES has ordinary sentences. No single request is the heaviest in every way, so each stage of the
server gets the one that is worst for it, as large as the default limits allow. That is found by
asking: a request that is refused is made a tenth smaller. While it runs, and again if it ends
early, a second client sends one sentence after another.
"""

import argparse
import http.client
import json
import random
import re
import socket
import statistics
import string
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import cycle, islice
from typing import Any

from scripts.bench.lib.common import H5NMT
from transformer.corpus.parallel import collect, read_parallel
from transformer.serving.forms import MAX_ALTERNATIVES
from transformer.serving.jobs import USUAL_BEAM
from transformer.serving.limits import MAX_SENTENCE_CONSTRAINTS, Limits

CHARACTERS = Limits().max_characters
PAUSE_SECONDS = 0.2  # between the second client's sentences
Fields = dict[str, Any]


@contextmanager
def started_server(model: str, flags: list[str]) -> Iterator[int]:
    """Yield the port."""
    command = [*H5NMT, "serve", f"en:de={model}", "--port", "0", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            messages = ""
            for line in server.stderr:
                if match := re.search(r":(\d+)/$", line):
                    yield int(match[1])
                    return
                messages += line
            raise SystemExit(messages)
        finally:
            server.terminate()


def post(connection: http.client.HTTPConnection, fields: Fields) -> tuple[int, float]:
    """Return the answer's status, and the seconds until it came."""
    began = time.perf_counter()
    connection.request("POST", "/translate", json.dumps({"source": "en", "target": "de"} | fields))
    response = connection.getresponse()
    response.read()
    return response.status, time.perf_counter() - began


def seconds_for(port: int, fields: Fields) -> float:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        status, seconds = post(connection, fields)
    if status != 200:
        raise SystemExit(f"status {status} for {str(fields)[:200]}")
    return seconds


def with_tags(line: str, count: int) -> str:
    """Put `count` words, spread over a line, into elements."""
    words = line.split()
    for index in range(len(words))[1 :: max(1, len(words) // (count + 1))][:count]:
        words[index] = f"<b>{words[index]}</b>"
    return " ".join(words)


def heavy_requests(lines: list[str]) -> dict[str, tuple[list[str], Fields]]:
    """Return for each kind the pieces to join, more than will fit, and the other fields."""
    rng = random.Random(1)
    words = re.findall("[a-z]+", " ".join(lines))
    most = MAX_SENTENCE_CONSTRAINTS

    def repeated(make: Callable[[], str]) -> list[str]:
        pieces: list[str] = []
        length = 0
        while length <= CHARACTERS:
            pieces.append(make())
            length += len(pieces[-1])
        return pieces

    def sentence_of(make: Callable[[int], str]) -> str:
        return "See " + " ".join(make(index) for index in range(most)) + " now. "

    def junk() -> str:
        return "".join(rng.choices(string.ascii_lowercase, k=rng.randint(2, 9))) + " "

    ordinary = cycle(lines)
    # These may come in any order, so each step of the search tries each of them.
    free = repeated(lambda: sentence_of(lambda index: f"%{index + 1}$s"))
    spaced = repeated(lambda: sentence_of(lambda index: f"{rng.choice(words)} {{n{index}}}"))
    wide = {"alternatives": MAX_ALTERNATIVES}
    html = {"format": "html"}
    usual = {"alternatives": USUAL_BEAM - 1}
    return {
        "Ordinary sentences on one line": (repeated(lambda: f"{next(ordinary)} "), usual),
        "Lines of one word": (repeated(lambda: f"{rng.choice(words)}\n"), usual),
        "Random letters without a sentence's end": (repeated(junk), usual),
        "Random letters, widest beam": (repeated(junk), wide),
        "Chinese characters": (repeated(lambda: chr(rng.randrange(0x4E00, 0x9FA5))), usual),
        "Sentences of placeholders": (free, usual),
        "Placeholders between words, widest beam": (spaced, wide),
        "Emoji between words": (repeated(lambda: sentence_of(lambda _: "a 😀")), usual),
        "List items with a link": (repeated(lambda: f"<li>{with_tags(next(ordinary), 1)}"), html),
        "One paragraph, a tag on each word": (
            repeated(lambda: f"<b>{rng.choice(words)}</b> "),
            html | usual,
        ),
        "Kept elements between words": (
            repeated(lambda: sentence_of(lambda _: f"{rng.choice(words)} <kbd>x</kbd>")),
            html | usual,
        ),
        "Tags that are never closed": (repeated(lambda: f"<p translate><b {junk()}>a"), html),
    }


class HeavyClient(threading.Thread):
    """Sends the largest request of one kind that is accepted, again and again until stopped."""

    def __init__(self, port: int, pieces: list[str], fields: Fields) -> None:
        super().__init__()
        self.connection = http.client.HTTPConnection("127.0.0.1", port)
        self.connection.connect()
        self.pieces = pieces
        self.fields = fields
        self.seconds: list[float] = []  # of those that were answered

    def run(self) -> None:
        with suppress(OSError, http.client.HTTPException):
            while True:
                status, seconds = post(self.connection, self.fields | {"q": "".join(self.pieces)})
                if status == 200:
                    self.seconds.append(seconds)
                elif status == 413 and len(self.pieces) > 1:
                    just_too_long = len("".join(self.pieces)) > CHARACTERS
                    self.pieces = self.pieces[: -1 if just_too_long else len(self.pieces) * 9 // 10]
                else:
                    raise SystemExit(f"status {status}")

    def stop(self) -> None:
        if not self.is_alive():
            raise SystemExit("a heavy request was refused at any size, or failed")
        self.connection.sock.shutdown(socket.SHUT_RDWR)
        self.join()
        self.connection.close()


def measure_waits(port: int, lines: list[str], seconds: float) -> None:
    sentences = cycle(lines)
    alone = [seconds_for(port, {"q": line}) for line in lines[:10]]
    print("| Beside | Characters | Its seconds | Median wait, s | Longest wait, s |")
    print("|---|---|---|---|---|")
    print(f"| Nothing | | | {statistics.median(alone):.2f} | {max(alone):.2f} |")
    for name, (pieces, fields) in heavy_requests(lines).items():
        heavy = HeavyClient(port, pieces, fields)
        heavy.start()
        waits = []
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            time.sleep(PAUSE_SECONDS)
            waits.append(seconds_for(port, {"q": next(sentences)}))
        heavy.stop()
        its_seconds = f"{max(heavy.seconds):.1f}" if heavy.seconds else "unfinished"
        sizes = f"{len(''.join(heavy.pieces)):,} | {its_seconds}"
        print(
            f"| {name} | {sizes} | {statistics.median(waits):.2f} | {max(waits):.2f} |", flush=True
        )


def measure_html(port: int, lines: list[str], sizes: list[int], rounds: int) -> None:
    def with_kept_word(line: str) -> str:
        return with_tags(line, 1).replace("b>", "kbd>")

    pages: dict[str, Callable[[str], str]] = {
        "Paragraphs": lambda line: f"<p>{line}</p>",
        "Linked list items": lambda line: f'<li><a href="/">{line}</a></li>',
        "One element in each sentence": lambda line: f"<p>{with_tags(line, 1)}</p>",
        "Three in each": lambda line: f"<p>{with_tags(line, 3)}</p>",
        "One on each word": lambda line: f"<p>{with_tags(line, 100)}</p>",
        "A kept element in each": lambda line: f"<p>{with_kept_word(line)}</p>",
    }
    print("| HTML ÷ its text | " + " | ".join(f"{size:,} sentences" for size in sizes) + " |")
    print("|---" * (1 + len(sizes)) + "|")
    for name, markup_of in pages.items():
        cells = []
        for size in sizes:
            chosen = list(islice(cycle(lines), size))
            page = {"q": "\n".join(map(markup_of, chosen)), "format": "html"}
            text = {"q": "\n".join(chosen)}
            ratios = [seconds_for(port, page) / seconds_for(port, text) for _ in range(rounds)]
            cells.append(f"{statistics.median(ratios):.2f}")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main(args: argparse.Namespace) -> None:
    (lines,) = collect(read_parallel([args.sources]))
    if args.part != "html":
        with started_server(args.model, args.flags) as port:
            measure_waits(port, lines, args.seconds)
    if args.part != "waits":
        with started_server(args.model, [*args.flags, "--max-characters", "1000000"]) as port:
            measure_html(port, lines, [args.sentences, 10 * args.sentences], args.rounds)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model")
    parser.add_argument("sources")
    parser.add_argument("flags", nargs="*", help="for the server, after --")
    parser.add_argument("--part", choices=["waits", "html"], help="default: both")
    parser.add_argument("--seconds", type=float, default=7, help="beside each heavy request")
    parser.add_argument("--sentences", type=int, default=30, help="of the smaller page")
    parser.add_argument("--rounds", type=int, default=3, help="for each page")
    main(parser.parse_intermixed_args())
