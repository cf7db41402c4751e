"""The section `memory`."""

from typing import Annotated

from pydantic import Field

from .base import Count, Positive, Section, Share

MOST_MATCHES = 4  # of a line, in a translation memory


class MemoryConfig(Section):
    """How a model learns to read a translation memory. See docs/memory.md."""

    matches: Annotated[int, Field(ge=0, le=MOST_MATCHES)] = 2
    dropout: Share = 0.2
    retriever: str | None = None
    train_retriever: bool = False
    retriever_lr: Positive = 0.1
    reindex_every: Count = 1000
