from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.engines.settings import WorkSettings
from gee_agb.plots.settings import PlotSettings
from gee_agb.report.settings import ReportSettings
from gee_agb.totals.change.settings import SUMMING, ChangeSettings
from gee_agb.totals.settings import (
    ClipSettings,
)


@command(ChangeSettings, *SUMMING, ClipSettings, PlotSettings, ReportSettings, WorkSettings)
def run(
    before: Annotated[
        str,
        typer.Argument(
            help="The earlier map: one from gee-agb, any other raster, or a folder of tiles."
        ),
    ],
    after: Annotated[str, typer.Argument(help="The later map.")],
    settings: dict[str, Any],
    model: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", help="The maps' model, to use its plots. Give it twice for two models."
        ),
    ] = None,
    plots: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE",
            help="Plots of both dates that did not train the maps. Give it twice if each date has "
            "its own file.",
        ),
    ] = None,
    out: Annotated[str, typer.Option(metavar="FILE", help="The raster to write.")] = "change.tif",
    table: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Write the figures to a .csv file, or the zones' polygons and figures to a .gpkg.",
        ),
    ] = None,
    report: Annotated[
        str | None, typer.Option(metavar="FILE", help="Write a report as one HTML page.")
    ] = None,
) -> Output:
    """Subtract two maps over one fixed area, and correct the change with plots of both dates."""
    from gee_agb.steps.change import make_change

    found = make_change(
        before, after, model=model, plots=plots, out=out, table=table, report=report, **settings
    )
    files = ", ".join(str(one) for one in (out, found.picture, table, report) if one)
    return Output(found.as_dict(), f"{found}\n\nWrote {files}.")
