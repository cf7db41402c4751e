"""Translates a file into another: line by line, as an HTML page, or by filling in a catalogue."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from ...corpus import formats
from ...corpus.named import PathName
from ...corpus.options import ReadOptions, choice_for
from ...corpus.reading import open_file
from ...corpus.streams import TextFile
from ...errors import InputError
from ...log import WarningCounter, log, progress_bar
from ...storage.outputs import WriteLines, open_output
from ...text.whitespace import on_one_line
from ..chats import chat_blocks, is_chat_input, refuse_piped_chats
from ..inputs import InputFiles
from ..results import Translation
from . import drafts
from .base import Filled, Job
from .messages import SourceText
from .po.filling import fill as fill_po
from .xliff.filling import fill as fill_xliff

if TYPE_CHECKING:
    from ..translator import Translator

CATALOGUE_FORMATS = {"po": fill_po, "xliff": fill_xliff}
PAGE_EXTENSIONS = (".html", ".htm", ".xhtml")
BLOCK_TEXTS = 2_000

LineFormat = Callable[[list[Translation]], str]


def plain_line(translations: list[Translation]) -> str:
    """Put the translations of one input on one line, with tabs between them."""
    texts = [on_one_line(translation.text) for translation in translations]
    return "\t".join(filter(None, texts))


def translate_file(
    translator: "Translator",
    source: PathName | Sequence[PathName] | InputFiles,
    out: PathName,
    *,
    reading: ReadOptions | None = None,
    prefix: str | None = None,
    prefix_file: PathName | None = None,
    line_format: LineFormat | None = None,
    other_inputs: Sequence[str] = (),
    **options: Any,
) -> int:
    """Translate `source` into `out`, and return how many lines or messages were translated.

    If `source` is a catalogue and `out` is named like one, what is empty in it is filled in.
    An HTML page stays one. Otherwise `out` gets a line for each example.
    A file appears only once it is complete.

    Args:
        translator: The model.
        source: A file in any format that `prepare` reads, or one for each source of the model.
        out: A file, or "-" for standard output.
        reading: The columns, formats and encodings of `source`.
        prefix: Starts every translation.
        prefix_file: Has a prefix for each line.
        line_format: Makes an output line of the translations of one input; see `plain_line`.
        other_inputs: Further files and models that `out` may not replace.
        options: As for `Translator.search`.
    """
    if not isinstance(source, InputFiles):
        paths = [source] if isinstance(source, str | os.PathLike) else source
        source = InputFiles([os.fspath(path) for path in paths], reading or ReadOptions())
    out = os.fspath(out)
    prefix_files = [os.fspath(prefix_file)] if prefix_file else []
    inputs = [*source.paths, *prefix_files, *other_inputs]
    if isinstance(options.get("glossary"), str | os.PathLike):
        inputs.append(os.fspath(options["glossary"]))

    options_for_lines = {
        "--json": line_format,
        "--nbest": options.get("nbest"),
        "--detail": options.get("detail"),
        "--prefix": prefix,
        "--prefix-file": prefix_file,
        "--columns": source.reading.columns and not source.shares_columns,
    }
    if _is_page(source) and translator.sources == 1 and not translator.is_language_model:
        _refuse_flags(options_for_lines, "an HTML page; --format text reads it as lines")
        _refuse_to_replace_catalogue(out)
        return _translate_page(translator, source, out, inputs, options)

    is_chats = is_chat_input(source, translator.takes_chats)
    catalogue_format = None if is_chats else _catalogue_format(source, out)
    if catalogue_format is None:
        _refuse_to_replace_catalogue(out)
        with open_output(out, inputs) as write:
            if is_chats:
                blocks = _reply(translator, source, options | {"prefix": prefix or prefix_file})
            else:
                blocks = _translate_lines(translator, source, prefix or "", prefix_files, options)
            return _write_lines(blocks, write, line_format or plain_line, out)

    options_for_lines["--no-protect"] = options.get("protect") is False
    _refuse_flags(options_for_lines, f"filling in {out}")
    if translator.sources > 1 or len(source.paths) > 1 or translator.is_language_model:
        raise InputError(f"to fill in {out}, give one file and a model with one source")
    with open_output(out, inputs) as write:
        filled = _fill(translator, catalogue_format, source, out, options)
        write([filled.text.removesuffix("\n")])
    if filled.kept:
        log.info(f"{filled.kept:,} reviewed translation(s) in {out} are kept")
    log.info(f"{filled.translated:,} message(s) are translated, and marked for review")
    return filled.translated


def _refuse_flags(flags: dict[str, Any], work: str) -> None:
    for flag, value in flags.items():
        if value:
            raise InputError(f"{flag} does not go with {work}")


def _is_page(source: InputFiles) -> bool:
    path, *others = source.paths
    is_named_so = formats.extension_of(path) in PAGE_EXTENSIONS
    return is_named_so and not others and not choice_for(path, source.reading.formats).name


def _translate_page(
    translator: "Translator",
    source: InputFiles,
    out: str,
    inputs: list[str],
    options: dict[str, Any],
) -> int:
    """Write an HTML page's translation, and return the number of its paragraphs and the like."""
    from .html_file import translate_page

    source.reading.check_files([*source.paths, *source.others])
    path = source.paths[0]
    file = TextFile(path, *choice_for(path, source.reading.encodings), self_declared=True)
    with open_output(out, inputs) as write:
        page = translate_page(file.read(), translator, **options)
        write([page.text.removesuffix("\n")])
    return page.translated


def _translate_lines(
    translator: "Translator",
    source: InputFiles,
    prefix: str,
    prefix_files: list[str],
    options: dict[str, Any],
) -> Iterator[list[list[Translation]]]:
    """Yield the results block by block, so that a pipe gets its answers as its lines arrive."""
    first_line = 1
    with WarningCounter() as warnings:
        # Refuse wrong options before waiting for input.
        translator.search([], warnings=warnings, **options)
        for block in source.read(translator, beside=prefix_files):
            rows = list(zip(*block.sides[: translator.sources], strict=True))
            is_plain = not (source.reading.formats or source.reading.columns)
            if first_line == 1 and is_plain and translator.takes_chats:
                refuse_piped_chats(rows[0][0])
            prefixes = block.sides[-1] if prefix_files else [prefix] * len(rows)
            yield translator.search(
                rows, prefixes=prefixes, first_line=first_line, warnings=warnings, **options
            )
            first_line += len(rows)


def _reply(
    translator: "Translator", source: InputFiles, options: dict[str, Any]
) -> Iterator[list[list[Translation]]]:
    """Yield the replies to a file of chats, block by block."""
    replier = translator.replier()
    with WarningCounter() as warnings:
        for chats in chat_blocks(source):
            yield replier.search(chats, warnings, **options)


def _write_lines(
    blocks: Iterator[list[list[Translation]]], write: WriteLines, line_format: LineFormat, out: str
) -> int:
    """Write a line for each result in `blocks`, and return their number."""
    count = 0
    with progress_bar("translating", " lines", shown=out != "-") as bar:
        for results in blocks:
            write(map(line_format, results))
            count += len(results)
            bar.update(len(results))
    return count


def _catalogue_format(source: InputFiles, out: str) -> str | None:
    """Return the format to fill in, if `out` is named like a catalogue and `source` is one."""
    path = source.paths[0]
    named = choice_for(path, source.reading.formats).name
    source_formats = [formats.named(named)] if named else formats.by_extension(path)
    possible = {candidate.name for candidate in source_formats} & set(CATALOGUE_FORMATS)
    out_formats = formats.by_extension(out)
    if not possible or not {candidate.name for candidate in out_formats} & set(CATALOGUE_FORMATS):
        return None
    (name,) = possible
    if formats.FORMATS[name] not in out_formats:
        raise InputError(f"{path} cannot become {out}; keep the file's format")
    if len(source_formats) > 1:  # .xml, which may be any of several formats
        if not os.path.isfile(path):
            return None
        if not formats.FORMATS[name].is_evident(open_file(path, source.reading)):
            return None
    if not out.lower().endswith(formats.extension_of(out)):
        raise InputError(f"{out} would not be compressed; leave out its last extension")
    return name


def _refuse_to_replace_catalogue(out: str) -> None:
    """Keep lines of text from replacing a catalogue, whose translations would be lost."""
    if not os.path.isfile(out):
        return
    names = [candidate.name for candidate in formats.by_extension(out)]
    is_catalogue = False
    for name in set(names) & set(CATALOGUE_FORMATS):
        with suppress(InputError):
            is_catalogue = formats.FORMATS[name].is_evident(TextFile(out, "latin-1", exact=True))
    if is_catalogue:
        raise InputError(
            f"{out} is a catalogue, and would be replaced by lines of text; "
            "give -i a catalogue of that format, or write the result to another file"
        )


def _fill(
    translator: "Translator",
    format_name: str,
    source: InputFiles,
    out: str,
    options: dict[str, Any],
) -> Filled:
    """Fill in a catalogue, and keep what has been reviewed in an `out` that exists already."""
    source.reading.check_files([*source.paths, *source.others])
    file = open_file(source.paths[0], source.reading)
    earlier = None
    if os.path.isfile(out) and os.path.getsize(out) > 0:
        earlier = TextFile(out, self_declared=True)
    source_lang, target_lang = translator.languages
    with WarningCounter(file.name, "message") as warnings:
        job = Job(
            file,
            translate=lambda texts: _translate_texts(translator, texts, options),
            warnings=warnings,
            source_lang=source_lang,
            target_lang=target_lang,
            earlier=earlier,
            earlier_drafts=drafts.recorded(earlier.read()) if earlier else None,
        )
        filled = CATALOGUE_FORMATS[format_name](job)
    if not filled.drafts and job.earlier_drafts is None:
        return filled
    text = drafts.with_record(filled.text, filled.drafts, is_po=format_name == "po")
    return filled._replace(text=text)


def _translate_texts(
    translator: "Translator", texts: Sequence[SourceText], options: dict[str, Any]
) -> list[str]:
    """Translate the texts of a catalogue. A broken placeholder would crash its program."""
    options = options | {"protect": True}
    translations: list[str] = []
    with (
        WarningCounter() as warnings,
        progress_bar("translating", " texts", total=len(texts)) as bar,
    ):
        for start in range(0, len(texts), BLOCK_TEXTS):
            block = texts[start : start + BLOCK_TEXTS]
            translations += translator.translate(
                [source.text for source in block],
                protected_spans=[source.codes for source in block],
                line_numbers=[source.line for source in block],
                warnings=warnings,
                **options,
            )
            bar.update(len(block))
    return translations
