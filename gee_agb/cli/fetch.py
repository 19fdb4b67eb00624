from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.cli.rasters import raster_output
from gee_agb.engines.settings import WorkSettings


@command(WorkSettings)
def run(
    settings: dict[str, Any],
    out: Annotated[str, typer.Option(metavar="FILE.tif", help="The raster to write.")],
    export: Annotated[
        str | None, typer.Argument(help="An export's id or gs:// folder; by default the latest.")
    ] = None,
) -> Output:
    """Download an export with checksums, and join its shards into one Cloud Optimized GeoTIFF."""
    from gee_agb.steps.exports import fetch

    return raster_output(fetch(export, out=out, **settings))
