"""The README and the docs, split into fenced blocks."""

import re
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    language: str
    text: str
    line: int
    output: str | None
    """The text block that comes straight after this one."""


def read(page):
    return page.read_text(encoding="utf-8")


def blocks(page):
    text = read(page)
    for fence in FENCE.finditer(text):
        following = FENCE.match(text, fence.end() + 2)
        output = following[2] if following and following[1] == "text" else None
        yield Block(fence[1], fence[2], text.count("\n", 0, fence.start(2)), output)


def prose(page):
    return FENCE.sub("", read(page))
