"""Percentiles, spread and the medoid: on both engines, and as NumPy has them on real scenes."""

import numpy as np
import pytest

import gee_agb
from gee_agb.errors import AgbError
from tests import rasters
from tests.engines.test_parity import agree, compute
from tests.standin import Switches
from tests.steps.test_real_data import ROMANIA, clear_observations, romania  # noqa: F401

NAMES = "ndvi_p10,ndvi_p90,ndvi_sd,nir_p0,nir_p25,nir_p50,nir_sd"


def by_numpy(files):
    bands = {name: clear_observations(files, band) / 1e4 for name, band in ROMANIA.items()}
    bands["ndvi"] = (bands["nir"] - bands["red"]) / (bands["nir"] + bands["red"])
    found = {}
    for name in NAMES.split(","):
        base, statistic = name.split("_")
        found[name] = (
            np.nanstd(bands[base], axis=0)
            if statistic == "sd"
            else np.nanpercentile(bands[base], int(statistic[1:]), axis=0)
        )
    dn = np.array([clear_observations(files, band) for band in ROMANIA.values()], float)
    distances = ((dn - np.nanmedian(dn, axis=1, keepdims=True)) ** 2).sum(axis=0)
    medoid = np.take_along_axis(dn, np.nanargmin(distances, axis=0)[None, None], axis=1)[:, 0]
    return found | dict(zip(ROMANIA, medoid / 1e4, strict=True))


def test_the_real_romanian_stack_is_as_numpy_has_it(data, cli, here):
    folder = data / "s2_romania_stack/10m"
    names = ",".join([NAMES, *ROMANIA])
    cli(
        "features",
        "--scenes",
        folder,
        "--features",
        names,
        "--composite",
        "medoid",
        "--out",
        "f.tif",
    )
    rasters.same(rasters.read("f.tif"), by_numpy(sorted(folder.glob("*.tif"))), atol=2e-7)


def test_the_engines_agree_on_the_real_romanian_stack(romania):  # noqa: F811
    first, source = romania
    local = gee_agb.sample("plots.csv", scenes=first.parent, features=NAMES)
    server = gee_agb.sample("plots.csv", **source, grid_like=first, features=NAMES)
    names = NAMES.split(",")
    rasters.same(dict(server.frame[names]), dict(local.frame[names]), atol=1e-6)


OTHER_WAY = Switches(
    percentile_rule="hazen", tie_winner="last", quality_masked_band="masked", default_max_raw=4
)


@pytest.mark.parametrize("switches", [Switches(), OTHER_WAY], ids=["usual", "other"])
def test_the_engines_agree_whatever_the_service_leaves_open(world, service, switches):
    service.switches = switches
    names = "ndvi_p10,ndvi_sd,nir_p100,red,swir1,coastal,ndvi,n_clear,early_nir,early_ndmi_sd"
    found = agree(world, features=names, composite="medoid", season="early=2-5")
    assert np.isnan(found["ndvi_p10"][found["n_clear"] == 0]).all()


def test_statistics_of_corrected_scenes_and_of_radar(world):
    agree(world, features="nir,nir_sd,nir_p25", composite="medoid", topographic="cosine")
    found = compute(world.server, features="vv,vv_p0,vv_p100,vv_sd")[1]
    np.testing.assert_allclose(found["vv_p100"] - found["vv_p0"], 3, atol=1e-5)
    np.testing.assert_allclose(found["vv_sd"], np.std([-1, 0, 2]), atol=1e-5)


def test_of_two_dates_the_medoid_is_the_earlier(world):
    both = compute(world.local, features="nir,red,n_clear", months="5-6", composite="medoid")[1]
    may = compute(world.local, features="nir,red", months="5")[1]
    is_tie = both.pop("n_clear") == 2
    assert is_tie.sum() > 100
    rasters.same({n: x[is_tie] for n, x in both.items()}, {n: x[is_tie] for n, x in may.items()})


def test_every_scene_is_read_once_for_all_statistics(world, monkeypatch):
    from gee_agb.geo.resample import GridReader

    reads, read = [], GridReader.read

    def counted(self, band, *others, **named):
        reads.append((band.path, band.index))
        return read(self, band, *others, **named)

    monkeypatch.setattr(GridReader, "read", counted)
    compute(world.local, features="nir,ndvi,nir_p*,ndvi_p*,*_sd", composite="medoid")
    assert len(reads) == len(set(reads)) > 40


def test_patterns_and_names_that_have_no_statistics(world):
    stack = compute(world.local, features="NDVI_P*,red*_sd")[0]
    assert stack.features[:2] == ("ndvi_p10", "ndvi_p25") and "rededge1_sd" in stack.features
    for name, said in [("slope_sd", "neither"), ("nir_p101", "p0 to p100"), ("ndiv_sd", "'ndvi'")]:
        with pytest.raises(AgbError, match=said):
            compute(world.local, features=name)


def test_a_map_keeps_its_models_composite(world):
    table = gee_agb.sample(world.plots, **world.local, features="nir,red", composite="medoid")
    model = gee_agb.train(table, model="linear", folds=2)
    made = gee_agb.make_map(model, **world.server, out="map.tif", mask="none")
    assert made.manifest.stack.recipe.composite == "medoid"
    with pytest.raises(AgbError, match="composite = medoid"):
        gee_agb.make_map(model, **world.local, composite="median", out="map.tif")
