"""From a plot file or a tree list to clean plots: the call behind `gee-agb plots`."""

import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import shapely

from gee_agb.errors import PlotError, listing
from gee_agb.files import PathLike, refuse_overwrite, staged
from gee_agb.plots.checks import flag
from gee_agb.plots.coordinates import NoCoordinatesError
from gee_agb.plots.glas import GlasFit
from gee_agb.plots.headers import candidates
from gee_agb.plots.ids import id_names
from gee_agb.plots.locations import OUTSIDE_REGION, SWAPPED
from gee_agb.plots.plots import Plots, plots_in
from gee_agb.plots.reading import Table, find_column, read_table
from gee_agb.plots.settings import CleanSettings, LidarSettings, PlotSettings, TreeSettings
from gee_agb.plots.summary import Account, account, statistics
from gee_agb.plots.targets import target_candidates
from gee_agb.plots.trees import is_tree_list, sum_trees
from gee_agb.plots.writing import check_table_name, write_table
from gee_agb.settings import check_keys, read
from gee_agb.workflow.lidar import EARTH_ENGINE, add_lidar

if TYPE_CHECKING:
    from matplotlib.figure import Figure

log = logging.getLogger(__name__)

GROUPS = (PlotSettings, CleanSettings, TreeSettings, LidarSettings)
_TABLE_KEYS = ("plot_table", "gedi", "glas")  # from Python, these may be frames


@dataclass(frozen=True)
class CleanPlots:
    plots: Plots
    accounts: list[Account]  # one for each kind of row that was read
    statistics: pd.DataFrame  # by forest type
    trees: pd.DataFrame | None  # for a tree list, each row's value and status
    glas: GlasFit | None
    outline: shapely.Geometry | None

    @property
    def frame(self) -> pd.DataFrame:
        """A row for every plot, whose `status` is "ok" or why it must not reach a model."""
        return self.plots.frame

    def picture(self) -> "Figure":
        """Where the plots are, and how their values spread."""
        from gee_agb.report.plot_picture import plot_picture

        return plot_picture(self.plots, self.outline, self.glas)

    def save(self, path: PathLike) -> None:
        """Write the plots as CSV, with their picture beside them."""
        from gee_agb.report.style import save_figure

        with staged(path) as temporary:
            write_table(self.frame, temporary)
            save_figure(self.picture(), picture_path(temporary))


def picture_path(out: PathLike) -> Path:
    return Path(out).with_suffix(".png")


def clean_plots(source: Table, *, out: PathLike | None = None, **settings: Any) -> CleanPlots:
    """Check and clean a plot file, or sum a tree list to plots, and add any lidar footprints.

    `source` is a path or a (Geo)DataFrame, and `settings` are the flags of `gee-agb plots`.
    """
    check_keys(settings, *GROUPS)
    tables = {key: settings.get(key) for key in _TABLE_KEYS}
    named = settings | {key: key for key in tables if isinstance(tables[key], pd.DataFrame)}
    plot, clean = read(PlotSettings, named), read(CleanSettings, named)
    tree, lidar = read(TreeSettings, named), read(LidarSettings, named)
    for path in filter(None, (out, clean.trees_out)):
        check_table_name(path)
        refuse_overwrite(path, source, *tables.values(), tree.equations, lidar.dem, clean.region)
    if out and clean.trees_out and Path(out).resolve() == Path(clean.trees_out).resolve():
        raise PlotError("--out and --trees-out name the same file. Give each its own.")

    outline = _outline(clean.region, lidar)
    table = read_table(source, plot, text=id_names(plot))
    trees, accounts = None, []
    if is_tree_list(table, plot, tree):
        plot_table = source if tree.plot_sheet and not tree.plot_table else tables["plot_table"]
        sums = sum_trees(table, plot, tree, outline, plot_table)
        plots, trees = sums.plots, sums.trees
        accounts.append(account("trees", trees["status"]))
        if not {"x", "geometry"} & plots.source_columns.keys():
            log.warning("The plots have no coordinates. Give --x and --y, or a --plot-table.")
    elif clean.trees_out:
        raise PlotError("--trees-out needs a tree list. If the rows are trees, give --tree-list.")
    else:
        plots = _plots(table, plot, clean, outline)
    if outline is not None:
        plots = _inside(plots, outline, str(clean.region))

    status = plots.frame["status"]
    accounts.append(
        account("plots", status if trees is None else status.set_axis(plots.frame["plot_id"]))
    )
    if plots.kept.empty:
        reasons = (f"{why} ({listing(rows, 3)})" for why, rows in accounts[-1].dropped.items())
        raise PlotError(f"No plot is usable: {listing(reasons)}.")
    forest_type = _forest_type(plots, clean)
    added = add_lidar(plots, tables["gedi"], tables["glas"], lidar, clean.region, outline)
    summary = statistics(added.plots, forest_type)
    result = CleanPlots(added.plots, accounts + added.accounts, summary, trees, added.glas, outline)
    if out is not None:
        result.save(out)
    if clean.trees_out and trees is not None:
        write_table(trees.reset_index(), clean.trees_out)
    return result


def _outline(region: str | None, lidar: LidarSettings) -> shapely.Geometry | None:
    if region is None:
        return None
    from gee_agb.study.regions import find_area, region_outline

    if str(lidar.gedi).lower() == EARTH_ENGINE and find_area(region).outline is None:
        return None  # a province that only Earth Engine knows
    outline = region_outline(region)
    shapely.prepare(outline)
    return outline


def _plots(
    table: pd.DataFrame, plot: PlotSettings, clean: CleanSettings, outline: shapely.Geometry | None
) -> Plots:
    has_target = bool(plot.target or plot.unit or target_candidates(table))
    try:
        plots = plots_in(table, plot, clean.coordinates, has_target, outline, assume_unit=True)
    except NoCoordinatesError as error:
        raise PlotError(
            f"{error} For plots with none, give --no-coordinates; for trees, --tree-list."
        ) from None
    if not has_target:
        log.warning("No column is named as biomass or volume. Choose one with --target.")
    return plots


def _inside(plots: Plots, outline: shapely.Geometry, region: str) -> Plots:
    frame = plots.frame
    lon, lat = frame["lon"], frame["lat"]
    outside = lon.notna() & ~shapely.intersects_xy(outline, lon, lat)
    if lon.notna().any() and outside.sum() == lon.count():
        raise PlotError(
            f"No plot lies in {region}: they are near longitude {lon.median():.1f}, latitude "
            f"{lat.median():.1f}. Check --crs and --region, and the signs of west and south."
        )
    swapped = outside & shapely.intersects_xy(outline, lat, lon)
    status = flag(flag(frame["status"], swapped, SWAPPED), outside, OUTSIDE_REGION)
    return replace(plots, frame=frame.assign(status=status))


def _forest_type(plots: Plots, clean: CleanSettings) -> str | None:
    if clean.forest_type:
        return find_column(plots.frame, clean.forest_type, "--forest-type")
    return next(iter(candidates(plots.frame, "forest_type")), None)
