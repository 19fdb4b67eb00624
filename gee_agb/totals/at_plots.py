"""What a map holds over the ground of each plot."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from gee_agb.features.stack import Footprint
from gee_agb.geo.grid import Indices, Window
from gee_agb.geo.rasters import one_pass_cache
from gee_agb.mapping.manifest import Status
from gee_agb.models.arrays import Flags, Floats
from gee_agb.parallel import run_tasks
from gee_agb.sampling.cover import Cover, cover
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.sums import MapValues

BLOCK = 512  # pixels that are read together lie in one square of this side


@dataclass(frozen=True, eq=False)
class AtPlots:
    """One item for each plot. Shares are of the plot's whole area."""

    values: Floats  # the mean of the part that has a value; NaN if none has
    mapped_share: Floats
    non_forest_share: Floats  # as `MapValues.is_non_forest` has it
    in_region: Flags  # any part of the plot is

    @property
    def with_non_forest_as_zero(self) -> Floats:
        known = self.mapped_share + self.non_forest_share
        with np.errstate(invalid="ignore"):
            return np.asarray(np.nan_to_num(self.values) * self.mapped_share / known)


def map_at_plots(
    source: MapFile,
    lon: Floats,
    lat: Floats,
    footprint: Footprint,
    polygons: np.ndarray | None = None,
    threads: int = 1,
) -> AtPlots:
    """Each pixel counts by its share of the plot. Only the blocks that hold plots are read."""
    under = cover(source.grid, lon, lat, footprint, polygons)
    return over_plots(under, read_pixels(source, under.row, under.col, threads))


def over_plots(under: Cover, pixels: MapValues) -> AtPlots:
    """`pixels` are the map at each entry of the cover."""

    def share(flags: Flags) -> Floats:
        return under.valid_share(np.where(flags, 1.0, np.nan))

    return AtPlots(
        values=under.mean(pixels.values),
        mapped_share=share(pixels.is_mapped),
        non_forest_share=share(pixels.is_non_forest),
        in_region=share(pixels.status > Status.OUTSIDE) > 0,
    )


def read_pixels(source: MapFile, rows: Indices, cols: Indices, threads: int = 1) -> MapValues:
    """Pixels that all lie on the map's grid."""
    found = MapValues.empty(rows.shape, source.has_status)

    def read(here: Indices) -> None:
        top, left = int(rows[here].min()), int(cols[here].min())
        down, across = rows[here] - top, cols[here] - left
        window = Window(top, left, int(down.max()) + 1, int(across.max()) + 1)
        stored, status = (band[down, across] for band in source.read(window))
        values = source.unstretch(stored).astype(np.float32) if source.unstretch else stored
        found[here] = MapValues(values, stored, status, source.has_status)

    blocks = pd.Series(rows).groupby([rows // BLOCK, cols // BLOCK]).indices
    with one_pass_cache():
        run_tasks(f"Reading {source.path.name} at the plots", list(blocks.values()), read, threads)
    return found
