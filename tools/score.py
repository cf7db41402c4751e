"""Print each pair's log-probability, token count and mean per token."""

import argparse
from typing import TYPE_CHECKING

from transformer.errors import InputError

from . import flags
from .output import results, to_json

if TYPE_CHECKING:
    from transformer import Translation, Translator


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    parser.add_argument("--target", metavar="FILE", help="the translations to score")
    flags.add_output_flag(parser)


def run(args: argparse.Namespace) -> None:
    from transformer.log import WarningCounter
    from transformer.translation.chats import is_chat_input

    translator = flags.load_translator(args, args.models)
    if is_chat_input(flags.input_files(args), translator.takes_chats):
        return _score_chats(translator, args)
    target_files = [args.target] if args.target else []
    has_targets = target_files or flags.input_files(args).holds_targets(translator.sources)
    if not has_targets and not translator.is_language_model:
        raise InputError("give the translations with --target, or as the last of --columns")
    first_line = 1
    with WarningCounter() as warnings, results(args.output, args) as write:
        for block in flags.read_input(args, translator, target_files):
            *sources, targets = block.sides
            rows = list(zip(*sources, strict=True))
            scored = translator.score(
                rows,
                targets,
                tag=args.tag,
                batch_tokens=args.batch_tokens,
                first_line=first_line,
                warnings=warnings,
            )
            first_line += len(rows)
            write(_format(pair, args.json) for pair in scored)


def _score_chats(translator: "Translator", args: argparse.Namespace) -> None:
    from transformer.translation.chats import chat_blocks

    if args.target or args.tag:
        raise InputError("--target and --tag do not go with chats, which hold their replies")
    replier = translator.replier()
    with results(args.output, args) as write:
        for chats in chat_blocks(flags.input_files(args)):
            write(_format(chat, args.json) for chat in replier.score(chats, args.batch_tokens))


def _format(pair: "Translation", as_json: bool) -> str:
    if as_json:
        return to_json(
            {"text": pair.text, "logprob": pair.logprob, "tokens": pair.tokens, "mean": pair.score}
        )
    return f"{pair.logprob:.4f}\t{pair.tokens}\t{pair.score:.4f}"
