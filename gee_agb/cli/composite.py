from typing import Any

from gee_agb.cli.command import Output, command
from gee_agb.cli.rasters import RasterOut, raster_output
from gee_agb.engines.settings import RasterSettings
from gee_agb.features.settings import SourceSettings


@command(SourceSettings, RasterSettings)
def run(settings: dict[str, Any], out: RasterOut = None) -> Output:
    """Make a cloud-masked median of each band, and count the clear observations.

    With --region alone, it reports the scenes and the cost, and saves a quick look.
    """
    from gee_agb.steps.rasters import composite

    return raster_output(composite(out=out, **settings))
