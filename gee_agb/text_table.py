"""Tables as plain text, in line even where Chinese characters take two cells each."""

from collections.abc import Container, Sequence

from rich.cells import cell_len


def aligned(rows: Sequence[Sequence[str]], left: Container[int] = (0,)) -> list[str]:
    """The lines. The columns numbered in `left` hold names, and the rest numbers."""
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]

    def padded(column: int, text: str) -> str:
        gap = " " * (widths[column] - cell_len(text))
        return text + gap if column in left else gap + text

    return ["  ".join(padded(*cell) for cell in enumerate(row)).rstrip() for row in rows]
