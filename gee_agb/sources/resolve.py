"""Turn settings into a Stack, asking the engine once for whatever depends on the data."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
import shapely
from pydantic import ValidationError

from gee_agb.engines.access import Access
from gee_agb.engines.earthengine.account import EMULATOR_VARIABLE, emulator
from gee_agb.errors import SettingError, SourceError
from gee_agb.features import dates
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.layers import OverScenes, walk
from gee_agb.features.names import default_features, expand
from gee_agb.features.optical import products_in
from gee_agb.features.sensors import DATASETS, L2A_IS_GLOBAL_FROM, OPTICAL_BANDS, PRODUCTS, SENSORS
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.features.stack import AssetBand, Outline, Series, Stack
from gee_agb.files import home, staged
from gee_agb.formula import Formula
from gee_agb.geo.bands import BandFile
from gee_agb.geo.rasters import peek
from gee_agb.geo.regions import Area, find_area
from gee_agb.parallel import digest
from gee_agb.sources.calibrate import with_corrections, with_grey_limits
from gee_agb.sources.draft import local_draft, server_draft
from gee_agb.sources.recipe import grey_ranges

log = logging.getLogger(__name__)

# Longer than a task can live, so that running a command again finds the same job.
CACHE_DAYS = 14

Choose = Callable[[Catalogue], list[str]]


def draft(source: SourceSettings, features: FeatureSettings, like: Stack | None = None) -> Stack:
    """A Stack with all that the source offers. It needs no account."""
    if source.raster or source.scenes:
        return local_draft(source, features, like)
    return server_draft(source, features, like, _area(source, like))


def resolve(
    source: SourceSettings,
    features: FeatureSettings,
    access: Access,
    *,
    like: Stack | None = None,
    default: Choose = default_features,
) -> Stack:
    """`like` is a model's Stack, whose recipe and pixel size are kept."""

    def narrow(whole: Stack) -> Stack:
        catalogue = Catalogue(whole)
        names = expand(features.features, catalogue) if features.features else default(catalogue)
        if not names:
            raise SettingError(
                "Give the imagery's dates with --start and --end, or name --features."
            )
        return narrowed(whole, names)

    def calibrate(stack: Stack) -> Stack:
        stack = with_corrections(stack, like, access)
        return with_grey_limits(stack, grey_ranges(features.range), access)

    stack = narrow(draft(source, features, like))
    if stack.engine == "local":
        return calibrate(stack)
    key = digest(
        stack.digest(),
        features.range,
        like and like.digest(),
        emulator(EMULATOR_VARIABLE),
    )
    if not source.refresh and (cached := _cached(key)):
        return cached
    area = _area(source, like)
    if area.province and (outline := _province(area.province, access)):
        stack = narrow(server_draft(source, features, like, replace(area, outline=outline)))
    stack = calibrate(_with_server_facts(stack, access))
    if access.dry_run:
        return stack.changed(provisional=True)
    with staged(home() / "stacks" / f"{key}.json") as temporary:
        temporary.write_text(stack.model_dump_json(), encoding="utf-8")
    return stack


def narrowed(stack: Stack, names: Sequence[str]) -> Stack:
    """The Stack with only these features, and only the data that they need."""
    catalogue = Catalogue(stack)
    layers = walk(catalogue.layers(names))
    _check_reflectance(catalogue)
    series = {step.series for step in layers if isinstance(step, OverScenes)}
    features = tuple(map(catalogue.spelling, names))
    return stack.changed(
        features=features,
        classes=tuple(
            n for n in dict.fromkeys([*features, *catalogue.rasters]) if catalogue.is_class(n)
        ),
        series={name: one for name, one in stack.series.items() if name in series},
        rasters=catalogue.rasters,
    ).with_recipe(formulas=stack.recipe.formulas | catalogue.formulas)


def _area(source: SourceSettings, like: Stack | None) -> Area:
    if source.region:
        return find_area(source.region)
    if like and like.region and like.engine == "earthengine":
        return Area(like.region.name, shapely.from_wkt(like.region.outline), like.grid.crs)
    raise SettingError(
        "Say where the pixels come from: --region for Earth Engine, "
        "or --scenes or --raster for your own files."
    )


def _cached(key: str) -> Stack | None:
    path = home() / "stacks" / f"{key}.json"
    try:
        if time.time() - path.stat().st_mtime < CACHE_DAYS * 86400:
            return Stack.model_validate_json(path.read_bytes())
    except (OSError, ValidationError):
        log.debug("No usable Stack at %s.", path)
    return None


def _province(name: str, access: Access) -> shapely.Geometry | None:
    from gee_agb.engines.earthengine.catalog import province_outline

    return province_outline(access.session, name)


def _with_server_facts(stack: Stack, access: Access) -> Stack:
    """List the scenes, and check that every layer is there."""
    from gee_agb.engines.earthengine import catalog as lookup

    rasters = dict(stack.rasters)
    checked = set()
    for name, band in stack.rasters.items():
        assert isinstance(band, AssetBand)
        if name not in DATASETS and not band.collection:
            is_collection = lookup.is_collection(access.session, band.asset)
            rasters[name] = band.model_copy(update={"collection": is_collection})
        elif (band.asset, band.period) not in checked:
            checked.add((band.asset, band.period))
            lookup.check_year(access.session, name, band)
    outline = Outline(stack)
    series: dict[str, Series] = {}
    for name, one in stack.series.items():
        scenes = lookup.list_scenes(access.session, one, stack.grid)
        if scenes is not None:
            scenes = tuple(s for s in scenes if outline.touches(stack.grid.covering(s.bounds)))
        series[name] = one.model_copy(update={"scenes": scenes})
        _check_not_empty(series[name])
    return stack.changed(rasters=rasters, series=series)


def _check_not_empty(series: Series) -> None:
    if series.scenes or (series.scenes is None and products_in(series)):
        return
    products = [PRODUCTS[name] for name in SENSORS[series.sensor].products]
    first, last = min(p.first_day for p in products), max(p.last_day for p in products)
    span = f"It has scenes from {first}" + (f" to {last}." if last.year < 9999 else ".")
    if series.sensor == "s2-l2a" and series.periods[0][0] < L2A_IS_GLOBAL_FROM:
        span = "Outside Europe it begins in December 2018: before that, use --sensor s2-l1c."
    raise SourceError(
        f"Earth Engine has no {series.sensor} scene of this region from "
        f"{dates.describe(series.periods)}. {span}"
    )


def _check_reflectance(catalogue: Catalogue) -> None:
    """An index such as EVI is wrong, with no sign of it, on rasters scaled by 10,000."""
    scale, offset = catalogue.stack.recipe.raster_reflectance
    for name, formula in catalogue.indices_of_rasters.items():
        if name in catalogue.stack.recipe.formulas or not _needs_unit_scale(formula):
            continue
        for term in formula.names:
            band = catalogue.rasters.get(catalogue.spelling(term))
            seen = peek(band) if isinstance(band, BandFile) else np.empty(0)
            if np.mean(seen * scale + offset > 2, where=~np.isnan(seen)) > 0.5:
                raise SourceError(
                    f"'{name}' needs reflectance from 0 to 1, and '{term}' reaches "
                    f"{np.nanmax(seen):g}. Give its scale, as in --reflectance-scale 0.0001."
                )


def _needs_unit_scale(formula: Formula) -> bool:
    """Whether scaling the bands does more than scale the result."""
    values = {name: 0.1 + 0.07 * n for n, name in enumerate(formula.names)}
    one, two, four = (
        formula.evaluate(
            {n: np.float64(v * k if n in OPTICAL_BANDS else v) for n, v in values.items()}
        )
        for k in (1, 2, 4)
    )
    return not np.isclose(one * four, two * two, rtol=1e-9)
