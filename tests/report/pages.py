"""Read a report as its reader would."""

import re
from html.parser import HTMLParser
from typing import get_args

import openpyxl

from gee_agb.features.sensors import SENSORS
from gee_agb.models.settings import FamilyName

# Codes that are not also plain words, or that stand alone as they would in a table.
ALONE = {*get_args(FamilyName), "trees", "smile", "tiles", "map", "earthengine"}
UNWORDED = {*get_args(FamilyName), *SENSORS, "smile"} - {"linear", "ridge", "blend"}
CODE = re.compile(rf"--[a-z]+|\b({'|'.join(UNWORDED)}|agb_mg_ha|Mg|manifest|None|nan)\b|…")


class Read(HTMLParser):
    """A page's words, its figures' labels, and its tags' attributes."""

    def __init__(self, html):
        super().__init__()
        self.words, self.labels, self.attributes, self._tag = [], [], [], None
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self._tag = tag
        self.attributes += attributes

    def handle_data(self, text):
        if text.strip() and self._tag != "style":
            (self.labels if self._tag == "text" else self.words).append(text.strip())


def read(path):
    return Read(path.read_text(encoding="utf-8"))


def workbook(path):
    return openpyxl.load_workbook(path.with_name(f"{path.stem}_files") / "tables.xlsx")


def codes_in(path):
    """Each text on the page or in its workbook that has a flag, a code or a cut name."""
    page = read(path)
    cells = [cell for sheet in workbook(path) for row in sheet.values for cell in row]
    texts = [*page.words, *page.labels, *(cell for cell in cells if isinstance(cell, str))]
    return [text for text in texts if text in ALONE or CODE.search(text)]
