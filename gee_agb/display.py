"""Results as a notebook shows them."""

from base64 import b64encode
from collections.abc import Callable
from html import escape
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    import pandas as pd

Result = TypeVar("Result", bound=type)

# A result that went to a Python caller has this attribute: what turns flags into keywords.
REWORD = "_reword"


def card(title: str, text: str = "", *tables: "pd.DataFrame") -> str:
    """HTML of a title, text whose columns stay aligned, and tables. Users' text stays text."""
    parts = [f"<p><b>{escape(title)}</b></p>"]
    if text:
        # Jupyter's own style breaks lines within a word or a number.
        style = "white-space: pre-wrap; word-break: normal"
        parts.append(f'<pre style="{style}">{escape(text)}</pre>')
    for table in tables:
        shown = table.dropna(axis="columns", how="all")
        parts.append(shown.to_html(max_rows=12, max_cols=20, index=False, na_rep=""))
    return f"<div>{''.join(parts)}</div>"


def displayed(title: str, *tables: str) -> Callable[[Result], Result]:
    """Show a class of results as its `str`, and in a notebook also the tables of these names."""

    def decorate(kind: Any) -> Any:
        describe = kind.__str__

        def text(result: Any) -> str:
            return vars(result).get(REWORD, str)(describe(result))

        def html(result: Any) -> str:
            page = card(title, str(result), *(getattr(result, name) for name in tables))
            if png := getattr(result, "_repr_png_", lambda: None)():
                page += f'<img alt="" src="data:image/png;base64,{b64encode(png).decode()}">'
            return page

        kind.__str__ = text
        kind._repr_pretty_ = lambda result, printer, cycle: printer.text(str(result))
        kind._repr_html_ = html
        return kind

    return decorate
