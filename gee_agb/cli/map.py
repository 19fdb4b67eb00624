from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.cli.rasters import RasterOut, raster_output
from gee_agb.engines.settings import RasterSettings
from gee_agb.features.settings import SourceSettings
from gee_agb.mapping.settings import MapSettings


@command(MapSettings, SourceSettings, RasterSettings)
def run(
    model: Annotated[str, typer.Argument(help="A model from `train`.")],
    settings: dict[str, Any],
    out: RasterOut = None,
) -> Output:
    """Apply a model to every forest pixel. The default source is the one it was trained on.

    An interrupted run resumes when the same command is given again.
    """
    from gee_agb.steps.map import make_map

    return raster_output(make_map(model, out=out, **settings))
