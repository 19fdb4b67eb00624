"""The manual's commands and settings exist, and its links lead somewhere."""

import re

import pytest
import typer

from gee_agb.cli.app import COMMANDS, build
from gee_agb.settings import check_keys
from gee_agb.steps.settings import GROUPS
from tests.manual import FENCED, PAGES, ROOT, commands_in, text_of


def command_named(name):
    assert name in COMMANDS
    return typer.main.get_command(build(name)).commands[name]


@pytest.mark.parametrize("page", PAGES)
def test_every_command_parses(page):
    for name, *words in commands_in(page):
        command_named(name).make_context(name, words)
    for name, rest in re.findall(r"`gee-agb ([a-z]+)([^`]*)`", text_of(page)):
        flags = {flag for one in command_named(name).params for flag in one.opts}
        assert set(re.findall(r"--[a-z-]+", rest)) <= flags | {"--help"}
    keys = re.findall(r"--set \"?([a-z_.]+)=", text_of(page))
    check_keys(dict.fromkeys(keys, ""), *GROUPS)


def anchors_in(path):
    prose = FENCED.sub("", path.read_text(encoding="utf-8"))
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", FENCED.sub("", text_of(page))):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors_in(target), link
