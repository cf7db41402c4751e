"""How a vocabulary with a chat template turns chats into ids."""

from abc import abstractmethod
from typing import NamedTuple, Protocol

import numpy as np

from ..corpus.chats import Chat
from .base import Vocabularies, Vocabulary


class EncodedChat(NamedTuple):
    """A whole chat as one sequence."""

    ids: np.ndarray
    loss_mask: np.ndarray  # true for the tokens of each reply, and for the token that ends it


class UnsupportedChatError(Exception):
    """The template refuses a chat, or would leave out a part of it. The message says which."""


class ChatEncoder(Protocol):
    """A chat template with its tokenizer. Its methods may raise `UnsupportedChatError`."""

    def encode(self, chat: Chat) -> EncodedChat:
        """Encode a chat to train on or to score."""

    def encode_prompt(self, chat: Chat) -> list[int]:
        """Return all the ids that would stand before the text of a reply to `chat`."""


class ChatVocabulary(Vocabulary):
    """The vocabulary of a model that can be trained on chats."""

    @abstractmethod
    def chat_encoder(self) -> ChatEncoder | None:
        """Return what encodes chats, or None while there is no chat template."""

    @abstractmethod
    def for_chats(self) -> tuple[Vocabulary, ...]:
        """Return the source and the target of a model that is trained on chats.

        They have a plain template if this vocabulary has none, and take a line as a user's turn.
        """


def chat_encoder_of(vocabularies: Vocabularies) -> ChatEncoder | None:
    """Return what encodes chats for a model, if it has a chat template."""
    target = vocabularies.target
    return target.chat_encoder() if isinstance(target, ChatVocabulary) else None
