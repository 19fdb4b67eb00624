from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.cli.rasters import DriveFolder, ExportName, raster_output
from gee_agb.engines.settings import WorkSettings


@command(WorkSettings)
def run(
    settings: dict[str, Any],
    out: Annotated[str, typer.Option(metavar="FILE.tif", help="The raster to write.")],
    export: ExportName = None,
    drive: DriveFolder = None,
) -> Output:
    """Download an export, and join its blocks into one Cloud Optimized GeoTIFF."""
    from gee_agb.steps.fetch import fetch

    return raster_output(fetch(export, out=out, drive=drive, **settings))
