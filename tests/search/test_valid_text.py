import unicodedata

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.utils._python_dispatch import TorchDispatchMode

from tests.helpers import PLAIN, read_lines
from transformer import Translator
from transformer.backends import Backend
from transformer.search.rules import LengthLimits
from transformer.search.search import Live
from transformer.search.valid_text import Transitions, ValidText

BYTES = Transitions.of([bytes([byte]) for byte in range(256)] + [b""], (), PLAIN)
END = 256
EDGES = [0, 0x1F, 0x20, 0x7E, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC1, 0xC2, 0xDF]
EDGES += [0xE0, 0xE1, 0xED, 0xEF, 0xF0, 0xF3, 0xF4, 0xF5]


def is_text(text):
    return all(unicodedata.category(c) != "Cc" and c != "\ufffd" for c in text)


def allowed_next(tokens, limit, may_look):
    live = Live(torch.tensor([0]), torch.tensor([[tokens]], dtype=torch.long), torch.zeros(1, 1))
    log_probs = torch.zeros(1, 1, 257)
    ValidText(BYTES, LengthLimits([limit], PLAIN), may_look)(log_probs, live)
    return log_probs[0, 0] == 0


@pytest.mark.parametrize("may_look", [True, False])
def test_exactly_what_python_decodes_is_allowed(may_look):
    def spell(written):
        """All that can follow within four bytes, of the bytes at the edges of the ranges."""
        allowed = allowed_next(written, 4, may_look)
        if written and allowed[END]:
            yield bytes(written)
        else:
            assert allowed[EDGES].any(), "a dead end"
            for byte in (byte for byte in EDGES if allowed[byte]):
                yield from spell([*written, byte])

    characters = (chr(n) for n in range(0x110000) if not 0xD800 <= n < 0xE000)
    edges = set(EDGES)
    expected = {c.encode() for c in characters if edges.issuperset(c.encode()) and is_text(c)}
    assert set(spell([])) == expected


@given(st.text(st.characters(exclude_categories=["Cc", "Cs"]), max_size=4), st.booleans())
def test_any_text_can_be_spelled_up_to_the_limit(text, may_look):
    tokens = [*text.encode(), END]
    for step, token in enumerate(tokens):
        assert allowed_next(tokens[:step], len(tokens) - 1, may_look)[token]
    if not text[-1:].isascii():
        last = len(text[:-1].encode())
        assert not allowed_next(tokens[:last], len(tokens) - 2, may_look)[tokens[last]]


def test_a_device_that_runs_ahead_is_not_waited_for():
    class NoWaiting(TorchDispatchMode):
        def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
            assert not any(name in str(operator) for name in ("scalar_dense", "nonzero"))
            return operator(*args, **kwargs or {})

    with NoWaiting():
        allowed = allowed_next([0xE2, 0x82], 9, may_look=False)
    assert allowed.nonzero()[:, 0].tolist() == list(range(0x80, 0xC0))


@pytest.mark.parametrize("limit", [1, 2, 3, 12])
def test_wild_samples_are_text_that_prepare_takes(h5nmt, trained, text, tmp_path, limit):
    source, out = text["train"][0], tmp_path / "out"
    flags = ["--sample", "--temperature", 100, "--max-length", limit, "-o", out]
    h5nmt("translate", trained, "-i", source, *flags)
    written = "".join(read_lines(out))
    assert is_text(written) and any(ord(c) > 0xFFFF for c in written) == (limit > 3)
    flags = ["--vocab-from", trained, "--dev-size", 0, "--out", tmp_path / "data"]
    h5nmt("prepare", "--train", out, source, *flags)


def test_a_beam_that_loves_broken_bytes_writes_text_on_any_device(trained, monkeypatch):
    translator = Translator.load(trained)
    network, lines = translator._model.engine._networks[0], ["We will.", "She will sell apples."]
    bias = torch.tensor(
        [40.0 * (piece[:4] in ("<0x0", "<0xE")) for piece in network.vocabularies.target.pieces]
    )
    network.output.register_forward_hook(lambda module, inputs, logits: logits + bias)
    found = translator.search(lines, nbest=5, max_length=8)
    assert all(is_text(each.text) and not each.text.isascii() for line in found for each in line)
    monkeypatch.setattr(Backend, "runs_ahead", True)
    assert translator.search(lines, nbest=5, max_length=8) == found
