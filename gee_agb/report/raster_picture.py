"""Pictures of rasters: a composite, features, a map, and the demo's results."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import rasterio
from matplotlib.colors import ListedColormap
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from gee_agb.features import dates
from gee_agb.files import PathLike
from gee_agb.geo.grid import Grid
from gee_agb.mapping.manifest import Manifest, Status, manifest_beside
from gee_agb.report.style import BIOMASS_COLOURS, GREY, ORANGE, new_figure, save_figure
from gee_agb.text import region_name, target_name, unit_text

if TYPE_CHECKING:
    from gee_agb.models.model import Model


SIDE = 900  # pixels read along the longer side
MOST_FEATURES = 6
NON_FOREST = "#e4e1da"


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
    with rasterio.open(raster) as dataset:
        step = math.ceil(max(dataset.shape) / side)
        shape = [len(names), *(math.ceil(length / step) for length in dataset.shape)]
        indexes = [dataset.descriptions.index(name) + 1 for name in names]
        values = dataset.read(indexes, out_shape=shape, masked=True).filled(np.nan)
    return dict(zip(names, values, strict=True))


def draw_raster(raster: Path, picture: PathLike) -> None:
    manifest = manifest_beside(raster)
    assert manifest is not None
    draw_pixels(manifest, overview(raster, pictured_bands(manifest)), picture)


def draw_pixels(manifest: Manifest, bands: dict[str, np.ndarray], picture: PathLike) -> None:
    grid = manifest.stack.grid
    if facts := manifest.map:
        figure, axes = new_figure(size=(7.5, 6.5))
        draw_map(axes, grid, bands, facts.unit, is_masked=bool(facts.mask))
        title = [target_name(facts.target), region_name(manifest.stack.region)]
        axes.set_title(", ".join(filter(None, title)))
    elif len(bands) == 4 and "n_clear" in bands and manifest.kind == "composite":
        figure, (left, right) = new_figure(1, 2, size=(11, 5.5))
        *colours, _ = bands
        series = next(iter(manifest.stack.series.values()))
        show(left, grid, as_rgba(np.dstack([bands[name] for name in colours])))
        left.set_title(f"{series.sensor}: {', '.join(colours)}\n{dates.describe(series.periods)}")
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
            figure.colorbar(show(axes, grid, values, vmin=low, vmax=high), shrink=0.7)
            axes.set_title(name)
    save_figure(figure, picture, dpi=120)


def draw_map(
    axes: Any, grid: Grid, bands: dict[str, np.ndarray], unit: str | None, is_masked: bool
) -> None:
    """`bands` are the prediction and, if the map has one, the status."""
    others = {
        Status.NON_FOREST: (NON_FOREST, "Not forest"),
        Status.NO_MASK_DATA: (GREY, "No data in the mask"),
        Status.NO_PREDICTION: (ORANGE, "No prediction") if is_masked else (GREY, "No data"),
    }
    keys = []
    for status, (colour, label) in others.items():
        if (here := bands.get("status", np.empty(0)) == status).any():
            show(axes, grid, np.where(here, 1.0, np.nan), cmap=ListedColormap([colour]))
            keys.append(Patch(color=colour, label=label))
    low, high = value_range(bands["prediction"])
    image = show(axes, grid, bands["prediction"], cmap=BIOMASS_COLOURS, vmin=low, vmax=high)
    extend = "both" if low > 0 else "max"
    axes.figure.colorbar(image, ax=axes, shrink=0.7, label=unit_text(unit), extend=extend)
    add_key(axes, keys)


def add_key(axes: Any, keys: list[Patch]) -> None:
    """Draw a legend under a map, opposite its scale bar."""
    if keys:
        axes.legend(
            handles=keys, loc="upper right", bbox_to_anchor=(1, 0), borderaxespad=0.2, frameon=False
        )


def mark_plots(axes: Any, grid: Grid, lon: np.ndarray, lat: np.ndarray) -> None:
    """Mark the plots on a picture that `show` drew."""
    (rows, cols), (width, height) = grid.locate(lon, lat), size_km(grid)
    axes.autoscale(False)
    places = cols / grid.width * width, (1 - rows / grid.height) * height
    axes.scatter(*places, 8, "white", edgecolors="black", linewidths=0.4, rasterized=True)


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


def size_km(grid: Grid) -> tuple[float, float]:
    across, down = grid.ground_size_m()
    return grid.width * across / 1000, grid.height * down / 1000


def show(axes: Any, grid: Grid, values: np.ndarray, **style: Any) -> Any:
    """Draw in true proportions, in kilometres from the south-west corner."""
    width, height = size_km(grid)
    image = axes.imshow(values, extent=(0, width, 0, height), interpolation="nearest", **style)
    add_scale_bar(axes, width)
    return image


def add_scale_bar(axes: Any, width_km: float) -> None:
    """Draw a scale bar in place of the axes."""
    bar = float(f"{width_km / 5:.1g}")
    axes.set_xticks([0, bar], ["0", f"{bar:g} km"])
    axes.set_yticks([])
    axes.spines["left"].set_visible(False)
    axes.spines["bottom"].set(bounds=(0, bar), position=("outward", 4))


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
    composite.set_title(f"Composite and {len(model.plot_ids)} plots")
    bands = overview(folder / "map.tif", ["prediction", "status"])
    draw_map(mapped, grid, bands, model.unit, is_masked=True)
    mapped.set_title(f"Mapped biomass, held-out R² {model.validation.r2:.2f}")
    same_scale = mapped.images[-1].norm
    show(true, grid, np.where(truth > 0, truth, np.nan), cmap=BIOMASS_COLOURS, norm=same_scale)
    true.set_title("True biomass")
    figure.suptitle("Simulated landscape: not real data", fontweight="bold")
    save_figure(figure, picture, dpi=110)
