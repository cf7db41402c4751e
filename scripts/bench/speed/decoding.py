"""How fast a model translates, in torch and as an export, beside its student and other toolkits.

    python -m scripts.bench.speed.decoding WORK MODEL SOURCES [--shortlist DATA] [--student RUN]
        [--ref REFERENCES] [--serve] [--earlier CHECKOUT MODEL] [--eole PYTHON MODEL PIECES_FILE]

The contenders take turns, each in a process of its own and on the same threads. They translate all
lines at once, and then some singly, by their model's settings. Loading is not timed. All but
"CTranslate2" and "Eole" go through `Translator`, with its default protection. With --serve, 32
clients also ask a server of MODEL for one line at a time. For Eole, give its environment's Python,
a model of the same shape from peers/curve.py, and the sentences as encoded by peers/encode.py.
"""

import argparse
import json
import re
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import sacrebleu
from xopen import xopen

from scripts.bench.lib.common import (
    H5NMT,
    PEERS,
    THIS_COMMAND,
    Figures,
    python_of,
    run,
    run_for_figures,
)

Translate = Callable[[list[str]], list[str]]
WARM_UP_LINES = 3


def load_h5nmt(model: str, args: argparse.Namespace) -> Translate:
    from transformer import Translator

    return Translator.load(model, device="cpu", threads=args.threads).translate


def load_ctranslate2(folder: str, args: argparse.Namespace) -> Translate:
    """Load an export as a program without h5nmt would."""
    import ctranslate2
    import sentencepiece

    pieces = sentencepiece.SentencePieceProcessor(f"{folder}/joint.spm")
    settings = json.loads(Path(folder, "decoding.json").read_text())
    engine = ctranslate2.Translator(folder, intra_threads=args.threads)

    def translate(lines: list[str]) -> list[str]:
        sources = pieces.encode(lines, out_type=str)
        results = engine.translate_batch(sources, max_batch_size=args.ct2_batch, **settings)
        return [pieces.decode(result.hypotheses[0]) for result in results]

    return translate


LOADERS = {"h5nmt": load_h5nmt, "ctranslate2": load_ctranslate2}


def read_lines(path: str, args: argparse.Namespace) -> list[str]:
    with xopen(path, encoding="utf-8") as file:
        return file.read().splitlines()[: args.lines]


def time_here(translate: Translate, lines: list[str], args: argparse.Namespace) -> Figures:
    """Time one contender in this process."""
    clock = time.process_time if args.cpu_time else time.perf_counter
    translate(lines[-WARM_UP_LINES:])
    began = clock()
    translations = translate(lines)
    figures = {"lines/s": len(lines) / (clock() - began)}

    singles = lines[: args.single_lines]
    began = clock()
    for line in singles:
        translate([line])
    figures["single ms"] = 1000 * (clock() - began) / len(singles)
    if args.ref:
        figures["BLEU"] = sacrebleu.corpus_bleu(translations, [read_lines(args.ref, args)]).score
    return figures


def time_server(lines: list[str], args: argparse.Namespace) -> Figures:
    from scripts.bench.speed.serving import asking, load

    command = [*H5NMT, "serve", f"a:b={args.model}", "--port", "0", "--threads", str(args.threads)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr
            addresses = (re.search(r":(\d+)/$", line) for line in server.stderr)
            port = int(next(filter(None, addresses))[1])
            return load(port, [(asking(line), 200) for line in lines])
        finally:
            server.terminate()


def time_eole(args: argparse.Namespace) -> Figures:
    python, model, pieces = args.eole
    arguments = [model, pieces, args.work / "eole.out", "--threads", args.threads]
    figures = run_for_figures(python, PEERS / "decode.py", *arguments)
    return figures | {"lines/s": len(Path(pieces).read_bytes().splitlines()) / figures["seconds"]}


def export(model: str, out: Path, shortlist: str | None = None) -> Path:
    """Export a model: in int8 with a shortlist, or else as it is."""
    shutil.rmtree(out, ignore_errors=True)
    flags = ["--int8", "--shortlist", shortlist] if shortlist else []
    run(*H5NMT, "export", model, "--format", "ctranslate2", "--out", out, *flags)
    return out


def contenders_of(args: argparse.Namespace, lines: list[str]) -> dict[str, Callable[[], Figures]]:
    def apart(loader: str, model: object, checkout: str | None = None) -> Callable[[], Figures]:
        python = python_of(checkout) if checkout else THIS_COMMAND[:1]
        return partial(run_for_figures, *python, *THIS_COMMAND[1:], "--only", loader, model)

    contenders = {"h5nmt": apart("h5nmt", args.model)}
    if args.earlier:
        checkout, model = args.earlier
        contenders["An earlier h5nmt"] = apart("h5nmt", model, checkout)
    contenders["CTranslate2, fp32"] = apart("ctranslate2", export(args.model, args.work / "fp32"))
    if args.shortlist:
        folder = export(args.model, args.work / "int8", args.shortlist)
        contenders["Export"] = apart("h5nmt", folder)
    if args.student:
        contenders["Student"] = apart("h5nmt", args.student)
        folder = export(args.student, args.work / "student", args.shortlist)
        contenders["Student's export"] = apart("h5nmt", folder)
    if args.serve:
        contenders["h5nmt serve"] = partial(time_server, lines, args)
    if args.eole:
        contenders["Eole"] = partial(time_eole, args)
    return contenders


def print_table(results: dict[str, list[Figures]]) -> None:
    """Print the medians of the rounds, and each speed as a multiple of the first contender's."""
    first = next(iter(results.values()))

    def median(rounds: list[Figures], key: str, form: str) -> str:
        if key not in rounds[0]:
            return ""
        return format(statistics.median(figures[key] for figures in rounds), form)

    def ratio(above: list[Figures], below: list[Figures], key: str) -> str:
        if key not in above[0] or key not in below[0]:
            return ""
        ratios = [upper[key] / lower[key] for upper, lower in zip(above, below, strict=True)]
        return f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"

    print("| | BLEU | Lines/s | ÷ h5nmt | One line, ms | h5nmt ÷ this | Peak MiB |")
    print("|---" * 7 + "|")
    for name, rounds in results.items():
        cells = [
            name,
            median(rounds, "BLEU", ".2f"),
            median(rounds, "lines/s", ",.0f"),
            ratio(rounds, first, "lines/s"),
            median(rounds, "single ms", ".1f"),
            ratio(first, rounds, "single ms"),
            median(rounds, "peak_mb", ",.0f"),
        ]
        print(f"| {' | '.join(cells)} |")


def print_agreement(args: argparse.Namespace, lines: list[str]) -> None:
    from transformer import Translator

    folder = export(args.model, args.work / "fp32")
    ours, theirs = (
        partial(Translator.load(model, device="cpu", threads=args.threads).translate, protect=False)
        for model in (args.model, folder)
    )
    batched = ours(lines)
    checks = {
        "alone and batched": ([ours([line])[0] for line in lines], batched),
        "torch and CTranslate2": (batched, theirs(lines)),
        "torch and CTranslate2, greedy": (ours(lines, beam=1), theirs(lines, beam=1)),
    }
    for name, (first, second) in checks.items():
        print(f"{name}: {sum(map(str.__eq__, first, second))} of {len(lines)} lines are the same")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("work", type=Path)
    add("model")
    add("sources")
    add("--ref", help="the references, for BLEU")
    add("--shortlist", metavar="DATA", help="also time exports in int8, with this shortlist")
    add("--student", metavar="RUN", help="from 'h5nmt distill'")
    add("--serve", action="store_true")
    add("--earlier", nargs=2, metavar=("CHECKOUT", "MODEL"), help="MODEL in a file that it reads")
    add("--eole", nargs=3, metavar=("PYTHON", "MODEL", "PIECES_FILE"))
    add("--rounds", type=int, default=3)
    add("--threads", type=int, default=2)
    add("--lines", type=int, help="take only the first so many")
    add("--single-lines", type=int, default=50)
    add("--cpu-time", action="store_true", help="for a busy machine; give --threads 1")
    add("--ct2-batch", type=int, default=64, help="sentences")
    add("--only", nargs=2, metavar=("LOADER", "MODEL"), help="time one contender in this process")
    add("--agreement", action="store_true", help="compare outputs, not speed")
    args = parser.parse_args()
    lines = read_lines(args.sources, args)
    if args.only:
        loader, model = args.only
        return print(json.dumps(time_here(LOADERS[loader](model, args), lines, args)))
    if args.agreement:
        return print_agreement(args, lines)

    contenders = contenders_of(args, lines)
    results: dict[str, list[Figures]] = {name: [] for name in contenders}
    for _ in range(args.rounds):
        for name, measure in contenders.items():
            results[name].append(measure())
            print(name, json.dumps(results[name][-1]), file=sys.stderr, flush=True)
    print_table(results)


if __name__ == "__main__":
    main()
