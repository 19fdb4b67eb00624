"""Texts that were written for the one who runs the program, as the report's reader gets them."""

import re
from collections.abc import Mapping

from gee_agb.models.model import Model
from gee_agb.plots.lidar.glas import SURVEYED
from gee_agb.report.digits import Digits
from gee_agb.report.words import SENSOR_NAMES, feature_words
from gee_agb.text import counted

_FLAG = r"(?<![\w-])--[a-z]{2}[a-z-]*"
_AMOUNT = re.compile(r"(?<![\w.])(-?\d[\d,]*(?:\.\d+)?) (ha\b|(?:Mg\b(?: C\b| CO₂e)?|m³)(?:/ha)?)")
_SENSOR = re.compile(
    rf"(?<![\w./-])({'|'.join(sorted(SENSOR_NAMES, key=len, reverse=True))})(?![\w-]|\.\w)"
)


def for_reader(note: str) -> str:
    """A note without its advice on flags, and with the report's units, digits and names.

    So a note must say its facts first, and give any such advice in a later sentence. The first
    sentence is always kept, since a flag on the page does less harm than a lost caveat.
    """
    first, *rest = _sentences(note)
    text = " ".join([first, *(one for one in rest if not re.search(_FLAG, one))])
    text = re.sub(r"(?<=[ (])-(?=[\d.,]+%)", "−", text)
    text = re.sub(r"(?<=\bin )Mg(?=[ /])", "t", _AMOUNT.sub(_amount, text))
    return reasons_text(_SENSOR.sub(lambda found: SENSOR_NAMES[found[1]], text))


def is_advice(note: str) -> bool:
    """Whether it begins with a flag's use, as the error budget's notes may."""
    return bool(re.search(_FLAG, _sentences(note)[0]))


def _sentences(note: str) -> list[str]:
    return re.split(r"(?<=[.?]) (?=[A-Z0-9`]|--)", re.sub(rf" \({_FLAG}\)", "", note))


def _amount(found: re.Match[str]) -> str:
    value = float(found[1].replace(",", ""))
    return Digits.of_mean(found[2], value).amount(value)


def reasons_text(text: str) -> str:
    """A row that was left out as "masked in nir" had "no data for near infrared"."""

    def in_words(found: re.Match[str]) -> str:
        names = ", ".join(feature_words(name, None) or name for name in found[1].split(", "))
        more = f" and {counted(int(found[2]), 'more predictor')}" if found[2] else ""
        return f"no data for {names}{more}"

    text = text.replace(SURVEYED, "its field plot was used instead")
    return re.sub(r"masked in (\w+(?:, \w+)*)(?: and (\d+) more)?", in_words, text)


def counted_reasons(counts: Mapping[str, int]) -> str:
    return "; ".join(
        reasons_text(why) + f" ({count:,})" * (len(counts) > 1) for why, count in counts.items()
    )


def validation_text(model: Model) -> str:
    """A model's stored description of its folds, as a part of a sentence."""
    description = model.validation.description
    rows = "plots" if model.plots["is_plot"].all() else "plots and footprints"
    text = re.sub(
        r"by cluster \(([\d,]+) of them\)",
        rf"whole groups of nearby {rows} (\1 groups)",
        description,
    )
    text = text.replace("holding out by", "grouped by")
    text = re.sub(r"^(\d+ splits?) of (\w+)$", r"\1 into training and held-out plots (\2)", text)
    return re.sub(r"(\d+) times over", r"repeated \1 times", text)
