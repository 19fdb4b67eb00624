"""`auth` and `doctor`."""

import json
import socket
from datetime import date

import numpy as np
import pytest
import shapely
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import gee_agb
from gee_agb.engines.earthengine import account
from gee_agb.engines.earthengine import catalog as gedi
from gee_agb.steps.live_checks import GRID
from tests.manual import commands_in
from tests.standin import Band


@pytest.fixture
def key(here):
    """A made-up service account, whose token address is on this machine."""
    form = (
        serialization.Encoding.PEM,
        serialization.PrivateFormat.PKCS8,
        serialization.NoEncryption(),
    )
    secret = rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()
    about = {
        "type": "service_account",
        "project_id": "from-key",
        "client_email": "robot@example.invalid",
    }
    (here / "key.json").write_text(
        json.dumps(about | {"private_key": secret, "token_uri": "http://127.0.0.1:9"})
    )
    return secret.splitlines()[1]


def test_auth_remembers_the_project_and_only_the_path_of_the_key(
    world, service, key, cli, own_home
):
    ran = cli("auth", "--key", "key.json")
    assert "project from-key" in ran.out and key not in ran.out + ran.err
    assert account.find_credentials().service_account_email == "robot@example.invalid"
    gee_agb.make_features(**world.server, features="nir", bucket="forest")
    assert all(name.startswith("projects/from-key/") for name in service.operations)
    assert not any(key in path.read_text() for path in own_home.rglob("*") if path.is_file())


def test_a_broken_key_is_not_quoted(key, cli, here):
    (here / "key.json").write_text((here / "key.json").read_text()[:300])
    error = cli("auth", "--key", "key.json", fails=True).err
    assert "not a service account's JSON key" in error and key[:20] not in error


def test_the_clients_own_sign_in_is_found(own_home):
    path = own_home / ".config/earthengine/credentials"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps({"refresh_token": "made-up", "project": "theirs"}))
    credentials = account.find_credentials()
    assert (credentials.refresh_token, credentials.quota_project_id) == ("made-up", "theirs")
    headers = {}
    account.find_credentials("ours").apply(headers, token="made-up")
    assert headers["x-goog-user-project"] == "ours"


@pytest.mark.parametrize(("display", "mode"), [(":0", "localhost:0"), ("", "notebook")])
def test_signing_in_needs_no_gcloud(monkeypatch, display, mode):
    import ee

    asked = {}
    monkeypatch.setattr("sys.platform", "linux")
    monkeypatch.setattr(ee, "Authenticate", lambda **how: asked.update(how))
    for name in ee.oauth.DISPLAY_VARIABLES:
        monkeypatch.setenv(name, display)
    account.sign_in_as_user()
    assert asked["auth_mode"] == mode


def test_doctor_checks_each_step_and_stops_at_a_failure(service, bucket, cli, monkeypatch):
    checks = cli("doctor", "--bucket", "forest", "--json").json["checks"]
    assert [c["check"] for c in checks if c["passed"]] == [
        "versions",
        "network",
        "credentials",
        "project",
        "registration",
        "bucket",
    ]
    assert not list(bucket.list_blobs())
    assert "gs://absent" in cli("doctor", "--bucket", "absent", fails=True).out.splitlines()[-1]
    service.fail_next("not_registered")
    assert "/register" in cli("doctor", fails=True).out.splitlines()[-1]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("EARTHENGINE_EMULATOR_HOST", f"127.0.0.1:{closed.getsockname()[1]}")
        assert "| network  | FAILED | Cannot reach" in cli("doctor", fails=True).out


@pytest.fixture
def catalogue(world, service, monkeypatch):
    """Every asset, with the world's scenes lying under the checks' grid."""
    monkeypatch.setattr(world, "transform", (25, 0, GRID.west - 300, 0, -25, GRID.north + 300))
    for day, scene in world.scenes.items():
        world.load_scene(service, day.replace(year=2021), *scene)
    band = Band(np.ones((2, 2), "uint16"), "EPSG:4326", (1, 0, 0, 0, -1, 2))
    landsat = [f"SR_B{n}" for n in range(1, 8)] + ["QA_PIXEL", "QA_RADSAT"]
    for asset, names in [
        ("LANDSAT/LE07/C02/T1_L2", landsat),
        ("LANDSAT/LC09/C02/T1_L2", landsat),
    ]:
        service.add_scene(asset, "one", date(2022, 1, 1), dict.fromkeys(names, band))
    hunan = {"GAUL1_NAME": "Hunan Province", "GAUL0_NAME": "China"}
    others = [hunan | {"GAUL1_NAME": name} for name in ("Nei Mongol", "Xizang", "Guangxi")]
    outline = shapely.box(109, 25.5, 114, 29.5)
    service.add_table("FAO/GAUL/2025/level1", [(outline, one) for one in (hunan, *others)])
    county = hunan | {"GAUL2_NAME": "Changsha", "GAUL2_CODE": 1}
    service.add_table("FAO/GAUL/2025/level2", [(outline, county)])
    ones = Band(np.ones((4, 4), "uint8"), GRID.crs, world.transform)
    service.add_scene(gedi.ASSET, "one", date(2022, 1, 1), dict.fromkeys(gedi.BANDS, ones))
    hill = Band(world.layers["elevation"], GRID.crs, world.transform)
    service.add_image("NASA/NASADEM_HGT/001", {"elevation": hill})
    service.add_scene("COPERNICUS/DEM/GLO30_2024_1", "hill", date(2012, 1, 1), {"DEM": hill})


def test_the_live_checks_pass_on_the_stand_in(catalogue, cli, bucket):
    lines = cli("doctor", "--live", "--bucket", "forest").out.splitlines()
    assert len(lines) > 45 and "export and fetch" in lines[-1] and not list(bucket.list_blobs())


def test_the_examples_of_signing_in(catalogue, key, cli, here):
    (here / "auth").mkdir()
    (here / "key.json").rename("auth/my-key.json")
    for words in commands_in("auth/README.md"):
        ran = cli(*(word.replace("my-bucket", "forest") for word in words))
    assert "project" in ran.out and account.remembered().key.endswith("my-key.json")


def test_the_live_checks_catch_a_wrong_assumption_and_a_lost_asset(world, cli, monkeypatch):
    monkeypatch.setattr("gee_agb.engines.earthengine.graph._DIRECTIONS", ((0, -1),) * 4)
    checks = {
        check["check"]: check
        for check in cli("doctor", "--live", "--json", fails=True).json["checks"]
    }
    assert "values differ" in checks["textures"]["detail"] and checks["window means"]["passed"]
    assert not checks[gedi.ASSET]["passed"]
