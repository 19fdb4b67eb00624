"""The manual's pages, and the examples in them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = ["README.md", "auth/README.md", *(f"docs/{p.name}" for p in sorted(ROOT.glob("docs/*.md")))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def commands_in(page):
    """The arguments of each command in a page's blocks. A remark follows after two spaces."""
    blocks = "".join(code for _, code in FENCED.findall(text_of(page)))
    lines = re.findall(r"^gee-agb (.*)", re.sub(r"\s*\\\n\s*", " ", blocks), re.MULTILINE)
    return [shlex.split(line.split("  ")[0]) for line in lines]


def python_in(page):
    return "".join(code for kind, code in FENCED.findall(text_of(page)) if kind == "python")
