"""Laws that hold for every format, and what is particular to each."""

import gzip
import json
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.corpus.saving import TMX_UNIT, WRITERS, save, tmx, xliff1, xliff2
from transformer import InputError
from transformer.corpus.options import ReadOptions
from transformer.corpus.reading import Shape, joined, read_corpus
from transformer.text.lines import normalize
from transformer.text.whitespace import Whitespace

xml_characters = st.characters(codec="utf-8", exclude_categories=["Cc", "Cn"])
texts = st.text(xml_characters | st.sampled_from("\"',;|\\<>&# ")).map(normalize).filter(bool)
PAIRS = [(f'Source {n}, "quoted" & <b>', f"Ziel {n}; größer") for n in range(8)]
BY_LANGUAGE = {"source_lang": "en", "target_lang": "de"}
BY_NAME = {"columns": ["en", "de"]}


def pairs_in(paths, shape=None, **options):
    found = read_corpus(list(map(str, paths)), shape or Shape(1, 1), ReadOptions(**options))
    return list(zip(*Whitespace().normalize_sides(joined(found).sides, 1), strict=True))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@pytest.fixture
def read(tmp_path):
    def run(name, content, shape=None, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return pairs_in([tmp_path / name], shape, **options)

    return run


@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=25)
@given(pairs=st.lists(st.tuples(texts, texts), min_size=1, max_size=5), chunk=st.integers(4, 200))
def test_pairs_come_back(folder, kind, pairs, chunk):
    with patch("transformer.corpus.streams.CHUNK_BYTES", chunk):
        assert (
            pairs_in(save(folder, kind, pairs), **BY_LANGUAGE if " " in kind else BY_NAME) == pairs
        )


@pytest.mark.parametrize("kind", WRITERS)
@settings(max_examples=40)
@given(
    place=st.integers(0, 10_000),
    damage=st.sampled_from(["cut", "drop", b'"', b"<", b"\n", b",", b"\xff", b"\0", b"{", b"\\"]),
)
def test_damage_gives_a_message_and_never_shifts_pairs(folder, kind, place, damage):
    paths = save(folder, kind, PAIRS)
    data = paths[-1].read_bytes()
    at = place % len(data)
    rest = {"cut": b"", "drop": data[at + 1 :]}.get(damage) if isinstance(damage, str) else None
    paths[-1].write_bytes(data[:at] + (damage + data[at:] if rest is None else rest))
    try:
        found = pairs_in(paths, **BY_LANGUAGE if " " in kind else BY_NAME)
    except InputError as error:
        assert paths[-1].name in str(error)
    else:  # a changed letter cannot be known, but it harms only its own pair
        assert len(set(found) - set(PAIRS)) <= 1
        assert damage == "cut" or len(set(found) & set(PAIRS)) >= len(PAIRS) - 1


@pytest.mark.parametrize(
    "content",
    [
        "Title\n\n En ,DE\n\na,b\n,\n",
        "sep=;\r\nde;en\r\nb;a\r\n;\r\n",
        "en|de|\na|b|\n",
        'en, de\n"a", "b"\n',
        "en\tde\na\tb\nen\tde\n",
    ],
)
def test_tables_as_people_save_them(read, content):
    for name in ("a.csv", "a.tsv", "A.CSV", "nameless"):
        assert read(name, content, **BY_NAME) == [("a", "b")]
    assert read("a.csv.gz", gzip.compress(content.encode("utf-16")), **BY_NAME) == [("a", "b")]


def test_quotes_in_tsv_are_text_unless_a_spreadsheet_wrote_them(read):
    assert read("a.tsv", 'en\tde\n"a" b\t"c"\n', **BY_NAME) == [('"a" b', '"c"')]
    assert read("a.tsv", 'en\tde\n"a ""b"""\tc\n', **BY_NAME) == [('a "b"', "c")]
    assert read("a.tsv", 'en\tde\na\t"b\nc"\n', **BY_NAME) == [("a", "b c")]
    assert read("a.tsv", '"a"\t"b"\n', formats=["csv"]) == [("a", "b")]


def test_json_fields(read):
    line = '{"Q": {"en": "a"}, "A": {"en": "b"}, "label": 1.50, "yes": true, "none": null}\n\n'
    shape, names = Shape(4, 1), ["q.en", "A.en", "label", "yes", "none"]
    assert read("a.json", line, shape, columns=names) == [("a", "b", "1.50", "true", "")]
    assert read("a.jsonl", '{"t": {"en": "a", "de": "b"}}', **BY_LANGUAGE) == [("a", "b")]


def test_inline_markup_stays(read):
    native = 'A <bpt i="1">&lt;b&gt;</bpt>b<ept i="1">&lt;/b&gt;</ept> <ph x="2"/>!'
    unit = tmx(TMX_UNIT.format(1, native, "<![CDATA[<i>c</i>]]>"))
    assert read("a.tmx", unit, **BY_NAME) == [('A <b>b</b> <ph x="2"/>!', "<i>c</i>")]
    tags = '<g id="1">a <x id="2"/></g> b'
    unit = f'<source>{tags}</source><target><mrk mtype="seg">{tags}</mrk></target>'
    other = "<alt-trans><source>no</source><target>nein</target></alt-trans>"
    assert read("a.xlf", xliff1(f"<trans-unit>{unit}{other}</trans-unit>")) == [(tags, tags)]
    assert read("a.sgm", "<seg id=1>A & <b>B</b> &amp;\nC</seg>", Shape(1, 0)) == [
        ("A & <b>B</b> & C",)
    ]


def test_languages_choose_the_sides(tmp_path):
    for kind in ("a.tmx", "one.xlf", "two.xliff", "a.po", "wmt.xml"):
        paths = save(tmp_path, kind, PAIRS)
        assert pairs_in(paths, source_lang="de", target_lang="EN") == [p[::-1] for p in PAIRS]
        assert pairs_in(paths, target_lang="deu_Latn", **BY_NAME) == PAIRS
        with pytest.raises(InputError, match=r"(?i)no finished unit in 'en' and 'fr'.*'de"):
            pairs_in(paths, source_lang="en", target_lang="fr")


def test_unfinished_units_are_counted_and_left_out(read, capsys):
    states = ['state="final"', 'state="initial"', 'translate="no"']
    units = [f"<segment {s}><source>a</source><target>b</target></segment>\n" for s in states]
    assert read("a.xlf", xliff2("".join(units))) == [("a", "b")]
    assert (
        "1 segment whose translation is marked as unfinished left out (the first is at line 3)"
        in (capsys.readouterr().err)
    )
    messages = (
        'msgid "a"\nmsgid_plural "as"\nmsgstr[0] "b"\nmsgstr[1] "bs"\n\n'
        '#, fuzzy\nmsgid "c"\nmsgstr "d"\n\nmsgid "e"\nmsgstr ""\n\n'
        'msgctxt "menu"\nmsgid "f"\nmsgstr "g\u2028"\n"h"\n# the end\n'
    )
    assert read("a.po", messages) == [("a", "b"), ("as", "bs"), ("f", "g h")]
    notes = capsys.readouterr().err
    assert "obsolete" not in notes
    assert "1 message marked as fuzzy left out (the first is at line 7)" in notes
    assert "1 message without a translation left out (the first is at line 10)" in notes
    assert read("a.po", messages, Shape(1, 0)) == [("a",), ("as",), ("c",), ("e",), ("f",)]


def test_wmt_references_go_by_id(read):
    content = (
        '<dataset><doc><src lang="en"><seg id="1">a</seg><seg id="2">b</seg></src>'
        '<ref lang="de"><seg id="2">B</seg><seg id="1">A</seg></ref>'
        '<ref lang="de"><seg id="2">BB</seg></ref><hyp lang="de"><seg id="1">no</seg></hyp></doc>'
        '<doc><src lang="en"><seg id="1">c</seg></src></doc></dataset>'
    )
    assert read("a.xml", content) == [("a", "A"), ("b", "B")]
    assert read("a.xml", content, Shape(1, 1, True)) == [("a", "A", ""), ("b", "B", "BB")]


def test_segments_in_another_order_are_refused(tmp_path):
    paths = save(tmp_path, "en.sgm de.sgm", PAIRS)
    paths[1].write_text(paths[1].read_text("utf-8").replace('id="2"', 'id="9"'), "utf-8")
    with pytest.raises(InputError, match="line 3: segment 9 stands where"):
        pairs_in(paths)


def test_a_declared_encoding_is_used(read):
    content = tmx(TMX_UNIT.format(1, "café", "Größe")).replace("?>", ' encoding="ISO-8859-1"?>')
    for encoding in ("latin-1", "utf-8", "utf-16"):  # editors leave the declaration as it is
        data = f"\n{content}".encode(encoding)
        for others in ([], ["koi8-r"]):
            assert read("a.tmx", data, encodings=others, **BY_NAME) == [("café", "Größe")]


def test_xml_reads_no_other_file_and_expands_no_entity(read, tmp_path):
    (tmp_path / "tmx14.dtd").write_text('<!ENTITY x "from the DTD">')
    body = tmx(TMX_UNIT.format(1, "&x;", "b"))
    for declared in ("", f'[<!ENTITY x SYSTEM "{tmp_path}/tmx14.dtd">]', '[<!ENTITY x "&y;&y;">]'):
        with pytest.raises(InputError, match="the entity 'x' is not expanded"):
            read("a.tmx", body.replace('.dtd">', f'.dtd" {declared}>'), **BY_NAME)


REFUSED = [
    ("a.csv", "english,de\na,b\n", "no header with .*'en'.*line 1 has 'english', 'de'"),
    ("a.csv", "en,de,en\na,b,c\n", "several columns are named 'en'"),
    ("a.csv", "en,de\na,b\na, too,b\n", "line 3: 3 field"),
    ("a.csv", 'en,de\n"a,b\nc,d\n', "line 2: not valid CSV"),
    ("a.jsonl", '{"en": "a", "de": "b"}\n\n{"en": "a"}', "line 3: there is no field 'de'"),
    ("a.jsonl", '{"en": ["a"], "de": "b"}', "'en' holds a list"),
    ("a.jsonl", '{"en": "a", "de": "\\ud800"}', "surrogate"),
    ("a.jsonl", '{"en": "a", "de": "\\u0000"}', "NUL"),
    ("a.jsonl", '{"a": {"en": "a"}, "b": {"en": "b"}}', "'a.en', 'b.en'"),
    ("a.jsonl", '{"en": ' + "[" * 100_000, "nested too deeply"),
    ("a.json", '[{"en": "a", "de": "b"},\n{"en": "a",\n "de": b}]', "line 3: not valid JSON"),
    ("a.json", '[{"en": "a", "de": "b"},\n{"en": "c", "de": "d"}', "line 2: .* ']' is missing"),
    ("a.json", '[{"en": "a", "de": "b"}]\n[{"en": "c", "de": "d"}]', "line 2: .* more follows"),
    ("a.json", '[\n["a", "b"]]', "line 2: not an object"),
    ("a.tmx", tmx("<tu>" + "<hi>" * 5000), "nested over"),
    ("a.tmx", tmx(TMX_UNIT.format(1, "a" * 1_100_000, "b")), "line 4: a text of over"),
    ("a.tmx", "<html/>", "not a <tmx>"),
    ("a.xml", "<html/>", "not TMX, XLIFF"),
    ("a.po", 'msgid "a"\nmsgstr "b"\n\nmsgid "c"\nmsgstr "cut of', "line 5: not valid"),
    ("a.po", 'msgid "a"\nmsgid "c"\nmsgstr "d"\n', "line 2: not valid"),
    ("a.parquet", "en,de\n", "not Parquet"),
]


@pytest.mark.parametrize(("name", "content", "message"), REFUSED, ids=range(len(REFUSED)))
def test_refusals_name_the_cause(read, name, content, message):
    with pytest.raises(InputError, match=message):
        read(name, content, **BY_NAME)


def test_a_json_array_is_read_like_json_lines(read):
    objects = [{"en": source, "de": target} for source, target in PAIRS]
    for indent in (None, 2):
        assert read("a.json", json.dumps(objects, indent=indent), **BY_NAME) == PAIRS


@pytest.mark.parametrize("nested", [False, True])
def test_a_list_of_answers_holds_references(read, nested):
    answers = {"Who?": ["Ann", "She"], "When?": ["Now"], "Why?": []}
    content = "\n".join(
        json.dumps({"q": question, "a": {"text": texts} if nested else texts})
        for question, texts in answers.items()
    )
    first = [("Who?", "Ann"), ("When?", "Now"), ("Why?", "")]
    assert read("a.jsonl", content, columns=["q", "a"]) == first
    every = read("a.jsonl", content, Shape(1, 1, all_references=True), columns=["q", "a"])
    assert every == [("Who?", "Ann", "She"), ("When?", "Now", ""), ("Why?", "", "")]
    with pytest.raises(InputError, match="holds a list"):
        read("a.jsonl", content, Shape(1, 1, answer_lists=False), columns=["q", "a"])


def test_an_extension_alone_does_not_make_a_format(tmp_path):
    lines = {
        "a.po": "Dzień dobry",
        "a.json": '{"a": 1}',
        "a.xml": "<a/>",
        "a.csv": "a, b",
        "a.gz": "c",
    }
    for name, line in lines.items():
        (tmp_path / name).write_text(line, "utf-8")
    paths = [tmp_path / name for name in lines]
    assert pairs_in(paths, Shape(4, 1)) == [tuple(lines.values())]
    (tmp_path / "a.csv").write_text('"a, b\tc\n')
    assert pairs_in([tmp_path / "a.csv"]) == [('"a, b', "c")]


def test_trados_segments_pair_up_one_by_one(read):
    def marks(*texts):
        return " ".join(f'<mrk mtype="seg" mid="{n}">{text}</mrk>' for n, text in enumerate(texts))

    unit = (
        f"<trans-unit><source>a b c d</source><seg-source>{marks(*'abcd')}</seg-source>"
        f"<target>{marks('A', '', 'C', 'D')}</target><sdl:seg-defs xmlns:sdl='s'>"
        '<sdl:seg id="2" conf="RejectedTranslation"/><sdl:seg id="3" conf="ApprovedSignOff"/>'
        "</sdl:seg-defs></trans-unit>"
    )
    assert read("a.sdlxliff", xliff1(unit)) == [("a", "A"), ("d", "D")]


@pytest.mark.parametrize(
    ("rule", "forms", "expected"),
    [
        ("4; plural=n<3 ? n : 3", ["none", "one", "two", "%d many"], ["one", "%d many"]),
        ("2; plural=n>1", ["one", "%d many"], ["one", "%d many"]),
        ("2; plural=n%10!=1", ["%d one", "%d many"], [None, "%d many"]),
        ("1; plural=0", ["%d any"], [None, "%d any"]),
    ],
)
def test_plural_forms_pair_up_by_their_rule(read, rule, forms, expected):
    catalogue = f'msgid ""\nmsgstr "Plural-Forms: nplurals={rule};\\n"\n\n'
    catalogue += 'msgid "One book"\nmsgid_plural "%d books"\n'
    catalogue += "".join(f'msgstr[{index}] "{form}"\n' for index, form in enumerate(forms))
    pairs = zip(["One book", "%d books"], expected, strict=True)
    assert read("a.po", catalogue) == [pair for pair in pairs if pair[1]]


def test_sources_that_look_like_keys_get_a_warning(tmp_path, capsys):
    pairs_in(save(tmp_path, "one.xlf", [("Pay now.", "Zahlen"), ("Open", "Auf")]))
    assert "keys" not in capsys.readouterr().err
    pairs_in(save(tmp_path, "one.xlf", [("cart.pay_now", "Zahlen"), ("menu.open", "Auf")]))
    assert "side 1: 2 of its 2 lines look like keys" in capsys.readouterr().err
