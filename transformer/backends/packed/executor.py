"""The executor of the fast path, and the changes that it makes to a network."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from ...config import TrainConfig
from ...model.attention import DotProductAttention
from ...model.interface import Network
from ...model.objective import CrossEntropy, Objective
from ..base import Backend
from ..executor import Executor, Packing, Pass, PassTooLarge
from ..layers import checkpoint_layers, compile_layers
from ..patching import Forward, replace_by_type
from .attention import packed_attention
from .graphs import Graphs
from .half_weights import HalfWeights
from .loss import FusedLoss


class PackedExecutor(Executor):
    def __init__(self, backend: Backend, loss: Objective, packing: Packing | None) -> None:
        super().__init__(backend, loss)
        self.packing, self.copies = packing, HalfWeights(backend.dtype)
        self.graphs: Graphs | None = None
        self._dropping = torch.ones((), device=backend.device)

    def change(self, network: Network, config: TrainConfig, changes: ExitStack) -> None:
        """Speed `network` up, until `changes` is closed."""
        on_gpu, packs = self.backend.device.type == "cuda", self.packing is not None
        compiles = on_gpu and packs if config.compile is None else config.compile
        if self.backend.dtype != torch.float32:
            parts = (part for layer in network.layers().values() for part in layer.modules())
            linear = [m for m in parts if type(m) is nn.Linear and "forward" not in vars(m)]
            changes.enter_context(self.copies.serve(list(dict.fromkeys(linear))))
        if projection := network.projection():
            fused = FusedLoss(
                *projection, self.copies, on_gpu if config.compile is None else compiles
            )
            changes.enter_context(replace_by_type(self.objective, {CrossEntropy: fused}))
        if on_gpu and packs:
            changes.enter_context(
                replace_by_type(self.objective, {DotProductAttention: packed_attention()})
            )
        if compiles:
            dropout = _switchable_dropout(self._dropping)
            for layer in network.layers().values():
                changes.enter_context(replace_by_type(layer, {nn.Dropout: dropout}))
            changes.enter_context(compile_layers(network))
        if config.checkpoint_activations:  # it sets the generator's state, which no graph can hold
            changes.enter_context(checkpoint_layers(network))
        elif on_gpu and packs and all(loss.capturable for loss in self.objective.losses):
            self.graphs = Graphs(self.backward, self.gradients.flat)
            changes.callback(self.graphs.clear)
        features = {
            "packed passes" if packs else "padded passes": True,
            "fused loss": projection and CrossEntropy in map(type, self.objective.losses),
            "compiled layers": compiles,
            "CUDA graphs": self.graphs is not None,
        }
        self.path = [name for name, present in features.items() if present]

    def expect_hooks(self) -> None:
        """They tie the backward pass to the default stream, which no graph can capture."""
        if self.graphs is not None:
            self.graphs = None
            self.path.remove("CUDA graphs")

    @contextmanager
    def without_dropout(self) -> Iterator[None]:
        """In compiled layers and graphs too, which stay the very ones that will train."""
        was_training = self.objective.training
        self.objective.eval()
        self._dropping.zero_()
        try:
            yield
        finally:
            self._dropping.fill_(1)
            self.objective.train(was_training)
            if self.graphs:  # they lack the dropout outside the layers
                self.graphs.clear()

    def accumulate(
        self, stages: Iterator[Sequence[Pass]], scale: float
    ) -> Generator[Tensor, None, None]:
        self.copies.refresh()
        try:
            yield from super().accumulate(stages, scale)
        except PassTooLarge:
            if self.graphs:  # to free their memory
                self.graphs.clear()
            raise

    def run(self, each: Pass, scale: float) -> Tensor:
        batch, replay = self.backend.send(each.load()), None
        if self.graphs is not None:
            replay = self.graphs.loaded_with(batch, scale)
        self.seed(each.seed)
        return replay() if replay else self.backward(batch, scale)


def _switchable_dropout(switch: Tensor) -> Forward:
    """`switch` is 1 or 0. As it is a tensor, turning it does not compile anything anew."""

    def forward(module: nn.Dropout, x: Tensor) -> Tensor:
        if not module.p or not torch.is_grad_enabled():
            return x
        rate = module.p * switch
        return (x * (torch.rand(x.shape, device=x.device) >= rate) / (1 - rate)).to(x.dtype)

    return forward
