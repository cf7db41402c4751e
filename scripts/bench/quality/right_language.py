"""How often a model that writes both Sorbians answers in the one that is asked for.

    python -m scripts.bench.quality.right_language MODEL DATA

MODEL is `WORK/related/run` of `languages.py`. The German side of the Lower Sorbian dev set is
translated into each language, by the command and through the server. No common identifier tells
the two apart, so a naive Bayes classifier is trained on their training text. Its accuracy on the
dev sets' own references is printed beside the results.
"""

import argparse
import json
import math
import re
import subprocess
import urllib.request
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from scripts.bench.lib.common import H5NMT, corpus_file, run
from scripts.bench.quality.languages import read_lines

FOLDERS = {"dsb": "lower-sorbian", "hsb": "sorbian"}
TRAINING_LINES = 20_000
LINES_PER_REQUEST = 50


def trigrams(line: str) -> list[str]:
    text = f" {line.lower()} "
    return [text[start : start + 3] for start in range(len(text) - 2)]


class Identifier:
    def __init__(self, data: Path) -> None:
        self._counts: dict[str, Counter[str]] = {}
        for code, folder in FOLDERS.items():
            lines = read_lines(corpus_file(data / folder, f"train.{code}"))
            sample = lines[:: len(lines) // TRAINING_LINES]
            self._counts[code] = Counter(gram for line in sample for gram in trigrams(line))
        self._totals = {code: counts.total() for code, counts in self._counts.items()}

    def share(self, lines: list[str], code: str) -> float:
        """Return the share of the lines that are in this language. An empty one is in none."""
        return sum(bool(line) and self._language(line) == code for line in lines) / len(lines)

    def _language(self, line: str) -> str:
        def score(code: str) -> float:
            counts = self._counts[code]
            return sum(math.log((counts[gram] + 1) / self._totals[code]) for gram in trigrams(line))

        return max(FOLDERS, key=score)


@contextmanager
def served(model: Path) -> Iterator[str]:
    """Yield the address of a server on loopback."""
    command = [*H5NMT, "serve", str(model), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(filter(None, (re.search(r"http://\S+", line) for line in server.stderr)))[0]
        finally:
            server.terminate()


def ask(address: str, lines: list[str], target: str) -> Iterator[str]:
    for start in range(0, len(lines), LINES_PER_REQUEST):
        body = {"q": lines[start : start + LINES_PER_REQUEST], "source": "de", "target": target}
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{address}translate", json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            yield from json.load(response)["translatedText"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("data", type=Path)
    args = parser.parse_args()
    identifier = Identifier(args.data)
    source = corpus_file(args.data / "lower-sorbian", "dev.de")
    with served(args.model) as address:
        for code, folder in FOLDERS.items():
            output, _ = run(*H5NMT, "translate", args.model, "-i", source, "--target-lang", code)
            texts = {
                "command": output.split("\n")[:-1],
                "server": list(ask(address, read_lines(source), code)),
                "references": read_lines(corpus_file(args.data / folder, f"dev.{code}")),
            }
            shares = [
                f"{name} {identifier.share(lines, code):.1%}" for name, lines in texts.items()
            ]
            print(f"{code}: {', '.join(shares)}", flush=True)


if __name__ == "__main__":
    main()
