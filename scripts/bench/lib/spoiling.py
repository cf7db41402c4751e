"""Spoils a share of a corpus's pairs, in the ways in which crawled corpora are spoiled."""

import base64
import random
import string
from collections.abc import Sequence

Pair = tuple[str, str]
KINDS = ("misaligned", "wrong-language", "copy", "cut-short", "junk")
GOOD = "good"


def spoil(
    pairs: Sequence[Pair], foreign: Sequence[Pair], share: float, seed: int
) -> tuple[list[Pair], list[str]]:
    """Return the pairs, with `share` of them spoiled in equal parts, and the kind of each.

    Args:
        pairs: A clean corpus.
        foreign: True translations, of which one side is in another language than the corpus's.
        share: Of the pairs.
        seed: Decides all draws.
    """
    draws = random.Random(seed)
    spoiled = list(pairs)
    kinds = [GOOD] * len(pairs)
    for count, row in enumerate(draws.sample(range(len(pairs)), int(share * len(pairs)))):
        kind = KINDS[count % len(KINDS)]
        side = draws.randrange(2)
        texts = list(pairs[row])
        if kind == "misaligned":  # by a slip of a few lines, or at random
            offset = draws.choice([draws.randint(1, 3), draws.randrange(1, len(pairs))])
            texts[1] = pairs[(row + offset) % len(pairs)][1]
        elif kind == "wrong-language":
            texts = texts[::-1] if draws.random() < 0.2 else list(draws.choice(foreign))
        elif kind == "copy":
            texts[side] = texts[1 - side]
        elif kind == "cut-short":
            texts[side] = _cut(texts[side], draws)
        else:
            for junk_side in draws.choice([[0], [1], [0, 1]]):
                texts[junk_side] = _junk(texts[junk_side], draws)
        if tuple(texts) != pairs[row]:
            spoiled[row] = (texts[0], texts[1])
            kinds[row] = kind
    return spoiled, kinds


def _cut(text: str, draws: random.Random) -> str:
    """Keep 30 to 70% of the words or characters. One time in four, the last sign stays too."""
    share = draws.uniform(0.3, 0.7)
    words = text.split()
    if len(words) > 1 and draws.random() < 0.7:
        start = " ".join(words[: max(1, int(len(words) * share))])
    else:
        start = text[: max(1, int(len(text) * share))].strip()
    return start + text[-1] if draws.random() < 0.25 and not text[-1].isalnum() else start


def _junk(text: str, draws: random.Random) -> str:
    def noise(alphabet: str, most: int = 10) -> str:
        return "".join(draws.choices(alphabet, k=draws.randint(2, most)))

    words = draws.randint(3, 12)
    lower = string.ascii_lowercase
    choices = [
        " ".join(noise(lower) for _ in range(words)),
        " ".join(noise(string.digits + "|-.:/*#", 6) for _ in range(words)),
        " ".join(noise(string.punctuation, 5) for _ in range(words)),
        f"https://www.{noise(lower)}.com/{noise(lower)}?id={noise(string.digits)}",
        f'<div class="{noise(lower)}"><a href="/{noise(lower)}">&nbsp;</a></div>',
        " ".join([draws.choice(text.split())] * (words + 2)),
        base64.b64encode(draws.randbytes(4 * words)).decode(),
    ]
    if not text.isascii():
        choices.append(text.encode().decode("cp1252", "replace"))
    return draws.choice(choices)
