from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.engines.settings import WorkSettings
from gee_agb.plots.settings import PlotSettings
from gee_agb.report.settings import ReportSettings
from gee_agb.totals.settings import ClipSettings, TotalsSettings


@command(ReportSettings, TotalsSettings, ClipSettings, PlotSettings, WorkSettings)
def run(
    settings: dict[str, Any],
    map: Annotated[str | None, typer.Argument(help="The model's map, or any GeoTIFF.")] = None,
    model: Annotated[str | None, typer.Option(metavar="FILE", help="A model from `train`.")] = None,
    plots: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Plots that did not train the map, to correct its total."
        ),
    ] = None,
    out: Annotated[str, typer.Option(metavar="FILE", help="The page to write.")] = "report.html",
) -> Output:
    """Write one HTML page: the map, its total and interval, the accuracy, and how each was made."""
    from gee_agb.report.page import files_folder
    from gee_agb.steps.report import make_report

    made = make_report(map, model=model, plots=plots, out=out, **settings)
    data = {"out": out, "files": made.files, "totals": made.totals and made.totals.as_dict()}
    return Output(data, f"Wrote {out}, and its figures and tables in {files_folder(made.path)}.")
