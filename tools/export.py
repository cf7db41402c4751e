"""Write a model as a CTranslate2 or Hugging Face folder, or its LoRA adapter for PEFT."""

import argparse
from pathlib import Path

from transformer.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL")
    add("--format", required=True, choices=["ctranslate2", "huggingface", "adapter"])
    add("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    add("--int8", action="store_true", help="for ctranslate2: quantize the weights")


def run(args: argparse.Namespace) -> None:
    from transformer.interop.decoding import left_to_the_user
    from transformer.log import log
    from transformer.model.file import load_model

    if args.int8 and args.format != "ctranslate2":
        raise InputError("--int8 goes with --format ctranslate2")
    model = load_model(args.model)
    if args.format == "ctranslate2":
        from transformer.interop.ctranslate2 import export_ctranslate2

        export_ctranslate2(model, args.out, args.int8)
        settings = "give translate_batch the settings in its decoding.json"
    elif args.format == "adapter":
        from transformer.interop.huggingface.export import export_adapter

        settings = f"give it to PeftModel.from_pretrained, with {export_adapter(model, args.out)}"
    else:
        from transformer.interop.huggingface.export import export_huggingface

        export_huggingface(model, args.out)
        settings = "generate finds the decoding settings in its generation_config.json"
        if model.info.labelling:
            settings = "its config has the labels"
    log.info(f"wrote {args.out}; {settings}")
    for note in left_to_the_user(model):
        log.info(note)
