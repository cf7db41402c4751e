"""Decoding speed at beam 5 beside CTranslate2 and Eole, and how well the outputs agree.

    python -m scripts.bench.speed.decoding WORK MODEL SOURCE_FILE [--eole PYTHON MODEL PIECES_FILE]

Loading is not timed. For Eole, give its environment's Python, a model of the same shape from
peers/curve.py, and the same sentences as encoded by peers/encode.py.
"""

import argparse
import json
import shutil
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from xopen import xopen

from scripts.bench.lib.common import (
    H5NMT,
    PEERS,
    THIS_COMMAND,
    Figures,
    alternate,
    python_of,
    run,
    run_for_figures,
)

Translate = Callable[[list[str], int], list[str]]


def load_h5nmt(args: argparse.Namespace) -> Translate:
    from transformer import Translator

    translator = Translator.load(args.model, device="cpu", threads=args.threads)
    return lambda lines, beam: translator.translate(lines, beam=beam)


def load_ctranslate2(args: argparse.Namespace) -> Translate:
    import ctranslate2
    import sentencepiece

    folder = args.work / "ct2"
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "joint.spm"))
    engine = ctranslate2.Translator(str(folder), compute_type="float32", intra_threads=args.threads)

    def translate(lines: list[str], beam: int) -> list[str]:
        sources = pieces.encode(lines, out_type=str)
        results = engine.translate_batch(sources, beam_size=beam, max_batch_size=args.ct2_batch)
        return [pieces.decode(result.hypotheses[0]) for result in results]

    return translate


LOADERS = {"h5nmt": load_h5nmt, "ctranslate2": load_ctranslate2}


def agreement(args: argparse.Namespace, lines: list[str]) -> None:
    ours, theirs = load_h5nmt(args), load_ctranslate2(args)
    checks = {
        "alone and batched, beam 5": ([ours([line], 5)[0] for line in lines], ours(lines, 5)),
        "h5nmt and CTranslate2, greedy": (ours(lines, 1), theirs(lines, 1)),
    }
    for name, (first, second) in checks.items():
        print(f"{name}: {sum(map(str.__eq__, first, second))} of {len(lines)} lines are the same")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("model")
    parser.add_argument("source")
    parser.add_argument("--eole", nargs=3, metavar=("PYTHON", "MODEL", "PIECES_FILE"))
    parser.add_argument("--earlier", metavar="CHECKOUT", help="of another version of h5nmt")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--ct2-batch", type=int, default=64, help="sentences")
    parser.add_argument("--only", choices=LOADERS, help="time one engine in this process")
    parser.add_argument("--agreement", action="store_true", help="compare outputs, not speed")
    args = parser.parse_args()
    with xopen(args.source, encoding="utf-8") as file:
        lines = file.read().splitlines()
    if args.only:
        translate = LOADERS[args.only](args)
        began = time.perf_counter()
        translate(lines, 5)
        return print(json.dumps({"seconds": time.perf_counter() - began}))

    def timed(*command: object) -> Figures:
        figures = run_for_figures(*command)
        return figures | {"lines_per_second": len(lines) / figures["seconds"]}

    shutil.rmtree(args.work / "ct2", ignore_errors=True)
    run(*H5NMT, "export", args.model, "--format", "ctranslate2", "--out", args.work / "ct2")
    if args.agreement:
        return agreement(args, lines)
    contenders = {name: partial(timed, *THIS_COMMAND, "--only", name) for name in LOADERS}
    if args.earlier:
        contenders["earlier"] = partial(
            timed, *python_of(args.earlier), *THIS_COMMAND[1:], "--only", "h5nmt"
        )
    if args.eole:
        python, *files = args.eole
        rest = [*files, args.work / "eole.out", "--threads", args.threads]
        contenders["eole"] = partial(timed, python, PEERS / "decode.py", *rest)
    alternate(contenders, args.rounds, "lines_per_second")


if __name__ == "__main__":
    main()
