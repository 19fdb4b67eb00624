"""What GEDI and GLAS tables share: reading them, and joining them to plots."""

from dataclasses import replace

import numpy as np
import pandas as pd
import shapely

from gee_agb.errors import PlotError
from gee_agb.plots.checks import OK, REPEAT, SUMMARY, all_ok, first_reason, flag, summary_rows
from gee_agb.plots.coordinates import locate
from gee_agb.plots.headers import candidates, words
from gee_agb.plots.ids import plot_ids
from gee_agb.plots.locations import OUTSIDE_REGION
from gee_agb.plots.plots import FOOTPRINT, PLOT, Plots
from gee_agb.plots.reading import Table, read_table
from gee_agb.plots.settings import PlotSettings


def read_footprints(
    source: Table, sensor: str, within: shapely.Geometry | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The table, and each footprint's `plot_id`, `lon`, `lat` and `status`."""
    table = read_table(source)
    try:
        places = locate(table, PlotSettings(), within)
    except PlotError:
        places = None
    if places is None:
        raise PlotError(
            f"The --{sensor} table needs one column each of WGS84 degrees, named lon and lat."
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
        raise PlotError("The plot file already holds these footprints. Start from the field plots.")
    added.index = pd.RangeIndex(len(added), name="row") + frame.index.max() + 1
    polygons = plots.polygons
    if polygons is not None:
        polygons = np.concatenate([polygons, np.full(len(added), None)])
    frame = pd.concat([frame, added.astype({"status": "str"})])
    return replace(plots, frame=frame, polygons=polygons)
