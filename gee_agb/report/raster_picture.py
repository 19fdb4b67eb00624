"""Pictures of rasters: a composite, features, a map, and the demo's results."""

import math
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.colors import Colormap, ListedColormap, Normalize
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from matplotlib.transforms import offset_copy

from gee_agb.features import dates
from gee_agb.features.stack import Stack
from gee_agb.files import PathLike
from gee_agb.geo.grid import Grid
from gee_agb.geo.rasters import open_raster
from gee_agb.mapping.manifest import Manifest, Status, manifest_beside
from gee_agb.report.map_frame import draw_frame, in_km, size_km
from gee_agb.report.style import (
    BIOMASS_COLOURS,
    CHANGE_COLOURS,
    GREY,
    ORANGE,
    ZONE_COLOURS,
    new_figure,
    save_figure,
    wrapped,
)
from gee_agb.report.words import (
    capitalised,
    feature_words,
    is_change_target,
    place_name,
    sensor_name,
    unit_name,
    years_text,
)
from gee_agb.text import counted, region_name, target_name

if TYPE_CHECKING:
    from gee_agb.models.model import Model


SIDE, PANEL_SIDE = 900, 600  # pixels read along the longer side: for one map, or each of several
MOST_FEATURES = 6
NON_FOREST = "#e4e1da"
CHANGE_GAP = "#6b5b95"  # orange would look like a loss


def pictured_bands(manifest: Manifest) -> list[str]:
    names = manifest.band_names
    if manifest.map:
        return [name for name in ("prediction", "status") if name in names]
    if manifest.kind == "composite":
        for colours in (("red", "green", "blue"), ("swir1", "nir", "red"), ("nir", "red", "green")):
            if set(colours) <= set(names):
                return [*colours, "n_clear"]
    return names[:MOST_FEATURES]


def overview(raster: PathLike, names: list[str], side: int = SIDE) -> dict[str, np.ndarray]:
    """Bands at a size to look at, NaN where there is no data."""
    with open_raster(os.fspath(raster)) as dataset:
        step = math.ceil(max(dataset.shape) / side)
        shape = [len(names), *(math.ceil(length / step) for length in dataset.shape)]
        indexes = [dataset.descriptions.index(name) + 1 for name in names]
        values = dataset.read(indexes, out_shape=shape, masked=True).filled(np.nan)
    return dict(zip(names, values, strict=True))


def draw_raster(raster: Path, picture: PathLike) -> None:
    manifest = manifest_beside(raster)
    assert manifest is not None
    side = SIDE if manifest.map else PANEL_SIDE
    draw_pixels(manifest, overview(raster, pictured_bands(manifest), side), picture)


def draw_pixels(manifest: Manifest, bands: dict[str, np.ndarray], picture: PathLike) -> None:
    grid = manifest.stack.grid
    if facts := manifest.map:
        figure, axes = new_figure(size=(7.5, 6.5))
        draw_map(axes, grid, bands, facts.unit, bool(facts.mask), is_change_target(facts.target))
        axes.set_title(map_title(facts.target, manifest.stack))
    elif len(bands) == 4 and "n_clear" in bands and manifest.kind == "composite":
        figure, (left, right) = new_figure(1, 2, size=(11, 5.5))
        *colours, _ = bands
        series = next(iter(manifest.stack.series.values()))
        show(left, grid, as_rgba(np.dstack([bands[name] for name in colours])))
        left.set_title(
            f"{sensor_name(series.sensor)}: {', '.join(colours)}\n{dates.describe(series.periods)}"
        )
        image = show(right, grid, bands["n_clear"], cmap="cividis", vmin=0)
        figure.colorbar(image, shrink=0.7, ticks=MaxNLocator(integer=True))
        right.set_title("Clear observations")
    else:
        columns = min(len(bands), 3)
        figure, panels = new_figure(math.ceil(len(bands) / columns), columns, squeeze=False)
        for axes in panels.flat[len(bands) :]:
            axes.remove()
        for axes, (name, values) in zip(panels.flat, bands.items(), strict=False):
            low, high = value_range(values)
            image = show(axes, grid, values, vmin=low, vmax=high)
            unit = manifest.bands[manifest.band_names.index(name)].unit
            figure.colorbar(image, shrink=0.7, label=unit_name(unit))
            words = feature_words(name, manifest.stack) or name
            label = name if words == name else capitalised(words)
            # The band's name is what the user must type to choose this feature.
            axes.set_title(wrapped(label, 36) + f"\n({name})" * (words.lower() != name))
        if (more := len(manifest.bands) - len(bands)) > 0:
            figure.suptitle(f"The first {len(bands)} of {len(bands) + more} bands")
    save_figure(figure, picture, dpi=120)


def map_title(target: str, stack: Stack) -> str:
    years = stack.imagery_years
    parts = target_name(target), place_name(region_name(stack.region)), years and years_text(*years)
    return ", ".join(part for part in parts if part)


def draw_map(
    axes: Any,
    grid: Grid,
    bands: dict[str, np.ndarray],
    unit: str | None,
    is_masked: bool,
    is_change: bool = False,
) -> None:
    """`bands` are the prediction and, if the map has one, the status."""
    gap = CHANGE_GAP if is_change else ORANGE
    others = {
        Status.NON_FOREST: (NON_FOREST, "Not forest"),
        Status.NO_MASK_DATA: (GREY, "No data in the mask"),
        Status.NO_PREDICTION: (gap, "No prediction") if is_masked else (GREY, "No data"),
    }
    keys = []
    for status, (colour, label) in others.items():
        if (here := bands.get("status", np.empty(0)) == status).any():
            show(axes, grid, np.where(here, 1.0, np.nan), cmap=ListedColormap([colour]))
            keys.append(Patch(color=colour, label=label))
    colours, norm = colour_scale(bands["prediction"], is_change)
    image = show(axes, grid, bands["prediction"], cmap=colours, norm=norm)
    extend = "max" if norm.vmin == 0 else "both"
    axes.figure.colorbar(image, ax=axes, shrink=0.7, label=unit_name(unit), extend=extend)
    add_key(axes, keys)


def colour_scale(
    values: np.ndarray, is_change: bool, clips: bool = True
) -> tuple[str | Colormap, Normalize]:
    """A change has 0 in the middle. With `clips`, a few extreme values lie beyond the ends."""
    if not is_change and clips:
        return BIOMASS_COLOURS, Normalize(*value_range(values))
    if not is_change:
        # Zones that are nearly alike must not get the colours of bare land and of dense forest.
        known = values[np.isfinite(values)] if np.isfinite(values).any() else np.ones(1)
        return ZONE_COLOURS, Normalize(min(known.min(), 0.7 * known.max()), known.max())
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    reach = float(np.percentile(sizes, 97 if clips else 100)) if len(sizes) else 1.0
    return CHANGE_COLOURS, Normalize(-reach, reach)


def add_key(axes: Any, keys: list[Any]) -> None:
    """Draw a legend under a map's longitudes."""
    if keys:
        under = offset_copy(axes.transAxes, axes.figure, y=-16, units="points")
        place = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "bbox_transform": under}
        look = {"fontsize": 8, "frameon": False, "borderaxespad": 0, "columnspacing": 1}
        axes.legend(handles=keys, ncols=len(keys), handlelength=1.2, **place, **look)


def mark_plots(axes: Any, grid: Grid, lon: np.ndarray, lat: np.ndarray) -> None:
    """Mark the plots on a picture that `show` drew."""
    places = in_km(grid, *grid.locate(lon, lat))
    axes.scatter(*places, 8, "white", edgecolors="black", linewidths=0.4, rasterized=True, zorder=3)


def value_range(values: np.ndarray) -> tuple[float, float]:
    """The limits of a colour scale, which a few extreme pixels cannot spoil."""
    known = values[np.isfinite(values)]
    low, high = np.percentile(known, [1, 99]) if len(known) else (0.0, 1.0)
    return float(low), float(high if high > low else low + 1)


def as_rgba(colours: np.ndarray, scaled_as: np.ndarray | None = None) -> np.ndarray:
    """Three bands as an RGBA image. One scale for all three keeps the colours true."""
    low, high = value_range(colours if scaled_as is None else scaled_as)
    shown = np.clip(np.nan_to_num((colours - low) / (high - low)), 0, 1) ** 0.75
    return np.dstack([shown, ~np.isnan(colours).any(axis=2)])


def show(axes: Any, grid: Grid, values: np.ndarray, **style: Any) -> Any:
    """Draw a layer of a map. The first also draws the frame."""
    width, height = size_km(grid)
    image = axes.imshow(values, extent=(0, width, 0, height), interpolation="nearest", **style)
    if len(axes.images) == 1:
        draw_frame(axes, grid)
    return image


def draw_demo(first: Path, folder: Path, model: "Model", truth: np.ndarray, picture: Path) -> None:
    """The demo in one picture: a cloudy scene, the composite, the map and the true biomass.

    `first` is the scene's file, and `folder` has the study's map and composite.
    """
    manifest = manifest_beside(folder / "map.tif")
    assert manifest is not None
    grid = manifest.stack.grid
    figure, (scene, composite, mapped, true) = new_figure(1, 4, size=(14, 4.3))
    cloudy = np.dstack(list(overview(first, ["B4", "B3", "B2"]).values())) / 1e4
    clear = np.dstack(list(overview(folder / "composite.tif", ["red", "green", "blue"]).values()))
    show(scene, grid, as_rgba(cloudy, scaled_as=clear))
    scene.set_title("One of the scenes")
    show(composite, grid, as_rgba(clear))
    mark_plots(composite, grid, model.plots["lon"], model.plots["lat"])
    composite.set_title(f"Composite and {counted(len(model.plot_ids), 'plot')}")
    bands = overview(folder / "map.tif", ["prediction", "status"])
    draw_map(mapped, grid, bands, model.unit, is_masked=True)
    mapped.set_title(f"Mapped biomass, held-out R² {model.validation.r2:.2f}")
    same_scale = mapped.images[-1].norm
    show(true, grid, np.where(truth > 0, truth, np.nan), cmap=BIOMASS_COLOURS, norm=same_scale)
    true.set_title("True biomass")
    figure.suptitle("Simulated landscape: not real data", fontweight="bold")
    save_figure(figure, picture, dpi=110)
