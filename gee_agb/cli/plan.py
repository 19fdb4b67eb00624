from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.engines.settings import WorkSettings
from gee_agb.plots.settings import PlotSettings
from gee_agb.totals.planning.settings import PlanSettings
from gee_agb.totals.settings import ClipSettings, FootprintSettings, MapFileSettings


@command(PlanSettings, FootprintSettings, MapFileSettings, ClipSettings, PlotSettings, WorkSettings)
def run(
    map: Annotated[
        list[str], typer.Argument(help="A map from gee-agb, or any other raster or its tiles.")
    ],
    settings: dict[str, Any],
    model: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The map's model, to estimate the map's error."),
    ] = None,
    plots: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Earlier plots that did not train the map, to estimate its error."
        ),
    ] = None,
    out: Annotated[
        str, typer.Option(metavar="FILE", help="The plots to visit, as .csv, .gpkg or .gpx.")
    ] = "plan.csv",
) -> Output:
    """Calculate how many plots you need, and draw them at random in strata of the map."""
    from gee_agb.steps.plan import plan_survey

    plan = plan_survey(map, model=model, plots=plots, out=out, **settings)
    return Output(plan.as_dict(), f"{plan}\n\nWrote {', '.join(str(one) for one in plan.files)}.")
