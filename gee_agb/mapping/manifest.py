"""What a raster is and how it was made. It is stored beside the raster as JSON."""

import os
from collections.abc import Callable
from contextlib import suppress
from enum import IntEnum
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from gee_agb import __version__
from gee_agb.errors import OutputError, SourceError
from gee_agb.features.stack import ForestMask, Stack
from gee_agb.files import PathLike
from gee_agb.geo.remote_files import local_copy
from gee_agb.parallel import digest
from gee_agb.stored import Frozen, added
from gee_agb.web import beside, is_url

SAMPLE_PIXELS = 2000  # in the .sample.csv beside a map
UNLIKE_PLOTS = "is_unlike_plots"  # its column, if nobody has said which land is forest

# What a map keeps without its manifest: tags of its file, which are also attributes of an array.
FILE_TAG, STRETCHED_TAG = "map_file", "stretched"
# The digest of the marks follows it, so that the mean of two maps keeps the marks of both. The
# model's digest would not do: it holds the time of a search, and the same map would differ by it.
MARKS_TAG = "plot_marks_"


class Status(IntEnum):
    """The values of a map's `status` band."""

    OUTSIDE = 0
    NON_FOREST = 1
    NO_PREDICTION = 2
    PREDICTED = 3
    NO_MASK_DATA = 4  # the user's mask does not say whether it is forest


class Band(Frozen):
    name: str
    unit: str = ""


class MapFacts(Frozen):
    model: str  # its digest
    family: str
    target: str
    unit: str | None
    route: Literal["trees", "smile", "tiles"]
    mask: ForestMask | None
    is_stretched: bool = False  # to the spread of the plots, which a total must undo
    validation: dict[str, str | float | None]
    # For each training row of the model, where the route refitted it and so has its own.
    held_out: tuple[float | None, ...] | None = None
    # The same from the survey's random folds, if other folds scored the model.
    survey_held_out: tuple[float | None, ...] | None = added(None)
    other_sensors: str = added("")  # a sentence, if the model never saw some of the map's sensors
    plot_marks: str = added("")  # see plot_marks.py
    is_mask_unsaid: bool = added(False)  # there is none, and the user did not ask for none
    has_plots_imagery: bool = added(False)  # it is made from the data that the plots were read from

    def tags(self) -> dict[str, str]:
        """What a total must know of any raster that is made from this map."""
        stretched = {STRETCHED_TAG: "yes"} if self.is_stretched else {}
        return {MARKS_TAG + digest(self.plot_marks): self.plot_marks} | stretched


class ChangeFacts(Frozen):
    """What decides a raster of change, beside the two maps, which are its Stack's rasters."""

    years: tuple[float, float] | None
    masks: tuple[ForestMask | None, ForestMask | None]
    unit_factors: tuple[float, float]
    blanks_are_zero: bool


class Manifest(Frozen):
    format: Literal[1] = 1
    made_by: str = f"gee-agb {__version__}"
    kind: Literal["composite", "features", "map", "change"]
    bands: tuple[Band, ...]
    map: MapFacts | None = None
    change: ChangeFacts | None = added(None)
    pixels: dict[str, int] = {}  # how many have each status
    stack: Stack

    @property
    def band_names(self) -> list[str]:
        return [band.name for band in self.bands]

    @property
    def status_index(self) -> int | None:
        """Which band of a map holds each pixel's `Status`. A feature may have that name too."""
        return self.band_names.index("status") if self.map and "status" in self.band_names else None

    @property
    def runs_on_server(self) -> bool:
        """Whether Earth Engine can compute every band, and so export the raster."""
        return self.stack.is_on_server and not (self.map and self.map.route == "tiles")

    def digest(self) -> str:
        """The same for two rasters only if their pixels are."""
        # A newer version must know an export that an older one started, so the version is fixed.
        anyones = self.model_copy(update={"made_by": "gee-agb 0.1.0"})
        of_plots = {"validation", "held_out", "survey_held_out", "plot_marks"}
        of_plots |= {"is_mask_unsaid", "has_plots_imagery"}
        return digest(anyones.model_dump_json(exclude={"pixels": True, "map": of_plots}))

    def save_beside(self, raster: PathLike) -> None:
        manifest_path(raster).write_text(self.model_dump_json(indent=1), encoding="utf-8")


def manifest_path(raster: PathLike) -> Path:
    return Path(raster).with_suffix(".manifest.json")


def sample_path(raster: PathLike) -> Path:
    return Path(raster).with_suffix(".sample.csv")


def to_read(raster: PathLike, sidecar: Callable[[PathLike], Path]) -> Path:
    """A raster's sidecar, which need not exist. For a raster at a URL, a copy of it."""
    if is_url(url := os.fspath(raster)):
        with suppress(SourceError):
            return local_copy(beside(url, sidecar("_.tif").name.removeprefix("_")))
    return sidecar(raster)


def manifest_beside(raster: PathLike) -> Manifest | None:
    path = to_read(raster, manifest_path)
    try:
        return Manifest.model_validate_json(path.read_bytes()) if path.exists() else None
    except ValidationError as error:
        raise OutputError(
            f"{path} is damaged, or from a newer gee-agb ({error.errors()[0]['msg']})."
        ) from None
