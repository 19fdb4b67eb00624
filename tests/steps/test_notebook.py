import subprocess
import sys
from pathlib import Path

import ee
import geopandas
import numpy as np
import pytest
import requests
import shapely

import gee_agb
from gee_agb.errors import SettingError
from tests import rasters

NOTEBOOK = Path(__file__).parents[2] / "docs" / "example.ipynb"


def test_the_plain_image_is_the_users_to_work_on(world):
    image = gee_agb.ee_image(**world.server, features="ndvi,slope")
    assert isinstance(image, ee.Image) and image.bandNames().getInfo() == ["ndvi", "slope"]
    plot = world.plots.iloc[0]
    point = ee.FeatureCollection([ee.Feature(ee.Geometry.Point([plot.lon, plot.lat]))])
    found = image.sampleRegions(point).getInfo()["features"][0]["properties"]  # on its own grid
    table = gee_agb.sample(world.plots[:1], **world.server, features="ndvi,slope").frame
    assert found == pytest.approx(dict(table.loc[0, ["ndvi", "slope"]]))


def test_previews_have_their_layers_stretches_and_legends(world, service):
    def last_style():
        return str([r.body for r in service.requests if r.method == "maps"][-1])

    view = gee_agb.preview(**world.server, plots=world.plots)
    assert [layer.name for layer in view.layers][-2:] == ["Composite", "Plots"]
    assert len(view.layers[-1].data["features"]) == 80 and "gamma" in last_style()

    assert view.zoom == 16  # the world's 1 km is then 470 pixels wide

    places = gee_agb.preview(plots=world.plots[["lon", "lat"]])
    assert len(places.layers[-1].data["features"]) == 80

    view = gee_agb.preview(**world.server, features="ndvi,slope")
    # A layer that is switched on must not be hidden under the first.
    assert [(one.name, one.visible) for one in view.layers[-2:]] == [
        ("ndvi", True),
        ("slope", False),
    ]
    gee_agb.make_features(**world.server, features="ndvi", out="ndvi.tif")
    style = view.ee_layers["ndvi"]["vis_params"]
    stretch = np.nanpercentile(rasters.read("ndvi.tif")["ndvi"], [1, 99])
    assert (style["min"], style["max"]) == pytest.approx(stretch, abs=0.05) and view.colorbars

    model = gee_agb.train(
        gee_agb.sample(world.plots, **world.server, features="*"), model="linear", folds=2
    )
    url = gee_agb.preview(model).layers[-1].url
    tile = requests.get(url.format(z=12, x=3317, y=1720), timeout=30)
    assert tile.content.startswith(b"\x89PNG")
    with pytest.raises(SettingError, match="on your machine"):
        gee_agb.preview(**world.local)


def test_the_example_notebook_runs(world, here):
    world.write_region("study_area.geojson", world.outline)
    world.plots.to_csv("plots.csv", index=False)
    ran = subprocess.run(
        [sys.executable, "-m", "IPython", "--quick", NOTEBOOK],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert ran.returncode == 0, ran.stdout + ran.stderr
    assert (rasters.read("map.tif")["status"] == 3).sum() > 800


def test_a_region_drawn_in_earth_engine(world, service):
    gee_agb.doctor()  # which starts the client, as a user's own notebook would have
    west, south, east, north = world.outline.bounds
    corners = [[west, south], [east, south], [east, north], [west, north]]
    drawn = ee.Geometry.MultiPolygon([[corners]], rasters.UTM, False)
    degrees = geopandas.GeoSeries([world.outline], crs=rasters.UTM).to_crs(4326)[0]
    feature = ee.Feature(ee.Geometry(shapely.MultiPolygon([degrees]).__geo_interface__))
    for region in (drawn, feature, ee.FeatureCollection([feature])):
        made = gee_agb.make_features(region=region, features="slope", out="slope.tif").plan
        assert made.area_ha == pytest.approx(world.outline.area / 1e4, 0.002)
        del service.requests[:]
        planned = gee_agb.make_features(region=region, features="slope", dry_run=True).plan
        assert not service.requests
        # Only the service can tell where a shape in another CRS lies.
        assert region is drawn or planned.area_ha == pytest.approx(made.area_ha, 0.002)
    with pytest.raises(gee_agb.AgbError, match="not a shape"):
        gee_agb.make_features(region=ee.Number(1), features="slope", dry_run=True)
