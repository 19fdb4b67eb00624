"""Angles as people write them: with marks and hemispheres, or packed into one number."""

import math
import re
import unicodedata

import numpy as np
import pandas as pd

from gee_agb.errors import PlotError
from gee_agb.tables.columns import vocabulary

# Applied before Unicode normalisation, which would turn º into a letter and ˚ and ´ into accents.
_MARKS = str.maketrans(
    dict.fromkeys("º˚度d", "°")
    | dict.fromkeys("′’‘´`分", "'")
    | dict.fromkeys("″”“〃秒", '"')
    | dict.fromkeys("−–", "-")
    | {",": "."}
)
_PART = r"\d+(?:\.\d+)?"
_ANGLE = re.compile(
    rf"(?P<before>[NSEW])? ?(?P<sign>[+-])? ?(?P<degrees>{_PART})"
    rf"(?:(?: ?[°:] ?|[ -])(?P<minutes>{_PART})"
    rf"(?:(?: ?[':] ?|[ -])(?P<seconds>{_PART})(?: ?\")?|(?: ?')?)|(?: ?°)?)"
    r" ?(?P<after>[NSEW])?",
    re.ASCII,
)

# Decimal degrees pass each test of "under 60" six times in ten, and twelve tests once in 500.
_ENOUGH_TESTS = 12


class PackedAnglesError(PlotError):
    """Numbers that would be decimal degrees look like degrees, minutes and seconds."""


def parse_angle(text: str) -> tuple[float, str]:
    """Signed degrees and the hemisphere's letter, if any. NaN for anything but a valid angle."""
    text = re.sub(r"(\d)m ?([\d.]+)s", r"""\1'\2" """, text)  # in 27d30m15s, s is not south
    for letter, names in vocabulary()["hemispheres"].items():
        text = re.sub(rf"(?i)(?<![a-z])({names})(?![a-z])", letter, text)
    text = unicodedata.normalize("NFKC", text.translate(_MARKS)).upper().replace("''", '"')
    found = _ANGLE.fullmatch(" ".join(text.split()))
    if not found or (found["before"] and found["after"]):
        return math.nan, ""
    letter = found["before"] or found["after"] or ""
    if (found["sign"] == "-" and letter in ("N", "E")) or (
        found["sign"] == "+" and letter in ("S", "W")
    ):
        return math.nan, ""
    parts = [float(part) for part in found.group("degrees", "minutes", "seconds") if part]
    if any(part % 1 for part in parts[:-1]) or any(part >= 60 for part in parts[1:]):
        return math.nan, ""
    size = sum(part / 60**place for place, part in enumerate(parts))
    return -size if found["sign"] == "-" or letter in ("S", "W") else size, letter


def unpacked(values: pd.Series, form: str) -> pd.Series:
    """Degrees from DD.MMSS ("dms") or DD.MMmm ("dm"), with or without the point. NaN if none."""
    size = values.abs()
    if size.median() > 360:
        size = size / (1e4 if form == "dms" else 100)
    degrees, minutes, seconds = _parts(size)
    angle = degrees + (minutes + seconds / (60 if form == "dms" else 100)) / 60
    return np.copysign(angle, values).where((minutes < 60) & ((seconds < 60) | (form == "dm")))


def _parts(size: pd.Series) -> tuple[pd.Series, pd.Series, pd.Series]:
    whole, seconds = divmod((size * 1e4).round(6), 100)
    return whole // 100, whole % 100, seconds


def ask_if_packed(x: pd.Series, y: pd.Series, label: str) -> None:
    """Stop if more angles lack minutes or seconds of 60 or more than chance can explain."""
    if not (len(x) and max(x.abs().max(), y.abs().max()) <= 360):
        return
    by_minutes, by_seconds, seconds_fit, spans_degrees = 0, 0, True, False
    for axis in (x, y):
        size = axis.abs().drop_duplicates()
        degrees, minutes, seconds = _parts(size)
        if (minutes >= 60).any():
            return
        seconds_fit &= bool((seconds < 60).all())
        spans_degrees |= degrees.nunique() > 1
        # Neighbours share their digits, and round numbers have none, so neither is a new test.
        by_minutes += (degrees * 10 + minutes // 10)[minutes % 10 + seconds > 0].nunique()
        tens = (seconds // 10)[seconds % 10 > 0].groupby(degrees * 100 + minutes).nunique()
        by_seconds += int(tens.clip(upper=4).sum())
    is_dms = seconds_fit and by_seconds > 0 and by_minutes + by_seconds >= _ENOUGH_TESTS
    if is_dms or (spans_degrees and by_minutes >= _ENOUGH_TESTS):
        value = x.abs().iloc[:1]
        degrees, minutes, seconds = (part.iloc[0] for part in _parts(value))
        form = "dms" if seconds_fit else "dm"
        meant = (
            f"{minutes:02.0f}'{seconds:02g}\"" if seconds_fit else f"{minutes + seconds / 100:g}'"
        )
        raise PackedAnglesError(
            f"{label} have no fraction of .60 or more, so they may be degrees and minutes. Then "
            f"{value.iloc[0]:.10g} in row {value.index[0]} means {degrees:.0f}°{meant}. If it "
            f"does, give --angles {form}. If they are decimal degrees, give --angles decimal."
        )
