"""How often a model with two target languages answers in the one that is asked for.

    python -m scripts.bench.quality.right_language WORK DATA related|americas

It takes that run of `languages.py`, and translates one dev set's sources into each language, by
the command and through the server. No common identifier knows these languages, so a naive Bayes
classifier is trained on their training text. Its accuracy on the dev sets' own references is
printed beside the results.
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

RUNS = {  # the source language, and the folder of each target language
    "related": ("de", {"dsb": "lower-sorbian", "hsb": "sorbian"}),
    "americas": ("es", {"shp": "americasnlp/shp", "bzd": "americasnlp/bzd"}),
}
TRAINING_LINES = 20_000
LINES_PER_REQUEST = 50


def trigrams(line: str) -> list[str]:
    text = f" {line.lower()} "
    return [text[start : start + 3] for start in range(len(text) - 2)]


class Identifier:
    def __init__(self, folders: dict[str, Path]) -> None:
        self._counts: dict[str, Counter[str]] = {}
        for code, folder in folders.items():
            lines = read_lines(corpus_file(folder, f"train.{code}"))
            sample = lines[:: max(1, len(lines) // TRAINING_LINES)]
            self._counts[code] = Counter(gram for line in sample for gram in trigrams(line))
        self._totals = {code: counts.total() for code, counts in self._counts.items()}

    def share(self, lines: list[str], code: str) -> float:
        """Return the share of the lines that are in this language. An empty one is in none."""
        return sum(bool(line) and self._language(line) == code for line in lines) / len(lines)

    def _language(self, line: str) -> str:
        def score(code: str) -> float:
            counts = self._counts[code]
            return sum(math.log((counts[gram] + 1) / self._totals[code]) for gram in trigrams(line))

        return max(self._counts, key=score)


@contextmanager
def served(model: Path) -> Iterator[str]:
    """Yield the address of a server on loopback."""
    command = [*H5NMT, "serve", str(model), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            yield next(filter(None, (re.search(r"http://\S+", line) for line in server.stderr)))[0]
        finally:
            server.terminate()


def ask(address: str, lines: list[str], source: str, target: str) -> Iterator[str]:
    for start in range(0, len(lines), LINES_PER_REQUEST):
        body = {"q": lines[start : start + LINES_PER_REQUEST], "source": source, "target": target}
        headers = {"Content-Type": "application/json"}
        request = urllib.request.Request(f"{address}translate", json.dumps(body).encode(), headers)
        with urllib.request.urlopen(request) as response:
            yield from json.load(response)["translatedText"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("name", choices=RUNS)
    args = parser.parse_args()
    model = args.work / args.name / "run"
    source_lang, folder_names = RUNS[args.name]
    folders = {code: args.data / name for code, name in folder_names.items()}
    identifier = Identifier(folders)
    source = corpus_file(next(iter(folders.values())), f"dev.{source_lang}")
    with served(model) as address:
        for code, folder in folders.items():
            output, _ = run(*H5NMT, "translate", model, "-i", source, "--target-lang", code)
            texts = {
                "command": output.split("\n")[:-1],
                "server": list(ask(address, read_lines(source), source_lang, code)),
                "references": read_lines(corpus_file(folder, f"dev.{code}")),
            }
            shares = [f"{key} {identifier.share(lines, code):.1%}" for key, lines in texts.items()]
            print(f"{code}: {', '.join(shares)}", flush=True)


if __name__ == "__main__":
    main()
