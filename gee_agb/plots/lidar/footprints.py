"""Read tables of lidar footprints, and add GEDI L4A footprints to the field plots."""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError
from gee_agb.plots.coordinates import OUTSIDE_REGION, locate
from gee_agb.plots.lidar.quality import field, gedi_quality
from gee_agb.plots.plots import FOOTPRINT, PLOT, Plots, plot_ids
from gee_agb.plots.settings import LidarSettings, PlotSettings
from gee_agb.plots.targets import check_magnitudes
from gee_agb.plots.years import YEAR
from gee_agb.tables.columns import candidates, words
from gee_agb.tables.read import Table, read_table
from gee_agb.tables.status import OK, REPEAT, SUMMARY, all_ok, first_reason, flag, summary_rows
from gee_agb.tables.units import BIOMASS

_RADIUS_M = 12.5
_GEDI_EPOCH = pd.Timestamp("2018-01-01")  # from which `delta_time` counts seconds


def read_footprints(
    source: Table, sensor: str, within: shapely.Geometry | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and each footprint's `plot_id`, `lon`, `lat` and `status`."""
    table = read_table(source)
    try:
        places = locate(table, PlotSettings(angles="decimal"), within)
    except PlotError:
        places = None
    if places is None:
        raise PlotError(
            f"The --{sensor} table needs two columns named lon and lat, in WGS84 degrees."
        )
    named = [name for name in table if words(name) == "shot number"] or candidates(table, "id")
    ids = plot_ids(table, named[:1])
    repeats = pd.concat([places.lon, places.lat], axis=1).duplicated()
    status = flag(all_ok(table.index), summary_rows(table), SUMMARY)
    status = flag(first_reason(status, places.status), repeats, REPEAT)
    if ids.isna().any() or not ids[status == OK].is_unique:
        ids = table.index.to_series().astype("str")
    if within is not None:
        outside = ~shapely.intersects_xy(within, places.lon, places.lat)
        status = flag(status, outside, OUTSIDE_REGION)
    frame = {"plot_id": f"{sensor}-" + ids, "lon": places.lon, "lat": places.lat, "status": status}
    return table, pd.DataFrame(frame)


def with_footprints(plots: Plots, footprints: list[pd.DataFrame]) -> Plots:
    """The plots, then the footprints, told apart by `kind`."""
    frame = plots.frame.copy()
    if "kind" not in frame:
        frame.insert(frame.columns.get_loc("status") + 1, "kind", PLOT)
    added = pd.concat(footprints).assign(kind=FOOTPRINT)
    if added["plot_id"].isin(frame["plot_id"]).any():
        raise PlotError(
            "The plot file already holds these footprints. Give a file with only the field plots."
        )
    added.index = pd.RangeIndex(len(added), name="row") + frame.index.max() + 1
    polygons = plots.polygons
    if polygons is not None:
        polygons = np.concatenate([polygons, np.full(len(added), None)])
    frame = pd.concat([frame, added.astype({"status": "str"})])
    return replace(plots, frame=frame, polygons=polygons)


def gedi_plots(
    source: Table, settings: LidarSettings, within: shapely.Geometry | None = None
) -> pd.DataFrame:
    """A row for each footprint, with its biomass if it passes the quality filter."""
    table, frame = read_footprints(source, "gedi", within)
    biomass = field(table, "agbd")
    if biomass is None:
        raise PlotError(
            "The --gedi table has no column agbd. Download the L4A product, which has biomass. L2A "
            "and L2B hold only heights and cover."
        )
    status = first_reason(
        flag(frame["status"], biomass.isna(), "no value"), gedi_quality(table, biomass, settings)
    )
    status = check_magnitudes(status, biomass, PlotSettings())

    slope = field(table, "slope")
    if settings.dem and (status == OK).any():
        from gee_agb.plots.lidar.ground import footprint_terrain

        circles = frame.loc[status == OK, ["lon", "lat"]]
        circles = circles.assign(major=_RADIUS_M, minor=_RADIUS_M, azimuth=0.0)
        slope = footprint_terrain(settings.dem, circles)["slope"].reindex(frame.index)
        status = flag(status, slope.isna(), "outside the DEM")
    if slope is not None:
        status = flag(status, slope >= settings.gedi_slope, "steep ground")
    if (seconds := field(table, "delta_time")) is not None:
        frame[YEAR] = (
            _GEDI_EPOCH + pd.to_timedelta(seconds.where(seconds.between(0, 1e9)), "s")
        ).dt.year
    return frame.assign(status=status, **{BIOMASS: biomass.where(status == OK)})
