"""The executor of the fast path, and the changes that it makes to a network."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn

from ...config import TrainConfig
from ...model.attention import DotProductAttention
from ...model.batch import map_tensors
from ...model.objective import ConsistentCrossEntropy, CrossEntropy, Objective
from ..base import Backend
from ..executor import Executor, Packing, Pass, PassTooLarge
from ..features import Feature
from ..layers import checkpoint_layers, compile_layers
from ..patching import Forward, replace_by_type
from ..transfers import send_together
from .attention import packed_attention
from .graphs import Graphs
from .half_weights import HalfWeights
from .loss import FusedLoss
from .short_attention import TILE, short_attention
from .traffic import use_compact_rotary, use_half_residual


def compiles_layers(backend: Backend, config: TrainConfig, packs: bool) -> bool:
    """Tell whether the layers are compiled. By default they are for packed passes on a GPU."""
    if config.compile is None:
        return packs and backend.device.type == "cuda"
    return config.compile


class PackedExecutor(Executor):
    """Runs packed passes, or padded ones with just the fused loss and the copies of the weights.

    Args:
        backend: The device and the precision.
        objective: The network with its losses. It stays plain until `speed_up` is called.
        packing: How to pack the passes, or None to pad them.
        features: The optional speed-ups to use. The caller has made sure that they apply.
    """

    def __init__(
        self,
        backend: Backend,
        objective: Objective,
        packing: Packing | None,
        features: Sequence[Feature] = (),
    ) -> None:
        super().__init__(backend, objective)
        if packing and Feature.SHORT_ATTENTION in features:
            packing = packing._replace(tile=TILE)
        if packing and Feature.CUDA_GRAPHS in features:
            packing = packing._replace(coarse=True)
        self.packing = packing
        self.features = features
        self.copies = HalfWeights(backend.dtype)
        self.graphs: Graphs | None = None
        self._dropout_switch = torch.ones((), device=backend.device)

    def speed_up(self, config: TrainConfig, changes: ExitStack) -> None:
        """Change the objective and its network, until `changes` is closed."""
        network = self.objective.network
        packs = self.packing is not None
        self.path = ["packed passes" if packs else "padded passes"]
        if self.backend.dtype != torch.float32:
            changes.enter_context(self._use_half_weights())
        changes.enter_context(self._fuse_loss(config))
        changes.enter_context(self._use_attention_kernel())
        if Feature.COMPACT_ROTARY in self.features:
            changes.enter_context(use_compact_rotary(network))
        if compiles_layers(self.backend, config, packs):
            dropout = _switchable_dropout(self._dropout_switch)
            for layer in network.layers().values():
                changes.enter_context(replace_by_type(layer, {nn.Dropout: dropout}))
            changes.enter_context(compile_layers(network))
            self.path.append("compiled layers")
        if Feature.HALF_RESIDUAL in self.features:
            changes.enter_context(use_half_residual(network))
        if config.checkpoint_activations:
            changes.enter_context(checkpoint_layers(network))
        if Feature.CUDA_GRAPHS in self.features:
            self.graphs = Graphs(self.backward, self.gradients.flat, len(self.loss_sums))
            changes.callback(self.graphs.clear)
        self.path += [feature.value for feature in self.features]

    def _use_half_weights(self) -> ExitStack:
        linears = [
            module
            for layer in self.objective.network.layers().values()
            for module in layer.modules()
            if type(module) is nn.Linear and "forward" not in vars(module)
        ]
        return self.copies.use_in(list(dict.fromkeys(linears)))  # layers may share a module

    def _fuse_loss(self, config: TrainConfig) -> ExitStack:
        if not can_fuse_loss(self.objective):
            return ExitStack()
        projection = self.objective.network.projection()
        assert projection is not None
        on_gpu = self.backend.device.type == "cuda"
        fused = FusedLoss(
            *projection,
            self.copies,
            compiled=on_gpu if config.compile is None else config.compile,
            by_kernel=Feature.LOSS_KERNEL in self.features,
        )
        self.path.append("fused loss")
        return replace_by_type(
            self.objective, {CrossEntropy: fused, ConsistentCrossEntropy: fused.consistent}
        )

    def _use_attention_kernel(self) -> ExitStack:
        """Replace all attention, also in frozen helpers, which get the same packed batches."""
        if Feature.SHORT_ATTENTION in self.features:
            return replace_by_type(self.objective, {DotProductAttention: short_attention})
        if self.packing and self.backend.device.type == "cuda":
            return replace_by_type(self.objective, {DotProductAttention: packed_attention()})
        return ExitStack()

    def expect_hooks(self) -> None:
        """Give up the graphs. Hooks tie the backward pass to the default, uncapturable stream."""
        if self.graphs is not None:
            self.graphs = None
            self.path.remove(Feature.CUDA_GRAPHS.value)

    @contextmanager
    def without_dropout(self) -> Iterator[None]:
        """Turn dropout off, also in the compiled layers, which stay the very ones that train."""
        was_training = self.objective.training
        self.objective.eval()
        self._dropout_switch.zero_()
        try:
            yield
        finally:
            self._dropout_switch.fill_(1)
            self.objective.train(was_training)
            if self.graphs is not None:  # they lack the dropout outside the layers
                self.graphs.clear()

    def accumulate(
        self, stages: Iterator[Sequence[Pass]], scale: float
    ) -> Generator[Tensor, None, None]:
        self.copies.refresh()
        try:
            yield from super().accumulate(stages, scale)
        except PassTooLarge:
            if self.graphs is not None:  # to free their memory
                self.graphs.clear()
            raise

    def run(self, next_pass: Pass, scale: float) -> Tensor:
        together = Feature.PINNED_BUFFER in self.features
        batch = next_pass.load()
        batch = send_together(batch, self.backend.device) if together else self.backend.send(batch)
        replay = None if self.graphs is None else self.graphs.load(batch, scale)
        self.seed(next_pass.seed)  # only now, as capturing a graph draws random numbers
        if replay:
            return replay()
        if together:  # compiled code would tell views of one buffer from a graph's own inputs
            batch = map_tensors(Tensor.clone, batch)
        return self.backward(batch, scale)


def can_fuse_loss(objective: Objective) -> bool:
    """Tell whether the objective has a cross-entropy over a plain output projection."""
    has_cross_entropy = any(
        type(loss) in (CrossEntropy, ConsistentCrossEntropy)
        for loss in objective.loss_modules.modules()
    )
    return has_cross_entropy and objective.network.projection() is not None


def _switchable_dropout(switch: Tensor) -> Forward:
    """Return a `forward` for `nn.Dropout` that drops out if `switch` is 1, and not if it is 0.

    As the switch is a tensor, turning it does not compile anything anew.
    """

    def forward(module: nn.Dropout, x: Tensor) -> Tensor:
        if not module.p or not torch.is_grad_enabled():
            return x
        rate = module.p * switch
        return (x * (torch.rand(x.shape, device=x.device) >= rate) / (1 - rate)).to(x.dtype)

    return forward
