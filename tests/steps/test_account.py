"""`auth` and `doctor`."""

import json
import re
import socket
import socketserver
import sys
import threading
import types
from contextlib import nullcontext
from datetime import date
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import numpy as np
import pytest
import shapely
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

import gee_agb
from gee_agb.engines.earthengine import account
from gee_agb.engines.earthengine import catalog as gedi
from gee_agb.steps.known_answers import GRID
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


def test_in_colab_its_own_sign_in_is_used(monkeypatch):
    import ee

    asked = {}
    monkeypatch.setitem(sys.modules, "google.colab", types.ModuleType("google.colab"))
    monkeypatch.setattr(ee, "Authenticate", lambda **how: asked.update(how))
    account.sign_in_as_user()
    assert asked["auth_mode"] == "colab"


def test_googles_default_credentials_are_the_last_resort(monkeypatch):
    """Colab's and Compute Engine's come from a mock here, and are never asked for a token."""
    from google.auth import compute_engine

    machine = compute_engine.Credentials()
    monkeypatch.setattr("google.auth.default", lambda: (machine, "machines-project"))
    assert account.find_credentials("ours") is machine


@pytest.mark.parametrize("kind", ["external_account", "impersonated_service_account"])
def test_other_kinds_of_credential_file_are_read(here, monkeypatch, kind):
    nowhere = "http://127.0.0.1:9"
    user = {"type": "authorized_user", "refresh_token": "a", "client_id": "b", "client_secret": "c"}
    stored = {
        "external_account": {
            "audience": "made-up",
            "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
            "token_url": nowhere,
            "credential_source": {"file": "token.txt"},
        },
        "impersonated_service_account": {
            "source_credentials": user,
            "service_account_impersonation_url": "https://127.0.0.1:9/v1/projects/-/"
            "serviceAccounts/robot@example.invalid:generateAccessToken",
        },
    }[kind]
    (here / "file.json").write_text(json.dumps({"type": kind} | stored))
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", "file.json")
    found = account.find_credentials("ours")
    assert type(found).__module__.endswith(("identity_pool", "impersonated_credentials"))
    assert not found.requires_scopes


@pytest.mark.parametrize(
    ("reply", "said"),
    [(400, "paste the complete new code"), (None, "Cannot reach"), (200, None)],
)
def test_a_mistyped_code_or_a_silent_server_gets_a_plain_error(monkeypatch, reply, said):
    import ee

    class Tokens(BaseHTTPRequestHandler):
        def do_POST(self):
            assert b"code=typed" in self.rfile.read(int(self.headers["Content-Length"]))
            if reply is None:
                self.rfile.read(1)  # until the client hangs up
                return
            self.send_response(reply)
            self.end_headers()
            self.wfile.write(b'{"refresh_token": "made-up"}')

    with socketserver.TCPServer(("127.0.0.1", 0), Tokens) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setattr(ee.oauth, "TOKEN_URI", f"http://127.0.0.1:{server.server_address[1]}")
        monkeypatch.setattr(
            ee, "Authenticate", lambda **_: ee.oauth.authenticate("typed", True, "v")
        )
        monkeypatch.setattr(account, "SIGN_IN_TIMEOUT_S", 10 if reply else 0.1)
        with pytest.raises(gee_agb.AgbError, match=said) if said else nullcontext():
            account.sign_in_as_user()
    assert said or account.find_credentials().refresh_token == "made-up"


def test_doctor_names_restricted_mode(service, cli):
    service.restricted = True
    assert "restricted mode" in cli("doctor").out.splitlines()[-1]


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
    scene = world.scenes[date(2020, 6, 15)]
    world.load_scene(service, date(2018, 6, 1), *scene)
    world.load_scene(service, date(2021, 12, 1), *scene, cloud=95)
    hunan = {"GAUL1_NAME": "Hunan Province", "GAUL0_NAME": "China"}
    others = [hunan | {"GAUL1_NAME": name} for name in ("Nei Mongol", "Xizang", "Guangxi")]
    outline = shapely.box(109, 25.5, 114, 29.5)
    service.add_table("FAO/GAUL/2025/level1", [(outline, one) for one in (hunan, *others)])
    county = hunan | {"GAUL2_NAME": "Changsha", "GAUL2_CODE": 1}
    service.add_table("FAO/GAUL/2025/level2", [(outline, county)])
    shot = dict(zip(("lon", "lat"), GRID.middle(), strict=True)) | dict.fromkeys(gedi.BANDS, 1)
    service.add_gedi(gedi.ASSET, "one", date(2022, 1, 1), [shot], GRID.crs)
    hill = Band(world.layers["elevation"], GRID.crs, world.transform)
    service.add_image("NASA/NASADEM_HGT/001", {"elevation": hill})
    service.add_scene("COPERNICUS/DEM/GLO30_2024_1", "hill", date(2012, 1, 1), {"DEM": hill})


def test_the_live_checks_pass_in_a_new_project_with_no_bucket(catalogue, service, cli):
    import ee

    service.has_asset_root = service.billing = False
    lines = cli("doctor", "--live").out.splitlines()
    assert len(lines) > 55 and "export to an asset" in lines[-2]
    (left,) = ee.data.listAssets("projects/demo-project/assets")["assets"]
    assert "gee-agb-trees" in left["name"]
    advice = re.search("`gee-agb (.*)`", lines[-1])[1].split()
    cli(*(service.drive if word == "FOLDER" else word for word in advice))
    assert Path("check.tif").exists()


def test_the_examples_of_signing_in(catalogue, key, cli, here, bucket):
    (here / "auth").mkdir()
    (here / "key.json").rename("auth/my-key.json")
    for words in commands_in("auth/README.md"):
        ran = cli(*(word.replace("my-bucket", "forest") for word in words))
    assert "project" in ran.out and account.remembered().key.endswith("my-key.json")
    assert not list(bucket.list_blobs())


def test_the_live_checks_catch_a_wrong_assumption_and_a_lost_asset(world, cli, monkeypatch):
    monkeypatch.setattr("gee_agb.engines.earthengine.graph._DIRECTIONS", ((0, -1),) * 4)
    checks = {
        check["check"]: check
        for check in cli("doctor", "--live", "--json", fails=True).json["checks"]
    }
    assert "values differ" in checks["textures"]["detail"] and checks["window means"]["passed"]
    assert not checks[gedi.ASSET]["passed"]
