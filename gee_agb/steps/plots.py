"""From a plot file or a tree list to clean plots: the call behind `gee-agb plots`."""

import logging
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import shapely

from gee_agb.display import displayed
from gee_agb.errors import PlotError, listing
from gee_agb.features import dates
from gee_agb.files import PathLike, refuse_overwrite, staged
from gee_agb.geo.grid import WGS84
from gee_agb.geo.provinces import region_outline
from gee_agb.geo.regions import find_region
from gee_agb.parallel import run_tasks
from gee_agb.plots.coordinates import NoCoordinatesError
from gee_agb.plots.lidar.footprints import gedi_plots, with_footprints
from gee_agb.plots.lidar.glas import GlasFit, glas_plots
from gee_agb.plots.lidar.granules import granules_in, read_granules
from gee_agb.plots.plots import (
    Plots,
    RowCounts,
    count_rows,
    id_names,
    in_survey,
    plots_in,
    statistics,
    within_region,
)
from gee_agb.plots.settings import CleanSettings, LidarSettings, PlotSettings, TreeSettings
from gee_agb.plots.targets import target_candidates
from gee_agb.plots.tree_lists.stands import is_tree_list, sum_trees, why_none_is_usable
from gee_agb.settings import check_keys, read
from gee_agb.steps.own_assets import readable, with_own_assets
from gee_agb.tables.columns import candidates
from gee_agb.tables.read import Table, find_column, read_table
from gee_agb.tables.units import BIOMASS
from gee_agb.tables.write import check_table_name, write_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure


EARTH_ENGINE = "earthengine"

log = logging.getLogger(__name__)

GROUPS = (PlotSettings, CleanSettings, TreeSettings, LidarSettings)
_TABLE_KEYS = ("plot_table", "wood_density", "gedi", "glas")  # from Python, these may be frames

# Reading a whole province month by month would spend a month's quota, so only some cells are read.
CELL_DEGREES, MOST_CELLS = 0.05, 200


@displayed("Plots", "statistics", "frame")
@dataclass(frozen=True)
class CleanPlots:
    plots: Plots
    accounts: list[RowCounts]  # one for each kind of row that was read
    statistics: pd.DataFrame  # by forest type
    trees: pd.DataFrame | None  # for a tree list, each row's value and status
    glas: GlasFit | None
    outline: shapely.Geometry | None

    @property
    def frame(self) -> pd.DataFrame:
        """A row for every plot, whose `status` is "ok" or why it must not reach a model."""
        return self.plots.frame

    def __str__(self) -> str:
        return f"{len(self.plots.kept):,} of {len(self.frame):,} plots are usable."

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


def clean_plots(source: Table, *, out: PathLike | None = None, **settings: Any) -> CleanPlots:
    """Check and clean a plot file, or sum a tree list to plots, and add any lidar footprints.

    `source` is a path or a (Geo)DataFrame, and `settings` are the flags of `gee-agb plots`.
    """
    source, settings = readable(source, "plots", settings), with_own_assets(settings)
    check_keys(settings, *GROUPS)
    tables = {key: settings.get(key) for key in _TABLE_KEYS}
    named = settings | {key: key for key in tables if isinstance(tables[key], pd.DataFrame)}
    plot, clean = read(PlotSettings, named), read(CleanSettings, named)
    tree, lidar = read(TreeSettings, named), read(LidarSettings, named)
    for path in filter(None, (out, clean.trees_out)):
        check_table_name(path)
        refuse_overwrite(path, source, *tables.values(), tree.equations, lidar.dem, clean.region)
        refuse_overwrite(path, tree.cond_table)
    if out and clean.trees_out and Path(out).resolve() == Path(clean.trees_out).resolve():
        raise PlotError("--out and --trees-out name the same file. Choose different names.")

    outline = _outline(clean.region, lidar)
    table = read_table(source, plot, text=id_names(plot))
    trees, accounts = None, []
    if is_tree_list(table, plot, tree):
        plot_table = source if tree.plot_sheet and not tree.plot_table else tables["plot_table"]
        given = tables["wood_density"]
        densities = given if isinstance(given, pd.DataFrame) else tree.wood_density
        sums = sum_trees(table, plot, tree, outline, plot_table, densities, clean.coordinates)
        plots, trees = sums.plots, sums.trees
        accounts.append(count_rows("trees", trees["status"]))
        if clean.coordinates and not {"x", "geometry"} & plots.source_columns.keys():
            log.warning("The plots have no coordinates. Give --x and --y, or a --plot-table.")
    elif clean.trees_out:
        raise PlotError("--trees-out needs a tree list. If the rows are trees, give --tree-list.")
    else:
        plots = _plots(table, plot, clean, outline)
    plots = in_survey(plots, plot)
    if outline is not None:
        plots = within_region(plots, outline, str(clean.region))

    status = plots.frame["status"]
    accounts.append(
        count_rows("plots", status if trees is None else status.set_axis(plots.frame["plot_id"]))
    )
    if plots.kept.empty:
        what, faults = ("row", []) if trees is None else ("plot", why_none_is_usable(trees))
        reasons = [
            f"{why} ({what}{'s' * (len(rows) > 1)} {listing(rows, 5)})"
            for why, rows in accounts[-1].dropped.items()
        ]
        causes = f" The trees' faults are {'; '.join(faults)}." if faults else ""
        raise PlotError(f"No plot is usable: {'; '.join(reasons[:8])}.{causes}")
    if forest_type := _forest_type(plots, clean):
        plots = replace(plots, reading=plots.reading.besides([forest_type]))
    added = add_lidar(plots, tables["gedi"], tables["glas"], lidar, clean.region, outline)
    summary = statistics(added.plots, forest_type)
    result = CleanPlots(added.plots, accounts + added.accounts, summary, trees, added.glas, outline)
    if out is not None:
        result.save(out)
    if clean.trees_out and trees is not None:
        write_table(trees.reset_index(), clean.trees_out)
    return result


def picture_path(out: PathLike) -> Path:
    return Path(out).with_suffix(".png")


def _outline(region: str | None, lidar: LidarSettings) -> shapely.Geometry | None:
    if region is None:
        return None
    if str(lidar.gedi).lower() == EARTH_ENGINE and not find_region(region).outline:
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
            f"{error} If the plots have none, give --no-coordinates. If the rows are trees, give "
            "--tree-list."
        ) from None
    if not has_target:
        log.warning("No column name suggests biomass or volume. Choose a column with --target.")
    return plots


def _forest_type(plots: Plots, clean: CleanSettings) -> str | None:
    if clean.forest_type:
        return find_column(plots.frame, clean.forest_type, "--forest-type")
    return next(iter(candidates(plots.frame, "forest_type")), None)


@dataclass(frozen=True)
class WithLidar:
    plots: Plots
    accounts: list[RowCounts]
    glas: GlasFit | None


def add_lidar(
    plots: Plots,
    gedi: Table | None,
    glas: Table | None,
    settings: LidarSettings,
    region: str | None,
    outline: shapely.Geometry | None,
) -> WithLidar:
    if gedi is None and glas is None:
        if settings.dem:
            raise PlotError(
                "--dem is used only with --gedi or --glas. Give one of them, or leave out --dem."
            )
        return WithLidar(plots, [], None)
    if plots.unit is None or (gedi is not None and plots.target != BIOMASS):
        raise PlotError(
            "Footprints need plots of biomass, but these plots hold "
            f"{plots.target or 'no target'}. With --glas, plots of volume also work. Check "
            "--target and --unit."
        )
    added, fit = {}, None
    if glas is not None:
        added["GLAS footprints"], fit = glas_plots(glas, plots, settings, outline)
    if gedi is not None:
        if isinstance(gedi, str) and gedi.lower() == EARTH_ENGINE:
            gedi = _from_earth_engine(settings, region)
        elif granules := granules_in(gedi):
            gedi = read_granules(granules, settings, outline, plots.frame)
        added["GEDI footprints"] = gedi_plots(gedi, settings, outline)
    accounts = [count_rows(name, frame["status"]) for name, frame in added.items()]
    return WithLidar(with_footprints(plots, list(added.values())), accounts, fit)


def _from_earth_engine(settings: LidarSettings, region: str | None) -> Table:
    # The plots' own box would serve as a region, but their places may be confidential.
    if region is None:
        raise PlotError(
            "--gedi earthengine needs --region, which is the area to draw footprints from."
        )

    table = fetch_gedi(
        region,
        settings.gedi_start,
        settings.gedi_end,
        limit=settings.gedi_limit,
        seed=settings.gedi_seed,
        project=settings.gedi_project,
    )
    if table.empty:
        raise PlotError(
            f"No GEDI footprints in {region} from {settings.gedi_start} to {settings.gedi_end}. "
            "GEDI covers 51.6°S to 51.6°N, from April 2019. Check --gedi-start and --gedi-end."
        )
    return table


def fetch_gedi(
    region: str, start: str, end: str, *, limit: int, seed: int, project: str | None
) -> pd.DataFrame:
    """At most `limit` footprints, drawn at random from random cells of the region."""
    from gee_agb.engines.earthengine import catalog
    from gee_agb.engines.earthengine.session import Session

    first, last = dates.span(start, "--gedi-start")[0], dates.span(end, "--gedi-end")[1]
    (period,) = dates.periods(first, last, set())
    area, session = find_region(region), Session(project)
    outline = (
        catalog.province_outline(session, area.province) if area.province else area.shape_in(WGS84)
    )
    assert outline is not None
    west, south, east, north = outline.bounds
    x, y = np.meshgrid(
        *(
            np.arange(math.floor(low / CELL_DEGREES), math.ceil(high / CELL_DEGREES)) * CELL_DEGREES
            for low, high in ((west, east), (south, north))
        )
    )
    cells = shapely.box(x, y, x + CELL_DEGREES, y + CELL_DEGREES).ravel()
    shapely.prepare(outline)
    cells = np.random.default_rng(seed).permutation(cells[shapely.intersects(outline, cells)])
    boxes = [cell.bounds for cell in cells[:MOST_CELLS]]
    found = run_tasks(
        "Reading GEDI", boxes, lambda box: catalog.footprints(session, box, period), session.threads
    )
    table = pd.DataFrame(
        [row for rows in found for row in rows], columns=["lon", "lat", *catalog.BANDS]
    )
    table = table[
        shapely.contains_xy(outline, table["lon"].astype(float), table["lat"].astype(float))
    ]
    table = table.drop_duplicates().sort_values(["lat", "lon", "agbd"])
    return table.sample(min(limit, len(table)), random_state=seed).reset_index(drop=True)
