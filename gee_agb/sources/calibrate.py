"""Measure, once for a study, the numbers that its features depend on."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from gee_agb.engines.access import Access
from gee_agb.engines.base import NoReply
from gee_agb.errors import SettingError, SourceError
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.layers import SceneValue, walk
from gee_agb.features.stack import RADAR, Scene, Series, Stack
from gee_agb.features.terrain import NO_CORRECTION
from gee_agb.files import home
from gee_agb.geo.grid import Bounds, Indices
from gee_agb.parallel import checkpointed, run_tasks
from gee_agb.sources.request import Request

LIMIT_PIXELS, LIMIT_PERCENTILES = 2000, (1, 99)
PATCHES, PATCH_OFFSETS, FEWEST_CLEAR = 60, np.arange(-15, 16, 5), 50
GENTLEST_SLOPE = 5  # degrees; SCS+C is fitted on steeper ground only


def calibrated(stack: Stack, request: Request, access: Access) -> Stack:
    stack = _with_corrections(stack, request.scene_values, access)
    return _with_grey_limits(stack, _grey_ranges(request.features.range), access)


def _grey_ranges(given: Sequence[str]) -> dict[str, tuple[float, float]]:
    """`--range` by feature name, with "" for all the rest."""
    ranges = {}
    for item in given:
        name, _, numbers = item.rpartition("=")
        try:
            low, high = map(float, numbers.split(","))
        except ValueError:
            low = high = 0.0
        if not -1e30 < low < high < 1e30:
            raise SettingError(f"--range '{item}' needs a low and a high value, such as 0,0.6.")
        ranges[name.strip().casefold()] = low, high
    return ranges


def _with_grey_limits(stack: Stack, given: dict[str, tuple[float, float]], access: Access) -> Stack:
    """Fix the range of every textured feature that has none yet: as given, or from a sample."""
    catalogue = Catalogue(stack)
    catalogue.layers(stack.features)
    limits = dict(stack.recipe.limits)
    for name in catalogue.textured.keys() - limits.keys():
        if chosen := given.get(name.casefold(), given.get("")):
            limits[name] = chosen
    if unknown := {n: layer for n, layer in catalogue.textured.items() if n not in limits}:
        # In a catalogue each place costs a block of every scene, so a large region gets clusters.
        is_costly = stack.is_remote and stack.grid.window.size > PATCHES * 1024**2
        whole = stack.grid.bounds()
        pixels = _patches(stack, whole) if is_costly else stack.region_mask().sample(LIMIT_PIXELS)
        with suppress(NoReply):
            found = access.read_pixels("Finding grey levels", stack, [*unknown.values()], pixels)
            limits |= {name: _span(name, one) for name, one in zip(unknown, found, strict=True)}
    return stack.with_recipe(limits=dict(sorted(limits.items())))


def _span(name: str, values: np.ndarray) -> tuple[float, float]:
    values = values[~np.isnan(values)]
    if len(values) == 0:
        raise SourceError(
            f"'{name}' has no data at any of {LIMIT_PIXELS:,} random pixels of the region. So the "
            "range of its grey levels is unknown. Check the dates, or give --range LO,HI."
        )
    low, high = np.percentile(values.astype(float), LIMIT_PERCENTILES)
    if high == low:
        low, high = float(values.min()), float(values.max())
    digits = 3 - int(np.floor(np.log10(high - low or 1)))
    return round(float(low), digits), round(float(high if high > low else low + 1), digits)


def _with_corrections(stack: Stack, fitted: dict[str, dict[str, float]], access: Access) -> Stack:
    """Give every scene its coefficients. Scenes that the model was trained on keep theirs."""
    layers = walk(Catalogue(stack).layers(stack.features))
    needed = {step.name for step in layers if isinstance(step, SceneValue)}
    if not needed:
        return stack
    scenes = {
        scene.id: (
            name,
            scene.model_copy(update={"values": scene.values | fitted.get(scene.id, {})}),
        )
        for name, series in stack.series.items()
        for scene in series.scenes or ()
        if name != RADAR
    }
    for _, scene in scenes.values():
        if not {"sun_zenith", "sun_azimuth"} <= scene.values.keys():
            raise SourceError(
                f"Topographic correction needs the sun's angles, but {scene.id} has none. Keep its "
                "metadata file in the same folder. For a GeoTIFF, add the tags SUN_ELEVATION and "
                "SUN_AZIMUTH."
            )
    bands = sorted(name.removeprefix("c_") for name in needed if name.startswith("c_"))

    to_fit = [item for item in scenes.values() if not needed <= item[1].values.keys()]
    job = stack.digest()[:16]
    done = {scene.id: scene for _, scene in scenes.values()}
    with access.checkpoint(stack, home() / "fitting" / job if to_fit else None, job) as folder:

        def fit(item: tuple[str, Scene]) -> Scene:
            season, scene = item
            found = checkpointed(
                folder, scene.id, lambda: _fit(stack, season, scene, bands, access)
            )
            coefficients = {f"c_{band}": c for band, c in zip(bands, found.tolist(), strict=True)}
            return scene.model_copy(update={"values": scene.values | coefficients})

        threads = access.engine(stack, layers[:1]).threads
        done |= {s.id: s for s in run_tasks("Fitting corrections", to_fit, fit, threads)}
    series = {
        name: one.model_copy(update={"scenes": tuple(done.get(s.id, s) for s in one.scenes)})
        if one.scenes
        else one
        for name, one in stack.series.items()
    }
    return stack.changed(series=series)


def _fit(stack: Stack, season: str, scene: Scene, bands: list[str], access: Access) -> np.ndarray:
    """C is the intercept over the slope of each band's line against illumination."""
    series = stack.series[season]
    alone = Series(sensor=series.sensor, periods=series.periods, scenes=(scene,))
    stack = stack.changed(series={season: alone})
    catalogue = Catalogue(stack)
    composite, terrain = catalogue.composites[season], catalogue.terrain
    light = terrain.illumination
    if stack.recipe.topographic == "scs+c":
        light = light.only_where((terrain.slope >= GENTLEST_SLOPE) & (light >= 0))
    layers = [composite.median(layer) for layer in (light, *map(composite.uncorrected, bands))]
    rows, cols = _patches(stack, scene.bounds)
    values = np.full((len(layers), len(rows)), np.nan)
    engine = access.engine(stack, layers)
    for batch in engine.batches(rows, cols) if len(rows) else ():
        values[:, batch] = engine.read_pixels(rows[batch], cols[batch])
    return np.array([_c_of(values[0], reflectance) for reflectance in values[1:]])


def _patches(stack: Stack, bounds: Bounds) -> tuple[Indices, Indices]:
    """Pixels in clusters, since the server's cost goes by the places that it must open."""
    rows, cols = stack.region_mask().sample(PATCHES, within=stack.grid.covering(bounds))
    rows = (rows[:, None, None] + PATCH_OFFSETS[:, None]).clip(0, stack.grid.height - 1)
    cols = (cols[:, None, None] + PATCH_OFFSETS).clip(0, stack.grid.width - 1)
    return np.divmod(np.unique(rows * stack.grid.width + cols), stack.grid.width)


def _c_of(light: np.ndarray, reflectance: np.ndarray) -> float:
    clear = ~np.isnan(light + reflectance)
    light, reflectance = light[clear], reflectance[clear]
    if len(light) < FEWEST_CLEAR or light.std() < 1e-3:
        return NO_CORRECTION
    slope, intercept = np.polyfit(light, reflectance, 1)
    # Shade cannot be brighter than sun, nor darker than black.
    return float(f"{max(intercept, 0) / slope:.6g}") if slope > 1e-9 else NO_CORRECTION
