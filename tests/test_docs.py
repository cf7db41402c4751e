"""The manual keeps up with the settings, flags and presets."""

import re
from fnmatch import fnmatchcase
from pathlib import Path

import pytest

from scripts import reference
from transformer.config import Config, presets
from transformer.tools.main import build_parser
from transformer.training.resume import MAY_CHANGE

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").glob("*.md")]


def test_every_setting_and_preset_is_listed():
    page = (ROOT / "docs" / "settings.md").read_text(encoding="utf-8")
    assert [name for name in [*Config().flat(), *presets()] if f"`{name}`" not in page] == []


def test_the_settings_that_may_change_are_listed():
    page = (ROOT / "docs" / "resuming.md").read_text(encoding="utf-8")
    listed = page.partition("- Limits")[2].partition("\n\n")[0]
    free = {key for key in Config().flat() if any(fnmatchcase(key, name) for name in MAY_CHANGE)}
    assert set(re.findall("`(.+?)`", listed)) == free


def test_the_commands_shown_can_be_parsed():
    text = "".join(page.read_text(encoding="utf-8") for page in PAGES).replace("\\\n", "")
    commands = re.findall(r"^h5nmt (\w+ [^#&\n]+)", "".join(text.split("```")[1::2]), re.M)
    assert len(commands) > 15
    for command in commands:
        words = re.findall(r"\"[^\"]*\"|'[^']*'|\S+", command)
        assert build_parser().parse_args([word for word in words if word[0] != "<"]).run


@pytest.mark.parametrize("name", reference.PAGES)
def test_the_references_are_made_from_the_code(name):
    page = (ROOT / "docs" / name).read_text(encoding="utf-8")
    assert page == reference.PAGES[name](), "run python -m scripts.reference"


def test_the_flags_and_settings_named_for_other_toolkits_exist():
    page = (ROOT / "docs" / "other-toolkits.md").read_text(encoding="utf-8")
    ours = " ".join(line.split("|")[3] for line in page.splitlines() if line.startswith("| "))
    commands = reference.commands_page()
    assert [flag for flag in re.findall(r"--[\w-]+", ours) if flag not in commands] == []
    assert set(re.findall(r"`([a-z]+\.[a-z_]+)[`=]", ours)) <= Config().flat().keys()


def test_the_source_files_named_exist():
    sources = [
        path.as_posix()
        for name in ("transformer", "tools", "scripts", "tests", "examples")
        for path in (ROOT / name).rglob("*.py")
    ]
    for page in PAGES:
        for name in re.findall(r"`((?:\w+/)+\w+\.py)`", page.read_text("utf-8")):
            assert any(source.endswith(f"/{name}") for source in sources), (page.name, name)


def test_links_lead_somewhere():
    for page in PAGES:
        for name, anchor in re.findall(r"]\(([\w./-]*)#?([\w-]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page, name)
            if anchor:
                titles = re.findall("^#+ (.+)", target.read_text("utf-8"), re.M)
                plain = [re.sub(r"[^\w -]", "", title.lower()) for title in titles]
                assert anchor in [title.replace(" ", "-") for title in plain], (page, anchor)
