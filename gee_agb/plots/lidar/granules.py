"""GEDI L4A granules in HDF5, as NASA ships them: a group for each beam, an array for each field."""

import logging
from pathlib import Path

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError
from gee_agb.plots.lidar.quality import gedi_quality
from gee_agb.plots.settings import LidarSettings
from gee_agb.progress import progress
from gee_agb.tables.read import Table, is_hdf5
from gee_agb.tables.status import OK

log = logging.getLogger(__name__)

_PLACE = ("lon_lowestmode", "lat_lowestmode")
_FIELDS = ("agbd", "agbd_se", "l4_quality_flag", "degrade_flag", "sensitivity", "delta_time")
_NEAR_DEGREES = 5  # of the plots; a whole granule is a quarter of an orbit


def granules_in(source: Table) -> list[Path]:
    """The granule that a path names, or those in its folder. Empty for a table."""
    if isinstance(source, pd.DataFrame):
        return []
    path = Path(source).expanduser()
    if not path.is_dir():
        return [path] if path.is_file() and is_hdf5(path) else []
    found = sorted(one for one in path.rglob("[!.]*") if one.suffix.lower() in (".h5", ".hdf5"))
    if not found:
        raise PlotError(f"{path} holds no GEDI granules, whose names end in .h5. Check --gedi.")
    return found


def read_granules(
    paths: list[Path], settings: LidarSettings, within: shapely.Geometry | None, plots: pd.DataFrame
) -> pd.DataFrame:
    """The footprints in the region. If they are many, a random draw of those that are good."""
    parts = []
    with progress("Reading GEDI", len(paths)) as advance:
        for path in paths:
            parts += _beams(path, within)
            advance(1)
    table = pd.concat(parts, ignore_index=True)
    if table.empty:
        raise PlotError(
            "No footprint of the GEDI granules lies in --region. Check the granules and the region."
        )
    if within is None:
        lon, lat = (table[name] for name in _PLACE)
        reach = shapely.multipoints(plots[["lon", "lat"]].dropna()).envelope.buffer(_NEAR_DEGREES)
        if not reach.is_empty and (far := ~shapely.intersects_xy(reach, lon, lat)).mean() > 0.5:
            raise PlotError(
                f"{far.sum():,} of the {len(table):,} GEDI footprints are more than "
                f"{_NEAR_DEGREES} degrees from any plot. Choose the area to take them from with "
                "--region."
            )
    if len(table) <= settings.gedi_limit:
        return table
    good = table[(gedi_quality(table, table["agbd"], settings) == OK) & (table["agbd"] >= 0)]
    drawn = good.sample(min(settings.gedi_limit, len(good)), random_state=settings.gedi_seed)
    if drawn.empty:
        raise PlotError(f"None of the {len(table):,} GEDI footprints passes the quality tests.")
    log.info(
        "Of %s GEDI footprints, %s pass the quality tests, and %s are drawn. To draw more, raise "
        "--gedi-limit.",
        *(f"{len(one):,}" for one in (table, good, drawn)),
    )
    return drawn.sort_index().reset_index(drop=True)


def _beams(path: Path, within: shapely.Geometry | None) -> list[pd.DataFrame]:
    import h5py

    found = []
    try:
        with h5py.File(path) as granule:
            for name, beam in granule.items():
                # In a subset, a beam that missed the area is empty.
                if not (name.startswith("BEAM") and {"agbd", *_PLACE} <= set(beam)):
                    continue
                lon, lat = (beam[axis][()] for axis in _PLACE)
                rows = (np.abs(lon) <= 180) & (np.abs(lat) <= 90)
                if within is not None:
                    rows &= shapely.intersects_xy(within, lon, lat)
                keys = [key for key in ("shot_number", *_PLACE, *_FIELDS) if key in beam]
                found.append(
                    pd.DataFrame(
                        {
                            key: beam[key][()][rows] if rows.any() else np.empty(0, beam[key].dtype)
                            for key in keys
                        }
                    )
                )
    except (OSError, IndexError) as error:
        raise PlotError(f"{path} is damaged or cut short ({error}). Download it again.") from None
    if not found:
        raise PlotError(
            f"{path} has no beam with agbd. Download the L4A product, whose file names start with "
            "GEDI04_A. L2A and L2B hold only heights and cover."
        )
    return found
