"""Writing a model in another toolkit's format, and telling its user what remains to be done."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError
from ..model.file import Model, load_model
from ..vocabulary.base import Vocabularies
from .ctranslate2 import export_ctranslate2
from .huggingface.export import export_adapter, export_huggingface
from .huggingface.prompts import PromptVocabulary

LISTED_TAGS = 10


def export(
    name: str | os.PathLike[str],
    format: str,
    out: Path,
    int8: bool = False,
    shortlist: Path | None = None,
    check: Path | None = None,
) -> list[str]:
    """Export a model, and return notes on how to use the result.

    Args:
        name: A model file, a run or `hf:NAME`.
        format: "ctranslate2", "huggingface", or "adapter" for PEFT.
        out: A new or empty folder.
        int8: Whether to quantize the weights. This and the following are for CTranslate2 only.
        shortlist: The data set to learn a shortlist from, if any.
        check: The data set whose dev lines test the export; by default, that of `shortlist`.
    """
    for flag, value in (("--int8", int8), ("--shortlist", shortlist), ("--check", check)):
        if value and format != "ctranslate2":
            raise InputError(f"{flag} goes with --format ctranslate2")
    model = load_model(name)
    if format == "ctranslate2":
        report = export_ctranslate2(model, out, int8, shortlist, check)
        usage = "give it to translate, evaluate, score or serve, as a model"
        notes = [
            f"without h5nmt, {note}" for note in _text_before_sources(model.network.vocabularies)
        ]
        return [*report, f"wrote {out}; {usage}", *notes, *_rules_left_out(model)]
    if format == "adapter":
        base = export_adapter(model, out)
        usage = f"give it to PeftModel.from_pretrained, with {base}"
    else:
        export_huggingface(model, out)
        usage = "generate finds the decoding settings in its generation_config.json"
        if model.info.labelling:
            usage = "its config has the labels"
    return [f"wrote {out}; {usage}", *_left_to_the_user(model)]


def _left_to_the_user(model: Model) -> Iterator[str]:
    """Yield what h5nmt does around this model, and another toolkit will not."""
    if model.info.labelling:
        yield "unlike 'h5nmt predict', the export neither normalises text nor cuts it into windows"
        return
    vocabularies = model.network.vocabularies
    if isinstance(vocabularies.target, PromptVocabulary):
        form = "{}".join(vocabularies.target.form)
        yield f"give the exported model its sources in the form {form!r}"
    yield from _text_before_sources(vocabularies)
    yield from _rules_left_out(model)
    yield "unlike h5nmt, the export neither normalises text, protects it, nor splits lines"


def _text_before_sources(vocabularies: Vocabularies) -> Iterator[str]:
    """Yield what goes before each source, in that order."""
    language_tags = {target: tag for _, target, tag in vocabularies.directions if tag}
    for target, tag in list(language_tags.items())[:LISTED_TAGS]:
        yield f"put {tag} and a space at the very start of a source to get {target}"
    if prefix := vocabularies.source_prefix:
        yield f"put {prefix!r} before each source that you give to the exported model"
    if tags := [tag for tag in vocabularies.tags or () if tag]:
        listed = ", ".join(tags[:LISTED_TAGS])
        yield f"put any tag ({listed}) and a space before each source yourself"


def _rules_left_out(model: Model) -> Iterator[str]:
    if rules := model.info.decode.rules:
        yield f"the exported model does not apply decode.rules ({', '.join(rules)})"
