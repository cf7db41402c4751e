"""Takes an ICU or Java message apart into the texts to translate, and puts it together again.

In `You have {n, plural, one {# file} other {# files}}.` those are `# file`, `# files` and
`You have {n}.`. Names, types, styles and selectors are never translated. All texts here are masked,
as `codes` describes.
"""

import re
from collections.abc import Sequence

from .codes import MASK, Code, CodeTable, Role

MAX_DEPTH = 20

_TYPED_ARGUMENT = re.compile(
    r"\{\s*[\w.-]+\s*,\s*(?:(?:plural|selectordinal|select|choice)\s*,"
    r"|(?:number|date|time|spellout|ordinal|duration)\s*[,}])"
)
_BRANCHING = re.compile(r"\{\s*([\w.-]+)\s*,\s*(plural|selectordinal|select|choice)\s*,")
# The double braces are Angular's, which it allows inside branches.
_SIMPLE_ARGUMENT = re.compile(r"\{\{[^{}]*\}\}|\{\s*[\w.-]+\s*(?:,(?:'[^']*'|[^{}'])*+)?\}")
_SELECTOR = re.compile(r"\s*(?:offset\s*:\s*\d+\s*)?[^\s{}]+\s*\{")
_CHOICE_LIMIT = re.compile(r"\s*[-+\d.eE∞]+\s*[#<≤]")
_CLOSING_BRACE = re.compile(r"\s*\}")
_QUOTED = re.compile(r"'(?:''|[^'])*+(?P<end>'?)")
# By the type of the argument around a text: the characters that mean something in it.
_SYNTAX_CHARACTERS = {
    "": "{}",
    "select": "{}",
    "plural": "{}#",
    "selectordinal": "{}#",
    "choice": "{}|#<≤",
}


def is_icu(text: str) -> bool:
    """Tell whether `text` has an argument with a type, such as `{n, plural, ...}`."""
    return "{" in text and _TYPED_ARGUMENT.search(text) is not None


class IcuMessage:
    """A parsed message.

    Args:
        masked: The message.
        codes: Its codes so far. Its arguments are added to them.
        is_java: Follow `java.text.MessageFormat`, in which every single apostrophe is a quote.

    Attributes:
        texts: What is to be translated: each branch, and last the message around them.

    Raises:
        ValueError: If the message is not well formed.
    """

    def __init__(self, masked: str, codes: CodeTable, is_java: bool = False) -> None:
        self.texts: list[str] = []
        self._masked = masked
        self._codes = codes
        self._is_java = is_java
        self._position = 0
        self._types: list[str] = []  # of the argument around each of `texts`
        # What each of our masks stands for: syntax, and indices of `texts`.
        self._expansions: dict[str, list[str | int]] = {}
        self._parse_text(argument_type="", depth=0)

    def with_texts(self, translations: Sequence[str]) -> str:
        """Return the message with `translations` in place of `texts`, whose masks they have."""
        written: list[str] = []  # a branch comes before the text that holds it
        for translation, argument_type in zip(translations, self._types, strict=True):
            text = ""
            for part in self._codes.split(self._escape(translation, argument_type)):
                for item in self._expansions.get(part, [part]):
                    text += written[item] if isinstance(item, int) else item
            written.append(text)
        return written[-1]

    def _escape(self, text: str, argument_type: str) -> str:
        """Keep a translation's own characters from being read as syntax."""
        text = re.sub(f"[{_SYNTAX_CHARACTERS[argument_type]}]", "", text)
        if not self._is_java:
            # Dialects disagree on doubled apostrophes, but none gives a typographic one a meaning.
            return re.sub(rf"'(?='|{MASK}|\Z)|(?<={MASK})'", "’", text)
        return text.replace("'", "’" if argument_type == "choice" else "''")

    def _parse_text(self, argument_type: str, depth: int) -> int:
        """Parse up to the end of a branch or of the message, and return its index in `texts`."""
        if depth > MAX_DEPTH:
            raise ValueError("nested too deeply")
        text = ""
        while character := self._masked[self._position : self._position + 1]:
            if (character == "}" and depth) or (character == "|" and argument_type == "choice"):
                break
            if character == "'":
                text += self._parse_apostrophe(argument_type)
            elif character == "{":
                text += self._parse_argument(depth)
            elif character in _SYNTAX_CHARACTERS[argument_type]:
                self._position += 1
                text += self._mask(character, [character], Role.VERBATIM)
            else:
                self._position += 1
                text += character
        self.texts.append(text)
        self._types.append(argument_type)
        return len(self.texts) - 1

    def _parse_apostrophe(self, argument_type: str) -> str:
        """Return the apostrophe that is meant, or a mask for the quoted text that begins here."""
        following = self._masked[self._position + 1 : self._position + 2]
        if following == "'":
            self._position += 2
            return "'"
        quotable = "{}|" if argument_type == "choice" else _SYNTAX_CHARACTERS[argument_type]
        if not self._is_java and not (following and following in quotable):
            self._position += 1
            return "'"
        quoted = self._expect(_QUOTED)
        # A quote that is left open would swallow whatever the translation puts after it.
        closed = quoted[0] if quoted["end"] else f"{quoted[0]}'"
        return self._mask(self._codes.show(quoted[0])[0], [closed], Role.VERBATIM)

    def _parse_argument(self, depth: int) -> str:
        """Return a mask for the argument that begins here."""
        start = self._accept(_BRANCHING)
        if start is None:
            argument = self._expect(_SIMPLE_ARGUMENT)[0]
            return self._mask(self._codes.show(argument)[0], [argument], Role.FREE)
        name, argument_type = start.groups()
        expansion: list[str | int] = [start[0]]
        if argument_type == "choice":
            separator = "|"
            while separator == "|":
                expansion.append(self._expect(_CHOICE_LIMIT)[0])
                expansion.append(self._parse_text(argument_type, depth + 1))
                separator = self._expect(re.compile("[|}]"))[0]
                expansion.append(separator)
        else:
            while selector := self._accept(_SELECTOR):
                expansion.append(selector[0])
                expansion.append(self._parse_text(argument_type, depth + 1))
                expansion.append(self._expect(_CLOSING_BRACE)[0])
            expansion.append(self._expect(_CLOSING_BRACE)[0])
        return self._mask(f"{{{name}}}", expansion, Role.FREE)

    def _mask(self, shown: str, expansion: list[str | int], role: Role) -> str:
        mask = self._codes.add(Code(shown, role))
        self._expansions[mask] = expansion
        return mask

    def _accept(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        match = pattern.match(self._masked, self._position)
        if match:
            self._position = match.end()
        return match

    def _expect(self, pattern: re.Pattern[str]) -> re.Match[str]:
        match = self._accept(pattern)
        if match is None:
            raise ValueError(f"not well formed at character {self._position + 1}")
        return match
