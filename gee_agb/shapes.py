"""Shapes given from Python are saved as files, so that every step reads them as it does a file.

For an export the file must outlive the notebook, since its mask is applied only when it is fetched.
"""

import hashlib
import io
import json
from typing import Any

from gee_agb.errors import SettingError
from gee_agb.files import copies_folder, staged


def shapes_file(shapes: Any, setting: str) -> str:
    """The file of a GeoDataFrame or GeoSeries, or of anything that gives GeoJSON."""
    import geopandas as gpd
    import pandas as pd
    from pyogrio.errors import DataSourceError

    if isinstance(shapes, gpd.GeoSeries):
        shapes = gpd.GeoDataFrame(geometry=shapes)
    elif not isinstance(shapes, gpd.GeoDataFrame):
        if hasattr(shapes, "getInfo"):  # a geometry, feature or table of Earth Engine's
            shapes = shapes.getInfo()
        text = json.dumps(getattr(shapes, "__geo_interface__", shapes))
        try:
            shapes = gpd.read_file(io.BytesIO(text.encode()))
        except DataSourceError:
            raise SettingError(
                f"The value of {setting} is not a shape or a set of shapes."
            ) from None
    if shapes.active_geometry_name is None or shapes.empty:
        raise SettingError(f"The frame given as {setting} holds no shapes.")
    if shapes.crs is None:
        raise SettingError(f"The shapes given as {setting} have no CRS. Give one with `set_crs`.")
    rows = pd.util.hash_pandas_object(shapes.to_wkb(hex=True).astype(str)).to_numpy()
    about = repr((list(shapes.columns), shapes.index.names, shapes.crs.to_wkt()))
    key = hashlib.sha256(rows.tobytes() + about.encode()).hexdigest()[:16]
    path = copies_folder() / "shapes" / key / f"{setting}.gpkg"
    if not path.exists():
        with staged(path) as temporary:
            shapes.to_file(temporary, FID="row_in_frame")  # the user's own `fid` may repeat
    return str(path)
