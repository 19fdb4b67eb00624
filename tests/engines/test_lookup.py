"""The catalogue as it really is: names in two spellings, blanks and broken footprints."""

from datetime import date

import numpy as np
import pytest
import shapely

import gee_agb
from gee_agb.engines.earthengine.catalog import PROVINCES, list_scenes, province_outline
from gee_agb.engines.earthengine.session import Session
from gee_agb.features.stack import Series
from gee_agb.geo.regions import find_region
from tests import rasters
from tests.standin import Band


@pytest.mark.parametrize(
    ("typed", "listed"),
    [
        ("内蒙古自治区", "Inner Mongolia Autonomous Region"),
        ("Inner Mongolia", "Nei Mongol Zizhiqu"),
        ("西藏", "Tibet Autonomous Region"),
        ("Tibet, China", "Xizang Zizhiqu"),
        ("广西壮族自治区", "Guangxi Zhuang Autonomous Region"),
    ],
)
def test_a_province_is_found_in_either_spelling(service, typed, listed):
    ours, other = shapely.box(100, 30, 101, 31), shapely.box(0, 0, 2, 2)
    unnamed = other, {"GAUL0_NAME": "Aland"}
    service.add_table(PROVINCES, [unnamed, (ours, {"GAUL1_NAME": listed, "GAUL0_NAME": "China"})])
    assert province_outline(Session(), find_region(typed).province).equals(ours)


def test_a_footprint_that_wraps_round_the_world_still_covers_the_grid(world, service):
    everywhere = Band(np.ones((2, 2), "uint16"), "EPSG:4326", (179, 0, -179, 0, -80, 80))
    service.add_scene("COPERNICUS/S2_SR_HARMONIZED", "wide", date(2021, 6, 1), {"B4": everywhere})
    series = Series(sensor="s2-l2a", periods=((date(2021, 1, 1), date(2021, 12, 31)),))
    (scene,) = list_scenes(Session(), series, world.land.grid)
    box = shapely.box(*scene.bounds)
    assert box.contains(world.outline) and box.area < 1e12


def test_a_mosaic_with_no_tile_in_the_region_is_masked(world, service):
    elsewhere = Band(np.ones((2, 2), "uint16"), "EPSG:4326", (1, 0, 0, 0, -1, 2))
    service.add_scene("projects/p/assets/far", "one", date(2020, 1, 1), {"b": elsewhere})
    source = world.server | {"asset": "far=projects/p/assets/far", "features": "far,nir"}
    gee_agb.make_features(**source, out="out.tif", picture=False)
    assert np.isnan(rasters.read("out.tif")["far"]).all()
