from functools import partial
from xml.etree import ElementTree

import pytest

from tests.translation.documents.filling import filled
from transformer import InputError
from transformer.translation.documents.xliff import filling as xliff

MARKS_1 = ' state="needs-review-translation" state-qualifier="mt-suggestion"'
MARKS_2 = ' state="translated" subState="h5nmt:needs-review"'


def version_1(units, languages=("en", "de")):
    return f'<xliff version="1.2" xmlns:sdl="s">{file_1(units, languages)}</xliff>'


def file_1(units, languages):
    start = '<file original="a" source-language="{}" target-language="{}">'.format(*languages)
    return f"{start}<body>{units}</body></file>"


def version_2(units, root=' trgLang="de"'):
    return f'<xliff version="2.0" srcLang="en"{root}><file id="f">{units}</file></xliff>'


def unit_1(source, rest="", attributes=""):
    return f'<trans-unit id="1"{attributes}><source>{source}</source>{rest}</trans-unit>'


def marks(*texts):
    return " ".join(f'<mrk mtype="seg" mid="{n}">{text}</mrk>' for n, text in enumerate(texts))


@pytest.fixture
def fill(tmp_path):
    def run(*arguments, **options):
        result = filled(xliff, tmp_path, *arguments, **options)
        ElementTree.fromstring(result)
        return result

    return run


@pytest.mark.parametrize(
    "text", ["<xliff>\n<a></xliff>", '\n<!DOCTYPE x [<!ENTITY a "b">]><xliff/>']
)
def test_damage_is_named_with_its_line(fill, text):
    with pytest.raises(InputError, match="line 2"):
        fill(text)


def test_inline_tags_stay_and_text_stays_text(fill):
    source = '李 &lt;b&gt; <g id="1">a</g><ph id="2">&lt;br&gt;</ph><x id="3"/>'
    target = '李 &lt;B&gt; <g id="1">A</g><ph id="2">&lt;br&gt;</ph><x id="3"/>'
    page = f"""<?xml version="1.0"?><xliff version="1.2"><file><body><!-- é -->
      <trans-unit id='1'>
        <source>{source}</source>{{}}<alt-trans><target>old</target></alt-trans>
      </trans-unit>
      <trans-unit id="2"><source>b</source>{{}}</trans-unit>
      <trans-unit id="3"><source>c</source><target>done</target></trans-unit>
      <group translate="no"><trans-unit id="4"><source>d</source></trans-unit></group>
    </body></file></xliff>"""
    start = f"<target{MARKS_1}>"
    expected = page.format(f"\n        {start}{target}</target>", f"{start}B</target>")
    assert fill("\ufeff\n" + page.format("", "<target/>")) == expected


@pytest.mark.parametrize(
    "target",
    [
        "<target><![CDATA[]]></target>",
        '<target state="new"><!-- todo --></target>',
        '<target state="needs-translation">a</target>',
        '<target state="final"/>',
    ],
)
def test_an_empty_target_is_filled_and_loses_its_approval(fill, target):
    expected = unit_1("a", f"<target{MARKS_1}>A</target>", ' approved="no"')
    assert fill(version_1(unit_1("a", target, ' approved="yes"'))) == version_1(expected)


def test_a_draft_stays_and_is_counted(fill, capsys):
    document = version_1(unit_1("a", '<target state="needs-translation">draft</target>'))
    assert fill(document) == document
    assert "1 message marked as untranslated, but left" in capsys.readouterr().err


def test_segments_are_filled_one_by_one(fill):
    def unit(target, second_status=""):
        statuses = (
            f'<sdl:seg-defs><sdl:seg id="0" conf="Translated"/><sdl:seg id="1"{second_status}/>'
            '<sdl:seg id="2" locked="true"/></sdl:seg-defs>'
        )
        rest = f"<seg-source>{marks('a.', 'b.', 'c.')}</seg-source>{target}{statuses}"
        return version_1(unit_1("a. b. c.", rest))

    draft = ' conf="Draft" origin="mt" origin-system="h5nmt"'
    before = unit(f"<target>{marks('x.', '', '')}</target>", ' conf="ApprovedSignOff"')
    assert fill(before) == unit(f"<target{MARKS_1}>{marks('x.', 'B.', '')}</target>", draft)
    assert f"</seg-source><target{MARKS_1}>{marks('A.', 'B.', '')}</target>" in fill(unit(""))

    for review in (('conf="Draft"', 'conf="Translated"'), (MARKS_1, ' state="final"')):
        reviewed = fill(before).replace(*review).replace(">B.<", ">Zwei.<")
        assert fill(before, earlier=reviewed) == reviewed
    assert ">Neu<" in fill(before, lambda source: "Neu", earlier=fill(before))


def test_version_2_marks_the_segment_and_names_its_language(fill):
    segment = '<x:segment id="a"{}><x:source>a</x:source>{}</x:segment>'
    page = f'<x:xliff xmlns:x="u"{{}}><x:unit>{segment}</x:unit></x:xliff>'
    expected = page.format(' trgLang="pt-BR"', MARKS_2, "<x:target>A</x:target>")
    assert fill(page.format("", "", ""), languages=("en", "pt_BR")) == expected


@pytest.mark.parametrize(
    ("unit", "content", "expected"),
    [
        ("", "a <mrk id='m' translate='no'>Red &#72;at</mrk> b", "A {} B"),
        ("", "a <mrk mtype='protected'>Red <x id='1'/></mrk> b", "A {} B"),
        ("", "a <sm id='m' translate='no'/>Red Hat<em startRef='m'/> b", "A {} B"),
        (' translate="no"', "a <mrk id='m' translate='yes'>b</mrk> c", None),
    ],
)
def test_what_is_not_to_be_translated_stays_byte_for_byte(fill, unit, content, expected):
    result = fill(
        version_2(f'<unit id="1"{unit}><segment><source>{content}</source></segment></unit>')
    )
    target = expected.format(content[2:-2]) if expected else content.replace(">b<", ">B<")
    assert f"<target>{target}</target>" in result


def test_icu_branches_keep_their_inline_elements(fill):
    message = '{{N, plural, =0 {{{}}} other {{<x id="I"/> {}}}}}'
    result = fill(version_1(unit_1(message.format("no ticket", "tickets"))))
    assert f">{message.format('NO TICKET', 'TICKETS')}</target>" in result


def test_a_model_gets_tags_as_a_memory_has_them(fill):
    memory = {'Open the <g id="1">big</g> file': 'Die <g id="1">dicke</g> Datei aufmachen'}
    result = fill(version_1(unit_1("Open the <g id='1'>big</g> file")), lambda s: memory[s.text])
    assert ">Die <g id='1'>dicke</g> Datei aufmachen</target>" in result


def test_only_files_in_the_models_languages_are_filled(fill, capsys):
    def document(german_target=""):
        others = file_1(unit_1("a"), ("en", "fr")) + file_1(unit_1("a"), ("ja", "de"))
        return f"<xliff>{file_1(unit_1('a', german_target), ('en-US', 'de'))}{others}</xliff>"

    expected = document(f"<target{MARKS_1}>A</target>")
    assert fill(document(), languages=("eng_Latn", "deu_Latn")) == expected
    assert "2 messages in other languages left empty" in capsys.readouterr().err
    with pytest.raises(InputError, match="say which of them the model translates"):
        fill(document())
    with pytest.raises(InputError, match="but the model translates en to it"):
        fill(document(), languages=("en", "it"))


@pytest.mark.parametrize(
    ("document", "unit", "marks", "review"),
    [
        (version_1, '<trans-unit id="{0}"><source>{0}</source></trans-unit>', MARKS_1, "final"),
        (
            version_2,
            '<unit id="{0}"><segment><source>{0}</source></segment></unit>',
            MARKS_2,
            "reviewed",
        ),
    ],
)
def test_reviewed_translations_outlast_later_runs(fill, document, unit, marks, review):
    source = document(unit.format("a") + unit.format("b"))
    reviewed = fill(source).replace(marks, f' state="{review}"', 1).replace(">A<", ">Eins<")
    again = partial(fill, translate=lambda source: "Neu", earlier=reviewed)
    assert again(source) == reviewed.replace(">B<", ">Neu<")
    for changed in (source.replace(">a<", ">c<"), document(unit.format("b"))):
        with pytest.raises(InputError, match="this reviewed translation would be lost"):
            again(changed)


@pytest.mark.parametrize(
    ("state", "target", "expected"),
    [
        ("needs-translation", "TODO", "WE GO"),
        ("new", "__we go", "WE GO"),
        ("new", "Wir gehen", "Wir gehen"),
        ("translated", "TODO", "TODO"),
    ],
)
def test_a_stub_is_no_translation(tmp_path, state, target, expected):
    document = version_1(unit_1("we go", f'<target state="{state}">{target}</target>'))
    assert f">{expected}</target>" in filled(xliff, tmp_path, document)
