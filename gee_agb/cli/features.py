from typing import Annotated, Any

import typer

from gee_agb.cli.command import Output, command
from gee_agb.cli.rasters import RasterOut, raster_output
from gee_agb.engines.settings import RasterSettings
from gee_agb.features.settings import FeatureSettings, SourceSettings

DERIVED = """
You can also ask for these of any feature above, except classes.
The window size W is 3, 5, 7, 9, 11 or 13 pixels.
  NAME_mean_W          the window's mean
  NAME_glcm_MEASURE_W  a texture: mean, variance, homogeneity, contrast, dissimilarity,
                       entropy, asm or correlation
You can also name any Awesome Spectral Index that these bands allow, such as nbr."""


@command(SourceSettings, FeatureSettings, RasterSettings)
def run(
    settings: dict[str, Any],
    out: RasterOut = None,
    list_: Annotated[bool, typer.Option("--list", help="Show what the source offers.")] = False,
) -> Output:
    """Compute indices, textures, radar, terrain and other features as a raster."""
    from gee_agb.steps.rasters import list_features, make_features

    if not list_:
        return raster_output(make_features(out=out, **settings))
    offered = list_features(**settings)
    width = max(map(len, offered), default=0)
    lines = [f"{name:{width}}  {meaning}" for name, meaning in offered.items()]
    return Output({"features": list(offered), "meanings": offered}, "\n".join([*lines, DERIVED]))
