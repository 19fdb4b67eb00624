"""Settings of a map."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.features.settings import MaskSettings
from gee_agb.settings import setting

MapBand = Literal["prediction", "lower", "upper", "status", "applicability", "coefficients"]


@dataclass(frozen=True)
class MapSettings(MaskSettings):
    via: Literal["auto", "trees", "smile", "tiles"] = setting(
        "auto",
        "How to map from Earth Engine. trees runs your model there. smile trains a new random "
        "forest there. tiles downloads the features and predicts on this machine.",
    )
    bands: tuple[MapBand, ...] = setting(
        ("prediction", "lower", "upper", "status"), "The bands to write."
    )
    check_source: bool = setting(
        True, "Compare a new source with the model's plots before mapping.", flag=False
    )
