"""What the default protection costs, in BLEU and in time, against `--no-protect`.

    python -m scripts.bench.speed.protection MODEL SOURCES REFERENCES

The two take turns in one process, so loading the model counts for neither.
"""

import argparse
import statistics
import time
from pathlib import Path

import sacrebleu

from transformer import Translator
from transformer.corpus.parallel import collect, read_parallel
from transformer.log import WarningCounter

CONTENDERS = {"default": None, "--no-protect": False}
WARM_UP_LINES = 20


def main(args: argparse.Namespace) -> None:
    translator = Translator.load(args.model, device="cpu", threads=args.threads)
    sources, references = collect(read_parallel([args.sources, args.references]))
    translator.translate(sources[:WARM_UP_LINES], warnings=WarningCounter.silent())

    seconds: dict[str, list[float]] = {name: [] for name in CONTENDERS}
    outputs = {}
    for _ in range(args.rounds):
        for name, protect in CONTENDERS.items():
            start = time.perf_counter()
            outputs[name] = translator.translate(
                sources, protect=protect, warnings=WarningCounter.silent()
            )
            seconds[name].append(time.perf_counter() - start)

    print("| | BLEU | seconds |\n|---|---|---|")
    for name, lines in outputs.items():
        bleu = sacrebleu.corpus_bleu(lines, [references], tokenize=translator.bleu_tokenizer)
        print(f"| {name} | {bleu.score:.2f} | {statistics.median(seconds[name]):.1f} |")
    ratios = [default / plain for default, plain in zip(*seconds.values(), strict=True)]
    print(
        f"\nThe default takes {statistics.median(ratios):.2f} times as long "
        f"({min(ratios):.2f} to {max(ratios):.2f})."
    )
    changed = [row for row in zip(sources, *outputs.values(), strict=True) if row[1] != row[2]]
    print(f"It changes {len(changed):,} of {len(sources):,} lines.")
    if args.show:
        for row in changed:
            print("", *row, sep="\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path)
    parser.add_argument("sources")
    parser.add_argument("references")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--show", action="store_true", help="print the lines that change")
    main(parser.parse_args())
