"""Reads a corpus in any format: chooses each file's reader, and the sides that it gives."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from ..errors import InputError
from ..log import log
from . import formats, structure, unsupported
from .formats import TEXT, TSV, Format, Holds
from .formats.columns import listed, looks_like_header
from .formats.languages import columns_by_header
from .formats.rows import Request, Rows
from .options import Column, ReadOptions, choice_for
from .parallel import check_stdin_once, collect, side_by_side
from .streams import TextFile


@dataclass(frozen=True)
class Shape:
    """What a command needs of a corpus."""

    sources: int
    targets: int  # 0 or 1
    all_references: bool = False  # whether further targets are welcome
    expected_marks: Collection[str] = ()  # of subword pieces, which then need no warning
    among_others: bool = False  # as in `prepare`, where `columns` may be meant for another corpus
    header_warnings: bool = True  # off for a caller that deals with an unnamed header itself
    answer_lists: bool = True  # off where a list would be several labels, not several references


@dataclass(frozen=True)
class _Input:
    """An open file and its format."""

    file: TextFile
    format: Format
    is_named: bool = False  # whether the user named this format

    @property
    def is_plain_by_default(self) -> bool:
        return self.format is TEXT and not self.is_named


def read_corpus(
    paths: Sequence[str], shape: Shape, options: ReadOptions, beside: Sequence[str] = ()
) -> Iterator[Rows]:
    """Yield blocks with the sources and then the targets, as they are written.

    Args:
        paths: One file with all sides, or several. Of those, each holds one side, unless
            `options.columns` takes more from a table.
        shape: Which sides are needed.
        options: How the user says that the files are to be read.
        beside: Plain text files that are parallel to the corpus. Each adds a last side.
    """
    check_stdin_once([*paths, *beside])
    if _repeats_bilingual_file(paths, options):
        paths = paths[:1]  # read once, its units stay paired
    # All are opened before any is read, as they may be pipes with one writer.
    files = [open_file(path, options) for path in [*paths, *beside]]
    needed_alone = shape if len(paths) == 1 else None
    inputs = [_choose_format(file, options, needed_alone) for file in files[: len(paths)]]
    requests = _make_requests(inputs, shape, options)
    for file in files[len(paths) :]:
        inputs.append(_Input(file, TEXT))
        requests.append(Request(sources=0, targets=1))

    readers = [
        _read_watched(source, request, shape, is_alone=len(paths) == 1 and shape.sources > 0)
        for source, request in zip(inputs, requests, strict=True)
    ]
    is_plain = all(source.is_plain_by_default for source in inputs)
    for index, rows in enumerate(side_by_side(files, readers)):
        if index == 0 and is_plain and shape.header_warnings:
            _warn_of_header(files[0], rows)
        yield rows


def joined(blocks: Iterable[Rows]) -> Rows:
    """Join blocks into one."""
    all_blocks = list(blocks)
    lines = list(chain.from_iterable(rows.lines for rows in all_blocks))
    return Rows(collect(rows.sides for rows in all_blocks), lines)


def open_file(path: str, options: ReadOptions) -> TextFile:
    """Open a file with the encoding that `options` give it, or that its format lets it declare."""
    candidates = formats.by_extension(path)
    if name := choice_for(path, options.formats).name:
        candidates.append(formats.named(name))
    self_declared = any(candidate.declares_encoding for candidate in candidates)
    return TextFile(path, *choice_for(path, options.encodings), self_declared=self_declared)


def _repeats_bilingual_file(paths: Sequence[str], options: ReadOptions) -> bool:
    """Tell whether one file with several languages is named for every side."""
    if len(paths) == 1 or len(set(map(os.path.abspath, paths))) > 1:
        return False
    if not os.path.isfile(paths[0]):
        return False
    source = _choose_format(open_file(paths[0], options), options, needed_alone=None)
    return source.format.holds is Holds.LANGUAGES


def _choose_format(file: TextFile, options: ReadOptions, needed_alone: Shape | None) -> _Input:
    """Choose a file's format. `needed_alone` is what it must give, if it is the only file.

    An extension is not enough: `train.po` may be Polish, and `train.json` a side to be learned.
    """
    choice = choice_for(file.path, options.formats)
    named = formats.named(choice.name) if choice.name else None
    is_alone = needed_alone is not None
    if named and (choice.is_exact or named is TEXT or (named.name == "parquet" and is_alone)):
        return _Input(file, named, is_named=True)

    candidates = formats.by_extension(file.path)
    sides_needed = needed_alone.sources + needed_alone.targets if needed_alone else 1
    needs_table = bool(options.columns) or sides_needed > 1
    for candidate in candidates:
        if (needs_table or candidate.name != "jsonl") and candidate.is_evident(file):
            return _Input(file, candidate)
    if named and (is_alone or (named.start and named.is_evident(file))):
        return _Input(file, named, is_named=True)

    is_named_like_table = any(candidate.start is None for candidate in candidates)
    if not needs_table or not (is_alone or is_named_like_table):
        return _Input(file, TEXT)
    if not candidates or "\t" in file.head.lstrip("\r\n").partition("\n")[0]:
        return _Input(file, TSV)
    if len(candidates) > 1:
        unsupported.refuse(file, file.head.split("\n"), is_alone)
        raise InputError(
            f"{file.name} is XML, but not TMX, XLIFF or a WMT test set; convert it to one of those"
        )
    return _Input(file, candidates[0])


def _make_requests(inputs: Sequence[_Input], shape: Shape, options: ReadOptions) -> list[Request]:
    """Decide which sides each file gives, and check that together they make up `shape`."""
    names = " + ".join(source.file.name for source in inputs)
    tables = [source.file.name for source in inputs if source.format.holds is not Holds.ONE_SIDE]
    if shape.among_others and len(tables) > 1:
        raise InputError(
            f"{tables[0]} and {tables[1]} each hold whole pairs, so they are not two sides; "
            "repeat --train, --dev or --test for each"
        )
    if options.columns and not tables and not shape.among_others:
        raise InputError(
            f"--columns chooses from a table, but none is known among {names}; "
            "leave it out, or name the table with --format FILE=csv"
        )

    sides_needed = shape.sources + shape.targets
    default_sides = sides_needed if len(inputs) == 1 else 1
    sides_given = 0
    requests = []
    for source, columns in zip(inputs, _assign_columns(inputs, options.columns), strict=True):
        sides = len(columns) or default_sides
        if source.format.holds is Holds.ONE_SIDE and sides > 1:
            raise InputError(
                f"{source.file.name} holds one side only; give one file for each side, "
                "or name the --format of a table"
            )
        sources = min(sides, max(shape.sources - sides_given, 0))
        sides_given += sides
        request = Request(
            sources=sources,
            targets=sides - sources,
            columns=columns,
            source_lang=options.source_lang,
            target_lang=options.target_lang,
            all_references=shape.all_references,
            format_named=source.is_named,
            header_warnings=shape.header_warnings,
            answer_lists=shape.answer_lists,
        )
        if not columns and _may_look_for_header(source, shape):
            request = replace(request, columns=columns_by_header(source.file, request))
        requests.append(request)
    if sides_given < sides_needed or (sides_given > sides_needed and not shape.all_references):
        and_target = " and a target" if shape.targets else ""
        raise InputError(
            f"{names} gives {sides_given} side(s), but {shape.sources} source(s){and_target} are "
            "needed; give one file for each, or as many --columns"
        )
    return requests


def _may_look_for_header(source: _Input, shape: Shape) -> bool:
    """Looking ahead in a pipe would hold back the answers that are due line by line."""
    may_wait = shape.among_others or os.path.isfile(source.file.path)
    return source.format.name in ("tsv", "csv") and shape.sources < 2 and may_wait


def _assign_columns(inputs: Sequence[_Input], columns: Sequence[Column]) -> list[Sequence[Column]]:
    """Give each table the next of `columns`, and the last table all that are left."""
    assigned: list[Sequence[Column]] = [()] * len(inputs)
    if not columns:
        return assigned
    if len(inputs) == 1:
        return assigned if inputs[0].format.holds is Holds.ONE_SIDE else [columns]
    tables = [index for index, source in enumerate(inputs) if source.format.holds is Holds.COLUMNS]
    if len(tables) > len(columns):
        raise InputError(f"there are {len(tables)} tables, so --columns needs a column for each")
    for position, index in enumerate(tables):
        is_last = index == tables[-1]
        assigned[index] = columns[position:] if is_last else [columns[position]]
    return assigned


def _read_watched(source: _Input, request: Request, shape: Shape, is_alone: bool) -> Iterator[Rows]:
    """Yield a file's blocks, and object to structure that is being read as text."""
    watches: list[structure.StructureWatch] = []
    for rows in source.format.read(source.file, request):
        if not watches and source.is_plain_by_default:
            unsupported.refuse(source.file, rows.sides[0], is_alone)
        for index, side in enumerate(rows.sides):
            if index == len(watches):
                name = source.file.name
                if len(rows.sides) > 1:
                    name += f", side {index + 1}"
                watches.append(structure.StructureWatch(name, _signs_to_watch(source, shape)))
            watches[index].add(side, rows.lines)
        yield rows
    for watch in watches:
        watch.finish()


def _signs_to_watch(source: _Input, shape: Shape) -> list[structure.Sign]:
    expected = [structure.PIECES[mark] for mark in shape.expected_marks]
    signs = [sign for sign in structure.IN_ANY_TEXT if sign not in expected]
    if source.is_plain_by_default:
        signs += structure.IN_PLAIN_TEXT
        if formats.extension_of(source.file.path) == ".csv":
            signs.append(structure.SEPARATORS)
    elif source.format is TSV and not source.is_named:
        signs.append(structure.QUOTES)
    elif source.format.holds is Holds.LANGUAGES:
        signs.append(structure.KEYS)
    return signs


def _warn_of_header(file: TextFile, rows: Rows) -> None:
    first_row = [side[0] for side in rows.sides]
    if looks_like_header(first_row, later=[]):
        log.warning(
            f"{file.name}, line 1 looks like a header ({listed(first_row)}), but is read as "
            "an example; if it is one, remove it from each file"
        )
