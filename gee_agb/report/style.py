"""What every figure shares: its look, fonts for Chinese labels, and how it is saved."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.ticker import LogFormatter, LogFormatterMathtext

from gee_agb.files import SIGNATURE, PathLike, staged

GREEN, GREY, ORANGE, BLUE = "#2e7d4f", "#8a8f94", "#d55e00", "#0072b2"
PALE_GREEN = "#a9cdb4"
BIOMASS_COLOURS = "YlGn"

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
