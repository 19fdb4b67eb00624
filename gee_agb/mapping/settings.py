"""Settings of a map."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.settings import setting

MapBand = Literal["prediction", "lower", "upper", "status", "applicability", "coefficients"]


@dataclass(frozen=True)
class MapSettings:
    via: Literal["auto", "trees", "smile", "tiles"] = setting(
        "auto", "Run the model on Earth Engine, refit a forest there, or predict tiles here."
    )
    mask: str | None = setting(
        None,
        "Where the forest is: worldcover, fnf, fnf4, none, or your own raster or polygons. "
        "On Earth Engine the default is the layer nearest the imagery's year.",
        metavar="NAME|FILE",
        path="file or name",
    )
    mask_values: tuple[int, ...] = setting((), "The classes of the mask that are forest.")
    bands: tuple[MapBand, ...] = setting(
        ("prediction", "lower", "upper", "status"), "The bands to write."
    )
    check_source: bool = setting(
        True, "Compare a new source with the model's plots before mapping.", flag=False
    )
