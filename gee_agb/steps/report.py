"""The `report` step."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gee_agb.display import displayed
from gee_agb.errors import ModelError, SettingError, listing
from gee_agb.files import PathLike, check_writable, refuse_overwrite
from gee_agb.models.model import Model, as_model
from gee_agb.plots.settings import PlotSettings
from gee_agb.report.contents import page_of
from gee_agb.report.page import check_page_name, write_page
from gee_agb.report.settings import ReportSettings
from gee_agb.sampling.table import TableSource
from gee_agb.settings import check_keys, only, read
from gee_agb.steps import totals as summing
from gee_agb.steps.own_assets import readable, with_own_assets
from gee_agb.totals.result import Totals
from gee_agb.totals.settings import TotalsSettings

GROUPS = (ReportSettings, *summing.GROUPS)


@displayed("Report")
@dataclass(frozen=True)
class Report:
    path: Path
    files: list[Path]  # its figures and tables
    totals: Totals | None

    def __str__(self) -> str:
        return f"Open {self.path} in a browser." + (f"\n\n{self.totals}" if self.totals else "")


def make_report(
    map: PathLike | None = None,
    *,
    model: Model | PathLike | None = None,
    plots: TableSource | None = None,
    out: PathLike = "report.html",
    totals: Totals | None = None,
    **settings: Any,
) -> Report:
    """Write one HTML page on a map, a model or both, and beside it its figures and tables.

    The map is summed with the settings of `totals`, unless its `totals` are given.
    """
    plots, settings = readable(plots, "plots", settings), with_own_assets(settings)
    check_keys(settings, *GROUPS)
    how, out = read(ReportSettings, settings), Path(out)
    check_page_name(out)
    check_writable(out)
    refuse_overwrite(out, map, model, plots)
    if map is None and model is None and totals is None:
        raise SettingError("There is nothing to report on. Give a map, a --model, or both.")
    model = None if model is None else as_model(model)
    if totals is not None:
        _check_totals(totals, map, model)
    elif map is not None:
        totals = summing.make_totals(
            map, model=model, plots=plots, **only(settings, *summing.GROUPS)
        )
    elif unused := [
        *only(settings, TotalsSettings, PlotSettings),
        *["plots"] * (plots is not None),
    ]:
        raise SettingError(
            f"There is no map to sum, so {listing(unused)} cannot be used. Give one."
        )
    return Report(out, write_page(page_of(model, totals, how), out), totals)


def _check_totals(totals: Totals, map: PathLike | None, model: Model | None) -> None:
    if map is not None and Path(map).resolve() != totals.map.resolve():
        raise SettingError(f"These totals are of {totals.map}, not of {map}.")
    if totals.model != (model and model.digest()):
        raise ModelError("These totals were not made with this model. Give both the same one.")
