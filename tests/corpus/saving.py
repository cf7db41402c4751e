"""Writing pairs in each format, by other code than reads them."""

import csv
import io
import json
from xml.sax.saxutils import escape

import polib
import pyarrow
import pyarrow.parquet


def _table(pairs, **dialect):
    text = io.StringIO()
    rows = [(number, *pair) for number, pair in enumerate(pairs)]
    csv.writer(text, **dialect).writerows([("id", "EN", "de"), *rows])
    return text.getvalue()


def _json_lines(records, **options):
    return "".join(json.dumps(record, **options) + "\n" for record in records)


def _units(pattern, pairs):
    return "".join(pattern.format(n, *map(escape, pair)) + "\n" for n, pair in enumerate(pairs, 1))


def _segments(pairs, side):
    return _units(f'<seg id="{{0}}">{{{side}}}</seg>', pairs)


def _nested(pairs):
    return [{"id": 1, "translation": {"de": target, "en": source}} for source, target in pairs]


def _parquet(pairs):
    data = io.BytesIO()
    table = pyarrow.Table.from_pylist(_nested(pairs))
    pyarrow.parquet.write_table(table, data, write_page_checksum=True)
    return data.getvalue()


def _po(pairs):
    catalogue = polib.POFile(wrapwidth=30)
    catalogue.metadata = {"Language": "de_DE"}
    catalogue.extend(polib.POEntry(msgid=source, msgstr=target) for source, target in pairs)
    return str(catalogue)


def tmx(units):
    start = '<?xml version="1.0"?>\n<!DOCTYPE tmx SYSTEM "tmx14.dtd">\n<tmx><header/><body>\n'
    return f"{start}{units}</body></tmx>\n"


def xliff1(units):
    return (
        '<xliff version="1.2" xmlns="urn:oasis:names:tc:xliff:document:1.2">\n'
        f'<file source-language="en-US" target-language="de"><body>\n{units}</body></file></xliff>'
    )


def xliff2(units):
    return f'<xliff version="2.0" srcLang="en" trgLang="de"><file>\n{units}</file></xliff>'


TMX_UNIT = (
    '<tu><tuv xml:lang="DE-AT"><seg>{2}</seg></tuv><tuv xml:lang="en"><seg>{1}</seg></tuv></tu>'
)
PAIR = "<source>{1}</source><target>{2}</target>"
WRITERS = {
    "a.csv": _table,
    "semicolons.csv": lambda pairs: "\ufeff" + _table(pairs, delimiter=";"),
    "quoted.tsv": lambda pairs: _table(pairs, delimiter="\t", quoting=csv.QUOTE_ALL),
    "flat.jsonl": lambda pairs: _json_lines({"en": a, "de": b} for a, b in pairs),
    "nested.jsonl": lambda pairs: _json_lines(_nested(pairs), ensure_ascii=False),
    "a.parquet": _parquet,
    "a.tmx": lambda pairs: tmx(_units(TMX_UNIT, pairs)),
    "one.xlf": lambda pairs: xliff1(_units(f'<trans-unit id="{{0}}">{PAIR}</trans-unit>', pairs)),
    "two.xliff": lambda pairs: xliff2(_units(f"<unit><segment>{PAIR}</segment></unit>", pairs)),
    "a.po": _po,
    "wmt.xml": lambda pairs: (
        f'<dataset><doc id="d"><src lang="en"><p>\n{_segments(pairs, 1)}</p></src>\n'
        f'<ref lang="de"><p>\n{_segments(pairs, 2)}</p></ref></doc></dataset>'
    ),
    "en.sgm de.sgm": lambda pairs: [
        f'<srcset><doc docid="d">\n{_segments(pairs, side)}</doc></srcset>\n' for side in (1, 2)
    ],
    "en.xml de.xml": lambda pairs: [
        f"<mteval><refset><title>A</title>\n{_segments(pairs, side)}</refset></mteval>\n"
        for side in (1, 2)
    ],
}


def save(folder, kind, pairs):
    """Write the file or files that `kind` names, and return their paths."""
    contents = WRITERS[kind](pairs)
    paths = [folder / name for name in kind.split()]
    for path, content in zip(paths, contents if len(paths) > 1 else [contents], strict=True):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return paths


def flags_for(kind):
    is_table = kind.endswith(("csv", "tsv", "jsonl", "parquet"))
    return ["--columns", "en,de"] if is_table else ["--source-lang", "en", "--target-lang", "de"]
