"""Write a model as a CTranslate2 or Hugging Face folder, or its LoRA adapter for PEFT."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file, a run or hf:NAME")
    add(
        "--format",
        required=True,
        choices=["ctranslate2", "huggingface", "adapter"],
        help="ctranslate2 for h5nmt's own models, the others for fine-tuned pretrained ones",
    )
    add("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    add("--int8", action="store_true", help="for ctranslate2: quantize the weights")
    add(
        "--shortlist",
        type=Path,
        metavar="DATA",
        help="for ctranslate2: learn each source piece's likely targets from this data set, "
        "and search among those only",
    )
    add(
        "--check",
        type=Path,
        metavar="DATA",
        help="for ctranslate2: compare with the model on these dev lines; default: --shortlist's",
    )


def run(args: argparse.Namespace) -> None:
    from transformer.interop.export import export
    from transformer.log import log

    for note in export(args.model, args.format, args.out, args.int8, args.shortlist, args.check):
        log.info(note)
