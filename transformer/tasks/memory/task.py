"""The task of translating with matches from a translation memory. See docs/memory.md."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from ...config import Config, MemoryConfig
from ...data.dataset import DataSet, Split
from ...data.sequences import Sequences
from ...data.stream import BatchEditor
from ...errors import InputError
from ...memory.entries import Entries
from ...memory.matches import MatchTable
from ...model.file import Model, load_model
from ...model.info import ModelInfo
from ...model.interface import Network
from ...model.pointer import PointerTransformer
from ...model.retriever import Retriever
from ...translation.retrieving import support_for
from ...translation.translator import Translator
from ..auto import Choice, Settings, writing
from ..auto.facts import CorpusFacts
from ..base import PeriodicWork
from ..generation import Generation
from ..networks import can_point, check_same_vocabularies, pointer_network
from .reindexing import Reindexer
from .training_matches import TrainingMatches


class MemoryTranslation(Generation):
    """Translation by a model that reads a line's matches after its source, and copies from them."""

    unused_sections = ()

    @staticmethod
    def is_wanted(config: Config, data: DataSet, network: Network | None) -> bool:
        """Whether the data, the settings or the network has anything to do with a memory."""
        if network and network.matches:
            return True
        return "memory" in data.train.meta or config.memory != MemoryConfig()

    @classmethod
    def auto_choices(cls, data: DataSet, user_settings: Settings) -> list[Choice]:
        # An augmented pair would no longer resemble its matches.
        can_augment = data.vocabularies.editable and "memory" not in data.train.meta
        return writing.with_source(CorpusFacts.measure(data, can_augment), user_settings)

    def new_model(self, start: Model | None) -> Model:
        model = super().new_model(start)
        if not model.network.matches:
            return model
        if not self.data.memory:
            raise InputError(
                f"{self.config.train.init_from} reads matches, but {self.data.folder} has no "
                "memory; prepare it with --memory"
            )
        if self.config.train.join_pairs:
            raise InputError(
                "train.join_pairs does not go with a memory, as joined pairs lack matches"
            )
        return model

    def new_network(self) -> Network:
        """Build a Transformer that reads matches, and unless told otherwise copies from them."""
        settings = self.config.model
        if not can_point(settings):
            return super().new_network()
        matches = self.config.memory.matches if self.data.memory else 0
        copying = getattr(settings, "copying", None) is not False
        retriever_name = self.config.memory.retriever
        if retriever_name and not (matches and copying):
            raise InputError(
                "memory.retriever needs data from 'h5nmt prepare --memory', "
                "memory.matches above 0, and model.copying"
            )
        if not matches:
            return super().new_network()
        if not retriever_name:
            return pointer_network(settings, self.data, matches=matches, copying=copying)
        retriever = self._load_retriever(retriever_name)
        network = pointer_network(
            settings,
            self.data,
            matches=matches,
            copying=True,
            retriever=retriever.settings,
            trains_retriever=self.config.memory.train_retriever,
        )
        assert isinstance(network, PointerTransformer) and network.retriever
        network.retriever.load_weights(retriever.weights().items())
        return network

    def _load_retriever(self, name: str) -> Retriever:
        network = load_model(name).network
        if not isinstance(network, Retriever):
            raise InputError(f"{name} is no retriever; train one with --config retriever")
        check_same_vocabularies(network, name, self.data)
        return network

    def warnings(self, model: Model) -> Iterator[str]:
        if not self.data.memory:
            yield "the settings under memory have no effect: the data was prepared without --memory"
        elif model.network.matches:
            yield from self._unused_entries(model.network, self.data.memory)
            yield from self._unused_settings(model.network)
        elif self.config.memory.matches:
            yield (
                "the data's memory has no effect: only a model of model.kind=transformer that is "
                "trained from scratch learns to read one"
            )
        elif self.config.memory != MemoryConfig(matches=0):
            yield "the other settings under memory have no effect with memory.matches=0"
        yield from super().warnings(model)

    def _unused_settings(self, network: Network) -> Iterator[str]:
        settings = self.config.memory
        defaults = MemoryConfig()
        parent = self.config.train.init_from
        if settings.matches not in (network.matches, defaults.matches):
            yield f"memory.matches has no effect: {parent} reads {network.matches}"
        if network.trains_retriever:
            return
        if network.matches_by_source:
            reason = " without memory.retriever"
            if settings.retriever:
                yield f"memory.retriever has no effect: {parent} reads fuzzy matches"
        elif parent:
            reason = f": the retriever of {parent} is fixed"
        else:
            reason = " without memory.train_retriever"
        for name in ("train_retriever", "retriever_lr", "reindex_every"):
            if getattr(settings, name) != getattr(defaults, name):
                yield f"memory.{name} has no effect{reason}"

    def _unused_entries(self, network: Network, memory: Entries) -> Iterator[str]:
        if self.config.train.init_from:
            yield (
                f"the memory of {self.config.train.init_from} is not carried over; the new model "
                f"has only the {len(memory):,} entries of {self.data.folder}"
            )
        without_source = memory.sources.count("")
        if without_source and network.matches_by_source:
            yield (
                f"{without_source:,} entries of the memory have no source; "
                "only a memory.retriever finds them"
            )

    def lr_multipliers(self, network: Network) -> dict[str, float]:
        if not network.trains_retriever:
            return {}
        return {"retriever.*": self.config.memory.retriever_lr}

    @cached_property
    def _matches(self) -> TrainingMatches:
        """The fuzzy matches that `prepare` stored, until a `Reindexer` replaces them."""
        memory = self.data.memory
        assert memory
        table = MatchTable.read(self.data.train.file, self.data.train.meta["examples"], memory)
        return TrainingMatches(memory, table, self.config.memory.dropout)

    def batch_editor(self, network: Network) -> BatchEditor | None:
        if not network.matches:
            return None
        matches = self._matches
        support = support_for(network)

        def add_matches(
            sides: list[Sequences], first_row: int, random: np.random.Generator
        ) -> list[Sequences]:
            return [matches.append_to(sides[0], first_row, network, support, random), *sides[1:]]

        return add_matches

    def periodic_work(self, network: Network) -> list[PeriodicWork]:
        if network.matches_by_source:
            return []
        every_updates = self.config.memory.reindex_every if network.trains_retriever else None
        return [Reindexer(self._matches, self.data.train, every_updates)]

    def trained_model(self, network: Network, info: ModelInfo) -> Model:
        return Model(network, info, self.data.memory if network.matches else None)

    def batch_reader(
        self, split: Split, translator: Translator
    ) -> Callable[[int], list[Sequences]]:
        lookup = translator.memory_lookup
        if not lookup:
            return split.batch
        sources = split.text()[0]
        line_of_row = split.entries_of_examples()

        def read_with_matches(index: int) -> list[Sequences]:
            sides = split.batch(index)
            lines = [sources[line] for line in line_of_row[split.rows(index)]]
            marked_ids, _ = lookup.marked(lines, sides[0].to_lists())
            return [Sequences.from_lists(marked_ids), *sides[1:]]

        return read_with_matches
