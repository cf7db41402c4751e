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
    def __init__(self, rank: int = 0, size: int = 1) -> None:
        self.rank, self.size = rank, size
        self.waiting_since: float | None = None  # for the others

    @property
    def leads(self) -> bool:
        """Whether this is the rank that writes."""
        return self.rank == 0

    @contextmanager
    def talking(self) -> Iterator[None]:
        """Goes around whatever may wait for another rank."""
        self.waiting_since = time.monotonic()
        try:
            yield
        except RuntimeError as error:
            if self.size == 1:
                raise
            traceback.clear_frames(error.__traceback__)  # they hold the group; see `leave`
            if is_out_of_memory(error) or "out of memory" in str(error):  # NCCL's is only text
                raise RunError(
                    f"rank {self.rank} ran out of memory while the ranks summed their gradients; "
                    "resume with a lower train.pack_tokens, or train.checkpoint_activations=true"
                ) from None
            reason = str(error).partition("\n")[0][:200]
            if not isinstance(error, distributed.DistError) and "gloo" not in str(error).lower():
                raise RunError(f"rank {self.rank} failed: {reason}") from None
            raise RunError(
                f"rank {self.rank} lost contact with another rank ({reason}); "
                "see that rank's message, then run the same command again"
            ) from None
        finally:
            self.waiting_since = None

    def sum(self, tensor: Tensor) -> Tensor:
        """Sum over the ranks, in place."""
        if self.size > 1:
            with self.talking():
                distributed.all_reduce(tensor)
        return tensor

    def table(self, *values: float) -> Tensor:
        """Every rank's values: (ranks, values)."""
        rows = torch.zeros(self.size, len(values), dtype=torch.float64)
        rows[self.rank] = torch.tensor(values, dtype=torch.float64)
        return self.sum(rows)

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value, sent as JSON rather than pickled."""
        if self.size == 1:
            return [value]
        data = bytearray(json.dumps(value).encode())
        sizes = self.table(len(data))[:, 0].long().tolist()
        everything = torch.zeros(sum(sizes), dtype=torch.uint8)
        everything.split(sizes)[self.rank].copy_(torch.frombuffer(data, dtype=torch.uint8))
        return [json.loads(part.numpy().tobytes()) for part in self.sum(everything).split(sizes)]

    @contextmanager
    def together(self) -> Iterator[None]:
        """Wait for all ranks at the end of the block. If it failed on one, it fails on all."""
        try:
            yield
        except (InputError, RunError) as error:
            self.gather([isinstance(error, InputError), str(error)])
            raise
        for is_input, message in filter(None, self.gather(None)):
            raise (InputError if is_input else RunError)(message)

    def leave(self) -> None:
        """End the process group, and with it gloo's threads.

        They end only when nothing refers to the group any more. One that is still freeing a
        tensor when Python shuts down aborts the process, even after a run that went well.
        """
        gc.collect()
        distributed.destroy_process_group()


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
