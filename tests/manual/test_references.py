"""The manual's links and names lead somewhere, and it leaves nothing out."""

import dataclasses
import functools
import inspect
import re

import pytest

import symdiff as sd
from tests.manual.pages import PAGES, ROOT, prose, read

API = read(ROOT / "docs" / "api.md")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"\]\(.*\)|[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    return re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub("`[^`]*`", "", prose(page)))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    broken = []
    for link in links(page):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert not broken


def test_the_readme_lists_every_page():
    readme, *docs = PAGES
    assert not {f"docs/{page.name}" for page in docs} - set(links(readme))


def test_the_api_page_has_every_public_name():
    names = {*sd.__all__, *(f"plot.{name}" for name in sd.plot.__all__)}
    assert not names - set(re.findall(r"`sd\.((?:plot\.)?\w+)", API))


@pytest.mark.parametrize("name", ["Diffusion", "Verdict", "Report", "Simulator", "Run"])
def test_the_api_page_has_every_member(name):
    owner = getattr(sd, name)
    fields = [field.name for field in dataclasses.fields(owner)] if dataclasses.is_dataclass(owner) else []
    members = {member for member in [*dir(owner), *fields] if not member.startswith("_")}
    section = next(section for section in API.split("\n## ") if f"`sd.{name}" in section)
    assert not members - set(re.findall(r"[`.](\w+)(?=[`(])", section))


@pytest.mark.parametrize(("name", "listed"), re.findall(r"`sd\.([\w.]+)\((.*?)\)`", API), ids=lambda text: text[:30])
def test_the_api_page_has_the_real_arguments(name, listed):
    real = [
        name for name in inspect.signature(functools.reduce(getattr, name.split("."), sd)).parameters if name != "self"
    ]
    shown = re.findall(r"\w+", listed)
    assert shown == (real[: len(shown)] if listed.endswith("...") else real)
