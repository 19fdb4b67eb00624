from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.engines.settings import WorkSettings
from gee_agb.plots.settings import PlotSettings
from gee_agb.totals.settings import ClipSettings, TotalsSettings


@command(TotalsSettings, ClipSettings, PlotSettings, WorkSettings)
def run(
    map: Annotated[
        list[str], typer.Argument(help="A map from `map` or `fetch`, or any raster or its tiles.")
    ],
    settings: dict[str, Any],
    model: Annotated[
        str | None, typer.Option(metavar="FILE", help="The map's model, for the uncertainty.")
    ] = None,
    plots: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Plots that did not train the map, to correct its total."
        ),
    ] = None,
    out: Annotated[
        str | None,
        typer.Option(
            metavar="FILE",
            help="Write the figures to a .csv file, or the zones' polygons and figures to a .gpkg.",
        ),
    ] = None,
) -> Output:
    """Sum a map over the region and its zones, and give the total's uncertainty."""
    from gee_agb.steps.totals import make_totals

    result = make_totals(map, model=model, plots=plots, out=out, **settings)
    return Output(result.as_dict(), f"{result}\n\nWrote {out}." if out else str(result))
