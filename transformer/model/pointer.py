"""The Transformer that reads matches from a memory, copies from its inputs, or does both."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ..config import MOST_MATCHES, ModelConfig, RetrieverSettings
from ..memory.marks import LEVELS
from ..vocabulary.base import Vocabularies
from .attention import Memory
from .batch import Batch, Layout, Side
from .copying import CONTEXT, Copies, Originals, Pointer, latest
from .interface import SCORED_ROWS
from .retriever import SOURCE, TARGET, Retriever
from .transformer import CachedDecoding, Transformer

VOCABULARY_SHARE = 0.5  # of the training loss
RELEVANCE_WEIGHT = 3.0  # of a retriever's cosine in the pointer's attention


class PointerSettings(ModelConfig):
    kind: str = "pointer"
    matches: int = 0  # the most that it reads
    retriever: RetrieverSettings | None = None  # without one, they are fuzzy matches


class PointerTransformer(Transformer):
    """Its first source has marked ids, as `memory/marks.py` describes them."""

    stateless = True
    Settings = PointerSettings
    settings: PointerSettings

    def __init__(self, settings: PointerSettings, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        self.size, self.matches = len(vocabularies.target), settings.matches
        self.takes_packed = self.matches_by_source = not settings.retriever
        if settings.matches:
            self.role_embedding = nn.Embedding(2 * (1 + MOST_MATCHES), settings.dim)
            self.level_embedding = nn.Embedding(LEVELS, settings.dim)
        self.pointer = Pointer(settings.dim) if settings.copying else None
        self.retriever = settings.retriever and Retriever(settings.retriever, vocabularies)

    def embed(self, side: int, ids: Tensor) -> Tensor:
        if side or not self.matches:
            return super().embed(side, ids)
        marks = (ids // self.size).T.contiguous()
        extra = self.role_embedding(marks // LEVELS) + self.level_embedding(marks % LEVELS)
        return super().embed(side, ids % self.size) + extra

    def projection(self) -> tuple[Tensor, None] | None:
        return None if self.pointer else super().projection()

    def label_log_probs(self, batch: Batch) -> tuple[Tensor, Tensor]:
        if not self.pointer:
            return super().label_log_probs(batch)
        states, copies = self._point(batch)
        log_probs, labels = self.predict(states), batch.target.ids[:, :, None]
        # By the mixture alone, the vocabulary would learn nothing from a token that can be copied.
        alone, mixed = log_probs.gather(2, labels), copies.mixed_at(log_probs, labels)
        return torch.lerp(mixed, alone, VOCABULARY_SHARE)[:, :, 0], log_probs

    def log_probs(self, batch: Batch) -> Iterator[Tensor]:
        if not self.pointer:
            yield from super().log_probs(batch)
            return
        states, copies = self._point(batch)
        chunks = (part[batch.target.mask].split(SCORED_ROWS) for part in (states, *copies))
        for hidden, *parts in zip(*chunks, strict=True):
            yield Copies(*parts).mixed(self.predict(hidden))

    def begin(self, sources: tuple[Side, ...], width: int) -> CachedDecoding:
        if not self.pointer:
            return super().begin(sources, width)
        return _CopyingDecoding(self, sources, width)

    def originals(self, sources: tuple[Side, ...], memories: list[Memory]) -> Originals:
        assert self.pointer
        sides = self.vocabularies.like_target
        found = self.pointer.originals(
            [(sources[at].ids.T % self.size, *memories[at]) for at in sides]
        )
        if not self.retriever:
            return found
        relevance = self._relevance(sources[0])
        others = found.bias.shape[1] - relevance.shape[1]
        return found._replace(bias=found.bias + nn.functional.pad(relevance, (0, others)))

    def _point(self, batch: Batch) -> tuple[Tensor, Copies]:
        """The decoder's states and what they copy, all (batch, time, ...)."""
        assert self.pointer
        memories, layout = self.encode(batch.sources), batch.target.layout
        previous = batch.decoder_input(self.vocabularies.target.start)
        states = self.decoder(self.embed(-1, previous), layout, memories)
        written = latest(layout.spread(previous.T).T, 0, filler=-2)
        originals = self.originals(batch.sources, memories)
        copies = self.pointer(layout.spread(states).transpose(0, 1), written, originals)
        gathered = (layout.gather(part.transpose(0, 1)).transpose(0, 1) for part in copies)
        return states.transpose(0, 1), Copies(*gathered)

    def _relevance(self, source: Side) -> Tensor:
        """(batch, time): in a match's target, its score. Through this, the retriever learns."""
        assert self.retriever
        ids, roles = source.ids % self.size, source.ids // self.size // LEVELS
        roles = roles.masked_fill(~source.mask, -1)
        apart = torch.where(roles[:, :, None] == roles[:, None], 0.0, -torch.inf)
        layout = source.layout._replace(bias=apart[:, None])  # each text sees only itself
        texts = roles[:, None] == 2 * torch.arange(1 + self.matches, device=ids.device)[:, None]
        end = int(texts[:, 0].sum(1).max())  # of the sources
        start = Layout(layout.positions[:end], layout.bias[:, :, :end, :end])
        line = self.retriever.vectors(SOURCE, ids[:, :end], start, texts[:, :1, :end])
        scores = (line * self.retriever.vectors(TARGET, ids, layout, texts[:, 1:])).sum(2)
        return RELEVANCE_WEIGHT * (scores[:, :, None] * texts[:, 1:]).sum(1)


class _CopyingDecoding(CachedDecoding):
    def __init__(self, network: PointerTransformer, sources: tuple[Side, ...], width: int) -> None:
        super().__init__(network, sources, width)
        assert network.pointer
        self.pointer, self.originals = network.pointer, network.originals(sources, self.memories)
        self.written = sources[0].ids.new_full((len(sources[0].ids), 1, CONTEXT), -2)

    def step(self, tokens: Tensor) -> Tensor:
        states = self.advance(tokens)
        self.written = torch.cat([tokens[:, :, None], self.written[:, :, :-1]], 2)
        copies: Copies = self.pointer(states, self.written, self.originals)
        return copies.mixed(self.network.predict(states))

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        super().reorder(sentences, parents)
        if sentences is not None:
            self.originals = Originals(*(part[sentences] for part in self.originals))
            self.written = self.written[sentences]
        self.written = self.written.take_along_dim(parents[:, :, None], dim=1)
