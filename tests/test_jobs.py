"""Three whole jobs, as the manual tells a new user to do them. All data are simulated."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from pyproj import Transformer

import gee_agb
from tests import rasters

CGCS2000_ZONE_37 = 4525


def counties(world):
    west, south, east, north = world.outline.bounds
    halves = [
        shapely.box(west, south, west + 500, north),
        shapely.box(west + 500, south, east, north),
    ]
    return gpd.GeoDataFrame({"县名": ["安化县", "桃江县"]}, geometry=halves, crs=rasters.UTM)


def write_tree_list(plots, path):
    """A fir for every 5 Mg/ha, with the northing first as Chinese surveys have it."""
    to_zone = Transformer.from_crs(4326, CGCS2000_ZONE_37, always_xy=True)
    east, north = to_zone.transform(plots.lon, plots.lat)
    sheet = pd.DataFrame(
        {"样地号": [f"{n:04}" for n in plots.index], "纵坐标": north, "横坐标": east}
    )
    trees = sheet.loc[sheet.index.repeat(1 + plots.agb_mg_ha // 5)]
    trees = trees.assign(**{"树种": "杉木", "胸径(cm)": 20.0, "树高(m)": 14.0})
    trees.to_csv(path, index=False, encoding="gbk")


def test_a_provincial_inventory(world, cli):
    write_tree_list(world.plots, "每木 检尺.csv")
    counties(world).to_crs(4490).to_file("县界.shp", encoding="gbk")

    cli("plots", "每木 检尺.csv", "--crs", "cgcs2000", "--plot-area", "1mu", "--out", "plots.csv")
    cli("sample", "plots.csv", "--region", world.region, "--year", 2020, "--scale", 25)
    cli("train", "table.csv", "--model", "rf", "--set", "rf.trees=30")
    cli("map", "model.agb", "--bucket", "forest")
    cli("tasks", "--follow")
    cli("fetch", "--out", "map.tif")
    design = ["--model", "model.agb", "--design", "random", "--zones", "县界.shp"]
    cli("totals", "map.tif", *design, "--out", "totals.csv")

    plots = pd.read_csv("plots.csv")
    np.testing.assert_allclose(plots[["lon", "lat"]], world.plots[["lon", "lat"]], atol=1e-6)
    a_tree = plots.volume_m3_ha / (1 + world.plots.agb_mg_ha // 5)
    cylinder = np.pi * 0.1**2 * 14 * 15  # m3/ha, for one stem to the mu
    assert (a_tree / cylinder).between(0.45, 0.55).all()

    totals = pd.read_csv("totals.csv", index_col="zone")
    predicted = rasters.read("map.tif")["prediction"]
    for name, half in (("安化县", predicted[:, :20]), ("桃江县", predicted[:, 20:])):
        assert totals.mapped_total[name] == pytest.approx(np.nansum(half) * 0.0625, 0.002)
    forest = world.land.forest_type > 0
    truth = (1 + world.land.agb_mg_ha[forest] // 5).sum() * a_tree.mean() * 0.0625
    assert totals.lower["region"] < truth < totals.upper["region"]
    assert set(totals.total_unit) == {"m3"}


@pytest.mark.usefixtures("pictures")
def test_a_paper(_world, here, cli):
    layers = _world.folder / "layers"
    source = ["--scenes", _world.folder / "scenes", "--raster", layers / "v?.tif"]
    cli("sample", _world.folder / "plots.csv", *source, "--features", "*", "--type-column", "type")
    sources = ["--source", "optical=red,nir,swir1,ndvi", "--source", "radar=vv,vh"]
    strata = ["--strata", "forest_type", "--set", "min_stratum=15"]
    cli("compare", "table.csv", *sources, "--model", "linear,knn", *strata, "--out", "scores.csv")
    cli("train", "table.csv", "--model", "linear", *strata, "--pictures", "figures")

    scores = pd.read_csv("scores.csv")
    overall = scores.query("by == 'all' and model != 'mean'")
    assert len(overall) == 3 * 2 * 2
    # The simulated C-band radar is noise.
    assert overall.query("source == 'radar' and not stratified").r2.max() < 0.2
    assert overall.query("source == 'optical'").r2.min() > 0.5
    assert set(scores.query("by == 'forest_type'").group) == set(_world.plots.type)
    assert "Forest type conifer" in (here / "scores.svg").read_text(encoding="utf-8")
    assert (here / "scores.png").exists()
    assert (here / "figures" / "observed-predicted.png").exists()


@pytest.mark.usefixtures("pictures")
def test_a_notebook(world):
    points = gpd.points_from_xy(world.plots.lon, world.plots.lat, crs=4326)
    plots = gpd.GeoDataFrame(world.plots[["plot_id", "agb_mg_ha"]], geometry=points).to_crs(4525)
    zones = counties(world)

    where = {"region": zones, "year": 2020, "scale": 25}
    composite = gee_agb.composite(**where)
    view = gee_agb.preview(**where, plots=plots)
    table = gee_agb.sample(plots, **where, features="*").to_geopandas()
    model = gee_agb.train(table[table.agb_mg_ha > 30], model="ridge")
    rows = gee_agb.predict(model, table)
    made = gee_agb.make_map(model, mask=zones.iloc[:1], out="map.tif")
    totals = gee_agb.make_totals(made, model=model, zones=zones, bootstrap=0)

    assert "6 scenes" in repr(composite)
    assert len(view.layers) >= 3
    assert model.stack.engine == "earthengine"
    assert isinstance(rows, gpd.GeoDataFrame)
    west = rows[rows.to_crs(rasters.UTM).within(zones.geometry[0])]
    mapped = rasters.at_plots("map.tif", west)["prediction"]
    np.testing.assert_allclose(mapped, west.prediction, 1e-3, 0.01)
    with rasterio.open(made) as file:
        assert file.shape == (40, 40)
    assert made._repr_png_().startswith(b"\x89PNG")
    areas = totals.table.set_index("zone").area_ha
    assert areas[["安化县", "桃江县"]].tolist() == pytest.approx([50, 0], abs=0.1)
