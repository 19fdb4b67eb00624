"""What `sample` takes when no features are named, and that none of it costs a plot or a pixel."""

from datetime import date

import numpy as np
import pandas as pd
import pytest

import gee_agb
from gee_agb.errors import AgbError
from gee_agb.features.default import EMBEDDINGS, OVER_TIME, PALSAR, TERRAIN, WINDOW_MEANS
from tests import rasters

QUICK = {"model": "linear", "folds": 2}
EMBEDDING_ASSET = "GOOGLE/SATELLITE_EMBEDDING/V1/ANNUAL"


@pytest.fixture(autouse=True)
def _all_messages(caplog):
    caplog.set_level("INFO", "gee_agb")


def with_void(world, columns):
    heights = world.layers["elevation"].copy()
    heights[:, columns] = -32768
    return heights


def local(world, columns):
    dem = rasters.write("dem.tif", with_void(world, columns), world.wide, nodata=-32768)
    return {"scenes": world.local["scenes"], "raster": dem}


def test_on_earth_engine_it_is_wide_and_says_so(world, caplog):
    plots = world.plots[:12]
    table = gee_agb.sample(plots, **world.server)
    narrow = gee_agb.sample(plots, **world.server, features="*")
    added = (*TERRAIN, *OVER_TIME, *WINDOW_MEANS, *EMBEDDINGS)
    assert table.stack.features == (*narrow.stack.features, *added)
    assert table.frame.status.equals(narrow.frame.status)
    assert "terrain (4), statistics over time (6), window means (6), embeddings (64)" in caplog.text


@pytest.mark.parametrize(
    ("year", "taken", "said"),
    [
        (2010, PALSAR, ", radar (2)."),
        (2013, (), "Neither satellite embeddings nor PALSAR"),
        (2018, PALSAR, "there is none for 2018: satellite embeddings"),  # as if not yet published
    ],
)
def test_a_layer_that_the_year_lacks_is_left_out(world, caplog, year, taken, said):
    dates = {"year": year, "start": "2020-06", "end": "2020-06"}
    table = gee_agb.sample(world.plots[:12], **world.server | dates)
    assert tuple(n for n in table.stack.features if n in (*EMBEDDINGS, *PALSAR)) == taken
    assert said in caplog.text


def test_a_void_in_the_heights_costs_no_plot_and_no_pixel(world):
    source = local(world, slice(20, 26)) | {"plot_radius": 30}
    table = gee_agb.sample(world.plots, **source)
    imagery = gee_agb.sample(world.plots, **source, features="nir")
    named = gee_agb.sample(world.plots, **source, features="nir,slope")
    assert table.frame.status.eq("ok").equals(imagery.frame.status.eq("ok"))
    assert named.frame.status.eq("ok").sum() < table.frame.status.eq("ok").sum()
    assert table.stack.recipe.fills.keys() == {"dem", "slope", "northness", "eastness"}
    assert table.frame.slope.max() <= named.frame.slope.max() + 5  # no cliff at the void's edge

    model = gee_agb.train(table, features="nir,dem,slope", **QUICK)
    gee_agb.make_map(model, out="map.tif")
    gee_agb.make_features(scenes=source["scenes"], features="nir", out="nir.tif")
    mapped, nir = rasters.read("map.tif")["prediction"], rasters.read("nir.tif")["nir"]
    np.testing.assert_array_equal(np.isnan(mapped), np.isnan(nir))

    covered = table.frame.slope != np.float32(table.stack.recipe.fills["slope"])
    model = gee_agb.train(table.frame[covered], features="nir,dem,slope", **QUICK)
    with pytest.raises(AgbError, match=r"uses terrain, but about .*% of the map has no data"):
        gee_agb.make_map(model, out="void.tif")


def test_a_plots_filled_value_is_the_mean_of_its_filled_pixels(world):
    from gee_agb.engines.access import Access
    from gee_agb.engines.settings import RunSettings
    from gee_agb.sampling.cover import plot_values

    table = gee_agb.sample(world.plots, **local(world, slice(20, 26)), plot_radius=40)
    plots = table.frame[table.frame.status == "ok"]
    again = plot_values(
        table.stack, plots.lon.to_numpy(), plots.lat.to_numpy(), Access(RunSettings())
    )
    rasters.same(again.features, dict(plots[list(again.features)]), rtol=1e-5, atol=1e-6)


def test_a_layer_that_most_plots_lack_is_left_out(world, caplog):
    table = gee_agb.sample(world.plots, **local(world, slice(0, 40)))
    assert not {"dem", *TERRAIN} & {*table.frame} and not table.stack.rasters
    assert "most plots have no data for it: terrain" in caplog.text


def test_heights_alone_are_asked_for_and_so_are_named_layers(world):
    source = local(world, slice(20, 26))
    alone = gee_agb.sample(world.plots, raster=source["raster"])
    assert alone.stack.features == ("dem", "slope", "northness", "eastness")
    assert alone.frame.status.eq("masked in dem").any()
    named = gee_agb.sample(world.plots, **source, features="default,slope,tcw")
    assert "tcw" in named.frame and named.frame.status.eq("masked in slope").any()


def test_beyond_nasadem_the_heights_are_from_glo30():
    for box, asset in [("24,61,25,62", "COPERNICUS/DEM"), ("24,58,25,59", "NASA/NASADEM")]:
        table = gee_agb.sample(
            pd.DataFrame({"lon": [24.5], "lat": [float(box[3:5]) + 0.5], "agb_mg_ha": [90]}),
            region=box,
            year=2020,
            dry_run=True,
        )
        assert table.stack.rasters["elevation"].asset.startswith(asset)


@pytest.fixture
def patchy_model(world, service):
    """Its embeddings have a gap, and it relies on one of them."""
    bands = {f"A{n:02}": world.layers[f"embedding_{n:02}"].copy() for n in range(64)}
    for values in bands.values():
        values[:, 20:26] = -9
    bands = {name: world._band(values, world.wide, nodata=-9) for name, values in bands.items()}
    service.add_scene(EMBEDDING_ASSET, "2021", date(2021, 1, 1), bands)
    dates = {"year": 2021, "start": "2020-06", "end": "2020-07"}
    table = gee_agb.sample(world.plots[:30], **world.server | dates)
    assert not table.frame.status.str.contains("embedding").any()
    return gee_agb.train(table, features="nir,embedding_05", model="rf", rf={"trees": 5}, folds=2)


def test_no_route_loses_a_pixel_to_a_gap_or_maps_a_year_without_the_layer(patchy_model, world):
    dates = {"start": "2020-06", "end": "2020-07"}
    gee_agb.make_features(**world.server | dates, features="nir", out="nir.tif")
    cloud = np.isnan(rasters.read("nir.tif")["nir"])
    for via in ("trees", "tiles", "smile"):
        gee_agb.make_map(patchy_model, via=via, year=2021, **dates, mask="none", out="map.tif")
        np.testing.assert_array_equal(np.isnan(rasters.read("map.tif")["prediction"]), cloud)
    for year in (2015, 2019):  # before the dataset, and missing from it
        with pytest.raises(AgbError, match=f"embeddings, but there is none for {year}") as refused:
            gee_agb.make_map(patchy_model, year=year, **dates, mask="none", out="other.tif")
    advised = str(refused.value).split('"')[1]
    table = gee_agb.sample(
        world.plots[:30], **world.server | dates | {"year": 2021}, features=advised
    )
    model = gee_agb.train(table, model="ridge", folds=2)
    gee_agb.make_map(model, year=2015, **dates, mask="none", picture=False, out="other.tif")
    np.testing.assert_array_equal(np.isnan(rasters.read("other.tif")["prediction"]), cloud)
