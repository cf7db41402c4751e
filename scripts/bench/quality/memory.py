"""What a translation memory is worth on software messages.

    python -m scripts.bench.quality.memory WORK MESSAGES [RUN ...] [--test] [--set KEY=VALUE ...]

MESSAGES has train, dev and test files that end in .en and .de. Without --test, the dev set is
scored. Finished runs are found again. `learned` needs `retriever`, and `fuzzy` reports on `plain`.
"""

import argparse
import gzip
from itertools import pairwise
from pathlib import Path

import sacrebleu

from scripts.bench.lib.common import corpus_file
from transformer import Translator, prepare, train
from transformer.config import parse_assignments

SHAPE = {"model.encoder_layers": 3, "model.decoder_layers": 2, "train.max_epochs": 5}
RUNS: dict[str, tuple[str, dict[str, object]]] = {  # the share of the pairs, and the settings
    "plain": ("all", {"memory.matches": 0}),
    "fuzzy": ("all", {}),
    "copying": ("all", {"memory.matches": 0, "model.copying": True}),
    "reading": ("all", {"model.copying": False}),
    "plain-early": ("early", {"memory.matches": 0}),
    "grown": ("early", {}),
    "retriever": ("early", {}),
    "learned": ("early", {}),
}
BANDS = (0.0, 0.3, 0.5, 0.7, 0.9, 1.01)  # of the best match's score


def read(args: argparse.Namespace, split: str) -> list[list[str]]:
    paths = [corpus_file(args.data, f"{split}.{side}") for side in ("en", "de")]
    data = [gzip.decompress(p.read_bytes()) if p.suffix == ".gz" else p.read_bytes() for p in paths]
    return [each.decode().split("\n")[:-1] for each in data]


def written(args: argparse.Namespace, share: str) -> list[Path]:
    """All training pairs, the `early` two thirds, or the `late` third."""
    paths = [args.work / f"{share}.{side}" for side in ("en", "de")]
    for path, lines in zip(paths, read(args, "train"), strict=True):
        cut = 2 * len(lines) // 3
        part = {"all": lines, "early": lines[:cut], "late": lines[cut:]}[share]
        if not path.exists():
            path.write_text("".join(f"{line}\n" for line in part), encoding="utf-8")
    return paths


def prepared(args: argparse.Namespace, share: str) -> Path:
    dev = [corpus_file(args.data, f"dev.{side}") for side in ("en", "de")]
    out = args.work / share
    if not (out / "train.h5").exists():
        prepare(written(args, share), dev, out, vocab_size=4000, memory=True)
    return out


def measure(args: argparse.Namespace, name: str) -> None:
    (share, settings) = RUNS[name]
    given = parse_assignments(args.set)
    data = prepared(args, share)
    out = args.work / name
    if name == "retriever":
        train(data, out, "retriever", given)  # its log has the accuracy on dev
        return
    if name == "learned":
        settings = {"memory.retriever": args.work / "retriever"}
    translator = Translator.load(train(data, out, "tiny", SHAPE | given | settings))
    sources, references = read(args, "test" if args.test else "dev")

    def report(label: str, texts: list[str], rows: list[int] | None = None) -> None:
        pairs = [(texts[row], references[row]) for row in rows or range(len(texts))]
        bleu = sacrebleu.corpus_bleu([text for text, _ in pairs], [[to for _, to in pairs]])
        print(f"{label}: {bleu.score:.1f} BLEU on {len(pairs):,} lines", flush=True)

    found = [best for best, *_ in translator.search(sources)]
    report(name, texts := [each.text for each in found])
    if name in ("grown", "learned"):
        late = written(args, "late")
        translator.remember_files(**{"targets": late[1:]} if name == "learned" else {"pairs": late})
        report(f"{name}, with the last third", translator.translate(sources))
    if name in ("fuzzy", "learned"):
        report(f"{name}, no memory", Translator.load(out, memory=False).translate(sources))
    if name == "fuzzy":
        plain = Translator.load(args.work / "plain").translate(sources)
        scores = [each.matches[0].score if each.matches else 0 for each in found]
        for low, high in pairwise(BANDS):
            rows = [row for row, score in enumerate(scores) if low <= score < high]
            report(f"  from {low}, plain", plain, rows)
            report(f"  from {low}, fuzzy", texts, rows)
        for source, reference in zip(sources, references, strict=True):
            translator.remember(source, reference)
        pairs = zip(translator.translate(sources), references, strict=True)
        print(f"  given the very pairs, it repeats {sum(a == b for a, b in pairs):,} of them")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", metavar="RUN", help=f"of {', '.join(RUNS)}")
    parser.add_argument("--test", action="store_true", help="score the test set instead")
    parser.add_argument("--set", nargs="+", default=[], metavar="KEY=VALUE")
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    for each in arguments.names or RUNS:
        measure(arguments, each)
