"""Write a report: one HTML file that needs nothing else, and a folder of its figures and tables."""

import io
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import jinja2
import matplotlib
import pandas as pd
from markupsafe import Markup
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from gee_agb import __version__
from gee_agb.errors import OutputError
from gee_agb.files import STAGING, staged
from gee_agb.progress import progress
from gee_agb.report.notes import for_reader
from gee_agb.report.style import as_plain_text, styled
from gee_agb.report.table import Table
from gee_agb.report.workbook import write_workbook
from gee_agb.tables.write import write_table

CONTENTS = "contents.txt"  # lists the folder's files, so that the next report removes only those
WORKBOOK, METHODS = "tables.xlsx", "methods.txt"
DPI = 150
_METADATA = ("Creator", "Date", "Format", "Type")  # left out, so that a page can be made again


@dataclass(frozen=True, eq=False)
class Picture:
    name: str  # of its files
    figure: Figure
    caption: str = ""
    is_tall: bool = False  # two blocks fit beside it


@dataclass(frozen=True, eq=False)
class Sidecar:
    """A CSV file or a GeoPackage in the report's folder. The page only names it."""

    name: str  # with its ending
    frame: pd.DataFrame
    caption: str


@dataclass(frozen=True)
class Paragraph:
    """A part of the methods, which are also saved as plain text."""

    lead: str
    text: str


Block = str | Paragraph | Picture | Table | Sidecar


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block | None]  # None and "" are passed over


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    unit: str = ""
    details: Sequence[str] = ()  # a line each


@dataclass(frozen=True)
class Page:
    heading: str  # the quantity, the place and the date
    title: str | None  # the user's own, which goes above it
    remarks: Sequence[str]
    picture: Picture
    headlines: Sequence[Headline]
    verdict: str
    notes: Sequence[str]
    sections: Sequence[Section]


def files_folder(out: Path) -> Path:
    return out.with_name(f"{out.stem}_files")


def check_page_name(out: Path) -> None:
    if out.suffix.lower() not in (".html", ".htm") or out.is_dir():
        raise OutputError(f"The report is a web page, so give {out} the ending .html.")
    folder = files_folder(out)
    for left in folder.glob(f"{STAGING}*"):  # by a run that was killed while it drew
        shutil.rmtree(left, ignore_errors=True)
    is_used = folder.is_file() or (folder.is_dir() and any(folder.iterdir()))
    if is_used and not (folder / CONTENTS).exists():
        raise OutputError(
            f"{folder} is not a report's, and could be overwritten. Use another --out."
        )


def write_page(page: Page, out: Path) -> list[Path]:
    """Write the page and its folder. Returns the files in that folder."""
    blocks = [page.picture, *(block for section in page.sections for block in section.blocks)]
    pictures = [block for block in blocks if isinstance(block, Picture)]
    folder, drawn = files_folder(out), {}
    with staged(out) as html, staged(folder / CONTENTS) as contents:
        with progress("Drawing the figures", len(pictures)) as advance:
            for picture in pictures:
                drawn[picture.name] = _draw(picture, contents.parent)
                advance(1)
        _write_data(page, blocks, contents.parent)
        text = _template().render(page=page, drawn=drawn, folder=folder.name, version=__version__)
        html.write_text(text, encoding="utf-8", errors="replace")
        names = sorted(path.name for path in contents.parent.iterdir())
        contents.write_text("\n".join(names) + "\n")
        # An earlier report's files could be taken for this one's, and may show plot locations.
        earlier = (folder / CONTENTS).read_text().split() if (folder / CONTENTS).exists() else []
        (folder / CONTENTS).touch()  # so that the folder is known as ours, however far we get
        for path in folder.iterdir():
            if path.name in earlier and path.name not in names:
                path.unlink()
    return [folder / name for name in names]


def _write_data(page: Page, blocks: Sequence[Block | None], folder: Path) -> None:
    tables = [block for block in blocks if isinstance(block, Table)]
    for table in tables:
        write_table(table.frame, folder / f"{table.name}.csv")
    write_workbook([_summary(page), *tables], page.title or page.heading, folder / WORKBOOK)
    for sidecar in (block for block in blocks if isinstance(block, Sidecar)):
        if sidecar.name.endswith(".gpkg"):
            from gee_agb.totals.zone_layer import write_geopackage

            write_geopackage(sidecar.frame, folder / sidecar.name)
        else:
            write_table(sidecar.frame, folder / sidecar.name)
    methods = [f"{one.lead}. {one.text}\n" for one in blocks if isinstance(one, Paragraph)]
    (folder / METHODS).write_text("\n".join(methods), encoding="utf-8", errors="replace")


def _summary(page: Page) -> Table:
    """The top of the page, so that the workbook does not travel without its caveats."""
    rows = [
        (one.label, ". ".join([f"{one.value} {one.unit}".strip(), *one.details]))
        for one in page.headlines
    ]
    rows += [("Note", note) for note in map(for_reader, [page.verdict, *page.notes]) if note]
    frame = pd.DataFrame(rows, columns=["item", "value"])
    return Table("summary", frame, {"item": "", "value": ""}, page.heading)


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gee_agb.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["picture"] = lambda block: isinstance(block, Picture)
    environment.tests["sidecar"] = lambda block: isinstance(block, Sidecar)
    environment.tests["paragraph"] = lambda block: isinstance(block, Paragraph)
    environment.filters["for_reader"] = for_reader
    environment.globals |= {"workbook": WORKBOOK, "methods": METHODS}
    return environment.get_template("report.html")


def _draw(picture: Picture, folder: Path) -> Markup:
    """Save a picture, and give it as SVG for the page.

    Its text stays text, so the reader's own fonts draw Chinese even if this machine has none.
    """
    figure, buffer = as_plain_text(picture.figure), io.StringIO()
    with styled(), matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": picture.name}):
        figure.savefig(buffer, format="svg", dpi=DPI, metadata=dict.fromkeys(_METADATA))
        if _has_every_glyph(figure):
            figure.set_layout_engine("none")  # it is laid out already
            figure.savefig(folder / f"{picture.name}.png", dpi=DPI)
    svg = buffer.getvalue()
    (folder / f"{picture.name}.svg").write_text(svg, encoding="utf-8")
    # Matplotlib escapes labels. It gives groups the same ids in every figure, and uses none.
    return Markup(re.sub(r'<g id="[^"]*"', "<g", svg[svg.index("<svg") :]))


def _has_every_glyph(figure: Figure) -> bool:
    families = matplotlib.rcParams["font.family"]
    fonts = [font_manager.get_font(font_manager.findfont(name)) for name in families]
    letters = set("".join(text.get_text() for text in figure.findobj(Text))) - {"\n"}
    return all(any(font.get_char_index(ord(one)) for font in fonts) for one in letters)
