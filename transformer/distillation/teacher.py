"""The teacher: what it must be, what the student takes over from it, and the targets it gives."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..config import Config
from ..corpus.named import PathName
from ..data.dataset import DataSet, StoredCorpus
from ..errors import InputError
from ..log import WarningCounter, quietly
from ..model.file import model_path
from ..model.info import ModelInfo
from ..registry import HUB_PREFIX
from ..storage.hdf5 import Reader
from ..tasks.auto.student import WIDEST
from ..tasks.generation import RECORDED_FACTS
from ..text.languages import Language
from ..text.lines import is_blank
from ..translation.handling import TextHandling
from ..translation.mbr import pairwise_chrf
from ..translation.plausibility import are_plausible
from ..translation.translator import Translator
from .sources import parallel_corpora

_SIZES = ("dim", "ffn_dim", "heads", "encoder_layers", "decoder_layers")


def load_translator(models: Sequence[PathName], config: Config, **options: Any) -> Translator:
    """Load a model or an ensemble to run as the validation of a run with `config` does."""
    return Translator.load(
        *models,
        device=config.device,
        precision=config.validation.precision,
        threads=config.threads,
        **options,
    )


def model_files(name: PathName) -> list[Path]:
    """List the files that a model is loaded from. A model from the hub has none of its own."""
    if os.fspath(name).startswith(HUB_PREFIX):
        return []
    with quietly():
        return [model_path(Path(name))]


class Teacher:
    """A model or an ensemble that can teach a student on `data`.

    It need not share the data's vocabulary, as it is given text and gives text.

    Raises:
        InputError: If it cannot.
    """

    def __init__(self, models: Sequence[PathName], data: DataSet, config: Config) -> None:
        self.name = " + ".join(os.fspath(name) for name in models)
        self.models = models
        self._data = data
        is_pretrained = not model_files(models[0])
        instructions: dict[str, Any] = {}
        if is_pretrained:  # it may have to be told what a model of ours records
            instructions = {key: data.train.meta.get(key) for key in ("source_lang", "target_lang")}
            instructions["source_prefix"] = data.vocabularies.source_prefix or None
        self.translator = load_translator(models, config, **instructions)
        self._check_kind()
        self._check_languages()
        self._shape: dict[str, int] | None = None
        self._weights_file: Path | None = None
        self._target_pieces: int | None = None
        if not is_pretrained:
            self._examine(model_files(models[0])[0], config)

    def _examine(self, path: Path, config: Config) -> None:
        """Note the shape of h5nmt's own Transformer, and whether a student may take its weights."""
        with Reader(path, "model") as file:
            network = file.meta["network"]
            vocabularies = file.meta["vocabularies"]
        self._target_pieces = vocabularies["sizes"][vocabularies["sides"][-1]]
        if network["kind"] not in ("transformer", "pointer"):
            return
        self._shape = {key: network["settings"][key] for key in _SIZES}
        is_narrow = self._shape["dim"] <= max(WIDEST, config.model.shape()["dim"])
        if is_narrow and vocabularies["fingerprint"] == self._data.vocabularies.fingerprint:
            self._weights_file = path

    def _check_kind(self) -> None:
        translator = self.translator
        if translator.is_language_model or translator.takes_chats:
            raise InputError(
                f"{self.name} is a language model, and a student is an encoder-decoder; "
                "give a teacher that translates"
            )
        if translator.sources > 1:
            raise InputError(
                f"{self.name} reads {translator.sources} sources, and a student reads one; "
                "give a teacher with one source"
            )
        if translator.memory_lookup:
            raise InputError(
                f"{self.name} reads a translation memory, which a student cannot, and would find "
                "the training references there; give a teacher without one"
            )

    def _check_languages(self) -> None:
        directions = {corpus.languages for corpus in parallel_corpora(self._data)}
        if len(directions) > 1 and not self.translator.directions:
            raise InputError(
                f"{self._data.folder} has {len(directions)} directions, but {self.name} was not "
                "trained with --langs; prepare data with its one direction"
            )
        for split in self._data.splits.values():
            for corpus in split.corpora:
                if not corpus.monolingual:
                    self.translator_for(corpus)

    def check_dev_set(self) -> None:
        """Refuse data that it does not translate, also where neither names its languages."""
        if self._target_pieces is None:  # a model from the hub has been told the languages
            return
        dev = self._data.held_out("dev")[0]
        corpus = dev.corpora[0]
        sources, references, *_ = dev.text()
        if not are_plausible(
            self.translator_for(corpus),
            sources,
            references,
            tag=self.known_tag(corpus.tag),
            pieces=self._target_pieces,
        ):
            raise InputError(
                f"{self.name} predicts the dev references of {self._data.folder} no better than by "
                "guessing; give a trained teacher, and --data in its languages and its direction"
            )

    def translator_for(self, corpus: StoredCorpus) -> Translator:
        """Return the teacher for a corpus's direction, or refuse one that it does not have."""
        meta = self._data.train.meta
        wanted: tuple[str | None, str | None]
        wanted = corpus.languages or (meta.get("source_lang"), meta.get("target_lang"))
        problem = f"{self.name} cannot teach on {self._data.folder}"
        advice = "prepare the data with --langs, in a direction that the teacher has"
        if self.translator.directions:
            try:
                return self.translator.in_direction(*wanted)
            except InputError:
                known = ", ".join(map(":".join, self.translator.directions))
                asked = ":".join(code or "?" for code in wanted)
                raise InputError(
                    f"{problem}: it has the direction(s) {known}, and the data {asked}; {advice}"
                ) from None
        sides = zip(("source", "target"), self.translator.languages, wanted, strict=True)
        for side, code, given in sides:
            if code and given and not Language.parse(code).is_written_like(Language.parse(given)):
                raise InputError(
                    f"{problem}: it has the {side} language {code}, and the data {given}; {advice}"
                )
        return self.translator

    @property
    def info(self) -> ModelInfo:
        """What it records, for the direction of the data's first corpus."""
        return self.translator_for(self._data.train.corpora[0]).info

    def identity(self) -> list[str]:
        """Return what must stay the same of the teacher for a distillation to go on."""
        digests = []
        for name in self.models:
            for path in model_files(name):
                with Reader(path, "model") as file:
                    digests.append(file.digest)
            if not model_files(name):
                digests.append(os.fspath(name))
        return digests

    def facts(self) -> dict[str, Any]:
        """Return what a data set must record for its models to handle text as the teacher does."""
        info = self.info
        recorded = {key: getattr(info, key) for key in RECORDED_FACTS}
        facts = {key: value for key, value in recorded.items() if value is not None}
        if self._data.train.languages:  # which may be several, and are the teacher's too
            facts = {key: value for key, value in facts.items() if not key.endswith("_lang")}
        target_langs = {corpus.target_lang for corpus in parallel_corpora(self._data)}
        teacher = {
            "tokenize": info.tokenize if len(target_langs) == 1 else None,
            "shape": self._shape,
            "has_weights": self._weights_file is not None,
        }
        return facts | {"teacher": teacher}

    def weights(self) -> Iterator[tuple[str, np.ndarray]]:
        """Yield the weights of its first model by name, if a student could start from them."""
        if self._weights_file:
            with Reader(self._weights_file, "model") as file:
                for name in file.shapes("weights/"):
                    yield name, file.read(f"weights/{name}")

    @property
    def takes_sentences(self) -> bool:
        """Whether it translates a line sentence by sentence."""
        return TextHandling.choose(self.info).split_sentences

    def known_tag(self, tag: str) -> str:
        """Return a corpus's tag, or none if the teacher was trained without it."""
        return tag if tag in (self.translator.tags or ()) else ""

    def targets(
        self, sources: Sequence[str], references: Sequence[str] | None, corpus: StoredCorpus
    ) -> list[str | None]:
        """Translate each source. With references, take the one of its beam that is closest by chrF.

        A translation that is blank, or that runs into the length limit, would teach just that. A
        source that has no other gets None.
        """
        translator = self.translator_for(corpus)
        n_best_lists = translator.search(
            sources,
            nbest=translator.info.decode.beam if references else 1,
            tag=self.known_tag(corpus.tag),
            split="never",
            warnings=WarningCounter.silent(),
        )
        targets = []
        for index, n_best in enumerate(n_best_lists):
            whole = [translation.text for translation in n_best if not translation.truncated]
            candidates = [text for text in dict.fromkeys(whole) if not is_blank(text)]
            if references and len(candidates) > 1:
                candidates = [closest(candidates, references[index])]
            targets.append(candidates[0] if candidates else None)
        return targets


def closest(candidates: Sequence[str], reference: str) -> str:
    """Return the candidate with the highest chrF; of equals, the first."""
    scores = pairwise_chrf([*candidates, reference])[:-1, -1]
    return candidates[int(scores.round(6).argmax())]
