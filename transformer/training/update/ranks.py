"""The processes that train together. A single process is the case of one rank."""

import gc
import json
import os
import signal
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import torch
from torch import Tensor, distributed

from ... import signals
from ...backends.memory import is_out_of_memory
from ...errors import InputError, RunError


class Ranks:
    """This process's place among those of the run. All must call its methods in step."""

    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank = rank
        self.size = size
        self.waiting_since: float | None = None  # for another rank; the watchdog reads it

    @property
    def leads(self) -> bool:
        """Whether this is the rank that writes."""
        return self.rank == 0

    @contextmanager
    def communicating(self) -> Iterator[None]:
        """Mark a block that may wait for another rank, and explain a failure in it."""
        self.waiting_since = time.monotonic()
        try:
            yield
        except RuntimeError as error:
            if self.size == 1:
                raise
            traceback.clear_frames(error.__traceback__)  # they hold the group; see `leave`
            raise RunError(f"rank {self.rank} {_describe_failure(error)}") from None
        finally:
            self.waiting_since = None

    def sum(self, tensor: Tensor) -> Tensor:
        """Sum a tensor over the ranks, in place, and return it."""
        if self.size > 1:
            with self.communicating():
                distributed.all_reduce(tensor)
        return tensor

    def gather_numbers(self, *values: float) -> Tensor:
        """Return every rank's values: (ranks, values)."""
        rows = torch.zeros(self.size, len(values), dtype=torch.float64)
        rows[self.rank] = torch.tensor(values, dtype=torch.float64)
        return self.sum(rows)

    def gather(self, value: Any) -> list[Any]:
        """Return every rank's value, sent as JSON rather than pickled."""
        if self.size == 1:
            return [value]
        data = bytearray(json.dumps(value).encode())
        sizes = self.gather_numbers(len(data))[:, 0].long().tolist()
        # Each rank fills its own stretch of a buffer of zeros, so the sum holds them all.
        buffer = torch.zeros(sum(sizes), dtype=torch.uint8)
        stretches = buffer.split(sizes)
        stretches[self.rank].copy_(torch.frombuffer(data, dtype=torch.uint8))
        self.sum(buffer)
        return [json.loads(stretch.numpy().tobytes()) for stretch in stretches]

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait for all ranks at the end of the block. If it failed on one, it fails on all."""
        try:
            yield
        except (InputError, RunError) as error:
            self.gather([isinstance(error, InputError), str(error)])
            raise
        failures = [failure for failure in self.gather(None) if failure]
        if failures:
            is_input_error, message = failures[0]
            raise InputError(message) if is_input_error else RunError(message)

    def leave(self) -> None:
        """End the process group, and with it gloo's threads.

        They end only when nothing refers to the group any more. One that is still freeing a
        tensor when Python shuts down aborts the process, even after a run that went well.
        """
        gc.collect()
        distributed.destroy_process_group()


def _describe_failure(error: RuntimeError) -> str:
    """Say what befell a rank while it communicated, and what to do."""
    if is_out_of_memory(error) or "out of memory" in str(error):  # NCCL's is only text
        return (
            "ran out of memory while the ranks summed their gradients; "
            "resume with a lower train.pack_tokens, or train.checkpoint_activations=true"
        )
    reason = str(error).partition("\n")[0][:200]
    if isinstance(error, distributed.DistError) or "gloo" in str(error).lower():
        return (
            f"lost contact with another rank ({reason}); "
            "see that rank's message, then run the same command again"
        )
    return f"failed: {reason}"


@contextmanager
def join_ranks(device: torch.device) -> Iterator[Ranks]:
    """Join the other processes that torchrun started, if there are any."""
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Ranks()
        return
    # Small messages go through gloo even on GPUs, where they would otherwise stall the device.
    backend = "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    # Torch imports this later, when its default arguments would hold the group for good.
    import_module("torch.distributed.nn")
    try:
        with signals.handling(signal.SIG_DFL):  # Python's handlers cannot run while this waits
            distributed.init_process_group(backend)
    except (RuntimeError, ValueError) as error:
        reason = str(error).partition("\n")[0]
        raise RunError(
            f"the ranks cannot meet ({reason}); check MASTER_ADDR and MASTER_PORT"
        ) from None
    ranks = Ranks(distributed.get_rank(), distributed.get_world_size())
    try:
        yield ranks
    finally:
        ranks.leave()
