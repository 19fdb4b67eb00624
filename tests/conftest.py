import gc
import json
import os
import socket
import tempfile
from dataclasses import dataclass
from pathlib import Path

import google.auth
import pytest
from hypothesis import settings

from gee_agb import web
from gee_agb.api import wording
from gee_agb.engines.earthengine.graph import ALGORITHMS
from gee_agb.geo import remote_files
from tests.guard import loopback_only

_scratch = tempfile.TemporaryDirectory(prefix="gee-agb-tests-")
NETWORK_LOG = Path(_scratch.name, "network.log")

EMULATORS = ("EARTHENGINE_EMULATOR_HOST", "STORAGE_EMULATOR_HOST")
BUCKET = "forest"

# Finding fonts takes seconds, so matplotlib keeps one cache while each test has its own home.
os.environ.setdefault("MPLCONFIGDIR", str(Path(__file__).parent.parent / ".matplotlib_cache"))
os.environ["NO_GCE_CHECK"] = "true"  # for child processes; `own_home` guards this one
os.environ[loopback_only.LOG_VARIABLE] = str(NETWORK_LOG)
os.environ["PYTHONPATH"] = str(Path(loopback_only.__file__).parent)
loopback_only.install()

# As in the program: each full collection would visit every object of every library.
gc.set_threshold(10_000, 10, 1000)
# Nothing listens there, so a service that a test has not started is out of reach.
os.environ.update(dict.fromkeys(web.ENDPOINTS, "http://127.0.0.1:1"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def stay_on_loopback():
    yield
    if NETWORK_LOG.exists():
        attempts = NETWORK_LOG.read_text()
        NETWORK_LOG.unlink()
        pytest.fail(f"This test tried to leave loopback:\n{attempts}")


@pytest.fixture(autouse=True)
def own_home(tmp_path_factory, monkeypatch):
    """Keep tests away from the developer's credentials, settings and cached work."""
    home = tmp_path_factory.mktemp("home")
    monkeypatch.setenv("GEE_AGB_HOME", str(home))
    monkeypatch.setenv("GEE_AGB_CACHE", str(home / "cache"))
    monkeypatch.delenv("GEE_AGB_CACHE_GB", raising=False)
    remote_files.forget()
    for name in ("HOME", "USERPROFILE", "APPDATA"):
        monkeypatch.setenv(name, str(home))
    for name in (
        "GOOGLE_APPLICATION_CREDENTIALS",
        "CLOUDSDK_CONFIG",
        "HTTPS_PROXY",
        "https_proxy",
        *EMULATORS,
    ):
        monkeypatch.delenv(name, raising=False)

    def no_default_credentials(*_, **__):
        raise google.auth.exceptions.DefaultCredentialsError

    monkeypatch.setattr(google.auth, "default", no_default_credentials)
    return home


@pytest.fixture
def pictures():
    """Ask for this to have pictures drawn. Other tests get blank files in their place."""


@pytest.fixture(autouse=True)
def _blank_pictures(request, monkeypatch):
    """Drawing takes longer than all else in most tests that write a raster or a report."""
    if "pictures" in request.fixturenames:
        return

    def save_blank(figure, to, **_):
        if hasattr(to, "write"):
            to.write("<svg/>")
        else:
            Path(to).touch()

    monkeypatch.setattr("matplotlib.figure.Figure.savefig", save_blank)
    monkeypatch.setattr("gee_agb.report.raster_picture.draw_raster", save_blank)


@pytest.fixture(autouse=True)
def _errors_as_written(monkeypatch):
    """Python's errors have keywords in place of flags, which tests/api checks.

    Other tests quote a message as the source has it. `pytest.raises` finds that in a note.
    """
    reword = wording.reword

    def with_note(error, own):
        error.add_note(str(error))
        reword(error, own)

    monkeypatch.setattr(wording, "reword", with_note)


@pytest.fixture(scope="session")
def data():
    """The folder of real plots and scenes, which are not part of the repository."""
    folder = os.environ.get("GEE_AGB_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real data: set GEE_AGB_DATA to its folder")
    return Path(folder).resolve()


@dataclass
class Ran:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run `gee-agb` in this process. It must succeed, or with `fails=True` fail."""
    from gee_agb.cli.app import main

    def run(*arguments, fails=False):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        ran = Ran(stop.value.code or 0, *capsys.readouterr())
        assert bool(ran.code) == fails, ran.err + ran.out
        return ran

    return run


@pytest.fixture(scope="session")
def _servers():
    from gcp_storage_emulator.server import create_server

    from tests.standin import StandIn

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    storage = create_server("127.0.0.1", port, in_memory=True, default_bucket=BUCKET)
    with storage, StandIn(storage_url=url) as standin:
        yield standin, storage, url


@pytest.fixture
def service(_servers, monkeypatch):
    """An empty Earth Engine stand-in, and Cloud Storage with the empty bucket "forest"."""
    standin, storage, url = _servers
    standin.reset()
    storage.wipe(keep_buckets=True)
    monkeypatch.setenv("EARTHENGINE_EMULATOR_HOST", standin.url)
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", url)
    monkeypatch.setattr("gee_agb.throttle.FIRST_WAIT_S", 0.001)
    monkeypatch.setattr("gee_agb.throttle.LONGEST_WAIT_S", 0.01)
    monkeypatch.setattr("gee_agb.engines.earthengine.tasks.FIRST_POLL_S", 0.001)
    monkeypatch.setattr("gee_agb.engines.earthengine.tasks.LONGEST_POLL_S", 0.01)
    yield standin
    assert standin.algorithms_used <= ALGORITHMS, "list it in engines/earthengine/graph.py"


@pytest.fixture(scope="session")
def _open_services():
    from tests.catalog_standin import CatalogStandIn

    with CatalogStandIn() as standin:
        yield standin


@pytest.fixture
def open_web(_open_services, monkeypatch):
    """Empty stand-ins for the open catalogues, their storage and geoBoundaries."""
    standin = _open_services
    standin.reset(everything=True)
    for name, url in {
        "PLANETARY": standin.planetary_url,
        "PLANETARY_TOKEN": f"{standin.sas_url}/token",
        "EARTH_SEARCH": standin.earth_search_url,
        "BOUNDARIES": standin.boundaries_url,
        "S3": standin.s3_url,
    }.items():
        monkeypatch.setenv(f"GEE_AGB_{name}_URL", url)
    monkeypatch.setattr("gee_agb.throttle.FIRST_WAIT_S", 0.001)
    monkeypatch.setattr("gee_agb.throttle.LONGEST_WAIT_S", 0.01)
    return standin


@pytest.fixture
def own_session(service):
    """The user has called `ee.Initialize`, for the project whose name this gives."""
    import ee
    from google.auth.credentials import AnonymousCredentials

    ee.data.reset()
    # Else the client fetches a list of deprecated assets from Google.
    ee.deprecation.deprecated_assets[""] = ee.deprecation.DeprecatedAsset("", None, None, None)
    ee.Initialize(AnonymousCredentials(), url=service.url, project="their-project")
    yield "their-project"
    ee.data.reset()


@pytest.fixture
def bucket(service):
    from google.auth.credentials import AnonymousCredentials
    from google.cloud import storage

    options = {"api_endpoint": os.environ["STORAGE_EMULATOR_HOST"]}
    return storage.Client("test", AnonymousCredentials(), client_options=options).bucket(BUCKET)


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def _world(tmp_path_factory):
    from tests.world import World

    return World(tmp_path_factory.mktemp("world"))


@pytest.fixture
def world(_world, service, here):
    """A simulated world of 40 x 40 pixels, in files and in the stand-in."""
    _world.load(service)
    return _world
