"""The Triton kernels without a card: interpreted, and compiled for an H100."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from transformer.backends.packed.short_attention import TILE
from transformer.data.sequences import Sequences
from transformer.model.batch import Batch

needs_triton = pytest.mark.skipif(sys.platform != "linux", reason="Triton is for Linux only")


@needs_triton
def test_the_kernels_equal_their_twins_in_the_interpreter():
    result = subprocess.run(
        [sys.executable, "-m", "tests.backends.interpreted_kernels"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"TRITON_INTERPRET": "1"},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("attention") == 18 and result.stdout.count("loss") == 4


def compile_for_sm90(kernel, types, constants, warps):
    """`types` has those of the arguments that are neither constants nor pointers to bf16."""
    import triton
    from triton.backends.compiler import GPUTarget
    from triton.compiler import ASTSource

    signature = {
        name: "constexpr" if name in constants else types.get(name, "*bf16")
        for name in kernel.arg_names
    }
    # A launch finds that out by itself, and vectorises the loads accordingly.
    aligned = {
        (index,): [["tt.divisibility", 16]]
        for index, (name, kind) in enumerate(signature.items())
        if kind.startswith("*") or name.endswith("stride")
    }
    source = ASTSource(kernel, signature, constants, aligned)
    options = {"num_warps": warps, "enable_fp_fusion": True}
    return triton.compile(source, GPUTarget("cuda", 90, 32), options)


def spilled_bytes(compiled, folder):
    import triton

    (folder / "kernel.cubin").write_bytes(compiled.asm["cubin"])
    command = [triton.knobs.nvidia.cuobjdump.path, "-res-usage", folder / "kernel.cubin"]
    return int(re.search(r"STACK:(\d+)", subprocess.check_output(command, text=True))[1])


@needs_triton
@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize(("head_dim", "causal"), [(64, True), (32, False)])
def test_the_attention_kernel_compiles_for_sm90(direction, head_dim, causal, tmp_path, monkeypatch):
    from transformer.backends.packed.kernels import attention

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    kernel = getattr(attention, f"{direction}_kernel")
    types = {"heads": "i32", "scale": "fp32"}
    types |= {name: "i32" for name in kernel.arg_names if name.endswith("stride")}
    types |= {name: "*i32" for name in kernel.arg_names if name.endswith(("offsets", "sequences"))}
    constants = attention.constants(head_dim, TILE, causal)
    compiled = compile_for_sm90(kernel, types, constants, attention.warps(head_dim))
    assert "wgmma" in compiled.asm["ptx"]  # the tensor cores
    assert not re.search(r"\b(atom|red)\.", compiled.asm["ptx"])
    assert spilled_bytes(compiled, tmp_path) == 0


@needs_triton
def test_the_loss_kernel_compiles_for_sm90(tmp_path, monkeypatch):
    from transformer.backends.packed.kernels import loss

    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))
    types = {"labels": "*i64", "loss_mask": "*u1", "losses": "*fp32"}
    types |= {"smoothing": "fp32", "gain": "fp32"}
    constants = {"SIZE": 32_001, "COLUMNS": 32_128, "BLOCK": loss.BLOCK}
    compiled = compile_for_sm90(loss.cross_entropy_kernel, types, constants, loss.WARPS)
    assert spilled_bytes(compiled, tmp_path) == 0


@given(
    st.lists(st.tuples(*[st.integers(1, 20) | st.integers(1, 140)] * 3), min_size=1, max_size=12)
)
def test_each_example_is_whole_in_one_tile_or_else_long(examples):
    numbers = np.arange(1, 1 + len(examples))
    sides = [Sequences(np.repeat(numbers, lengths), lengths) for lengths in np.array(examples).T]
    batch = Batch.pack_in_tiles(sides, 128, TILE)
    long = [number for number in numbers if max(examples[number - 1]) > TILE]
    first_sequences = []
    for side, original in zip((*batch.sources, batch.target), sides, strict=True):
        layout, ids = side.layout, side.ids[0].numpy()
        offsets, (tiles, sequence_ids, long_offsets) = layout.offsets, layout.tiles
        assert sorted(ids[side.mask[0].numpy()]) == original.tokens.tolist()
        assert list(dict.fromkeys(ids[: long_offsets[-1]])) == long
        assert (layout.bias.shape[-1] > TILE) == bool(long)
        assert offsets.diff().max() <= layout.bias.shape[-1]
        assert (tiles[0], tiles[-1]) == (long_offsets[-1], len(ids))
        assert 0 <= tiles.diff().min() <= tiles.diff().max() <= TILE
        assert tiles.shape == long_offsets.shape == offsets.shape
        assert sequence_ids.bincount().tolist() == offsets.diff().tolist()
        first_sequences.append([offsets.tolist().index(start) for start in tiles.tolist()])
    assert first_sequences[0] == first_sequences[1] == first_sequences[2]


def test_short_sentences_share_a_tile():
    side = Sequences.from_lists([[5] * length for length in (30, 34, 20, 20, 20, 20)])
    tiles = Batch.pack_in_tiles([side, side], 128, TILE).target.layout.tiles
    assert tiles.offsets[:3].tolist() == [0, 64, 124]
