"""The Transformer that reads matches from a memory, copies from its inputs, or does both."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from ..config import MOST_MATCHES, ModelConfig, RetrieverSettings
from ..memory.marks import LEVELS
from ..vocabulary.base import Vocabularies
from .attention import EncoderOutput
from .batch import Batch, Layout, Side
from .copying import BEFORE_TARGET, CONTEXT, CopyScores, CopySources, Pointer, recent_ids
from .interface import SCORED_ROWS, ForwardPass
from .retriever import SOURCE, TARGET, Retriever
from .transformer import CachedDecoding, Transformer

VOCABULARY_SHARE = 0.5  # of the training loss; the rest is that of the mixture with copying
RELEVANCE_WEIGHT = 3.0  # of a retriever's cosine in the pointer's attention


class PointerSettings(ModelConfig):
    """A Transformer's settings, and what it reads from a memory."""

    kind: str = "pointer"
    matches: int = 0  # the most that it reads
    retriever: RetrieverSettings | None = None  # without one, they are fuzzy matches
    trains_retriever: bool = True  # through the pointer; otherwise it only finds the matches


class PointerTransformer(Transformer):
    """A Transformer whose first source may hold matches, marked as `memory/marks.py` describes."""

    stateless = True
    Settings = PointerSettings
    settings: PointerSettings

    def __init__(self, settings: PointerSettings, vocabularies: Vocabularies) -> None:
        super().__init__(settings, vocabularies)
        self.vocabulary_size = len(vocabularies.target)
        self.matches = settings.matches
        self.matches_by_source = not settings.retriever
        self.trains_retriever = bool(settings.retriever and settings.trains_retriever)
        self.takes_packed = not self.trains_retriever
        if settings.matches:
            self.role_embedding = nn.Embedding(2 * (1 + MOST_MATCHES), settings.dim)
            self.level_embedding = nn.Embedding(LEVELS, settings.dim)
        self.pointer = Pointer(settings.dim) if settings.copying else None
        self.retriever = Retriever(settings.retriever, vocabularies) if settings.retriever else None
        if self.retriever and not self.trains_retriever:
            self.retriever.requires_grad_(False)

    def layers(self) -> dict[str, nn.Module]:
        return {
            name: layer
            for name, layer in super().layers().items()
            if self.trains_retriever or not name.startswith("retriever.")
        }

    def embed(self, side: int, ids: Tensor) -> Tensor:
        if side != 0 or not self.matches:
            return super().embed(side, ids)
        marks = (ids // self.vocabulary_size).T.contiguous()
        mark_vectors = self.role_embedding(marks // LEVELS) + self.level_embedding(marks % LEVELS)
        return super().embed(side, ids % self.vocabulary_size) + mark_vectors

    def projection(self) -> tuple[Tensor, None] | None:
        return None if self.pointer else super().projection()

    def forward_pass(self, batch: Batch) -> ForwardPass:
        if not self.pointer:
            return super().forward_pass(batch)
        layout = batch.target.layout
        encoded = self.encode(batch.sources)
        previous = batch.decoder_input(self.vocabularies.target.start)
        states = self.decoder(self.embed(-1, previous), layout, encoded)  # (time, batch, dim)

        # The pointer needs a row for each sentence, also in a packed batch.
        written = recent_ids(layout.to_padded(previous.T).T, skip=0, filler=BEFORE_TARGET)
        sources = self.copy_sources(batch.sources, encoded)
        scores = self.pointer(layout.to_padded(states).transpose(0, 1), written, sources)
        fields = (layout.from_padded(field.transpose(0, 1)).transpose(0, 1) for field in scores)
        return _CopyingPass(self, batch, states.transpose(0, 1), CopyScores(*fields))

    def begin(self, sources: tuple[Side, ...], width: int) -> CachedDecoding:
        if not self.pointer:
            return super().begin(sources, width)
        return _CopyingDecoding(self, sources, width)

    def copy_sources(self, sources: tuple[Side, ...], encoded: list[EncoderOutput]) -> CopySources:
        """Collect what can be copied: the sources that share the target's vocabulary."""
        assert self.pointer
        inputs = [
            (sources[side].ids.T % self.vocabulary_size, *encoded[side])
            for side in self.vocabularies.like_target
        ]
        copyable = self.pointer.copy_sources(inputs)
        if not self.trains_retriever:
            return copyable
        relevance = self._relevance(sources[0])
        later_inputs = copyable.bias.shape[1] - relevance.shape[1]
        bias = copyable.bias + nn.functional.pad(relevance, (0, later_inputs))
        return copyable._replace(bias=bias)

    def _relevance(self, source: Side) -> Tensor:
        """Return the retriever's score of each match, at its target's tokens: (batch, time).

        The score biases the pointer, and that is how the retriever gets its gradient.
        """
        assert self.retriever
        ids = source.ids % self.vocabulary_size
        roles = (source.ids // self.vocabulary_size // LEVELS).masked_fill(~source.mask, -1)
        same_text_bias = torch.where(roles[:, :, None] == roles[:, None], 0.0, -torch.inf)
        layout = source.layout._replace(bias=same_text_bias[:, None])
        # (batch, 1 + matches, time): the tokens of the line itself, then of each match's target
        texts = roles[:, None] == 2 * torch.arange(1 + self.matches, device=ids.device)[:, None]
        line_tokens = texts[:, :1]
        match_tokens = texts[:, 1:]

        end = int(line_tokens.sum(2).max())  # of the longest line
        line_layout = Layout(layout.positions[:end], layout.bias[:, :, :end, :end])
        line = self.retriever.vectors(SOURCE, ids[:, :end], line_layout, line_tokens[:, :, :end])
        matches = self.retriever.vectors(TARGET, ids, layout, match_tokens)
        cosines = (line * matches).sum(2)  # (batch, matches)
        return RELEVANCE_WEIGHT * (cosines[:, :, None] * match_tokens).sum(1)


class _CopyingPass(ForwardPass):
    """A forward pass whose distributions mix generating with copying."""

    def __init__(
        self, network: PointerTransformer, batch: Batch, states: Tensor, copy_scores: CopyScores
    ) -> None:
        super().__init__(network, batch, states)
        self.copy_scores = copy_scores  # each field is (batch, time, ...)

    def log_probs(self) -> Tensor:
        return self.copy_scores.mixed(self.vocabulary_log_probs())

    def label_log_probs(self) -> Tensor:
        # By the mixture alone, the vocabulary would learn nothing from a token that can be copied.
        log_probs = self.vocabulary_log_probs()
        labels = self.batch.target.ids[:, :, None]
        generated = log_probs.gather(2, labels)
        mixed = self.copy_scores.mixed_at(log_probs, labels)
        return torch.lerp(mixed, generated, VOCABULARY_SHARE)[:, :, 0]

    def scored_log_probs(self) -> Iterator[Tensor]:
        mask = self.batch.loss_mask
        chunks = (field[mask].split(SCORED_ROWS) for field in (self.output, *self.copy_scores))
        for hidden, *fields in zip(*chunks, strict=True):
            yield CopyScores(*fields).mixed(self.network.predict(hidden))


class _CopyingDecoding(CachedDecoding):
    """A search that also keeps each hypothesis's latest tokens, for the pointer."""

    def __init__(self, network: PointerTransformer, sources: tuple[Side, ...], width: int) -> None:
        super().__init__(network, sources, width)
        assert network.pointer
        self.pointer = network.pointer
        self.copy_sources = network.copy_sources(sources, self.encoded)
        ids = sources[0].ids
        self.written = ids.new_full((len(ids), 1, CONTEXT), BEFORE_TARGET)

    def step(self, tokens: Tensor) -> Tensor:
        states = self.advance(tokens)
        self.written = torch.cat([tokens[:, :, None], self.written[:, :, :-1]], 2)
        scores: CopyScores = self.pointer(states, self.written, self.copy_sources)
        return scores.mixed(self.network.predict(states))

    def reorder(self, sentences: Tensor | None, parents: Tensor) -> None:
        super().reorder(sentences, parents)
        if sentences is not None:
            self.copy_sources = CopySources(*(field[sentences] for field in self.copy_sources))
            self.written = self.written[sentences]
        self.written = self.written.take_along_dim(parents[:, :, None], dim=1)
