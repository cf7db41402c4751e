import bz2
import gzip
import lzma
import os
import sys
import threading
import unicodedata
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from transformer import InputError
from transformer.corpus.lines import MAX_LINE_BYTES
from transformer.corpus.options import ReadOptions
from transformer.corpus.parallel import collect, read_parallel
from transformer.corpus.reading import Shape, joined, read_corpus
from transformer.text.lines import normalize
from transformer.text.splitting import split_row
from transformer.text.whitespace import Whitespace

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PACKERS = [bytes, gzip.compress, bz2.compress, lzma.compress, zstd.compress]
sentences = st.text(st.characters(codec="utf-8", exclude_characters="\0")).map(normalize)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    folder = tmp_path_factory.mktemp("read")

    def run(*contents, encoding=None, columns=None, table=False):
        paths = [str(folder / name) for name in "abc"[: len(contents)]]
        for name, content in zip("abc", contents, strict=False):
            (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
        if table:
            rows = joined(read_corpus(paths, Shape(1, 1), ReadOptions(columns or ())))
            return Whitespace().normalize_sides(rows.sides, 1)
        return collect(read_parallel(paths, encoding))

    return run


@given(
    lines=st.lists(sentences.filter(bool), min_size=1, max_size=6),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    final=st.booleans(),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]),
    form=st.sampled_from(["NFC", "NFD"]),
    pack=st.sampled_from(PACKERS),
    chunk=st.integers(4, 40),
)
def test_lines_come_back_however_they_were_saved(
    read, lines, ending, final, encoding, form, pack, chunk
):
    text = unicodedata.normalize(form, ending.join(lines) + ending * final)
    with patch("transformer.corpus.streams.CHUNK_BYTES", chunk):
        assert read(pack(text.encode(encoding))) == [lines]


@given(sentences)
def test_normal_text_is_stable_and_on_one_line(line):
    assert normalize(line) == line == unicodedata.normalize("NFC", line)
    assert len(line.splitlines()) <= 1


@pytest.mark.parametrize(
    "gap", ["\u2028", "\u2029", "\r", "\x85", "\x0b", "\x0c", "\x1c", "\xa0 ", "\t"]
)
def test_other_separators_are_one_space(read, gap):
    assert read(f" a{gap}b{gap}\nc\n") == [["a b", "c"]]


def test_everything_else_survives(read):
    lines = [
        "12 m² ﬁ ½",
        "你好，世界！",
        "می\u200cخواهم",
        "👩\u200d🔬 </s>",
        '"quoted" \\n',
        "BZh9 hi",
    ]
    assert read("\n".join(lines)) == [lines]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("pack", PACKERS)
def test_concatenated_files(read, pack, encoding):
    assert read(pack("a\n".encode(encoding)) + pack("b\n".encode(encoding))) == [["a", "b"]]


@pytest.mark.parametrize("pack", PACKERS[1:])
def test_cut_off_and_damaged_archives(read, pack):
    whole = pack(b"one line\n" * 50)
    with pytest.raises(InputError, match="truncated"):
        read(whole[:-3])
    with pytest.raises(InputError, match="damaged"):
        read(whole + b"X" * 20 + whole)


@pytest.mark.parametrize("pack", PACKERS[1:4])
@pytest.mark.parametrize("padding", [4, 20_000])
def test_padding_after_a_stream_hides_nothing(read, pack, padding):
    first, second = (pack(line) + bytes(padding) for line in (b"one\n", b"two\n"))
    if pack is gzip.compress:
        assert read(first + second) == [["one", "two"]]
    else:  # Python's own readers would drop the second stream
        with pytest.raises(InputError, match=r"damaged|truncated"):
            read(first + second)
    with pytest.raises(InputError, match=r"damaged|truncated"):
        read(first + second[1:])


@pytest.mark.parametrize("line", ["BZ", "PK", "7z", "PAR1"])
def test_text_may_start_like_an_archive(read, line):
    assert read(f"{line}\n") == read(bz2.compress(f"{line}\n".encode())) == [[line]]


def test_text_that_starts_like_bzip2_is_refused(read):
    with pytest.raises(InputError, match="starts like a compressed file"):
        read("BZh9 is how it starts\n")


def test_an_encoding_applies_only_to_files_that_need_it(read):
    texts = ["plain\ncafé\n".encode(name) for name in ("utf-8", "cp1252", "utf-16")]
    assert read(*texts, encoding="cp1252") == [["plain", "café"]] * 3
    for encoding in ("utf-16-le", "shift_jis", "iso2022_jp", "gbk"):
        text = "日本\nab\n"
        assert read(text.encode(encoding), text, encoding=encoding) == [["日本", "ab"]] * 2
    for line in ("© 2020", "± 3", "é…"):
        assert read(f"plain\n{line}\n", encoding="shift_jis") == [["plain", line]]


def test_a_file_that_fits_both_encodings(read):
    assert read("目录\n模式\n图片\n".encode("gbk"), encoding="gbk") == [["目录", "模式", "图片"]]
    with pytest.raises(InputError, match=r"fits both encodings.*--encoding \S+=cp1252"):
        read("klone »%s« nach »%s«", encoding="cp1252")


def test_an_encoding_that_shows_late_is_never_guessed(read):
    late = "plain\n" * 100_000 + "café\n"
    assert read(late, encoding="cp1252")[0][-1] == "café"
    with pytest.raises(InputError, match=r"line 100,001: not valid utf-8.*--encoding \S+=NAME"):
        read(late.encode("cp1252"), encoding="cp1252")


@given(chunk=st.integers(4, 60), pack=st.sampled_from(PACKERS))
def test_the_choice_of_encoding_does_not_depend_on_where_reads_end(read, chunk, pack):
    lines = ["今天的天气很好，我们去公园散步。", "plain text", "他正在图书馆里看书。"]
    files = [pack("\n".join(lines).encode(name)) for name in ("utf-8", "gbk")]
    with patch("transformer.corpus.streams.CHUNK_BYTES", chunk):
        assert read(*files, encoding="gbk") == [lines] * 2


@pytest.mark.parametrize("order", [1, -1])
def test_named_pipes_from_one_writer(tmp_path, order):
    paths = [str(tmp_path / name) for name in "ab"]
    for path in paths:
        os.mkfifo(path)

    def write():
        with open(paths[::order][0], "w") as first, open(paths[::order][1], "w") as second:
            for _ in range(50_000):
                first.write("line\n")
                second.write("line\n")

    threading.Timer(0.05, write).start()
    assert collect(read_parallel(paths)) == [["line"] * 50_000] * 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"ok\n" * 100_000 + b"caf\xe9\n", "a, line 100,001: not valid utf-8.*--encoding"),
        (b"ok\rok\rcaf\xe9\r", "line 3: not valid"),
        (b"ok\n\xc3", "line 2: not valid"),
        ("ab\n".encode("utf-16-le"), "line 1: a NUL.*--encoding"),
        (b"ok\n" + b"x" * (MAX_LINE_BYTES + 1) + b"\n", "line 2: longer than"),
        (gzip.compress(b"x" * 20_000_000), "line 1: longer than"),
        (b"line\r" * 400_000 + b"\n", "line 400,001: an LF after"),
        (b"PK\x03\x04...", "zip"),
    ],
    ids=range(8),
)
def test_refusals_name_the_place(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_a_large_file_with_cr_endings(read):
    assert read("line\r" * 400_000) == [["line"] * 400_000]


def test_only_blank_lines_may_be_left_over(read):
    assert read("a\n\nc\n", "1\n2\n3\n\n \n") == [["a", "", "c"], ["1", "2", "3"]]
    with pytest.raises(InputError, match=r"a has 2 lines but \S+c has 4"):
        read("a\nb\n", "a\nb\n", "a\nb\n\nd\n")


def test_tables(read):
    assert read('"a\tb"\r\n\n\td\n', table=True) == [['"a', "", ""], ['b"', "", "d"]]
    assert read("a\tb\tc\n", table=True, columns=[3, 1]) == [["c"], ["a"]]
    with pytest.raises(InputError, match="--columns"):
        read("a\tb\tc\n", table=True)
    with pytest.raises(InputError, match=r"line 1: there is no tab.*--format csv"):
        read("a;b\n", table=True)
    with pytest.raises(InputError, match="line 3 has 3"):
        read("a\tb\na\tb\na\tb\tc\n", table=True)


def test_spreadsheet_quoting_is_kept_with_a_warning(read, capsys):
    assert read('"Say ""no"""\tx\n', table=True) == [['"Say ""no"""'], ["x"]]
    assert "1 row quoted as by a spreadsheet" in capsys.readouterr().err


@given(st.lists(st.text("ab .!。，", max_size=200).map(normalize), min_size=1, max_size=2))
def test_splitting_loses_nothing(row):
    parts = split_row(tuple(row), lambda part: max(map(len, part)) <= 12)
    assert all(len(text) <= 12 for part in parts for text in part)
    for whole, pieces in zip(row, zip(*parts, strict=True), strict=True):
        assert "".join(pieces).replace(" ", "") == whole.replace(" ", "")
