"""Files that an earlier version wrote still open, and give the same numbers."""

import hashlib
import json
import re
import shutil
import zipfile
from pathlib import Path
from typing import get_args

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely

import gee_agb
from gee_agb.api.results import as_made
from gee_agb.models import archive
from gee_agb.models.settings import FamilyName
from gee_agb.stored import added
from tests import rasters
from tests.fixtures.write_stored_formats import EXPORT, FULL_STACK, digests_of, request_ids
from tests.world import flags

FOLDER = Path(__file__).parent / "fixtures" / "format1"
TABLE = FOLDER / "table.csv"
FILES = sorted(
    path.relative_to(FOLDER).as_posix()
    for path in FOLDER.rglob("*")
    if path.is_file() and not path.name.startswith(".")
)
# Each stored map's folder, and the model that made it.
MAPS = {
    "map": "stratified.agb",
    "smile": "rf.agb",
    "full_stack": "full_stack/model.agb",
    "local_rasters": "local_rasters/model.agb",
    "local_scenes": "local_scenes/model.agb",
}


def stored(name):
    return json.loads((FOLDER / name).read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def expected():
    return pd.read_csv(FOLDER / "expected.csv")


def close(found, expected):
    assert np.isfinite(expected).sum() > 70
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("name", [*get_args(FamilyName), "stratified"])
def test_a_stored_model_predicts_as_it_did(expected, name):
    rows = gee_agb.predict(FOLDER / f"{name}.agb", TABLE)
    for band in ("prediction", "lower", "upper"):
        close(rows[band], expected[f"{name} {band}"])


def test_a_stored_models_stack_still_means_the_same_pixels(world, expected):
    model = gee_agb.load_model(FOLDER / "stratified.agb")
    assert model.classes and model.fitted.by_stratum and model.fitted.pooled.transform
    gee_agb.make_map(model, via="tiles", mask="none", out="map.tif", picture=False)
    mapped = rasters.at_plots("map.tif", pd.read_csv(TABLE))
    close(mapped["prediction"], expected["stratified prediction"])


def test_a_stored_table_trains_with_its_stack(expected):
    model = gee_agb.train(TABLE, model="linear", features="red,nir,ndvi", folds=2)
    assert (model.stack.engine, model.stack.recipe.sensor) == ("earthengine", "s2-l2a")
    close(gee_agb.predict(model, TABLE).prediction, expected["linear prediction"])


def test_a_stored_study_gives_the_same_total(world, here):
    totals = gee_agb.run(FOLDER / "study.toml", out=here / "results").totals
    figures = stored("study_totals.json")
    # The first release held out together, and counted as one, plots that lay close by chance.
    assert {key: totals[key] for key in figures} == pytest.approx(figures, rel=3e-3)


@pytest.mark.parametrize("name", stored("digests.json"))
def test_a_stored_files_digests_are_unchanged(name):
    assert digests_of(FOLDER / name) == stored("digests.json")[name]


@pytest.mark.parametrize("name", MAPS)
def test_a_stored_map_is_summed_with_its_stored_model(cli, name):
    settings, figures = stored(f"{name}/totals.json").values()
    model = FOLDER / MAPS[name]
    command = ["totals", FOLDER / name / "map.tif", "--model", model, *flags(settings), "--json"]
    if name == "full_stack":  # 28% of its forest has no prediction, so it takes the upgrade step
        assert "max_gap" in cli(*command, fails=True).err
        command += ["--set", "max_gap=100"]
    found = cli(*command)
    assert {key: found.json[key] for key in figures} == pytest.approx(figures, rel=1e-6)


def test_a_stored_map_is_refused_with_another_model(cli):
    ran = cli("totals", FOLDER / "map" / "map.tif", "--model", FOLDER / "rf.agb", fails=True)
    assert "model" in ran.err


def test_a_stored_map_is_reported_with_its_stored_model(here):
    settings, figures = stored("map/totals.json").values()
    made = gee_agb.make_report(FOLDER / "map" / "map.tif", model=FOLDER / MAPS["map"], **settings)
    assert {key: getattr(made.totals, key) for key in figures} == pytest.approx(figures, rel=1e-6)
    assert stored("digests.json")[MAPS["map"]]["model"] in made.path.read_text(encoding="utf-8")


def same_map(path, name):
    found, kept = rasters.read(path), rasters.read(FOLDER / name)
    assert np.isfinite(kept["prediction"]).mean() > 0.5
    rasters.same(found, kept, rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("map", {"mask": "worldcover"}), ("full_stack", {"mask": "fnf4", "via": "tiles"})],
)
def test_a_stored_model_gives_its_stored_map(world, name, settings):
    made = gee_agb.make_map(FOLDER / MAPS[name], **settings, out="map.tif", picture=False)
    same_map("map.tif", f"{name}/map.tif")
    # An interrupted map resumes only under the same digest.
    digests = stored("digests.json")[f"{name}/map.manifest.json"]
    assert made.manifest.digest() == digests["manifest"]


@pytest.mark.parametrize("name", ["local_rasters", "local_scenes"])
def test_a_stored_model_finds_its_files_and_gives_its_stored_map(here, name):
    gee_agb.make_map(FOLDER / MAPS[name], out="map.tif", picture=False)
    same_map("map.tif", f"{name}/map.tif")


def test_the_full_stacks_settings_still_sample_the_stored_values(world):
    kept = pd.read_csv(FOLDER / "full_stack" / "table.csv")
    features = stored("full_stack/table.stack.json")["features"]
    # So the model's map, above, depends on every one of them.
    assert list(gee_agb.load_model(FOLDER / MAPS["full_stack"]).features) == features
    where = {"region": FOLDER / "full_stack" / "region.geojson", "grid_like": world.grid_file}
    found = gee_agb.sample(FOLDER / "plots.csv", **where, **FULL_STACK).frame
    # The release also sampled the plots outside the region, which are now left out.
    outline = gpd.read_file(where["region"]).to_crs(4326).union_all()
    inside = shapely.intersects_xy(outline, kept["lon"], kept["lat"])
    assert list(found["status"] != "outside the region") == list(inside)
    assert (kept["status"] == "ok").sum() > 50
    found, kept = found[inside], kept[inside]
    assert list(found["status"]) == list(kept["status"])
    rasters.same(dict(found[features]), dict(kept[features]), rtol=1e-5, atol=1e-6)


class StoredExport:
    """The traces of an export that the earlier version started."""

    def __init__(self, service, bucket, home):
        self.service, self.bucket = service, bucket
        shutil.copytree(FOLDER / "export" / "home", home, dirs_exist_ok=True)
        files = FOLDER / "export" / "bucket"
        for path in files.rglob("*.*"):
            bucket.blob(path.relative_to(files).as_posix()).upload_from_string(path.read_bytes())
        service.operations.update(stored("export/operations.json"))
        (record,) = files.rglob("export.json")
        self.record = stored(record)

    def set_back(self, block, state):
        """Undo the blocks whose names contain `block`, and leave their tasks in a state."""
        for operation in self.service.operations.values():
            if block in operation["metadata"]["description"]:
                operation["metadata"]["state"] = state
                del operation["done"], operation["response"]
        for blob in list(self.bucket.list_blobs()):
            if block in Path(blob.name).name and blob.name.endswith(".tif"):
                blob.delete()


@pytest.fixture
def export(service, bucket, own_home, here):
    return StoredExport(service, bucket, own_home)


def test_a_stored_export_is_listed_and_fetched_and_its_map_summed(export, cli):
    (state,) = cli("tasks", "--json").json["exports"]
    assert (state["id"], state["tasks"]) == (export.record["id"], {"done": 4})
    cli("fetch", export.record["id"], "--out", "map.tif")
    same_map("map.tif", "export/fetched.tif")
    assert Path("map.sample.csv").exists()
    cli("totals", "map.tif", "--model", FOLDER / "rf.agb", "--design", "random")


def test_a_stored_export_is_fetched_by_its_folder_alone(export, cli, own_home):
    shutil.rmtree(own_home / "exports")
    export.service.operations.clear()
    cli("fetch", export.record["url"], "--out", "map.tif")
    same_map("map.tif", "export/fetched.tif")


@pytest.mark.parametrize(("state", "shown"), [("SUCCEEDED", "done"), ("RUNNING", "running")])
def test_the_same_map_again_joins_the_stored_export(world, export, state, shown):
    if state == "RUNNING":
        export.set_back("20x20", state)
    again = gee_agb.make_map(FOLDER / "rf.agb", **EXPORT)
    assert (again.export, again.url) == (export.record["id"], export.record["url"])
    assert again.tasks == {shown: 4} and not request_ids(export.service)


def test_the_same_map_asks_for_its_tasks_by_the_same_ids(world, service):
    """The service starts one task for an id, even while it does not yet list the first."""
    gee_agb.make_map(FOLDER / "rf.agb", **EXPORT)
    assert request_ids(service) == stored("export/request_ids.json")


def test_a_stored_exports_cancelled_block_is_retried_alone(world, export, cli):
    export.set_back("r20-c0-", "CANCELLED")
    cli("tasks", "--retry", "--follow")
    assert list(request_ids(export.service)) == [f"gee-agb-{export.record['id']}-r20-c0-20x20-a2"]
    cli("fetch", "--out", "map.tif")
    same_map("map.tif", "export/fetched.tif")


def test_no_stored_file_is_ever_rewritten():
    """If this fails, restore the file. Users hold files like it, and theirs will not change."""
    lines = FOLDER.with_suffix(".sha256").read_text(encoding="utf-8").splitlines()
    listed = {name: digest for digest, name in map(str.split, lines)}
    found = {name: hashlib.sha256((FOLDER / name).read_bytes()).hexdigest() for name in FILES}
    assert found == listed


@pytest.mark.parametrize("name", FILES)
def test_each_file_is_small_and_holds_no_machines_path(name):
    path = FOLDER / name
    if path.suffix == ".tif":
        with rasterio.open(path) as file:
            text = json.dumps([file.tags(band) for band in (0, *file.indexes)])
    else:
        member = zipfile.Path(path, "model.json") if path.suffix == ".agb" else path
        text = member.read_text(encoding="utf-8")
    assert not re.search(r'(^|[",\s])(/\w+/|[A-Z]:\\)', text)
    # A map's sample has a row for each pixel of so small a map.
    assert path.stat().st_size < (210_000 if name.endswith(".sample.csv") else 80_000)


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.agb")), ids=lambda path: path.stem)
def test_a_stored_model_is_saved_again_as_it_was(path, here):
    model = gee_agb.load_model(path)
    model.save("again.agb")
    assert Path("again.agb").read_bytes() == path.read_bytes()
    # A field that was not declared with `added` would show in a fresh dump.
    stored = json.loads(zipfile.Path(path, "model.json").read_bytes())
    assert json.loads(archive.dump(as_made(model))[0]) == stored
    assert as_made(model).model_copy(update={"target": "other"}).digest() != model.digest()


def test_an_added_field_changes_a_digest_only_where_it_is_used():
    class Later(gee_agb.Stack):
        novelty: int = added(0)

    text = (FOLDER / "table.stack.json").read_bytes()
    stack = Later.model_validate_json(text)
    assert stack.digest() == hashlib.sha256(text).hexdigest()
    changed = stack.changed(novelty=1)
    assert changed.digest() != stack.digest()
    assert Later.model_validate_json(changed.model_dump_json()) == changed
