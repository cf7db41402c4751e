"""The words of a sentence to be tagged, which an example joins with spaces."""

INVISIBLE = "\u25af"  # stands for a word that shows nothing, so that its tag has a place
SPACE_REPLACED = "with a space, which is read as '_'"


def as_word(token: str) -> str:
    """Make exactly one word of a normalised token."""
    return token.replace(" ", "_") or INVISIBLE
