"""Evaluating systems that write text."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from ...corpus.formats.rows import Rows
from ...corpus.reading import Shape, joined, read_corpus
from ...errors import InputError
from ...evaluation.metrics import DEFAULT_METRICS
from ...evaluation.scorer import Scorer
from ...evaluation.tokenizers import DEFAULT_TOKENIZER, bleu_problem, tokenizer_for
from ...log import WarningCounter, log
from ...registry import HUB_PREFIX
from ...text.lines import normalize
from ...text.whitespace import on_one_line
from ...translation.chats import NumberedChat, chat_blocks, is_chat_input
from ...translation.inputs import InputFiles
from ...translation.model_options import ModelOptions
from .job import DEVICE_OPTIONS, READING_OPTIONS, Job, System
from .reading import TextTestSet, chat_rows, read_test_set

if TYPE_CHECKING:
    from ...translation.translator import Translator

SCORING_OPTIONS = ("tokenize", "merge_references")
NO_REFERENCES = "give the references with --ref, or as the last of --columns"


@dataclass(frozen=True)
class _LoadedModel:
    translator: "Translator"
    tag: str  # to put before each of its sources


def evaluate_files(job: Job) -> dict[str, Any]:
    """Score files of translations."""
    job.allow_only([*READING_OPTIONS, *DEVICE_OPTIONS, *SCORING_OPTIONS], "files of translations")
    tokenize = _tokenizer(job, DEFAULT_TOKENIZER)
    scorer = Scorer.for_text(tokenize, job.metrics or DEFAULT_METRICS)
    options = job.model_options
    paths = [*options.input, *job.references]
    files = options.input_files([*job.references, *job.output_files])
    read: Callable[[Sequence[str]], Iterable[Rows]]
    if is_chat_input(files, takes_chats=False):
        sources = 1
        read = partial(chat_rows, job, _all_chats(files))
    else:
        sources = _count_sources(job)
        options.reading.check_files([*paths, *job.output_files])
        read = partial(read_corpus, paths, Shape(sources, 1, all_references=True), options.reading)
    test_set = read_test_set(job, read, sources, lambda lines: list(map(normalize, lines)))
    _warn_of_misleading_bleu(scorer, tokenize, test_set)
    return job.report(
        scorer, [test_set.outputs[path] for path in job.output_files], test_set.examples
    )


def evaluate_models(job: Job) -> dict[str, Any]:
    """Translate a test set with each model, and score the results beside any files."""
    if "unanswerable" in job.options:
        raise InputError(f"--unanswerable is for extraction, but {job.models[0].name} writes text")
    loaded = _load_models(job)
    translators = [model.translator for model in loaded.values()]
    first = translators[0]
    if any(translator.is_language_model for translator in translators):
        return _evaluate_language_model(job, first)

    tokenize = _tokenizer(job, first.bleu_tokenizer)
    scorer = Scorer.for_text(tokenize, job.metrics or DEFAULT_METRICS)
    search_options = _search_options(job)
    widest = max(translators, key=lambda translator: translator.sources)
    glossary = job.options.get("glossary")
    files = job.model_options.input_files(
        [*job.output_files, *([glossary] if isinstance(glossary, str) else [])]
    )
    chats = None
    if is_chat_input(files, first.takes_chats):
        chats = _all_chats(files)
        test_set = read_test_set(job, partial(chat_rows, job, chats), 1, first.detokenize)
    elif job.references or files.holds_targets(widest.sources):
        read = partial(files.read, widest, job.references, all_references=True)
        test_set = read_test_set(job, read, widest.sources, first.detokenize)
    else:
        raise InputError(NO_REFERENCES)
    _warn_of_misleading_bleu(scorer, tokenize, test_set)

    outputs = []
    with job.open_output() as write:
        for system in job.systems:
            if system.is_model and chats:
                outputs.append(_reply(loaded[system], chats, search_options))
            elif system.is_model:
                outputs.append(_translate(job, loaded[system], test_set.inputs, search_options))
            else:
                outputs.append(test_set.outputs[system.name])
        write(map(on_one_line, outputs[0]))
    if job.output_files:
        outputs = [list(map(on_one_line, lines)) for lines in outputs]
    return job.report(scorer, outputs, test_set.examples)


def _all_chats(files: InputFiles) -> list[NumberedChat]:
    return [chat for block in chat_blocks(files) for chat in block]


def _load_models(job: Job) -> dict[System, _LoadedModel]:
    """Load each model, and give it those of the options that are meant for it.

    A prefix or a prompt is for the hub's models, which record none. A tag is for the models that
    were trained with it, and further entries are for those with a memory. What suits no model goes
    to the first.
    """
    options = job.model_options
    first = job.models[0]
    from_hub = [system for system in job.models if system.names[0].startswith(HUB_PREFIX)]
    as_recorded = replace(options, source_prefix=None, prompt=None)
    translators = {
        system: (options if system in (from_hub or [first]) else as_recorded).load(system.names)
        for system in job.models
    }
    with_memory = [translator for translator in translators.values() if translator.memory_lookup]
    for translator in with_memory or [translators[first]]:
        options.extend_memory(translator)

    tag = job.options.get("tag", "")
    tagged = [system for system in job.models if tag in (translators[system].tags or ())]
    return {
        system: _LoadedModel(translator, tag if system in (tagged or [first]) else "")
        for system, translator in translators.items()
    }


def _search_options(job: Job) -> dict[str, Any]:
    """Collect the options for `Translator.search` that hold for all models."""
    from ...translation.glossary import Glossary

    others = {field.name for field in fields(ModelOptions)} | {*SCORING_OPTIONS, "tag"}
    options = {name: value for name, value in job.options.items() if name not in others}
    if isinstance(options.get("glossary"), str):
        options["glossary"] = Glossary.read(options["glossary"], job.model_options.reading)
    return options


def _translate(
    job: Job, model: _LoadedModel, inputs: Sequence[tuple[str, ...]], options: dict[str, Any]
) -> list[str]:
    translator = model.translator
    rows = [row[: translator.sources] for row in inputs]
    best = [results[0] for results in translator.search(rows, tag=model.tag, **options)]
    truncated = [line for line, translation in enumerate(best, 1) if translation.truncated]
    if truncated and "max_length" in job.options:
        log.warning(
            f"{len(truncated):,} translation(s) stop at --max-length (the first is line "
            f"{truncated[0]:,}), which lowers the scores"
        )
    return [translation.text for translation in best]


def _reply(
    model: _LoadedModel, chats: Sequence[NumberedChat], options: dict[str, Any]
) -> list[str]:
    with WarningCounter() as warnings:
        results = model.translator.replier().search(chats, warnings, tag=model.tag, **options)
    return [replies[0].text for replies in results]


def _evaluate_language_model(job: Job, translator: "Translator") -> dict[str, Any]:
    """Measure a language model's perplexity."""
    if job.comparison != "none" or job.output:
        raise InputError(
            "a language model is scored alone, by its perplexity; "
            "leave out --output, --systems and any baseline"
        )
    job.allow_only([*READING_OPTIONS, *DEVICE_OPTIONS, "source_prefix"], "a language model")
    if list(job.metrics) not in ([], ["perplexity"]):
        raise InputError("a language model has no references; its metric is perplexity")
    files = job.model_options.input_files()
    rows = joined(files.read(translator, job.references))
    lines = [line for line in rows.sides[-1] if line.strip()] if rows else []
    if not lines:
        raise InputError(f"{(job.references or files.paths)[0]} has no lines to score")
    scored = translator.score(lines, lines, batch_tokens=job.options.get("batch_tokens"))
    tokens = sum(line.tokens for line in scored)
    loss = -sum(line.logprob for line in scored) / tokens
    return {"perplexity": math.exp(loss), "loss": loss, "tokens": tokens, "signatures": {}}


def _count_sources(job: Job) -> int:
    """Work out how many of the sides are sources, where no model says so."""
    files = job.model_options.input_files()
    columns = len(files.reading.columns)
    if "merge_references" in job.options and not files.paths:
        raise InputError("--merge-references goes by the sources; give them with -i")
    if job.references:
        if files.paths and columns > len(files.paths):
            raise InputError(
                "without a model it is not known which of --columns are sources; leave out -i"
            )
        return len(files.paths)
    sources = max(1, columns - 1)
    if not files.holds_targets(sources):
        raise InputError(NO_REFERENCES)
    if sources > 1:
        log.info(
            "the last of --columns is taken as the reference, and the others as sources; "
            "for several references, give the table to --ref with their columns"
        )
    return sources


def _tokenizer(job: Job, default: str) -> str:
    """Choose BLEU's tokenizer: the one that is named, or that of the language that is named."""
    if "tokenize" in job.options:
        return job.options["tokenize"]
    if "target_lang" in job.options:
        return tokenizer_for(job.options["target_lang"])
    return default


def _warn_of_misleading_bleu(scorer: Scorer, tokenize: str, test_set: TextTestSet) -> None:
    references = [row[0] for row in test_set.examples.references]
    problem = bleu_problem(tokenize, references)
    if problem and "bleu" in scorer.metrics:
        log.warning(problem)
