"""The `totals` step."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gee_agb.engines.access import Access
from gee_agb.engines.settings import RunSettings, WorkSettings
from gee_agb.errors import OutputError, SettingError, listing, suggest
from gee_agb.files import PathLike, check_writable, refuse_overwrite
from gee_agb.geo.rasters import one_file
from gee_agb.geo.regions import VECTOR_SUFFIXES
from gee_agb.mapping.manifest import manifest_path, sample_path
from gee_agb.models.model import Model, as_model
from gee_agb.settings import check_keys, read
from gee_agb.tables.write import write_table
from gee_agb.totals.estimate import check_request, estimate
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.model_checks import OTHER_MASK, read_pixel_sample
from gee_agb.totals.result import NO_POLYGONS, Totals
from gee_agb.totals.settings import TotalsSettings
from gee_agb.totals.zones import ClassZones, Zones, class_names, polygon_zones, raster_zones

GROUPS = (TotalsSettings, WorkSettings)
COUNTIES = "counties"


def make_totals(
    map: PathLike,
    *,
    model: Model | PathLike | None = None,
    out: PathLike | None = None,
    **settings: Any,
) -> Totals:
    """Sum a map over true ground areas, for its region and any zones.

    `out` gets the figures: a .csv file, or a .gpkg file of the zones' polygons with theirs.
    With the map's `model` the total gets its uncertainty: a confidence interval if `design` says
    that the plots are a probability sample, and otherwise the model's precision.
    """
    check_keys(settings, *GROUPS)
    how, access = read(TotalsSettings, settings), Access(read(RunSettings, settings))
    if out is not None:
        _check_out(out, map, model, how)
    source = MapFile(Path(map), how)
    model = None if model is None else as_model(model)
    check_request(source, model, how)
    pixels = read_pixel_sample(source)
    if how.second_mask:
        pixels = _with_second_mask(pixels, source, how, access)
    names = class_names(how.zone_names)
    zones = _zones(how.zones, how.zone_column, "--zone-column", names, source, access)
    if _is_geopackage(out) and (zones is None or zones.shapes is None):
        raise SettingError(NO_POLYGONS)
    strata = _zones(
        how.design_strata, how.design_strata_column, "--design-strata-column", {}, source, access
    )
    result = estimate(source, model, pixels, zones, strata, how, access.cores)
    if out is not None:
        _write(result, out)
    return result


def _is_geopackage(out: PathLike | None) -> bool:
    return out is not None and Path(out).suffix.lower() == ".gpkg"


def _check_out(out: PathLike, map: PathLike, model: object, how: TotalsSettings) -> None:
    if not (_is_geopackage(out) or Path(out).suffix.lower() in (".csv", ".txt")):
        raise OutputError(
            f"Totals are written as CSV or GeoPackage, so end {out} in .csv or .gpkg."
        )
    check_writable(out)
    files = (map, manifest_path(map), sample_path(map), model)
    refuse_overwrite(out, *files, how.zones, how.design_strata, how.second_mask)
    if _is_geopackage(out):
        from gee_agb.totals.zone_layer import check_geopackage

        check_geopackage(out)


def _write(result: Totals, out: PathLike) -> None:
    if _is_geopackage(out):
        from gee_agb.totals.zone_layer import write_geopackage

        write_geopackage(result.geodataframe, out)
    else:
        write_table(result.table, out)


def _zones(
    typed: str | None,
    column: str | None,
    flag: str,
    names: dict[int, str],
    source: MapFile,
    access: Access,
) -> Zones | None:
    if not typed:
        return None
    stack = source.manifest.stack if source.manifest else None
    classes = [name for name in stack.classes if name in stack.features] if stack else []
    if typed.lower() == COUNTIES:
        from gee_agb.engines.earthengine import catalog as counties

        table = counties.counties_in(access.session, source.grid.bounds(), source.grid.crs)
        return polygon_zones(table, counties.COUNTIES, "name", flag, source.grid)
    if stack and typed in classes:
        from gee_agb.features.catalogue import Catalogue
        from gee_agb.sources.resolve import narrowed, source_of

        stack = source_of(stack, access).refresh(narrowed(stack, [typed]), source.path.parent)
        engine = access.engine(stack, [Catalogue(stack).layer(typed)])
        types = stack.recipe.forest_type
        own = dict(enumerate(types.labels, 1)) if types and typed == "forest_type" else {}
        return ClassZones(typed, lambda window: engine.read(window)[0], own | names)
    if not (Path(typed).suffix or Path(typed).exists()):
        known = [COUNTIES, *classes]
        raise SettingError(
            f"Zones and strata come from a file or {listing(known)}, not '{typed}'."
            + suggest(typed, known)
        )
    path = one_file(typed)
    if path.suffix.lower() not in VECTOR_SUFFIXES:
        return raster_zones(path, names, source.grid)
    from gee_agb.geo.vectors import read_vector

    return polygon_zones(read_vector(path), path.name, column, flag, source.grid)


def _with_second_mask(
    pixels: pd.DataFrame | None, source: MapFile, how: TotalsSettings, access: Access
) -> pd.DataFrame:
    from gee_agb.mapping.masks import OwnMask, with_mask
    from gee_agb.sources.resolve import source_of

    if pixels is None or source.manifest is None:
        raise SettingError(
            f"--second-mask needs the manifest and sample that `map` wrote beside {source.path}."
        )
    stack, at = source.manifest.stack, source.pixels_at(pixels["lon"], pixels["lat"])
    try:
        mask = source_of(stack, access).forest_mask(how.second_mask, how.second_mask_values, stack)
    except SettingError as error:
        raise SettingError(str(error).replace("--mask", "--second-mask")) from None
    if mask is None:
        return pixels.assign(**{OTHER_MASK + "none": 1.0})
    if mask.is_on_server:
        stack, layer = with_mask(stack, mask)
        forest = access.read_pixels("Sampling the second mask", stack, [layer], at)[0]
    else:
        forest = OwnMask(mask, stack).read_pixels(*at).astype(np.float32)
    return pixels.assign(**{OTHER_MASK + mask.name: forest})
