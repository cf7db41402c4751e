"""Chats for the tests, and what a data set has made of them."""

import json
from itertools import groupby

from tests.helpers import write_lines
from transformer.data.dataset import DataSet


def chat(*texts, system=None):
    """The user and the assistant say `texts` in turn."""
    roles = ["user", "assistant"] * len(texts)
    turns = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    return [{"role": "system", "content": system}, *turns] if system else turns


CHATS = [
    chat("We go.", "Wir gehen.", "And then?", "- a\n  - b", system="Be brief."),
    chat("We will.", "Ja."),
    chat("Why?", "So.", "Why?", "Why?", "No.", "Doch, wir werden."),
]


def write_chats(path, chats):
    records = [item if isinstance(item, dict) else {"messages": item} for item in chats]
    return write_lines(path, map(json.dumps, records))


def stored(folder, name="train"):
    """The ids and the loss mask of each chat of a split, in the order of its file."""
    with DataSet(folder) as data:
        split = data.splits[name]
        rows = []
        for index in range(len(split)):
            sources, targets = split.batch(index)
            mask = iter(targets.loss_mask.tolist())
            for source, target in zip(sources.to_lists(), targets.to_lists(), strict=True):
                rows.append((source[:-1] + target, [False, *(next(mask) for _ in target)]))
        return [rows[row] for row in split.text_order()]


def learned(tokenizer, ids, mask):
    """The text of each stretch of ids that the loss counts."""
    stretches = groupby(zip(ids, mask, strict=True), key=lambda pair: pair[1])
    return [
        tokenizer.decode([token for token, _ in pairs]) for counts, pairs in stretches if counts
    ]
