"""gettext's `Plural-Forms`: which form of a message serves which number."""

import gettext
import re
from dataclasses import dataclass
from typing import Self

_RULE = re.compile(r"nplurals\s*=\s*(?P<count>[1-9])\s*;\s*plural\s*=(?P<formula>[^;]+)")
_NUMBERS_TRIED = range(1001)  # as in msgfmt's checks


@dataclass(frozen=True)
class PluralForms:
    """A rule, with the numbers that each of its forms serves."""

    rule: str
    numbers: tuple[tuple[int, ...], ...]

    @classmethod
    def parse(cls, rule: str) -> Self | None:
        """Evaluate the value of a `Plural-Forms` header, or return None if it is not valid."""
        match = _RULE.search(rule)
        if not match:
            return None
        numbers: list[list[int]] = [[] for _ in range(int(match["count"]))]
        try:
            form_of = gettext.c2py(match["formula"].strip())
            for number in _NUMBERS_TRIED:
                numbers[form_of(number)].append(number)
        except (ValueError, ArithmeticError, IndexError):
            return None
        return cls(rule, tuple(map(tuple, numbers)))

    @classmethod
    def of_language(cls, language: str) -> Self | None:
        """Return the usual rule for a language such as `pt_BR`, if Babel knows it."""
        from babel import Locale, UnknownLocaleError
        from babel.messages.plurals import PLURALS, get_plural
        from babel.plural import to_gettext

        try:
            locale = Locale.parse(language.replace("-", "_"))
        except (ValueError, UnknownLocaleError):
            return None
        if locale.language in PLURALS:
            return cls.parse(get_plural(locale).plural_forms)
        return cls.parse(to_gettext(locale.plural_form))

    @classmethod
    def of_english(cls) -> Self:
        """Return the rule that gettext assumes where there is none."""
        others = tuple(number for number in _NUMBERS_TRIED if number != 1)
        return cls("nplurals=2; plural=(n != 1);", ((1,), others))

    def __len__(self) -> int:
        return len(self.numbers)

    def form_of(self, number: int) -> int:
        """Return the index of the form that serves `number`."""
        return next(form for form, numbers in enumerate(self.numbers) if number in numbers)
