"""Earth Engine images and interactive maps, for work in a notebook."""

import logging
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import Normalize, to_hex

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine import preview as views
from gee_agb.engines.earthengine.graph import lower, projection
from gee_agb.engines.earthengine.tasks import clipped, named_for_server
from gee_agb.engines.settings import AccountSettings, RunSettings
from gee_agb.errors import SettingError
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.layers import Raster, halo, walk
from gee_agb.features.names import composite_bands
from gee_agb.features.sensors import is_built_in
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import AssetBand
from gee_agb.files import PathLike
from gee_agb.geo.grid import WGS84, transform_bounds
from gee_agb.mapping.job import Graph, RasterJob
from gee_agb.mapping.manifest import Band, Manifest
from gee_agb.mapping.settings import MapSettings
from gee_agb.models.model import Model, as_model
from gee_agb.plots.plots import read_plots
from gee_agb.plots.settings import PlotSettings
from gee_agb.report.raster_picture import pictured_bands, value_range
from gee_agb.report.style import BIOMASS_COLOURS, ORANGE
from gee_agb.sampling.table import SampleTable
from gee_agb.settings import only, read, takes
from gee_agb.sources.request import make_request
from gee_agb.sources.resolve import resolve
from gee_agb.steps.map import map_manifest
from gee_agb.steps.own_assets import readable, with_own_assets
from gee_agb.tables.read import Table
from gee_agb.text import target_name, with_unit

log = logging.getLogger(__name__)

GROUPS = (SourceSettings, FeatureSettings, MapSettings, AccountSettings)

STRETCH_PIXELS = 300
FEATURE_COLOURS = ("viridis", "magma", "Blues", "Greys")
MOST_LAYERS = len(FEATURE_COLOURS)


@dataclass(frozen=True)
class _Shown:
    manifest: Manifest
    graph: Graph
    access: Access

    def image(self, names: list[str]) -> Any:
        stack = self.graph.stack
        layers = named_for_server({name: self.graph.bands[name] for name in names})
        image = lower(stack, layers, stack.grid.window, self.graph.classifiers)
        image = image.setDefaultProjection(projection(stack.grid))
        return clipped(image, stack, stack.grid.window.padded(1))


@takes(*GROUPS)
def ee_image(model: Model | PathLike | None = None, **settings: Any) -> Any:
    """The plain `ee.Image` of a model's map, of the named `features`, or else of the composite."""
    settings = with_own_assets(settings)
    shown = _prepare(model, settings)
    return shown.image(shown.manifest.band_names)


@takes(*GROUPS, PlotSettings)
def preview(
    model: Model | PathLike | None = None,
    *,
    plots: Table | SampleTable | None = None,
    **settings: Any,
) -> Any:
    """A `geemap.Map` of what `ee_image` gives, of the plots, or of both."""
    settings = with_own_assets(settings)
    view, model = None, None if model is None else as_model(model)
    if model is not None or plots is None or only(settings, SourceSettings):
        shown = _prepare(model, settings)
        grid = shown.manifest.stack.grid
        view = views.new_map(transform_bounds(grid.bounds(), grid.crs, WGS84))
        _add_layers(view, shown, model)
    if plots is not None:
        table = plots.frame if isinstance(plots, SampleTable) else plots
        table = readable(table, "plots", settings)
        field = read_plots(table, read(PlotSettings, settings), need_target=False)
        lon, lat = (field.kept[name].to_numpy() for name in ("lon", "lat"))
        view = view or views.new_map((lon.min(), lat.min(), lon.max(), lat.max()))
        colours = [ORANGE] * len(lon)
        if field.target:
            values = field.kept[field.target].to_numpy()
            # On a model's map, one colour must mean one value.
            is_mapped = model is not None and (field.target, field.unit) == (
                model.target,
                model.unit,
            )
            scale = Normalize(*value_range(model.plots["y"] if model and is_mapped else values))
            colours = list(map(to_hex, colormaps[BIOMASS_COLOURS](scale(values))))
            if not is_mapped:
                style = {"min": scale.vmin, "max": scale.vmax, "palette": _palette(BIOMASS_COLOURS)}
                label = with_unit("Plots", field.unit or field.target)
                view.add_colorbar(style, label=label, position="bottomleft")
        views.add_points(view, list(zip(lon.tolist(), lat.tolist(), colours, strict=True)))
    return view


def _prepare(model: Model | PathLike | None, settings: dict[str, Any]) -> _Shown:
    source, wanted = read(SourceSettings, settings), read(FeatureSettings, settings)
    access = Access(read(RunSettings, settings))
    if model is None:
        stack = resolve(
            make_request(source, wanted), access, lambda c: composite_bands(c, "n_clear")
        )
        bands = tuple(Band(name=name) for name in stack.features)
        manifest = Manifest(
            kind="features" if wanted.features else "composite", bands=bands, stack=stack
        )
    else:
        model = as_model(model)
        manifest = map_manifest(model, source, read(MapSettings, settings), access)
    facts = manifest.map
    if not manifest.runs_on_server:
        raise SettingError(
            "This is computed on your machine, so make it first and give it to `explore`."
        )
    if facts and facts.mask and not facts.mask.is_on_server:
        raise SettingError(
            "Earth Engine cannot see your own mask. Use one of its masks, or 'none'."
        )
    return _Shown(manifest, RasterJob(manifest, model, access, requests=2).graph, access)


def _add_layers(view: Any, shown: _Shown, model: Model | None) -> None:
    manifest, session = shown.manifest, shown.access.session
    if _is_pinned(shown.graph):
        log.warning(
            "Slope, textures, windows and your own classes are computed at full resolution, so "
            "Earth Engine may leave this layer blank until you zoom in to about a county."
        )
    if model:
        name = with_unit(target_name(model.target), model.unit)
        stretch = value_range(model.plots["y"])
        views.add_image(
            view, session, shown.image(["prediction"]), name, stretch, _palette(BIOMASS_COLOURS)
        )
        return
    stack, names = manifest.stack, pictured_bands(manifest)[:MOST_LAYERS]
    layers, pixels = Catalogue(stack).layers(names), stack.region_mask().sample(STRETCH_PIXELS)
    values = shown.access.read_pixels("Choosing a stretch", stack, layers, pixels)
    if manifest.kind == "composite" and len(names) == MOST_LAYERS:
        views.add_image(
            view, session, shown.image(names[:3]), "Composite", value_range(values[:3]), None
        )
        return
    # Each has its own colours, so that it is plain which legend is that of the layer in view.
    for name, sampled, colours in zip(names, values, FEATURE_COLOURS, strict=False):
        image, stretch = shown.image([name]), value_range(sampled)
        # The others start switched off. They lie above the first, to be seen when switched on.
        views.add_image(view, session, image, name, stretch, _palette(colours), name == names[0])


def _is_pinned(graph: Graph) -> bool:
    """Whether some step keeps its own pixel size at every zoom."""
    layers = list(graph.bands.values())
    rasters = [step for step in walk(layers) if isinstance(step, Raster)]
    classes = [graph.stack.rasters[one.name] for one in rasters if one.resampling == "nearest"]
    is_own = (isinstance(one, AssetBand) and not is_built_in(one.asset) for one in classes)
    return halo(layers) > 0 or any(is_own)


def _palette(colours: str) -> list[str]:
    return [to_hex(colour) for colour in colormaps[colours](np.linspace(0, 1, 9))]
