from functools import partial

import polib
import pytest

from tests.translation.documents.filling import assert_msgfmt_accepts, filled, shout
from transformer import InputError
from transformer.corpus.formats.po import quote
from transformer.translation.documents.po import filling as po

HEADER = r"""msgid ""
msgstr ""
"Language: ru\n"
"Content-Type: text/plain; charset=UTF-8\n"
"Plural-Forms: nplurals=3; plural=n%10==1 && n%100!=11 ? 0 : n%10>=2 && "
"n%10<=4 && (n%100<10 || n%100>=20) ? 1 : 2;\n"

"""
CATALOGUE = r"""#: a.c:1
#, c-format
msgid "We buy %d "
"\"books\".\n"
msgstr ""

# A note.
#| msgid "Older"
msgctxt "x"
msgid "One book"
msgid_plural "%d books"
msgstr[0] ""
msgstr[1] "schon %d"
msgid   "Done"
msgstr  "Fer" 

#~ msgid "Gone"
#~ msgstr ""
"""  # noqa: W291
FILLED = (
    CATALOGUE.replace("#, c", "#, fuzzy, c")
    .replace('.\\n"\nmsgstr ""', '.\\n"\nmsgstr "WE BUY %d \\"BOOKS\\".\\n"')
    .replace("#|", "#, fuzzy\n#|")
    .replace('[0] ""', '[0] "%D BOOKS"')
    .replace('schon %d"', 'schon %d"\nmsgstr[2] "%D BOOKS"')
)


@pytest.fixture
def fill(tmp_path):
    return partial(filled, po, tmp_path)


@pytest.fixture
def translate(fill):
    """Fill in one message, and return what the model got and what the catalogue has."""

    def run(msgid, translation=None, flag="no-wrap"):
        shown = []

        def model(source):
            shown.append(source.text)
            return translation or shout(source)

        result = fill(f'{HEADER}#, {flag}\nmsgid {quote(msgid)}\nmsgstr ""\n', model)
        assert_msgfmt_accepts(result)
        return " | ".join(shown), polib.pofile(result)[0].msgstr

    return run


@pytest.mark.parametrize(("newline", "encoding"), [("\n", "utf-8"), ("\r\n", "utf-8-sig")])
def test_a_catalogue_changes_only_where_it_was_empty(fill, newline, encoding):
    before, after = ((HEADER + each).replace("\n", newline) for each in (CATALOGUE, FILLED))
    assert fill(before, encoding=encoding) == after
    assert fill(after) == after


def test_another_encoding_becomes_utf8_and_is_declared(fill):
    text = HEADER.replace("UTF-8", "ISO-8859-1") + 'msgid "a"\nmsgstr "ä"\n'
    result = polib.pofile(fill(text, encoding="latin-1"))
    assert result.metadata == polib.pofile(HEADER).metadata
    assert result[0].msgstr == "ä"


@pytest.mark.parametrize("text", ['msgid "a"\nmsgstr "b\n', '\nmsgid "a"\n', '\nmsgstr "a"\n'])
def test_damage_is_named_with_its_line(fill, text):
    with pytest.raises(InputError, match="line 2"):
        fill(text)


def test_escapes_keep_their_value(fill):
    result = fill(HEADER + r'msgid "\033[1mno \x41 \303\244\\\t\"x\"\a"' + '\nmsgstr ""\n')
    assert result.endswith(r'msgstr "\033[1mNO A ä\\\t\"X\"\a"' + "\n")


@pytest.mark.parametrize(
    ("flag", "msgid", "translation", "msgstr"),
    [
        ("c", "%<PRIu64> of % d, %.f%%", None, "%<PRIu64> OF % d, %.f%%"),
        ("c", "%d of %s", "von %s 5% %d %d", "von %d 5%% %s"),
        ("c", "%d of %s", "%2$s hat %1$d", "%2$s hat %1$d"),
        ("python", "%(the name)s has %(n)d", "%(n)d hat", "%(n)d hat %(the name)s"),
        ("python-brace", "{n:{width}} {{a b}}", "{x {n:{width}} {{c}}", "{{x {n:{width}} {{c}}"),
        ("qt", "%L1 of %2", "%20 von %L1 %3", "%2 0 von %L1 % 3"),
        ("sh", "in $town", "in $townhall $5", "in $town hall 5"),
        ("java", "{0} isn''t {1,date,short}", "l'a {1,date,short}", "l''a {1,date,short} {0}"),
        ("no-c", "100% sure", "100% ja", "100% ja"),
    ],
)
def test_directives_stay_and_no_others_appear(translate, flag, msgid, translation, msgstr):
    assert translate(msgid, translation, f"{flag}-format")[1] == msgstr


@pytest.mark.parametrize(
    ("msgid", "shown", "translation", "msgstr"),
    [
        ("Print the pa_ge", "Print the page", "Seite drucken", "_Seite drucken"),
        ("C_lose it", "Close it", "Es schließen", "Es sch_ließen"),
        ("E&xit", "Exit", "&Be&enden", "&Beenden"),
        ("_Open {file_name}", "Open {file_name}", "{file_name} auf", "{file_name} _auf"),
        ("Save && &Quit", "Save && Quit", "Ende", "&Ende"),
        ("_Open…", "Open…", "開く…", "開く(_O)…"),
        ("_Open", "Open", "Открыть", "_Открыть"),
    ],
)
def test_an_accelerator_is_put_back_before_a_letter(translate, msgid, shown, translation, msgstr):
    assert translate(msgid, translation) == (shown, msgstr)


@pytest.mark.parametrize(
    "msgid",
    ["Set max_size", "Enter user_id", "Our R&D", "a &amp; b", "See x.org/?a=1&b=2", "_very_ big"],
)
def test_what_only_looks_like_an_accelerator_is_text(translate, msgid):
    assert translate(msgid) == (msgid, msgid.upper())


def test_an_apostrophe_does_not_quote_what_may_be_an_icu_argument(translate):
    assert translate("Open {app}", "C'est l'{app}")[1] == "C'est l’{app}"
    assert translate("Open {app}", "Ouvrir '{app}'")[1] == "Ouvrir ‘{app}’"


def test_prose_goes_on_after_a_word_in_capitals(translate):
    msgid = "It comes without any warranty. See the GNU\nGeneral Public License for details."
    assert translate(msgid)[0] == msgid.replace("\n", " ")


def test_wrapped_lines_are_translated_whole_and_wrapped_again(translate):
    msgid = "\nThe program has not been able to\nopen the file that you have\nchosen.\nTry again.\n"
    translation = "Das Programm konnte die Datei, die Sie gewählt haben, nicht öffnen.\nNochmal."
    assert translate(msgid, translation) == (
        "The program has not been able to open the file that you have chosen.\nTry again.",
        "\nDas Programm konnte die Datei,\ndie Sie gewählt haben, nicht\nöffnen.\nNochmal.\n",
    )


@pytest.mark.parametrize(
    "msgid",
    [
        "apples\noranges",
        "could not open the file\nreason: it is gone",
        "First Name Of Owner\nLast Name",
    ],
)
def test_lines_of_their_own_stay_apart(translate, msgid):
    assert translate(msgid) == (msgid, msgid.upper())


def test_the_help_of_options_keeps_its_columns(translate):
    usage = "  -a, --all  {}\n             {}\n  -b         {}\n"
    assert translate(usage.format("copy all the files that", "are here", "back up")) == (
        "-a, --all\tcopy all the files that are here\n  -b\tback up",
        usage.format("COPY ALL THE FILES THAT", "ARE HERE", "BACK UP"),
    )


def test_only_the_branches_of_an_icu_message_are_translated(translate, fill, capsys):
    assert translate("See {n, plural, one {# box} other { # boxes}}.") == (
        "# box | # boxes | See {n}.",
        "SEE {n, plural, one {# BOX} other { # BOXES}}.",
    )
    broken = HEADER + 'msgid "{n, plural, one {box}"\nmsgstr ""\n'
    assert fill(broken) == broken
    assert "1 message left empty, as the ICU" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("language", "forms"),
    [
        ("ar", ["%d BOOKS", "ONE BOOK", *["%d BOOKS"] * 4]),
        ("deu_Latn", ["ONE BOOK", "%d BOOKS"]),
        ("ru", ["%d BOOKS"] * 3),  # the first form also serves 21
        ("ja", ["%d BOOKS"]),
    ],
)
def test_a_template_gets_the_plural_forms_of_its_language(fill, language, forms):
    template = (
        'msgid ""\nmsgstr ""\n"Language: \\n"\n"Content-Type: text/plain; charset=CHARSET\\n"\n'
        '"Plural-Forms: nplurals=INTEGER; plural=EXPRESSION;\\n"\n\n'
    )
    message = '#, c-format\nmsgid "One book"\nmsgid_plural "%d books"\nmsgstr[0] ""\nmsgstr[1] ""\n'
    for header in (template, ""):
        result = fill(header + message, languages=("en", language))
        assert_msgfmt_accepts(result)
        assert list(polib.pofile(result)[0].msgstr_plural.values()) == forms


def test_a_catalogue_of_another_language_is_refused(fill):
    with pytest.raises(InputError, match="for the language ru, but the model writes de"):
        fill(HEADER + CATALOGUE, languages=("en", "de"))


def test_reviewed_translations_outlast_later_runs(fill):
    def catalogue(*msgids):
        return HEADER + "".join(f'#: a.c\nmsgid "{msgid}"\nmsgstr ""\n\n' for msgid in msgids)

    def entries(text):
        assert_msgfmt_accepts(text)
        return [(e.msgstr, e.fuzzy, bool(e.obsolete), e.tcomment) for e in polib.pofile(text)]

    first = fill(catalogue("open", "close"))
    reviewed = first.replace(
        '#: a.c\n#, fuzzy\nmsgid "open"\nmsgstr "OPEN"', '# Ask.\nmsgid "open"\nmsgstr ""\n"Auf"'
    )
    second = fill(catalogue("open", "close"), lambda source: "Neu", earlier=reviewed)
    # Nothing records here that "CLOSE" is the model's, so it may be a person's.
    assert entries(second) == [("Auf", False, False, "Ask."), ("CLOSE", True, False, "")]
    third = fill(catalogue("close"), earlier=second)
    assert entries(third) == [("CLOSE", True, False, ""), ("Auf", False, True, "Ask.")]
    assert fill(catalogue("close"), earlier=third) == third
    assert entries(fill(catalogue("open"), earlier=third)) == [
        ("Auf", False, False, "Ask."),
        ("CLOSE", True, True, ""),
    ]
    with pytest.raises(InputError, match=r"would be lost.*language fr"):
        fill(catalogue("open"), earlier=reviewed.replace("Language: ru", "Language: fr"))
