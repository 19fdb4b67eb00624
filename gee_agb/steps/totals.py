"""The `totals` step."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gee_agb.engines.access import Access
from gee_agb.engines.settings import RunSettings, WorkSettings
from gee_agb.errors import OutputError, SettingError, listing, suggest
from gee_agb.features.settings import MaskSettings
from gee_agb.files import PathLike, check_writable, matching, refuse_overwrite
from gee_agb.geo.grid import WGS84
from gee_agb.geo.headers import band_of_classes
from gee_agb.geo.provinces import outlined
from gee_agb.geo.regions import Region, find_region
from gee_agb.geo.vectors import read_vectors, vector_paths
from gee_agb.mapping.manifest import manifest_path, sample_path
from gee_agb.models.model import Model, as_model
from gee_agb.plots.settings import PlotSettings
from gee_agb.sampling.table import TableSource
from gee_agb.settings import check_keys, only, read
from gee_agb.steps.own_assets import readable, with_own_assets
from gee_agb.tables.write import write_table
from gee_agb.totals.estimate import Evidence, check_request, estimate, match_units
from gee_agb.totals.forest_area import read_points
from gee_agb.totals.independence import refuse_marked
from gee_agb.totals.map_file import MapFile
from gee_agb.totals.model_checks import OTHER_MASK, read_pixel_sample
from gee_agb.totals.result import NO_POLYGONS, Totals
from gee_agb.totals.settings import ClipSettings, DesignSettings, TotalsSettings
from gee_agb.totals.survey import Survey, read_survey, survey_of_model
from gee_agb.totals.zones import ClassZones, Zones, class_names, polygon_zones, raster_zones
from gee_agb.web import file_name, is_url

GROUPS: tuple[type, ...] = (TotalsSettings, ClipSettings, PlotSettings, WorkSettings)
COUNTIES = "counties"
# Settings of a plot file that also apply to the plots in a model.
DESIGN_KEYS = ("weight", "training_only", "equation_error", "survey_year")


def make_totals(
    map: PathLike | Sequence[PathLike],
    *,
    model: Model | PathLike | None = None,
    plots: TableSource | None = None,
    out: PathLike | None = None,
    **settings: Any,
) -> Totals:
    """Sum a map over true ground areas, for its region and any zones.

    `out` gets the figures: a .csv file, or a .gpkg file of the zones' polygons with theirs.
    The total is set beside the plots of the map's `model`, or beside `plots` that did not train
    the map. If `design` says that they are a probability sample, it is corrected by them and gets
    a confidence interval.
    """
    plots, settings = readable(plots, "plots", settings), with_own_assets(settings)
    check_keys(settings, *GROUPS)
    how, access = read(TotalsSettings, settings), Access(read(RunSettings, settings))
    source = open_map(map, how, read(ClipSettings, settings), access)
    if out is not None:
        check_figures_file(out, source, how, model, plots)
    model = None if model is None else as_model(model)
    check_request(source, model, plots is not None, how)
    survey = open_survey(model, plots, settings, how)
    if survey and not model:
        match_units(source, survey, how)
        if how.design != "purposive":
            refuse_marked(source, survey)
    area_points = read_points(how) if how.area_points else None
    pixels = read_pixel_sample(source)
    if how.second_mask:
        pixels = _with_second_mask(pixels, source, how, access)
    zones = zones_on_map(how, source, access, out)
    strata = strata_on_map(survey, how, source, access)
    evidence = Evidence(survey, model, pixels, area_points)
    result = estimate(source, evidence, zones, strata, how, access.cores)
    if out is not None:
        write_figures(result, out)
    return result


def open_survey(
    model: Model | None, plots: TableSource | None, settings: dict[str, Any], how: TotalsSettings
) -> Survey | None:
    reading, given = read(PlotSettings, settings), only(settings, PlotSettings)
    if reading.weight and how.design == "purposive":
        raise SettingError("--weight is for a probability sample. Also give the sample's --design.")
    if plots is not None:
        if model:
            raise SettingError(
                "Give the map's --model or other --plots, but not both. A model has its own plots."
            )
        return read_survey(plots, reading, how)
    if unused := [key for key in given if not (model and key in DESIGN_KEYS)]:
        flags = listing(f"--{key.replace('_', '-')}" for key in unused)
        raise SettingError(
            f"There is no plot file to read, so {flags} cannot be used. Give --plots."
        )
    return survey_of_model(model, reading, how) if model else None


def zones_on_map(
    how: TotalsSettings, source: MapFile, access: Access, out: PathLike | None
) -> Zones | None:
    """`out` is the file that their figures will go to."""
    names = class_names(how.zone_names)
    zones = _zones(how.zones, how.zone_column, "--zone-column", names, source, access)
    if _is_geopackage(out) and (zones is None or zones.shapes is None):
        raise SettingError(NO_POLYGONS)
    return zones


def strata_on_map(
    survey: Survey | None, how: DesignSettings, source: MapFile, access: Access
) -> Zones | None:
    """The design's strata, unless there are none or they are a column of the plots."""
    if survey is None or survey.strata_column or not (typed := how.design_strata):
        return None
    try:
        return _zones(
            [typed], how.design_strata_column, "--design-strata-column", {}, source, access
        )
    except SettingError as error:
        if Path(typed).suffix:
            raise
        raise SettingError(
            f"{error} With strata from a column, also give --weight, so that their sizes are "
            "known. If every plot had the same probability, give --weight none."
        ) from None


def open_map(
    map: PathLike | Sequence[PathLike], how: TotalsSettings, clip: ClipSettings, access: Access
) -> MapFile:
    """A map, cut to any --region and --mask."""
    source, region = MapFile(map, how), find_region(clip.region) if clip.region else None
    # A province has the outline that the map was made with, or else one that needs no account.
    is_from_server = source.manifest.stack.is_on_server if source.manifest else False
    if region and region.province and (is_from_server or access.settings.project):
        from gee_agb.engines.earthengine.catalog import PROVINCES_CREDIT, province_outline

        outline = province_outline(access.session, region.province)
        region = Region.of(region.name, outline, credit=PROVINCES_CREDIT, crs=WGS84)
    source.clip(region and outlined(region), clip)
    return source


def _is_geopackage(out: PathLike | None) -> bool:
    return out is not None and Path(out).suffix.lower() == ".gpkg"


def check_figures_file(
    out: PathLike, source: MapFile, how: TotalsSettings, *inputs: object
) -> None:
    if not (_is_geopackage(out) or Path(out).suffix.lower() in (".csv", ".txt")):
        raise OutputError(
            f"Totals are written as CSV or GeoPackage, so {out} must end in .csv or .gpkg."
        )
    check_writable(out)
    tiles = [tile.path for band in source.files() for tile in band.tiles()]
    files = (*tiles, manifest_path(source.path), sample_path(source.path), *inputs, how.area_points)
    refuse_overwrite(out, *files, *how.zones, how.design_strata, how.second_mask)
    if _is_geopackage(out):
        from gee_agb.totals.zone_layer import check_geopackage

        check_geopackage(out)


def write_figures(result: Totals, out: PathLike) -> None:
    if _is_geopackage(out):
        from gee_agb.totals.zone_layer import write_geopackage

        write_geopackage(result.geodataframe, out)
    else:
        write_table(result.table, out)


def _zones(
    given: Sequence[str],
    column: str | None,
    flag: str,
    names: dict[int, str],
    source: MapFile,
    access: Access,
) -> Zones | None:
    if not given:
        return None
    typed = given[0] if len(given) == 1 else ""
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
    if typed and not (is_url(typed) or Path(typed).suffix or matching(typed)):
        known = [COUNTIES, *classes]
        raise SettingError(
            f"Zones and strata come from a file or {listing(known)}, not '{typed}'."
            + suggest(typed, known)
        )
    label = listing(map(file_name, given), 2)
    if paths := vector_paths(given):
        return polygon_zones(read_vectors(paths), label, column, flag, source.grid)
    return raster_zones(band_of_classes(given, label), label, names, source.grid)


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
    asked = MaskSettings((str(how.second_mask),), tuple(map(str, how.second_mask_values)))
    try:
        mask = source_of(stack, access).forest_mask(asked, stack)
    except SettingError as error:
        raise SettingError(str(error).replace("--mask", "--second-mask")) from None
    if mask is None:
        return pixels.assign(**{OTHER_MASK + "none": 1.0})
    if mask.is_on_server:
        stack, layer = with_mask(stack, mask)
        forest = access.read_pixels("Sampling the second mask", stack, [layer], at)[0]
    else:
        forest = OwnMask(mask, stack.grid).read_pixels(*at).astype(np.float32)
    return pixels.assign(**{OTHER_MASK + mask.name: forest})
