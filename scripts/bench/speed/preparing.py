"""How `prepare` scales, and how soon training starts on its largest output.

python -m scripts.bench.speed.preparing WORK [--pairs 1000000 10000000] [--words 12]
"""

import argparse
import json
import shutil
import subprocess
import sys
import time
from itertools import islice
from pathlib import Path

import sentencepiece

from scripts.bench.lib.common import H5NMT, run_for_figures
from scripts.bench.lib.generated import write_pairs
from transformer.config import TrainConfig
from transformer.data.dataset import DataSet
from transformer.data.stream import Stream
from transformer.hardware import usable_cores

TIMED_PREPARE = """
import json, sys, time
began = time.perf_counter()
from transformer import prepare
from transformer.vocabulary.subwords import SubwordVocabulary
learn, spent = SubwordVocabulary.learn, []
def timed(*arguments):
    start = time.perf_counter()
    vocabulary = learn(*arguments)
    spent.append(time.perf_counter() - start)
    return vocabulary
SubwordVocabulary.learn = timed
prepare(sys.argv[1:3], sys.argv[3:5], sys.argv[5], force=True)
print(json.dumps({"seconds": time.perf_counter() - began, "vocabulary_seconds": sum(spent)}))
"""


def encoding_seconds(data: Path, files: list[Path]) -> float:
    """The time inside SentencePiece's batch encoder alone; reading the lines does not count."""
    with DataSet(data) as data_set:
        model = sentencepiece.SentencePieceProcessor(
            model_proto=data_set.vocabularies.target.stored
        )
    seconds = 0.0
    cores = usable_cores()
    for path in files:
        with path.open(encoding="utf-8") as file:
            while lines := [line[:-1] for line in islice(file, 10_000)]:
                began = time.perf_counter()
                model.encode(lines, num_threads=cores)
                seconds += time.perf_counter() - began
    return seconds


def start_training(data: Path, out: Path) -> dict[str, float]:
    """The time to the first update of `tiny`, and the share of training spent reading."""
    shutil.rmtree(out, ignore_errors=True)
    metrics = out / "metrics.jsonl"
    began = time.perf_counter()
    command = [*H5NMT, "train", str(data), "--out", str(out), "--config", "tiny"]
    command += ["--set", "train.max_updates=30"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (metrics.exists() and metrics.stat().st_size):
            time.sleep(0.02)
        first_update = time.perf_counter() - began
    rows = [row for row in map(json.loads, metrics.read_text().splitlines()) if "batches" in row]

    # Only now, so that torch is not in the peak memory of the child processes above.
    from transformer.model.batch import Batch

    with DataSet(data) as data_set:
        stream = Stream(data_set.train, TrainConfig(), seed=2)  # other batches than the run read
        began = time.perf_counter()
        for position in range(sum(row["batches"] for row in rows)):
            Batch.pad(stream.batch(position))
        reading = time.perf_counter() - began
    return {"first_update_seconds": first_update, "reading_share": reading / rows[-1]["seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("work", type=Path)
    parser.add_argument("--pairs", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--words", type=int, default=12, help="the mean length of a line")
    args = parser.parse_args()
    args.work.mkdir(parents=True, exist_ok=True)
    dev = write_pairs(args.work / "dev", 10, args.words, seed=1)
    for pairs in args.pairs:
        files = write_pairs(args.work / f"{pairs}", pairs, args.words)
        data = args.work / f"data{pairs}"
        figures = run_for_figures(sys.executable, "-c", TIMED_PREPARE, *files, *dev, data)
        figures["encoding_alone_seconds"] = encoding_seconds(data, files)
        print(json.dumps({"pairs": pairs} | figures), flush=True)
    print(json.dumps(start_training(data, args.work / "run")))


if __name__ == "__main__":
    main()
