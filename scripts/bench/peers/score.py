"""Score a run's checkpoints on the validation set. Run it with that peer's own python.

    python score.py eole|sockeye CORPUS PIECES RUN CURVE.jsonl --threads 1

CORPUS and PIECES are those of encode.py, and RUN comes from curve.py. CURVE.jsonl receives one row
per checkpoint: `seconds` of training, `bleu`, `updates` and `tokens`. BLEU is sacreBLEU's, with no
tokenizer, of the beam-5 output joined back into words against the corpus's own reference.
"""

import argparse
import gzip
import importlib
import json
import re
from pathlib import Path

import torch
from sacrebleu.metrics import BLEU

BATCH_SENTENCES = 32
BYTE_PIECE = re.compile(rb"<0x([0-9A-F]{2})>")


def join_pieces(line: str) -> str:
    """Undo SentencePiece's segmentation; Sockeye's environment lacks the library."""
    text = line.replace(" ", "").replace("▁", " ").encode()
    text = BYTE_PIECE.sub(lambda match: bytes([int(match[1], 16)]), text)
    return " ".join(text.decode(errors="replace").split())


def bleu(output: Path, references: list[str]) -> float:
    hypotheses = [join_pieces(line) for line in output.read_text("utf-8").splitlines()]
    if len(hypotheses) != len(references):
        raise ValueError(f"{output} has {len(hypotheses)} lines, not {len(references)}")
    return float(BLEU(tokenize="none", force=True).corpus_score(hypotheses, [references]).score)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peer", choices=["eole", "sockeye"])
    parser.add_argument("corpus", type=Path)
    parser.add_argument("pieces", type=Path)
    parser.add_argument("run", type=Path)
    parser.add_argument("curve", type=Path)
    parser.add_argument("--threads", type=int, default=1)
    args = parser.parse_args()

    torch.set_num_threads(args.threads)
    peer = importlib.import_module(f"{args.peer}_peer")
    references = gzip.decompress((args.corpus / "val.de.gz").read_bytes()).decode().splitlines()
    checkpoints = (args.run / "checkpoints.jsonl").read_text().splitlines()
    with args.curve.open("w") as curve:
        for row in map(json.loads, checkpoints):
            model = args.run / row.pop("model")
            output = model / "val.out"
            peer.translate(model, args.pieces / "val.en", output, BATCH_SENTENCES)
            row["bleu"] = round(bleu(output, references), 2)
            print(json.dumps(row), file=curve, flush=True)


if __name__ == "__main__":
    main()
