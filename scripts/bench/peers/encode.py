"""Encode Multi30k English-German into the SentencePiece pieces that the peers read.

    python encode.py CORPUS PIECES

CORPUS holds train.en.gz, train.de.gz, val.en.gz and so on. PIECES receives the same files as
space-separated pieces, the joint BPE model (bpe.model) and its vocabulary, one piece a line
(vocab.txt). Needs sentencepiece.
"""

import argparse
import gzip
from collections.abc import Iterable
from pathlib import Path

import sentencepiece

LANGUAGES = ("en", "de")
SPLITS = ("train", "val", "test2016")
VOCAB_SIZE = 9700


def read_lines(path: Path) -> list[str]:
    with gzip.open(path, "rt", encoding="utf-8") as file:
        return [line.rstrip("\n") for line in file]


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("pieces", type=Path)
    args = parser.parse_args()
    args.pieces.mkdir(parents=True, exist_ok=True)

    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(
            line for side in LANGUAGES for line in read_lines(args.corpus / f"train.{side}.gz")
        ),
        model_prefix=str(args.pieces / "bpe"),
        model_type="bpe",
        vocab_size=VOCAB_SIZE,
        normalization_rule_name="identity",
        character_coverage=1.0,
        byte_fallback=True,
        num_threads=1,
        minloglevel=2,
    )
    model = sentencepiece.SentencePieceProcessor(model_file=str(args.pieces / "bpe.model"))
    # Each peer adds its own special symbols.
    ordinary = (i for i in range(len(model)) if not (model.is_control(i) or model.is_unknown(i)))
    write_lines(args.pieces / "vocab.txt", map(model.id_to_piece, ordinary))
    for name in (f"{split}.{side}" for split in SPLITS for side in LANGUAGES):
        encoded = model.encode(read_lines(args.corpus / f"{name}.gz"), out_type=str)
        write_lines(args.pieces / name, map(" ".join, encoded))


if __name__ == "__main__":
    main()
