"""Write a report: one HTML file that needs nothing else, and a folder of its figures and tables."""

import io
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from gee_agb.report.style import as_plain_text, styled
from gee_agb.tables.write import write_table
from gee_agb.text import number, percent

if TYPE_CHECKING:
    import geopandas as gpd


SHOWN_ROWS = 150
FOLDED_ROWS = 16  # a longer table starts closed

CONTENTS = "contents.txt"  # lists the folder's files, so that the next report removes only those
DPI = 150
_METADATA = ("Creator", "Date", "Format", "Type")  # left out, so that a page can be made again


@dataclass(frozen=True, eq=False)
class Picture:
    name: str  # of its files
    figure: Figure
    caption: str = ""
    is_tall: bool = False  # two blocks fit beside it


@dataclass(frozen=True, eq=False)
class Table:
    """All of `frame` goes to the CSV file. The page shows the columns that have a heading."""

    name: str
    frame: pd.DataFrame
    headings: Mapping[str, str]
    caption: str = ""
    is_folded: bool = False

    @property
    def columns(self) -> list[tuple[str, bool]]:
        """Each heading, and whether its column holds numbers."""
        is_number = pd.api.types.is_numeric_dtype
        return [(self.headings[key], is_number(column)) for key, column in self._shown.items()]

    @property
    def rows(self) -> list[list[str]]:
        cells = [[_cell(str(key), one) for one in column] for key, column in self._shown.items()]
        return [list(row) for row in zip(*cells, strict=True)]

    @property
    def rows_not_shown(self) -> int:
        return max(len(self.frame) - SHOWN_ROWS, 0)

    @property
    def starts_closed(self) -> bool:
        return self.is_folded or len(self.frame) > FOLDED_ROWS

    @property
    def _shown(self) -> pd.DataFrame:
        shown = self.frame[[key for key in self.headings if key in self.frame]].head(SHOWN_ROWS)
        return shown.dropna(axis=1, how="all")


@dataclass(frozen=True, eq=False)
class ZoneLayer:
    """Polygons for a GeoPackage in the report's folder. The page only names it."""

    name: str
    frame: "gpd.GeoDataFrame"
    caption: str


Block = str | Picture | Table | ZoneLayer


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block | None]  # None and "" are passed over


@dataclass(frozen=True)
class Headline:
    label: str
    value: str
    unit: str = ""
    detail: str = ""


def pairs_table(
    name: str, pairs: Mapping[str, Any], caption: str, is_folded: bool = False
) -> Table:
    known = [(key, str(value)) for key, value in pairs.items() if value not in (None, "", ())]
    frame = pd.DataFrame(known, columns=["item", "value"])
    return Table(name, frame, {"item": "", "value": ""}, caption, is_folded)


def _cell(key: str, value: Any) -> str:
    if pd.isna(value):
        return "–"
    if isinstance(value, str):
        return value
    if "share" in key:
        return percent(value)
    if not isinstance(value, float):
        return f"{value:,}"
    if key in ("r2", "shift"):
        return f"{round(value, 2) + 0.0:.2f}"
    if key in ("relative_rmse", "error_rise"):
        return f"{round(value, 1) + 0.0:.1f}"
    if key in ("lon", "lat"):
        return f"{value:.5f}"
    if key == "p":
        return "<0.001" if value < 0.001 else f"{value:.3f}"
    if key == "bias":
        value = round(value, 4) + 0.0  # rounding error in a bias of 0 must show as 0
    return number(value, 3 if key in ("bias", "rmse", "mae") else 4)


@dataclass(frozen=True)
class Page:
    title: str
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
        for table in (block for block in blocks if isinstance(block, Table)):
            write_table(table.frame, contents.with_name(f"{table.name}.csv"))
        for layer in (block for block in blocks if isinstance(block, ZoneLayer)):
            from gee_agb.totals.zone_layer import write_geopackage

            write_geopackage(layer.frame, contents.with_name(f"{layer.name}.gpkg"))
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


def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gee_agb.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["picture"] = lambda block: isinstance(block, Picture)
    environment.tests["layer"] = lambda block: isinstance(block, ZoneLayer)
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
