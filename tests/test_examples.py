"""Every example in the manual runs as it is printed, on simulated files of the names it uses."""

import json
import runpy
import shutil
from dataclasses import replace
from datetime import date
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from pyproj import Transformer

import gee_agb
from gee_agb.engines.earthengine import catalog as gedi
from gee_agb.engines.earthengine.catalog import PROVINCES
from gee_agb.geo.regions import BUILT_IN
from gee_agb.geo.vectors import reproject
from tests import rasters
from tests.conftest import BUCKET
from tests.manual import PAGES, commands_in, python_in
from tests.sources import open_imagery
from tests.steps.test_lidar import simulate
from tests.test_jobs import CGCS2000_ZONE_37, counties, write_tree_list

WITH_A_TEST = {"auth/README.md", "docs/cluster.md"}  # whose tests are with their subjects'


def of_page(*pages):
    WITH_A_TEST.update(pages)
    return lambda test: test


@pytest.fixture
def follow(world, service, cli, monkeypatch):
    """Run a page's commands, where each place is the simulated world and the bucket the tests'."""
    outline = reproject(world.outline, rasters.UTM, "EPSG:4326")
    provinces = [{"GAUL1_NAME": name, "GAUL0_NAME": "China"} for name in ("Hunan", "Jiangxi")]
    service.add_table(PROVINCES, [(outline, names) for names in provinces])
    for day, scene in world.scenes.items():
        world.load_scene(service, day.replace(year=2018), *scene)
    for name, study in BUILT_IN.items():  # the grid of a whole province would take minutes to write
        monkeypatch.setitem(BUILT_IN, name, replace(study, box=outline.bounds, crs=rasters.UTM))
    shutil.copy(world.folder / "plots.csv", ".")

    def run(commands):
        commands = commands_in(commands) if isinstance(commands, str) else commands
        return [cli(*(BUCKET if w == "my-bucket" else w for w in quicker(c))) for c in commands]

    return run


def quicker(words):
    """Fewer folds than the default only save time."""
    is_slow = words[0] in ("train", "compare") and not {"--folds", "--validation"} & set(words)
    return [*words, *["--folds", "2"] * is_slow]


def run_python(page):
    """Run a page's Python as a script, and give its variables."""
    Path("example.py").write_text(python_in(page), encoding="utf-8")
    return runpy.run_path("example.py")


def add_year(world, service, year):
    for day, scene in world.scenes.items():
        world.load_scene(service, day.replace(year=year), *scene)


@pytest.fixture
def mapped(world):
    """A table, a model and a masked map, made from local files."""
    shutil.copytree(world.local["scenes"], "2024")
    gee_agb.sample(world.plots, **world.local, features="red,nir,swir1", out="table.csv")
    gee_agb.train("table.csv", model="rf", rf={"trees": 20}, out="model.agb")
    forest = {"mask": world.folder / "layers/landcover.tif", "mask_values": 10}
    gee_agb.make_map("model.agb", **forest, picture=False, out="map.tif")
    counties(world).to_file("counties.shp")


@of_page("README.md", "docs/earth-engine.md")
def test_the_jobs_on_earth_engine(follow, service):
    province = commands_in("docs/earth-engine.md")
    ran = follow(province)
    assert any("EECU-hours" in one.out for one in ran)
    assert "Mg" in ran[[words[0] for words in province].index("totals")].out
    assert json.loads(Path("stored.stack.json").read_text())["stored"]
    assert json.loads(Path("map.manifest.json").read_text())["map"]["route"] == "trees"

    # Training is slow, so no command runs twice.
    Path("map.tif").unlink()
    readme = commands_in("README.md")
    readme = readme[: readme.index(open_route(readme)[0])]
    follow(words for words in readme if words not in province)
    assert (rasters.read("map.tif")["status"] == 3).mean() > 0.3
    # A block and a record each: the map, the composite, and the map in the README's own project.
    assert Path("report.html").exists() and len(service.operations) == 6


def open_route(readme):
    first = next(n for n, words in enumerate(readme) if "--catalog" in words)
    return readme[first : first + 3]


@of_page("docs/catalogs.md")
def test_the_jobs_from_a_catalogue(open_web, here, cli):
    open_imagery.add_season(open_web), open_imagery.add_layers(open_web)
    box = tuple(map(float, rasters.box_of("outline.tif").split(",")))
    open_web.add_country("CHN", "China", {"Jiangxi Province": box})
    open_imagery.plots().to_csv("plots.csv", index=False)
    for words in commands_in("docs/catalogs.md") + open_route(commands_in("README.md")):
        cli(*words, *["--model", "linear", "--folds", "2"] * (words[0] == "train"))
    assert {"ndvi", "slope", "hv_mean_5"} < set(pd.read_csv("table.csv"))
    for name in ("map.tif", "open-map.tif"):
        assert (rasters.read(name)["status"] == 3).mean() > 0.5


@of_page("docs/python.md")
def test_python(here):
    made = run_python("docs/python.md")
    assert made["totals"].lower < made["totals"].total < made["totals"].upper
    assert (
        made["other"].validation.has_skill and 0 < made["gentle"].count() < made["biomass"].count()
    )
    assert made["rows"].prediction.notna().mean() > 0.9


@of_page("docs/imagery.md", "docs/features.md")
def test_imagery_and_features(world, service, follow):
    add_year(world, service, 2023)
    shutil.copytree(world.local["scenes"], "downloads")
    world.write_region("forest.gpkg", world.outline.centroid.buffer(300))
    follow(commands_in("docs/imagery.md") + commands_in("docs/features.md"))
    assert "n_clear" in rasters.read("composite.tif") and "ndvi" in rasters.read("features.tif")
    assert {"bio19", "nir_glcm_asm_7"} < set(pd.read_csv("table.csv")) and service.operations


@of_page("docs/plots.md")
def test_plots(world, follow):
    to_zone = Transformer.from_crs(4326, CGCS2000_ZONE_37, always_xy=True)
    east, north = to_zone.transform(world.plots.lon, world.plots.lat)
    sheet = {"纵坐标": north, "横坐标": east, "生物量(t/hm2)": world.plots.agb_mg_ha}
    pd.DataFrame(sheet).to_excel("样地.xlsx", index=False)
    follow("docs/plots.md")
    for frame in (pd.read_csv("plots.csv"), run_python("docs/plots.md")["result"].frame):
        np.testing.assert_allclose(frame[["lon", "lat"]], world.plots[["lon", "lat"]], atol=1e-6)


@of_page("docs/tree-lists.md")
def test_tree_lists(world, follow):
    write_tree_list(world.plots, "每木检尺.csv")
    places = gee_agb.clean_plots(world.plots).frame[["plot_id", "lon", "lat"]].assign(area_m2=400)
    trees = pd.concat([places] * 3).assign(dbh=30, height=20, WD=0.6, Biomass=4e5)
    trees.to_csv("trees.csv", index=False)
    gee_agb.sample(world.plots, **world.local, features="nir").to_geopandas()[
        ["plot_id", "geometry"]
    ].to_file("plots.gpkg")
    means = []
    for words in commands_in("docs/tree-lists.md"):
        follow([words])
        means.append(pd.read_csv("plots.csv").iloc[:, 3].mean())
    assert means[0] > 0 and means[1:] == pytest.approx([75 * 0.5816, 75 * 0.4], rel=1e-3)


@of_page("docs/lidar.md")
def test_lidar(world, service, follow, here):
    from_server, from_file, from_glas = commands_in("docs/lidar.md")
    rows, cols = np.mgrid[0:40:4, 0:40:5].reshape(2, -1)
    to_degrees = Transformer.from_crs(rasters.UTM, 4326, always_xy=True)
    places = to_degrees.transform(*world.transform * (cols + 0.5, rows + 0.5))
    shots = [
        {"lon": lon, "lat": lat} | dict(zip(gedi.BANDS, (agb + 20, 3, 1, 0, 0.99), strict=True))
        for lon, lat, agb in zip(*places, world.land.agb_mg_ha[rows, cols].tolist(), strict=True)
    ]
    service.add_gedi(gedi.ASSET, "one", date(2020, 7, 1), shots, rasters.UTM)
    shutil.copy("plots.csv", "field.csv")
    follow([from_server])
    assert (pd.read_csv("plots.csv")["kind"] == "footprint").sum() == 80

    field, glas, _, _ = simulate(here)
    field.rename(columns={"canopy height": "H"}).to_csv("field.csv", index=False)
    glas.to_csv("gla14.csv", index=False)
    shots = pd.DataFrame({"lon_lowestmode": glas.d_lon, "lat_lowestmode": glas.d_lat})
    shots.assign(**dict(zip(gedi.BANDS, (90, 5, 1, 0, 0.99), strict=True))).to_csv("l4a.csv")
    for words in (from_file, from_glas):
        follow([words])
        assert (pd.read_csv("plots.csv")["kind"] == "footprint").sum() == len(glas)


@of_page("docs/models.md", "docs/model-file.md")
def test_models(mapped, follow):
    table = pd.read_csv("table.csv")
    table.to_csv("new.csv", index=False)
    other = {"volume": table.agb_mg_ha, "b4": table.red, "ndvi": table.nir, "soil": table.index % 3}
    pd.DataFrame(other).to_csv("other.csv", index=False)
    *trainings, predicting = commands_in("docs/models.md")
    follow([trainings[0], predicting, *trainings[1:]])  # each writes model.agb
    assert pd.read_csv("predictions.csv").prediction.count() > 70 and list(Path().glob("figures/*"))
    assert run_python("docs/models.md")["model"].parameters["trees"] == 257
    assert run_python("docs/model-file.md")["model"].features == ("b4", "ndvi", "soil")


@of_page("docs/validation.md")
def test_validation(world, follow):
    features = "blue,green,red,nir,swir1,swir2,hh,hv,forest_type"
    gee_agb.sample(world.plots, **world.local, features=features, out="table.csv")
    follow("docs/validation.md")
    assert set(pd.read_csv("scores.csv")["source"]) == {"optical", "radar", "all", "none"}


@of_page("docs/maps.md")
def test_maps(mapped, world, service, follow):
    add_year(world, service, 2021)
    shutil.copy(world.folder / "layers/elevation.tif", "dem.tif")
    world.write_region("forest.shp", world.outline.centroid.buffer(300))
    follow("docs/maps.md")
    assert (rasters.read("map.tif")["status"] > 1).sum() == pytest.approx(np.pi * 12**2, rel=0.03)
    assert len(service.operations) == 1


@of_page("docs/totals.md", "docs/report.md")
def test_totals_and_the_report(mapped, follow):
    with rasterio.open("map.tif") as ours:
        rasters.write("cci.tif", 0.8 * ours.read(1, masked=True).filled(np.nan), ours.transform)
    follow(commands_in("docs/totals.md") + commands_in("docs/report.md"))
    assert (
        "湖南省森林蓄积量" in Path("report.html").read_text("utf-8") and Path("model.html").exists()
    )
    total = pd.read_csv("totals.csv")["total"][0]
    assert run_python("docs/totals.md")["found"].total == pytest.approx(total)
    assert run_python("docs/report.md")["made"].totals.total == pytest.approx(total)


@of_page("docs/change.md", "docs/surveys.md")
def test_change_and_surveys(mapped, world, follow):
    values = rasters.read("map.tif")["prediction"]
    for name, factor in {"before": 1, "after": 1.05, "cci": 0.8}.items():
        rasters.write(f"{name}.tif", factor * values, world.transform)

    def measured(plots):
        truth = rasters.write("truth.tif", {"agb": world.land.agb_mg_ha}, world.transform)
        return plots.assign(agb_mg_ha=rasters.at_plots(truth, plots)["agb"])

    new = measured(gee_agb.plan_survey("cci.tif", count=60).plots[["plot_id", "lon", "lat"]])
    new.to_csv("new.csv", index=False)
    later = new.assign(agb_mg_ha=new["agb_mg_ha"] + 10, year=2023)
    pd.concat([new.assign(year=2018), later]).to_csv("visits.csv", index=False)
    follow("docs/change.md")
    assert run_python("docs/change.md")["found"].per_year.mean == pytest.approx(2, abs=0.1)

    *planning, summing = commands_in("docs/surveys.md")
    follow(planning)
    measured(pd.read_csv("survey.csv")).to_csv("survey.csv", index=False)
    assert (
        "stratified random sample" in follow([summing])[0].out and Path("map_scores.png").exists()
    )
    assert run_python("docs/surveys.md")["plan"].count == 40 and Path("crew.gpx").exists()


@of_page("docs/studies.md")
def test_studies(follow):
    start, run = commands_in("docs/studies.md")
    follow([start])
    shutil.move("plots.csv", "my-study")
    follow([run])
    Path("my-study").rename("hunan")  # which is also the name of its region
    assert gee_agb.run("hunan").folder == Path("hunan/results")
    Path("hunan").rename("my-study")
    assert Path("my-study/results/report.html").exists()


def test_no_page_has_examples_that_nothing_runs():
    # The tutorial repeats the demo's job, which is slow, so test_docs.py only parses its commands.
    with_examples = {page for page in PAGES if commands_in(page) or python_in(page)}
    assert with_examples - {"docs/tutorial.md"} == WITH_A_TEST
