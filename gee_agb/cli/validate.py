from pathlib import Path
from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.engines.settings import WorkSettings
from gee_agb.plots.settings import PlotSettings
from gee_agb.totals.settings import ClipSettings, DesignSettings, MapFileSettings


@command(DesignSettings, MapFileSettings, ClipSettings, PlotSettings, WorkSettings)
def run(
    maps: Annotated[
        list[str],
        typer.Argument(
            help="The maps to score: maps from gee-agb, other rasters, or folders of tiles."
        ),
    ],
    plots: Annotated[
        str, typer.Option(metavar="FILE", help="Plots that did not train these maps.")
    ],
    settings: dict[str, Any],
    model: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="A map's model. Its training plots are left out."),
    ] = None,
    out: Annotated[
        str,
        typer.Option(
            metavar="FILE", help="The table of scores to write. A picture is written beside it."
        ),
    ] = "map_scores.csv",
) -> Output:
    """Score maps at independent plots: bias, RMSE and R², and a paired test between maps."""
    from gee_agb.steps.validate import validate

    found, picture = (
        validate(maps, plots, model=model, out=out, **settings),
        Path(out).with_suffix(".png"),
    )
    data = found.as_dict() | {"out": out, "picture": picture}
    return Output(data, f"{found}\n\nWrote {out} and {picture}.")
