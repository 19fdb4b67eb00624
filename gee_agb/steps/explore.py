"""An interactive map of a raster on this machine. It needs no account."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator
from rasterio.enums import Resampling
from rasterio.vrt import WarpedVRT
from rasterio.warp import calculate_default_transform

from gee_agb.errors import SettingError, listing
from gee_agb.files import PathLike
from gee_agb.geo.grid import WGS84, transform_bounds
from gee_agb.geo.rasters import grid_of, open_raster
from gee_agb.plots.plots import read_plots
from gee_agb.plots.settings import PlotSettings
from gee_agb.report.raster_picture import colour_scale
from gee_agb.report.style import ORANGE
from gee_agb.sampling.table import TableSource
from gee_agb.settings import check_keys, read
from gee_agb.steps.own_assets import readable

GROUPS = (PlotSettings,)

SIDE = 1500  # pixels along the longer side; the picture is stored in the notebook
RADIUS_M = 6_378_137  # of the sphere that web maps project


def explore(
    map: PathLike, *, plots: TableSource | None = None, band: str | None = None, **settings: Any
) -> Any:
    """A `folium.Map` of one `band` of a raster, by default the first, and of any plots.

    The raster and the plots stay in the page. The browser fetches the background from
    OpenStreetMap, and Leaflet's scripts from public servers.
    """
    import folium
    from branca.colormap import LinearColormap

    check_keys(settings, *GROUPS)
    name, unit, values, (west, south, east, north) = _on_the_web(str(Path(map)), band)
    palette, scale = colour_scale(values, is_change=name == "change")
    colours, low, high = colormaps.get_cmap(palette), scale.vmin or 0.0, scale.vmax or 0.0
    corners = [[south, west], [north, east]]
    view = folium.Map(control_scale=True)
    view.fit_bounds(corners)
    picture = colours(scale(np.ma.masked_invalid(values)), bytes=True)
    folium.raster_layers.ImageOverlay(picture, corners, name=_inert(name)).add_to(view)
    steps = [to_hex(colour) for colour in colours(np.linspace(0, 1, 9))]
    caption = _inert(f"{name} ({unit})" if unit else name)
    ticks = [float(one) for one in MaxNLocator(6).tick_values(low, high) if low <= one <= high]
    LinearColormap(steps, vmin=low, vmax=high, caption=caption, tick_labels=ticks).add_to(view)
    if plots is not None:
        table = readable(getattr(plots, "frame", plots), "plots", settings)
        field = read_plots(table, read(PlotSettings, settings), need_target=False)
        layer = folium.FeatureGroup("Plots").add_to(view)
        is_comparable = field.target and field.unit == unit and name != "change"
        for plot in field.kept.to_dict("records"):
            value = plot[field.target] if field.target else np.nan
            about = f": {value:.4g} {field.unit or ''}" if field.target else ""
            folium.CircleMarker(
                (plot["lat"], plot["lon"] + 360 * (plot["lon"] < west and east > 180)),
                radius=4,
                color="#333333",
                weight=1,
                fill_color=to_hex(colours(scale(value))) if is_comparable else ORANGE,
                fill_opacity=1,
                tooltip=_inert(f"Plot {plot['plot_id']}{about}"),
            ).add_to(layer)
    folium.LayerControl().add_to(view)
    return view


def _on_the_web(path: str, band: str | None) -> tuple[str, str, np.ndarray, tuple[float, ...]]:
    """A band's name, unit and values in the projection of web maps, and its bounds in degrees."""
    with open_raster(path) as file:
        grid_of(file)  # which refuses a file that has no place
        names = [text or f"band {at}" for at, text in enumerate(file.descriptions, start=1)]
        if band is not None and band not in names:
            raise SettingError(f"The raster has no band '{band}'. It has {listing(names)}.")
        at = names.index(band) if band else 0
        west, _, east, _ = transform_bounds(file.bounds, file.crs.to_wkt(), WGS84)
        # Centred on the raster, so that one across the antimeridian stays in one piece.
        middle = (west + east + 360 * (east < west)) / 2
        web = f"+proj=merc +a={RADIUS_M} +b={RADIUS_M} +lon_0={middle} +nadgrids=@null +units=m"
        transform, width, height = calculate_default_transform(
            file.crs, web, file.width, file.height, *file.bounds
        )
        # A small raster is enlarged, so that its pixels keep their shapes when they are turned.
        step = max(max(width, height) / SIDE, 0.25)
        size = {"width": math.ceil(width / step), "height": math.ceil(height / step)}
        transform *= transform.scale(step)
        view = {"dtype": "float32", "nodata": np.nan, "resampling": Resampling.nearest}
        with WarpedVRT(file, crs=web, transform=transform, **size, **view) as warped:
            values = warped.read(at + 1)
            # The warper blanks only a pixel that has no data in every band.
            if (nodata := file.nodatavals[at]) is not None:
                with np.errstate(over="ignore"):
                    values[values == np.float32(nodata)] = np.nan
            values = values * file.scales[at] + file.offsets[at]
            left, bottom, right, top = np.array(warped.bounds) / RADIUS_M
        south, north = np.degrees(np.arctan(np.sinh([bottom, top]))).tolist()
        bounds = middle + math.degrees(left), south, middle + math.degrees(right), north
        return names[at], file.units[at] or "", values, bounds


def _inert(text: str) -> str:
    """Folium writes text into scripts and templates as it is."""
    return "".join(c if c.isalnum() or c in " .,:/()-_³²" else " " for c in text)
