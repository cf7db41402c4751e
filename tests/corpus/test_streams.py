import io
import sys

import pytest

from transformer.corpus.streams import STDIN, TextFile


@pytest.mark.parametrize("closed_first", [False, True])
def test_a_half_read_standard_input_is_let_go_quietly(monkeypatch, closed_first):
    stdin = io.TextIOWrapper(io.BytesIO(b"a line\n" * 100_000))
    monkeypatch.setattr(sys, "stdin", stdin)
    ignored = []
    monkeypatch.setattr(sys, "unraisablehook", ignored.append)
    chunks = TextFile(STDIN).chunks()
    assert next(chunks).startswith("a line\n")
    if closed_first:
        stdin.close()
    chunks.close()
    assert not ignored
    assert stdin.closed == closed_first
