"""The demo in one picture: a cloudy scene, the composite, the map and how near the truth it is."""

from pathlib import Path

import numpy as np

from gee_agb.mapping.manifest import manifest_beside
from gee_agb.models.model import Model
from gee_agb.report.raster_picture import draw_map, mark_plots, overview, show, stretched
from gee_agb.report.style import BIOMASS_COLOURS, new_figure, save_figure


def draw_demo(first: Path, folder: Path, model: Model, truth: np.ndarray, picture: Path) -> None:
    """`first` is a scene, and `folder` has the study's map and composite."""
    manifest = manifest_beside(folder / "map.tif")
    assert manifest is not None
    grid = manifest.stack.grid
    figure, (scene, composite, mapped, true) = new_figure(1, 4, size=(14, 4.3))
    cloudy = np.dstack(list(overview(first, ["B4", "B3", "B2"]).values())) / 1e4
    clear = np.dstack(list(overview(folder / "composite.tif", ["red", "green", "blue"]).values()))
    show(scene, grid, stretched(cloudy, like=clear))
    scene.set_title("One of the scenes")
    show(composite, grid, stretched(clear))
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
