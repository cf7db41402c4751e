"""The directives of gettext's format flags, such as `%s` under `c-format`.

`msgfmt --check` demands that a translation has the directives of its source. So they become codes,
and any character that would start another one is made harmless.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, replace

from ...text.codes import Code, CodeTable, Role
from ...text.icu import is_icu

_LOOKAHEAD = 64  # characters after a directive that could be read as part of it
_DOUBLE_PERCENT = (("%", "%%"),)
_DOUBLE_BRACES = ((r"[{}]", r"\g<0>\g<0>"),)
_SPACE_AFTER_PERCENT = ((r"%(?=L?[\dn])", "% "),)


@dataclass(frozen=True)
class _Syntax:
    """The format strings of one language."""

    directive: str  # a pattern; a lone character that would start one also matches it
    names_argument: str = r"%\d+\$"  # how a directive begins if it may change its place
    escapes: tuple[tuple[str, str], ...] = _DOUBLE_PERCENT  # substitutions for literal text
    # Which of the plural's arguments the form for 1 may lack: the "last" ones, "any", any that are
    # "named", "one" of them, or none.
    may_omit: str = ""


def _printf(flags: str, conversion: str, may_omit: str = "last") -> _Syntax:
    """Describe a relative of C's `printf`, whose width and precision may be arguments too."""
    number = r"(?:\*(?:\d+\$)?|\d*)"
    directive = rf"%(?:\d+\$)?(?:{flags})*{number}(?:\.{number})?(?:{conversion})|%"
    return _Syntax(directive, may_omit=may_omit)


_LETTER = "[A-Za-z%]"
_FLAGS = "[-+ #0]"
_C = _printf(r"[-+ #0'I]", r"<PRI\w+>|(?:hh|ll|wf?\d+|DD|[hlLqjzZtHD])?[A-Za-z@%]")
_PYTHON_NAME = r"\((?:[^()]|\([^()]*\))*\)"
_BRACES = _Syntax(
    r"\{\{\w+\}\}|\{\{|\}\}"
    r"|\{[^{}\s:!,]*(?:![rsa])?(?:,\s*-?\d+)?(?::(?:[^{}]|\{[^{}]*\})*)?\}|[{}]",
    names_argument=r"\{\w",
    escapes=_DOUBLE_BRACES,
    may_omit="any",
)
_LISP = _Syntax(
    r"~(?:[-+]?\d+|'.|[Vv#,:@])*+(?:/[^/]*/|\n\s*|.)|~",
    names_argument="(?!)",
    escapes=(("~", "~~"),),
)
_KDE = _Syntax(r"%[1-9]\d*", r"%", _SPACE_AFTER_PERCENT, may_omit="one")
_ONE_DIGIT = _Syntax(r"%[1-9%]?", r"%\d", may_omit="any")
_SYNTAXES = {
    "awk": _printf(_FLAGS, _LETTER),
    "boost": _Syntax(
        r"%\d+%|%\|[^|]*\||" + _printf("[-+ #0'_=]", rf"[hlL]*(?:T.|{_LETTER})").directive,
        names_argument=r"%\|?\d+[$%]",
        may_omit="last",
    ),
    "c": _C,
    "c++": replace(_BRACES, may_omit="last"),
    "csharp": _BRACES,
    "d": _printf("[-+ #0=]", rf"(?:,[\d*]*\??)?[()|]?{_LETTER}?"),
    "elisp": _printf(_FLAGS, _LETTER),
    "gcc-internal": _printf("[q+#]", r"(?:ll|[lwzt])?[A-Za-z%<>'{}@]", may_omit=""),
    "gfc-internal": _printf("(?!)", rf"l?{_LETTER}", may_omit=""),
    "go": replace(
        _printf(rf"{_FLAGS}|\[\d+\]", rf"(?:\[\d+\])?{_LETTER}"), names_argument=r"%\[\d+\]"
    ),
    "java-printf": _printf("[-+ #0,(<]", rf"[tT]?{_LETTER}"),
    "javascript": _printf("[-+ 0I]", _LETTER),
    "kde": _KDE,
    "kde-kuit": replace(
        _KDE,
        directive=rf"</?\w[^<>]*>|&#?\w+;|{_KDE.directive}",
        names_argument="[%&<]",
        escapes=(*_SPACE_AFTER_PERCENT, (r"&(?=#?\w+;)", "&amp;"), ("<", "&lt;"), (">", "&gt;")),
    ),
    "librep": _printf(r"[-+ 0^]", _LETTER),
    "lisp": _LISP,
    "lua": _printf(_FLAGS, _LETTER, may_omit=""),
    "modula2": _printf("[-0]", _LETTER),
    "objc": _C,
    "object-pascal": replace(_printf(r"[\d*]*:|-", _LETTER), names_argument=r"%\d+:"),
    "ocaml": _printf(_FLAGS, r"[lLn]?[A-Za-z%!@,]"),
    "perl": _printf(rf"{_FLAGS}|(?:\*(?:\d+\$)?)?v", r"(?:ll|I64|I32|[hlLqVI])?[A-Za-z_%]"),
    "perl-brace": _Syntax(r"\{[A-Za-z_]\w*\}", r"\{", ((r"\{(?=\w)", "{ "),), may_omit="any"),
    "php": _printf("[-+ 0]|'.", rf"l?{_LETTER}"),
    "python": replace(
        _printf(rf"{_FLAGS}|{_PYTHON_NAME}", rf"[hlL]?{_LETTER}", may_omit="named"),
        names_argument=r"%\(",
    ),
    "python-brace": _BRACES,
    "qt": _Syntax(r"%L?\d\d?", "%", _SPACE_AFTER_PERCENT, may_omit=""),
    "qt-plural": _Syntax(r"%L?n", "%", _SPACE_AFTER_PERCENT, may_omit="any"),
    "ruby": replace(
        _printf(rf"{_FLAGS}|<\w+>", rf"\{{\w+\}}|(?:<\w+>)?{_LETTER}", may_omit="named"),
        names_argument=r"%\d+\$|%[^{<]*[{<]",
    ),
    "rust": _BRACES,
    "scheme": _LISP,
    "sh": _Syntax(r"\$(?:[A-Za-z_][A-Za-z0-9_]*|\{[^{}]*\})?", r"\$", ((r"\$", ""),), "any"),
    "sh-printf": _printf(_FLAGS, _LETTER),
    "smalltalk": _ONE_DIGIT,
    "tcl": _printf(_FLAGS, rf"(?:ll|[hl])?{_LETTER}"),
    "ycp": _ONE_DIGIT,
}
_JAVA_ARGUMENT = re.compile(r"\{\d+")
_LITERALS = ("%%", "~~", "{{", "}}")
_NUMBERABLE = re.compile(r"%[-+ #0-9.hlzjt]*[diuoxXeEfFgGcs@]")


class Directives:
    """The directives that the `flags` of a PO message, such as `c-format`, give to its `text`."""

    def __init__(self, flags: Iterable[str] = (), text: str = "") -> None:
        names = [
            flag.removeprefix("possible-").removesuffix("-format")
            for flag in flags
            if flag.endswith("-format")
        ]
        self.is_java = "java" in names  # its arguments nest, so `IcuMessage` parses them
        self._syntaxes = [_SYNTAXES[name] for name in names if name in _SYNTAXES]
        if is_icu(text):  # extractors take an ICU message's braces for Python's
            self._syntaxes = [syntax for syntax in self._syntaxes if syntax is not _BRACES]
        self._pattern = _any_of(syntax.directive for syntax in self._syntaxes)
        beginnings = [syntax.names_argument for syntax in self._syntaxes]
        self._names_argument = _any_of([*beginnings, _JAVA_ARGUMENT.pattern])

    def mask(self, text: str, codes: CodeTable) -> str:
        """Return `text` with its directives masked, and add those to `codes`."""
        may_move = self._are_named(self._arguments(text))

        def add_code(directive: re.Match[str]) -> str:
            if directive[0].startswith("<"):
                role = Role.TAG
            elif directive[0] == "%%" or (may_move and directive[0] not in _LITERALS):
                role = Role.FREE
            else:
                role = Role.ORDERED
            return codes.add(Code(directive[0], role))

        return self._pattern.sub(add_code, text)

    def write(self, masked: str, codes: CodeTable) -> str:
        """Return a masked translation as a format string with no directives but its codes."""
        escapes = dict(escape for syntax in self._syntaxes for escape in syntax.escapes)
        result = ""
        for part in reversed(list(codes.split(masked))):
            if part in codes:
                part = codes[part].text
                directive = self._pattern.match(part + result[:_LOOKAHEAD])
                if directive and directive.end() > len(part) and part not in _LITERALS:
                    part += " "  # or `%1` before `0` would become `%10`
            else:
                for pattern, replacement in escapes.items():
                    part = re.sub(pattern, replacement, part)
            result = part + result
        return result

    def numbered(self, masked: str, codes: CodeTable) -> str | None:
        """Return a masked text with `%1$s` and `%2$d` for `%s` and `%d`, if its format has those.

        That is how people reorder arguments, and so how a translation memory may have them.
        """
        masks = [mask for mask in codes.masks_in(masked) if codes[mask].role is Role.ORDERED]
        for number, mask in enumerate(masks, 1):
            directive = f"%{number}${codes[mask].text[1:]}"
            if not (_NUMBERABLE.fullmatch(codes[mask].text) and self._pattern.fullmatch(directive)):
                return None
            masked = masked.replace(mask, codes.add(Code(directive)))
        return masked if masks else None

    def are_alike(self, first: str, second: str) -> bool:
        """Tell whether two texts take the same arguments."""
        return self._signature(first) == self._signature(second)

    def singular_may_stand_alone(self, singular: str, plural: str) -> bool:
        """Tell whether the form for 1 may have the directives of `singular`.

        gettext checks every form against `plural`, but may let that one omit the number.
        """
        present = self._signature(singular)
        needed = self._signature(plural)
        if present == needed:
            return True
        is_subset = self._are_named(needed) and set(present) < set(needed)
        allows = {
            "": False,
            "last": present == needed[: len(present)],
            "any": is_subset or present == needed[: len(present)],
            "named": is_subset and not any("$" in directive for directive in needed),
            "one": is_subset and len(present) + 1 == len(needed),
        }
        if self.is_java and not is_subset:
            return False
        return all(allows[syntax.may_omit] for syntax in self._syntaxes)

    def _signature(self, text: str) -> list[str]:
        """List the directives that take arguments, sorted if their order is free."""
        arguments = self._arguments(text)
        return sorted(set(arguments)) if self._are_named(arguments) else arguments

    def _are_named(self, arguments: list[str]) -> bool:
        return all(map(self._names_argument.match, arguments))

    def _arguments(self, text: str) -> list[str]:
        directives = self._pattern.findall(text)
        if self.is_java:
            directives += _JAVA_ARGUMENT.findall(text)
        return [directive for directive in directives if directive not in _LITERALS]


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(patterns) or "(?!)", re.DOTALL)
