"""Both engines give the same features, whatever the service does where its documents are silent."""

from datetime import date

import numpy as np
import pytest

import gee_agb
from gee_agb.engines.access import Access
from gee_agb.engines.settings import RunSettings
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.indices import awesome_indices
from gee_agb.features.settings import FeatureSettings, SourceSettings
from gee_agb.settings import read
from gee_agb.sources.request import make_request
from gee_agb.sources.resolve import resolve
from tests import rasters
from tests.standin import WatchedSwitches, switch_variants
from tests.world import flags

# The switches that reading features can meet. The others are about trees and exports.
MET = ("default_max", "count", "integer", "negative", "nonpositive", "resampled", "glcm")
SWITCHES = switch_variants(*MET)


def compute(source, **settings):
    """The Stack, and its features over the whole grid."""
    settings = source | settings
    access = Access(RunSettings())
    stack = resolve(
        make_request(read(SourceSettings, settings), read(FeatureSettings, settings)), access
    )
    engine = access.engine(stack, Catalogue(stack).layers(stack.features))
    return stack, dict(zip(stack.features, engine.read(stack.grid.window), strict=True))


def agree(world, local=None, server=None, **settings):
    one, here = compute(world.local | (local or {}), **settings)
    other, there = compute(world.server | (server or {}), **settings)
    assert one.grid == other.grid and one.recipe.limits == other.recipe.limits
    rasters.same(there, here, rtol=1e-5, atol=1e-5)
    for name, values in here.items():
        assert np.isfinite(values).mean() > 0.2, name
    return here


def test_every_listed_feature(world):
    names = list(gee_agb.list_features(**world.server | {"year": 2019}))
    assert {"nir", "ndvi_rededge1", "tcw", "hv", "vh", "aspect", "bio15", "soil_texture"} <= set(
        names
    )
    names = list(gee_agb.list_features(**world.server))
    assert {"landcover", "embedding_63"} <= set(names) and "forest_type" not in names
    agree(world, features=names)
    agree(world, server={"year": 2019, "start": 2020, "end": 2020}, features="forest_type")


def test_every_awesome_index(world):
    catalogue = Catalogue(rasters.offered(**world.server))
    names = [name for name in awesome_indices("Sentinel-2 L2A") if catalogue.has(name)]
    assert len(names) > 230
    agree(world, features=names)


def test_every_texture_and_window(world):
    found = agree(world, features="nir_glcm_*,ndvi_glcm_*_5,hv_glcm_*_3,nir_mean_*,slope_mean_3")
    assert len(found) == 48 + 8 + 8 + 6 + 1


@pytest.mark.parametrize("method", ["cosine", "c", "scs+c"])
def test_topographic_corrections(world, method):
    plain = compute(world.local, features="nir")[1]["nir"]
    corrected = agree(world, features="nir,red,ndvi", topographic=method)["nir"]
    assert np.nanmax(np.abs(corrected - plain)) > 0.005


def test_seasons_formulas_and_indices_of_each_scene(world):
    settings = {
        "season": ["winter=11-3", "summer=jun-aug"],
        "formula": "swing=summer_ndvi - winter_ndvi",
    }
    found = agree(
        world,
        features="swing,winter_n_clear,summer_evi,summer_nir_glcm_asm_3",
        **settings,
        indices="scene",
    )
    assert found["winter_n_clear"].max() == 1


@pytest.mark.parametrize("dem", ["glo30", "srtm"])
def test_other_elevation_models(world, service, dem):
    # Each model gets heights of its own, so that reading the wrong one shows.
    nasadem = world.layers["elevation"]
    heights = {"srtm": nasadem[::-1] + 100, "glo30": nasadem[:, ::-1] + 200}
    bands = {name: world.wide_band(values) for name, values in heights.items()}
    service.add_image("USGS/SRTMGL1_003", {"elevation": bands["srtm"]})
    service.add_scene(
        "COPERNICUS/DEM/GLO30_2024_1", "tile", date(2012, 1, 1), {"DEM": bands["glo30"]}
    )
    local = {"raster": rasters.write("elevation.tif", heights[dem], world.wide)}
    agree(world, local, {"elevation_model": dem}, features="elevation,slope")


def test_cloud_score_finds_what_scl_does_in_this_world(world):
    found = agree(
        world, server={"cloud_mask": "cloud-score", "sensor": "s2-l1c"}, features="red,n_clear"
    )
    assert found["n_clear"].max() > 3


@pytest.mark.parametrize("switches", SWITCHES.values(), ids=SWITCHES)
def test_nothing_rests_on_an_uncertain_behaviour(world, service, switches):
    service.switches = WatchedSwitches(switches)
    formulas = ["root=sqrt(ndvi - 0.5)", "logged=log(n_clear - 3)", "halves=n_clear / 2"]
    names = "nir,n_clear,root,logged,halves,hv,slope,aspect,elevation_glcm_*_3,logged_glcm_*_3"
    found = agree(world, features=names, formula=formulas, levels=8)
    assert (found["elevation_glcm_correlation_3"] == 1).any() and (found["n_clear"] == 0).any()
    assert np.isnan(found["root"]).any()
    assert all(name.startswith(MET) for name in service.switches.consulted), "add it to MET"


def test_the_bamboo_studys_353_variables_keep_within_the_limits(world, service, cli):
    names = "coastal,blue,green,red,nir,swir1,swir2,tm*,dvi,ndvi,ndwi,rvi,savi,*_glcm_*"
    source = world.server | {"sensor": "landsat8", "cloud_mask": "qa-pixel", "features": names}
    table = gee_agb.sample(world.plots[:12], **source)
    assert len(table.stack.features) == 353 and (table.frame.status == "ok").sum() > 9
    made = gee_agb.make_features(**source, bucket="forest", out="features.tif")
    assert made.tasks == {"done": 1}
    exported = rasters.at_plots("features.tif", table.frame)
    rasters.same(exported, dict(table.frame[list(exported)]))

    province = {"region": "zhejiang", "sensor": "landsat8", "year": 2014, "features": names}
    requests = cli("features", *flags(province), "--bucket", "forest", "--dry-run", "--json").json[
        "requests"
    ]
    assert max(len(str(request["body"])) for request in requests) < 2**20
