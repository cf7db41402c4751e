"""Whatever a model writes, gettext and ICU accept the catalogue."""

import random
import re
import subprocess
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import polib
import pytest
from icu4py.messageformat import MessageFormat

from tests.translation.documents.filling import assert_msgfmt_accepts, filled
from transformer.corpus.formats.po import quote
from transformer.translation.documents.po import filling as po
from transformer.translation.documents.xliff import filling as xliff

# For each format flag, lists of directives that may stand together. They are cut at "  ".
DIRECTIVES = {
    "awk": ["%s  %5.2f  %*d  %%", "%1$s  %2$d"],
    "boost": ["%1%  %2%  %|3$-5|", "%s  %|5d|  %%  %=8.2f"],
    "c": [
        "%<PRIu64>  %10<PRIx32>  %m  %*d  %'d  % d  %.f  %-*.*s  %lld  %zu  %LG  %%",
        "%1$s  %2$d",
    ],
    "csharp": ["{0,-10:N2}  {1}  {{  }}  {2:yyyy MM}"],
    "elisp": ["%s  %S  %-5d  %%"],
    "gcc-internal": ["%qs  %<x%>  %qD  %+D  %.*s  %wd  %lu  %m  %%"],
    "gfc-internal": ["%s  %C  %L  %ld  %%"],
    "java": ["{0,number,integer}  {1,date,short}  ''  '{'  {2,choice,0#no box|1<{2} boxes}  {3}"],
    "java-printf": ["%,d  %tY  %<tm  %n  %(.2f  %%", "%2$s  %1$d"],
    "javascript": ["%j  %s  %5d  %%", "%1$s  %2$d"],
    "kde": ["%1  %2  %3"],
    "kde-kuit": ["<filename>%1</filename>  %2  <nl/>  &amp;"],
    "librep": ["%s  %^5d  %S  %%"],
    "lisp": ["~D  ~:P  ~A  ~10,'0X  ~%  ~{~A~^, ~}  ~[no~;some~]  ~~"],
    "lua": ["%s  %q  %5.2f  %%"],
    "objc": ["%@  %ld  %%", "%1$@  %2$d"],
    "object-pascal": ["%s  %-8.2f  %*d  %%", "%0:s  %1:d"],
    "perl": ["%s  %vd  %*vd  %lu  %%", "%2$s  %1$d"],
    "perl-brace": ["{count}  {file_name}"],
    "php": ["%'010d  %'*10s  %-5s  %%", "%2$s  %1$d"],
    "python": ["%s  %r  %*d  %%", "%(count)d  %(the name)s  %(a-b)5.1f  %%"],
    "python-brace": ["{0:>10}  {a.b[0]}  {n: d}  {m:{width}}  {{  }}", "{day:%d %B}  {x!r}  {}"],
    "qt": ["%L1  %2  %10  %"],
    "qt-plural": ["%Ln", "%n"],
    "ruby": ["%{count}  %<n>5d  %%", "%s  %-*d", "%1$s  %2$d"],
    "scheme": ["~a  ~s  ~10,2f  ~%  ~~"],
    "sh": ["$count  ${town}  $_x1"],
    "smalltalk": ["%1  %2  %%"],
    "tcl": ["%s  %ld  %%", "%1$s  %2$d"],
    "ycp": ["%1  %2  %%"],
    "no-c": ['50%  \x1b[1m  \a  \\  "  \t'],
}
UNKNOWN_TO_OLDER_MSGFMT = [DIRECTIVES["python-brace"][1]]
PLURAL_RULES = [
    "nplurals=1; plural=0;",
    "nplurals=2; plural=n != 1;",
    "nplurals=2; plural=n > 1;",
    "nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n != 0 ? 1 : 2;",
]
WORDS = ["find", "the", "box", "_Open", "E&xit", "it is.", "größer", "to\nthe", "\n"]
NOISE = [*"%%%{}{}~$'\"\\#|<>&_@ \n\t0123456789snLd*.,:()\x04\0\U000f0000", "Wort", "&a;", "]]>"]


def nonsense(draw):
    """Make a model that writes noise, with any of the source's codes, any number of times."""

    def translate(source):
        codes = [source.text[start:stop] for start, stop, _ in source.codes]
        pieces = draw.choices(NOISE, k=draw.randrange(12))
        pieces += draw.choices(codes, k=draw.randrange(2 * len(codes) + 1))
        draw.shuffle(pieces)
        pieces.insert(draw.randrange(len(pieces) + 1), " Unsinn ")
        return "".join(pieces)

    return translate


def sentence(draw, parts):
    return "".join(f"{part} {draw.choice(WORDS)} " for part in parts) + "now"


def generated_catalogue(draw, rule, rounds):
    text = f'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\nPlural-Forms: {rule}\\n"\n'
    for flag, choices in DIRECTIVES.items():
        for number in range(rounds):
            directives = draw.choice(choices).split("  ")
            directives = directives[: draw.randint(1, len(directives))]
            before, after = draw.choices(["", "\n", "  "], k=2)
            text += f'\n#, {flag}-format\nmsgctxt "{flag} {number}"\n'
            if number % 2:
                singular = draw.choice([directives, directives[1:], directives[:-1], []])
                text += f"msgid {quote(before + sentence(draw, singular) + after)}\nmsgid_plural "
            else:
                text += "msgid "
            text += quote(before + sentence(draw, directives) + after)
            text += '\nmsgstr[0] ""\n' if number % 2 else '\nmsgstr ""\n'
    return text


def test_msgfmt_checks_the_generated_directives():
    """It would accept any translation of a source that is not a valid format string."""
    for flag, choices in DIRECTIVES.items():
        for directives in [] if flag.startswith("no-") else choices:
            message = f'#, {flag}-format\nmsgid {quote(directives)}\nmsgstr "none"\n'
            command = ["msgfmt", "--check-format", "--output-file=-", "-"]
            result = subprocess.run(command, input=message.encode(), capture_output=True)
            assert result.returncode or directives in UNKNOWN_TO_OLDER_MSGFMT, (flag, directives)


@pytest.mark.parametrize("seed", range(8))
def test_msgfmt_accepts_any_translation(tmp_path, seed):
    draw = random.Random(seed)
    source = generated_catalogue(draw, PLURAL_RULES[seed % len(PLURAL_RULES)], rounds=30)
    result = filled(po, tmp_path, source, nonsense(draw))
    assert 'msgstr ""\n' not in result and '] ""\n' not in result
    assert_msgfmt_accepts(result)


def test_msgfmt_accepts_what_the_command_writes(h5nmt, trained, tmp_path):
    source = generated_catalogue(random.Random(0), PLURAL_RULES[1], rounds=2)
    (tmp_path / "app.po").write_text(source)
    files = ["-i", tmp_path / "app.po", "-o", tmp_path / "de.po"]
    h5nmt("translate", trained, *files, "--sample", "--temperature", 5, "--max-length", 8)
    result = (tmp_path / "de.po").read_text()
    assert len(polib.pofile(result).fuzzy_entries()) > len(DIRECTIVES)
    assert_msgfmt_accepts(result)


def icu_message(draw, depth=0):
    """Generate a message, in which each branch shows its selector through an argument."""
    parts = [draw.choice(["box", "it's", "it''s", "'{'a'}'", "{name}", "{size, number, integer}"])]
    if depth == 0 or (depth < 2 and draw.random() < 0.5):
        name, selectors = draw.choice(
            [
                ("n, plural,", ["=0", "one", "other"]),
                ("n, plural, offset:1", ["one", "other"]),
                ("n,selectordinal,", ["two", "other"]),
                ("gender, select,", ["female", "other"]),
            ]
        )
        number = "#" if name.startswith("n") else ""
        branches = [
            f"{selector} {{{number} {{in{selector.strip('=')}}} {icu_message(draw, depth + 1)}}}"
            for selector in selectors
        ]
        parts.append(f"{{{name} {' '.join(branches)}}}")
    draw.shuffle(parts)
    return " and ".join(parts)


def shown_arguments(message):
    """Let ICU format a message for several values, and list the arguments that each shows."""
    values = {f"in{name}": f"«{name}»" for name in ("0", "one", "two", "other", "female")}
    values |= {"name": "«name»", "size": 7}
    formatter = MessageFormat(message, "en")
    return [
        sorted(re.findall("«.*?»|77", formatter.format(values | {"n": n, "gender": gender})))
        for n in (0, 1, 2, 5, 77)
        for gender in ("female", "male")
    ]


@pytest.mark.parametrize("seed", range(3))
def test_icu_accepts_any_translation(tmp_path, seed):
    draw = random.Random(seed)
    messages = [icu_message(draw) for _ in range(100)]
    units = [f"<trans-unit><source>{escape(text)}</source></trans-unit>" for text in messages]
    document = filled(xliff, tmp_path, f"<xliff>{''.join(units)}</xliff>", nonsense(draw))
    targets = [target.text for target in ElementTree.fromstring(document).iter("target")]
    for message, target in zip(messages, targets, strict=True):
        assert "Unsinn" in target
        # Noise may spell 77 too, so only a lost number is a fault.
        for before, after in zip(shown_arguments(message), shown_arguments(target), strict=True):
            assert [name for name in after if name != "77"] == [n for n in before if n != "77"]
            assert after.count("77") >= before.count("77")


@pytest.mark.parametrize("seed", range(3))
def test_inline_elements_survive_any_translation(tmp_path, seed):
    content = (
        'a <g id="1">b <g id="2">c</g></g> <x id="3"/> <bpt id="4">&lt;i&gt;</bpt>d'
        '<ept id="4">&lt;/i&gt;</ept> <g id="5">e</g> <mrk mtype="protected">Red Hat</mrk>'
    )
    units = f"<trans-unit><source>{content}</source></trans-unit>" * 100
    document = filled(xliff, tmp_path, f"<xliff>{units}</xliff>", nonsense(random.Random(seed)))
    for source, target in ElementTree.fromstring(document):
        elements = [(node.tag, node.get("id", "")) for node in target.iter()][1:]
        assert sorted(elements) == sorted((n.tag, n.get("id", "")) for n in list(source.iter())[1:])
        assert elements.index(("bpt", "4")) < elements.index(("ept", "4"))
        assert target.find(".//mrk").text == "Red Hat"
