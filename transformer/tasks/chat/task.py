"""The task of replying in a chat."""

import json
from dataclasses import replace

from ...backends import Backend
from ...corpus.chats import Chat
from ...data.dataset import DataSet, Split
from ...errors import InputError
from ...log import WarningCounter
from ...model.file import Model
from ...storage.hdf5 import interpreting
from ...translation.translator import Translator
from ..auto import Choice, Settings, finetuning
from ..base import Evaluation, Measurements, Share
from ..generation import LOSS_METRICS, Generation
from ..language import loss_evaluation
from .preparation import CHATS_ARRAY

LEAST_REPLY_LIMIT = 256  # a few short replies in training do not make a pretrained model brief


class ChatTuning(Generation):
    """Predicting the replies of chats. All that is counted, tokens and loss, is of the replies.

    Validation writes each dev chat's last reply only if `validation.metric` needs text.
    """

    @classmethod
    def auto_choices(cls, data: DataSet, user_settings: Settings) -> list[Choice]:
        metric = Choice({"validation.metric": "loss"}, "a chat has many right replies")
        return [*finetuning.choices(True, user_settings), metric]

    @classmethod
    def accepts(cls, data_task: str, network_task: str) -> bool:
        return network_task == "generation"

    def new_model(self, start: Model | None) -> Model:
        if not start or not start.network.settings.pretrained:
            raise InputError(
                f"{self.data.folder} holds chats, which fine-tune a pretrained model; "
                "set train.init_from to the model that prepare had as --vocab-from"
            )
        model = super().new_model(start)
        decode = model.info.decode
        meta = self.data.train.meta
        user_set_ratio = decode.max_length_ratio != start.info.decode.max_length_ratio
        if user_set_ratio or decode.max_length or decode.max_length_ratio >= meta["reply_ratio"]:
            return model
        # A limit that follows the prompt's length would cut replies like those in training.
        limit = max(2 * meta["longest_reply"], LEAST_REPLY_LIMIT, decode.min_length)
        decode = decode.model_copy(update={"max_length": limit})
        return replace(model, info=model.info.model_copy(update={"decode": decode}))

    def measure(
        self, model: Model, split: Split, backend: Backend, share: Share, final: bool
    ) -> Measurements:
        sums = self.sum_losses(model, split, backend, share, split.batch)
        if self.config.validation.metric in LOSS_METRICS:
            return sums
        beam = self.config.decode.beam if final else self.config.validation.beam
        replier = Translator.from_models([model], backend, share.check_stop).replier()
        chats = list(enumerate(_stored_chats(split), 1))[share.items]
        n_best_lists = replier.search(chats, WarningCounter.silent(), beam=beam)
        replies = [n_best[0] for n_best in n_best_lists]
        references = split.vocabularies.target.encode([chat.reference for _, chat in chats])
        cut_short = sum(
            reply.truncated and reply.tokens < len(reference)
            for reply, reference in zip(replies, references, strict=True)
        )
        texts = [reply.text for reply in replies]
        return sums | {"beam": beam, "cut_short": cut_short, "hypotheses": texts}

    def evaluation(
        self, model: Model, split: Split, measurements: list[Measurements]
    ) -> Evaluation:
        if self.config.validation.metric in LOSS_METRICS:
            return loss_evaluation(split.name, self.loss_scores(split, measurements))
        return super().evaluation(model, split, measurements)


def _stored_chats(split: Split) -> list[Chat]:
    """Read the chats of a dev or test set, in the order of its file."""
    with interpreting(split.file.path):
        lines = split.file.read_bytes(CHATS_ARRAY).splitlines()
        return [Chat.parse(json.loads(line)) for line in lines]
