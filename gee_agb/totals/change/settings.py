"""Settings of `change`."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.settings import setting


@dataclass(frozen=True)
class ChangeSettings:
    years: tuple[int, ...] = setting(
        (),
        "The years of the two maps. Default: those of their imagery, or of the plots. In a study, "
        "these years are mapped and compared.",
        metavar="A,B",
    )
    blank: Literal["zero", "gap"] | None = setting(
        None,
        "What a pixel is where only one of two maps from elsewhere has a value: land with no "
        "forest, or a gap such as a cloud.",
    )
