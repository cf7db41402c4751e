"""Which models give each core batches of its own."""

import pytest

from tests.helpers import micro
from transformer.backends import cpu
from transformer.backends.cpu.lanes import is_stateless
from transformer.config import presets
from transformer.model.layers import WordDropout


@pytest.mark.parametrize("preset", presets())
def test_each_preset_trains_in_lanes_at_a_small_width(h5nmt, data, tmp_path, monkeypatch, preset):
    counts = []
    lane_count = cpu.lane_count

    def recorded(modules):
        counts.append(lane_count(modules))
        return counts[-1]

    monkeypatch.setattr(cpu, "lane_count", recorded)
    flags = micro({"threads": 2, "train.max_updates": 1, "precision": "fp32"}, preset)
    if preset == "retriever":
        flags = [flag for flag in flags if not flag.startswith("model.decoder_layers")]
    h5nmt("train", data, "--out", tmp_path, *flags)
    assert set(counts) == {2}


def test_a_subclass_does_not_inherit_the_claim_to_be_stateless():
    class Counting(WordDropout):
        calls = 0

    assert is_stateless(WordDropout(0.1))
    assert not is_stateless(Counting(0.1))
