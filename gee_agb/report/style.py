"""What every figure shares: its look, fonts for Chinese labels, and how it is saved."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, LogFormatterMathtext
from rich.cells import cell_len, chop_cells

from gee_agb.files import SIGNATURE, PathLike, staged

GREEN, GREY, ORANGE, BLUE = "#2e7d4f", "#8a8f94", "#d55e00", "#0072b2"
PALE_GREEN = "#a9cdb4"
BIOMASS_COLOURS = "YlGn"
# Without its ends: white looks like a zone with no value, and near black hides borders and names.
ZONE_COLOURS = LinearSegmentedColormap.from_list(
    "zones", ["#f3f9b0", "#b5e08f", "#62bb6e", "#1d7f41"]
)
# Brown and teal stay apart for readers who confuse red and green.
CHANGE_COLOURS = LinearSegmentedColormap.from_list(
    "change", ["#8c510a", "#d8a85a", "#fbf8ee", "#5ab4ac", "#01665e"]
)

_CHINESE_FONTS = (
    *("Microsoft YaHei", "SimHei", "PingFang SC", "Hiragino Sans GB", "Heiti SC"),
    *("Noto Sans CJK SC", "Noto Sans CJK JP", "Noto Sans SC", "Source Han Sans SC"),
    *("WenQuanYi Micro Hei", "WenQuanYi Zen Hei", "Droid Sans Fallback", "Arial Unicode MS"),
)
_LOOK: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "legend.frameon": False,
}


def new_figure(
    rows: int = 1, columns: int = 1, *, size: tuple[float, float] | None = None, **subplots: Any
) -> tuple[Figure, Any]:
    """A figure and its axes, as `Figure.subplots` gives them. `size` is in inches."""
    with styled():
        figure = Figure(figsize=size or (5 * columns, 4 * rows), layout="constrained")
        return figure, figure.subplots(rows, columns, **subplots)


def bar_figure(labels: Sequence[str], row_inches: float = 0.22) -> tuple[Figure, Any]:
    """Empty axes for a horizontal bar beside each label, from the top down."""
    labels = [wrapped(label, 32) for label in labels]
    lines = max((label.count("\n") + 1 for label in labels), default=1)
    figure, axes = new_figure(size=(5, 0.75 + max(row_inches, 0.17 * lines) * max(len(labels), 3)))
    axes.set_yticks(range(len(labels)), labels, size=8.5)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.locator_params(axis="x", nbins=5)
    return figure, axes


def wrapped(label: str, width: int = 28) -> str:
    """The whole label, in lines of `width` letters. A Chinese character is as wide as two."""
    lines: list[str] = []
    for word in label.split():
        if lines and cell_len(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        elif cell_len(word) > width and "-" in word.strip("-"):
            lines += wrapped(word.replace("-", "- "), width).replace("- ", "-").split("\n")
        else:
            lines += chop_cells(word, width)
    return "\n".join(lines)


def save_figure(figure: Figure, path: PathLike, *, dpi: int = 150) -> None:
    """Write a figure whole or not at all, in the format that the name's ending says."""
    with styled(), staged(path) as temporary:
        as_plain_text(figure).savefig(temporary, dpi=dpi, metadata={"Creator": SIGNATURE})


def as_plain_text(figure: Figure) -> Figure:
    """Keep labels as they were typed: `$` starts no formula, and Chinese has a font."""
    with styled():
        for axis in figure.findobj(Axis):  # log axes would write their ticks as formulas
            if isinstance(axis.get_major_formatter(), LogFormatterMathtext):
                axis.set_major_formatter("{x:g}")
            if isinstance(axis.get_minor_formatter(), LogFormatterMathtext):
                axis.set_minor_formatter(LogFormatter())
        for text in figure.findobj(Text):
            text.set_parse_math(False)
            text.set_fontfamily(_fonts())
    return figure


@contextmanager
def styled() -> Iterator[None]:
    """Our look, for whatever is drawn inside, without changing the user's own defaults."""
    with matplotlib.rc_context(_LOOK | {"font.family": _fonts()}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a machine with no Chinese font
        yield


@cache
def _fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return ["DejaVu Sans", *[name for name in _CHINESE_FONTS if name in installed][:1]]
