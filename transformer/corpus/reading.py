"""Reading a corpus in any format: which reader each file gets, and which sides it gives."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from ..errors import InputError
from ..log import log
from ..text.lines import normalize
from . import formats, structure
from .formats import TEXT, TSV, Format, Holds
from .formats.columns import listed, looks_like_header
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


@dataclass(frozen=True)
class _Part:
    file: TextFile
    format: Format
    is_named: bool  # whether the user named this format


def read_corpus(
    paths: Sequence[str], shape: Shape, options: ReadOptions, beside: Sequence[str] = ()
) -> Iterator[Rows]:
    """The sources and then the targets, as they are written; and last, a side from each `beside`.

    One file holds all sides. Of several, each holds one, unless `columns` takes more from a table.
    """
    check_stdin_once([*paths, *beside])
    if len(paths) > 1 and len(set(map(os.path.abspath, paths))) == 1 and os.path.isfile(paths[0]):
        # A bilingual file that is named for each side is read once, so that units stay paired.
        repeated = _choose(_open(paths[0], options), options, None)
        paths = paths[:1] if repeated.format.holds is Holds.LANGUAGES else paths
    # All are opened before any is read, as they may be pipes with one writer.
    files = [_open(path, options) for path in [*paths, *beside]]
    alone = shape if len(paths) == 1 else None
    parts = [_choose(file, options, alone) for file in files[: len(paths)]]
    requests = list(_requests(parts, shape, options))
    parts += [_Part(file, TEXT, False) for file in files[len(paths) :]]
    requests += [Request(0, 1)] * len(beside)

    readers = [_watched(part, ask, shape) for part, ask in zip(parts, requests, strict=True)]
    is_plain = all(part.format is TEXT and not part.is_named for part in parts)
    for index, rows in enumerate(side_by_side(files, readers)):
        if not index and is_plain and looks_like_header(first := [s[0] for s in rows.sides], []):
            log.warning(
                f"{files[0].name}, line 1 looks like a header ({listed(first)}), but is read as "
                "an example; if it is one, remove it from each file"
            )
        yield rows


def normalized(rows: Rows, sources: int, keep_no_break_spaces: bool = False) -> Rows:
    """No-break spaces can be kept in the targets only."""
    keep = keep_no_break_spaces
    sides = [
        [normalize(line, keep and index >= sources) for line in side]
        for index, side in enumerate(rows.sides)
    ]
    return Rows(sides, rows.lines)


def joined(blocks: Iterable[Rows]) -> Rows:
    held = list(blocks)
    lines = list(chain.from_iterable(rows.lines for rows in held))
    return Rows(collect(rows.sides for rows in held), lines)


def _open(path: str, options: ReadOptions) -> TextFile:
    name = choice_for(path, options.formats)[0]
    candidates = [*([formats.named(name)] if name else []), *formats.by_extension(path)]
    declares = any(each.declares_encoding for each in candidates)
    return TextFile(path, *choice_for(path, options.encodings), self_declared=declares)


def _choose(file: TextFile, options: ReadOptions, alone: Shape | None) -> _Part:
    """The format of a file, which is `alone` if it must give all sides of that shape.

    An extension is not enough: `train.po` may be Polish, and `train.json` a side to be learned.
    """
    name, is_exact = choice_for(file.path, options.formats)
    named = formats.named(name) if name else None
    if named and (is_exact or named is TEXT or (named.name == "parquet" and alone)):
        return _Part(file, named, True)
    candidates = formats.by_extension(file.path)
    needs_table = bool(options.columns or (alone and alone.sources + alone.targets > 1))
    for each in candidates:
        if (needs_table or each.name != "jsonl") and each.is_evident(file):
            return _Part(file, each, False)
    if named and (alone or (named.start and named.is_evident(file))):
        return _Part(file, named, True)
    tables = [each for each in candidates if not each.start]
    if not needs_table or not (alone or tables):
        return _Part(file, TEXT, False)
    has_tabs = bool(candidates) and "\t" in file.head.lstrip("\r\n").partition("\n")[0]
    if has_tabs or not candidates:
        return _Part(file, TSV, False)
    if len(candidates) > 1:
        raise InputError(
            f"{file.name} is XML, but not TMX, XLIFF or a WMT test set; convert it to one of those"
        )
    return _Part(file, candidates[0], False)


def _requests(parts: Sequence[_Part], shape: Shape, options: ReadOptions) -> Iterator[Request]:
    holders = [part.file.name for part in parts if part.format.holds is not Holds.ONE_SIDE]
    if shape.among_others and len(holders) > 1:
        raise InputError(
            f"{holders[0]} and {holders[1]} each hold whole pairs, so they are not two sides; "
            "repeat --train, --dev or --test for each"
        )
    names = " + ".join(part.file.name for part in parts)
    if options.columns and not holders and not shape.among_others:
        raise InputError(
            f"--columns chooses from a table, but none is known among {names}; "
            "leave it out, or name the table with --format FILE=csv"
        )
    sides, needed = 0, shape.sources + shape.targets
    for part, columns in zip(parts, _deal(parts, options.columns), strict=True):
        count = len(columns) or (needed if len(parts) == 1 else 1)
        if part.format.holds is Holds.ONE_SIDE and count > 1:
            raise InputError(
                f"{part.file.name} holds one side only; give one file for each side, "
                "or name the --format of a table"
            )
        sources = min(count, max(shape.sources - sides, 0))
        sides += count
        yield Request(
            sources,
            count - sources,
            columns,
            options.source_lang,
            options.target_lang,
            shape.all_references,
            part.is_named,
        )
    if sides < needed or (sides > needed and not shape.all_references):
        raise InputError(
            f"{names} gives {sides} side(s), but "
            f"{shape.sources} source(s){' and a target' * shape.targets} are needed; "
            "give one file for each, or as many --columns"
        )


def _deal(parts: Sequence[_Part], columns: Sequence[Column]) -> list[Sequence[Column]]:
    """Each table gets the next column, and the last table all that are left."""
    dealt: list[Sequence[Column]] = [()] * len(parts)
    tables = [index for index, part in enumerate(parts) if part.format.holds is Holds.COLUMNS]
    if not columns:
        return dealt
    if len(parts) == 1:
        return [() if parts[0].format.holds is Holds.ONE_SIDE else columns]
    if len(tables) > len(columns):
        raise InputError(f"there are {len(tables)} tables, so --columns needs a column for each")
    for place, index in enumerate(tables):
        dealt[index] = columns[place : None if index == tables[-1] else place + 1]
    return dealt


def _watched(part: _Part, request: Request, shape: Shape) -> Iterator[Rows]:
    expected = [structure.PIECES[mark] for mark in shape.expected_marks]
    signs = [sign for sign in structure.IN_ANY_TEXT if sign not in expected]
    if not part.is_named and part.format is TEXT:
        signs += structure.IN_PLAIN_TEXT
        if formats.by_extension(part.file.path) == [formats.FORMATS["csv"]]:
            signs.append(structure.SEPARATORS)
    elif not part.is_named and part.format is TSV:
        signs.append(structure.QUOTES)
    watches: list[structure.StructureWatch] = []
    for rows in part.format.read(part.file, request):
        for index, side in enumerate(rows.sides):
            if index == len(watches):
                name = part.file.name + (f", side {index + 1}" if len(rows.sides) > 1 else "")
                watches.append(structure.StructureWatch(name, signs))
            watches[index].add(side, rows.lines)
        yield rows
    for watch in watches:
        watch.finish()
