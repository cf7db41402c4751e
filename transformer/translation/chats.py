"""Replying to chats, and scoring their replies.

A chat reaches the model whole and as it is written: nothing is split, protected or looked up.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any

import numpy as np

from ..config import checked
from ..corpus.chats import Chat, holds_chats, read_chats, starts_like_chats
from ..corpus.formats import by_extension
from ..errors import InputError
from ..log import WarningCounter
from ..model.info import ModelInfo
from ..search.engine import SCORING, Engine, Hypothesis, Request, require
from ..search.settings import SearchSettings, flag_name
from ..vocabulary.base import Vocabularies
from ..vocabulary.chats import UnsupportedChatError, chat_encoder_of
from .inputs import InputFiles
from .mbr import by_agreement
from .results import Translation

NumberedChat = tuple[int, Chat]  # with its line, for messages and for sampling

BLOCK_CHATS = 256
_UNSPLIT = (("split", "auto"), ("split", "never"))
CUT_SHORT = "whose reply stops at the length limit; --max-length sets it"


class Replier:
    """A model that has a chat template, ready to use. `Translator.replier` makes one.

    Args:
        engine: Searches and scores the model's token ids.
        vocabularies: The model's.
        info: What the model records about itself.
    """

    def __init__(self, engine: Engine, vocabularies: Vocabularies, info: ModelInfo) -> None:
        template = chat_encoder_of(vocabularies)
        if template is None:
            raise InputError(
                "this model has no chat template, so it takes no chats; fine-tune it on chats, "
                "or choose its sources with --columns"
            )
        if vocabularies.source_prefix:
            raise InputError("a source prefix does not go with chats; give them a system turn")
        self._engine = engine
        self._target = vocabularies.target
        self._template = template
        self._info = info

    def search(
        self, chats: Sequence[NumberedChat], warnings: WarningCounter, **options: Any
    ) -> list[list[Translation]]:
        """Return the `nbest` replies to each chat. A reply that ends a chat is written anew.

        Args:
            chats: The chats.
            warnings: Counts the problems, which the caller reports.
            options: The flags of search and of sampling.
        """
        wanted = self._settings(options, warnings)
        settings = wanted.for_engine()
        samples = settings.nbest if settings.sample else 1
        requests = []
        for line, chat in chats:
            prompt, limit = self._prompt_and_limit(line, chat, settings)
            requests += [
                Request(
                    sources=[[*prompt, self._target.end]],
                    prefix=[],
                    last_word=[],
                    limit=limit,
                    sampling_key=(line, 0, sample),
                )
                for sample in range(samples)
            ]
        searched = iter(zip(requests, self._engine.search(requests, settings), strict=True))
        results = []
        for line, _ in chats:
            replies = [
                self._reply(hypothesis, request)
                for request, hypotheses in islice(searched, samples)
                for hypothesis in hypotheses
            ]
            if not replies:
                raise InputError(f"line {line:,}: the rules of search allow no reply; relax them")
            if wanted.mbr:
                ranking = by_agreement([reply.text for reply in replies[: settings.nbest]])
                replies = [replies[index] for index in ranking]
            if replies[0].truncated and not options.get("max_length"):
                warnings.add(CUT_SHORT, line)
            results.append(replies[: wanted.nbest])
        return results

    def score(
        self, chats: Sequence[NumberedChat], batch_tokens: int | None = None
    ) -> list[Translation]:
        """Score all the replies of each chat together, as the loss of training does."""
        require(self._engine, [SCORING])
        encoded = []
        for line, chat in chats:
            if not chat.replies:
                raise InputError(f"line {line:,}: the chat has no reply to score; remove it")
            with _naming_line(line):
                ids, loss_mask = self._template.encode(chat.first(chat.replies[-1] + 1))
            self._check_fits(line, len(ids))
            encoded.append((ids.tolist(), loss_mask))
        examples = [[[ids[0], self._target.end], ids[1:]] for ids, _ in encoded]
        log_probs = self._engine.score(examples, batch_tokens)
        results = []
        for (_, chat), (_, loss_mask), values in zip(chats, encoded, log_probs, strict=True):
            scored: np.ndarray = values[loss_mask[1:]]
            text = self._target.detokenize(chat.messages[chat.replies[-1]]["content"])
            results.append(
                Translation(text, float(scored.sum()), len(scored), float(scored.mean()))
            )
        return results

    def _settings(self, options: dict[str, Any], warnings: WarningCounter) -> SearchSettings:
        """Check the options. Those that shape a line's text have no meaning here."""
        given = {}
        for name, value in options.items():
            if name in SearchSettings.model_fields:
                if value is not None:
                    given[name] = value
            elif value and name != "protect" and (name, value) not in _UNSPLIT:
                raise InputError(f"{flag_name(name)} does not go with chats; leave it out")
        settings = checked(SearchSettings, self._info.decode.model_dump() | given)
        require(self._engine, settings.changed_fields)
        for message in settings.without_effect(given):
            warnings.add(message, message=message)
        return settings

    def _prompt_and_limit(
        self, line: int, chat: Chat, settings: SearchSettings
    ) -> tuple[list[int], int]:
        """Return the ids before the reply, and the most tokens that the reply may have."""
        if not chat.prompt().messages:
            raise InputError(f"line {line:,}: the chat has nothing to reply to; remove it")
        with _naming_line(line):
            prompt = self._template.encode_prompt(chat.prompt())
        self._check_fits(line, len(prompt) + 2)  # with the shortest reply, and its end
        limit = settings.length_limit(len(prompt) + 1, 0)
        if self._engine.max_positions:
            limit = min(limit, self._engine.max_positions - len(prompt) - 1)
        return prompt, limit

    def _check_fits(self, line: int, tokens: int) -> None:
        if self._engine.max_positions and tokens > self._engine.max_positions:
            raise InputError(
                f"line {line:,}: the chat needs {tokens:,} tokens, but this model takes only "
                f"{self._engine.max_positions:,}; leave out its first turns"
            )

    def _reply(self, hypothesis: Hypothesis, request: Request) -> Translation:
        (decoded,) = self._target.decode([hypothesis.ids])
        return Translation(
            text=self._target.detokenize(decoded),
            logprob=hypothesis.logprob,
            tokens=len(hypothesis.ids) + 1,
            score=hypothesis.score,
            truncated=len(hypothesis.ids) >= request.limit,
        )


def numbered_chats(records: Sequence[Any]) -> list[NumberedChat]:
    """Read the chats that a program gives, and number them from 1."""
    chats = []
    for number, record in enumerate(records, 1):
        try:
            chats.append((number, Chat.parse(record)))
        except ValueError as error:
            raise InputError(f"chat {number:,}: {error}; give a list of chats") from None
    return chats


def is_chat_input(files: InputFiles, takes_chats: bool) -> bool:
    """Tell whether the input of a command is a file of chats.

    Args:
        files: The input.
        takes_chats: Whether the model has a chat template. For any other, lines of JSON in a file
            that is not named as JSON may well be the text that it was trained on.
    """
    if len(files.paths) != 1:
        return False
    is_plain = not files.reading.formats and not by_extension(files.paths[0])
    return (takes_chats or not is_plain) and holds_chats(files.paths[0], files.reading)


def refuse_piped_chats(first_line: str) -> None:
    """Refuse chats that came through a pipe, and so were taken for lines of text."""
    if starts_like_chats(first_line):
        raise InputError(
            "the input holds chats; add --format chat, or --format text if they are meant as text"
        )


def chat_blocks(files: InputFiles) -> Iterator[list[NumberedChat]]:
    """Read the chats of a command's input, in blocks."""
    files.reading.check_files([*files.paths, *files.others])
    chats = read_chats(files.paths[0], files.reading)
    while block := list(islice(chats, BLOCK_CHATS)):
        yield block


@contextmanager
def _naming_line(line: int) -> Iterator[None]:
    try:
        yield
    except UnsupportedChatError as error:
        raise InputError(f"line {line:,}: {error}; mend or remove that chat") from None
