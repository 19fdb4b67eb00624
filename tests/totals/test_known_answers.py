"""Real surveys, whose answers come from R's packages survey, JoSAE and BIOMASS.

The first three have no coordinates, so their plots are placed on small maps that are made here.
"""

import numpy as np
import pandas as pd
import pytest

from gee_agb import make_map, make_totals, sample, train
from tests import rasters


def by_name(found):
    return {row["source"]: row for row in found["budget"]}


@pytest.fixture
def norway(data, here):
    """A row of pixels for each municipality, in proportion to its area and with its mean height."""
    folder = data / "norway_biomass"
    plots, zones = pd.read_csv(folder / "plots.csv"), pd.read_csv(folder / "municipalities.csv")
    sizes, random = np.round(zones["N.i"] / 60).astype(int).to_numpy(), np.random.default_rng(0)
    zone = random.permutation(np.repeat(zones["domain.ID"].to_numpy(), sizes))[:90_000]
    heights, at = np.zeros(len(zone)), np.zeros(len(plots), int)
    for code, mean in zip(zones["domain.ID"], zones["mean.canopy.ht.bar"], strict=True):
        own, pixels = plots["domain.ID"] == code, random.permutation(np.flatnonzero(zone == code))
        at[own], measured = pixels[: own.sum()], plots["mean.canopy.ht"][own]
        heights[pixels] = (mean * len(pixels) - measured.sum()) / (len(pixels) - own.sum())
        heights[at[own]] = measured
    rasters.write("heights.tif", np.float32(heights).reshape(300, 300))
    rasters.write("zones.tif", np.uint8(zone).reshape(300, 300))
    rows, cols = np.divmod(at, 300)
    rasters.plots_at(rows + 0.5, cols + 0.5, agb_mg_ha=plots["biomass.ha"]).to_csv("plots.csv")
    return pd.read_csv(folder / "peer_results.csv")


def test_norways_regression_estimate(norway, cli):
    found = cli(
        "totals", "heights.tif", "--plots", "plots.csv", "--design", "random", "--json"
    ).json
    alone, area = found["inference"]["plots_only"], found["area_ha"]
    assert (found["method"], found["unit"]) == ("regression", "Mg/ha")
    assert found["mean"] == pytest.approx(115.323, abs=0.01)
    assert found["standard_error"] / area == pytest.approx(4.201, abs=0.001)
    assert found["inference"]["freedom"] == 143
    assert (alone["mean"], alone["standard_error"] / area) == pytest.approx(
        (117.766, 7.450), abs=1e-3
    )


def test_norways_municipalities(norway):
    how = {"plots": "plots.csv", "design": "random", "zones": "zones.tif", "min_zone_plots": 3}
    found = make_totals("heights.tif", **how, small_areas="reml")
    fit, zones = found.small_areas, found.table.iloc[1:]
    assert (fit.intercept, fit.slope, fit.zone_variance, fit.plot_variance) == pytest.approx(
        (6.69468, 1.37578, 106.164, 2485.85), rel=2e-4
    )
    np.testing.assert_allclose(zones["model_mean"], norway["EBLUP"], rtol=1e-4)
    errors = np.sqrt(norway["c1"] + norway["c2"] + 2 * norway["c3"])
    np.testing.assert_allclose(zones["model_mean_error"], errors, rtol=1e-3)
    enough = (norway["n.i.sample"] >= 3).to_numpy()
    np.testing.assert_allclose(zones["design_mean"][enough], norway["GREG"][enough], rtol=1e-4)
    own_errors = zones["design_standard_error"] / zones["area_ha"]
    np.testing.assert_allclose(own_errors[enough], norway["GREG.se"][enough], rtol=1e-4)
    assert zones["total"].sum() == pytest.approx(found.total)
    assert make_totals("heights.tif", **how).small_areas.zone_variance > fit.zone_variance


@pytest.mark.parametrize(
    ("estimator", "flags"),
    [
        ("equal weights", ["--design", "random"]),
        ("county weights, no strata", ["--design", "random", "--weight", "w"]),
        (
            "county weights and strata",
            ["--design", "stratified", "--weight", "w", "--design-strata", "county"],
        ),
    ],
)
def test_idahos_weights_and_strata(data, here, cli, estimator, flags):
    plots, counties, answers = (
        pd.read_csv(data / "idaho_fia" / f"{name}.csv", index_col=0)
        for name in ("plots", "counties", "peer_results")
    )
    weights = (counties["npixels"] / plots.index.value_counts())[plots.index]
    rows, cols = np.divmod(np.random.default_rng(0).choice(300**2, len(plots), replace=False), 300)
    columns = {"w": weights, "county": plots.index, "agb_mg_ha": plots["BA_TPA_ADJ"]}
    columns = {name: np.asarray(values) for name, values in columns.items()}
    rasters.plots_at(rows + 0.5, cols + 0.5, **columns).to_csv("plots.csv")
    rasters.write("flat.tif", np.full((300, 300), 80, np.float32))
    found = cli("totals", "flat.tif", "--plots", "plots.csv", *flags, "--json").json
    ours = found["mean"], found["standard_error"] / found["area_ha"]
    assert ours == pytest.approx(tuple(answers.loc[estimator]), rel=1e-6)


def test_bartlett_has_one_total_wherever_its_boundary_is_given(data, here):
    folder, found, schemes = data / "bartlett", [], set()
    boundary = folder / "boundary.geojson"
    reading = {"x": "XUTM", "y": "YUTM", "crs": "EPSG:5070", "target": "ALLBIO02_KGH"}
    for name, region in {"early": boundary, "late": None}.items():
        table = sample(
            folder / "plots.csv", raster=folder / "predictors.tif", region=region, **reading
        )
        model = train(table, model="ridge", threads=1)
        make_map(model, region=boundary, out=f"{name}.tif")
        totals = make_totals(f"{name}.tif", model=model, design="systematic", population="land")
        assert totals.inference.clusters == totals.plots > 400
        found.append((totals.total, totals.lower, totals.upper))
        schemes.add(model.validation.scheme)
    make_map(model, out="whole.tif")
    cut = make_totals(
        "whole.tif", model=model, design="systematic", population="land", region=boundary
    )
    assert schemes == {"random", "clustered"}
    np.testing.assert_allclose(found, [(cut.total, cut.lower, cut.upper)] * 2, rtol=1e-6)


@pytest.fixture
def nouragues(data):
    trees = pd.read_csv(data / "nouragues_errors" / "trees.csv")
    # Chave and others 2004: most diameters are a little off, and one in twenty by far more.
    errors = np.sqrt(0.95 * (0.0062 * trees["D"] + 0.0904) ** 2 + 0.05 * 4.64**2)
    return trees[["plotId", "D", "H_filled", "WD", "sdWD", "sdH"]].assign(sdD=errors)


CHAVE = ["--equation", "chave2014", "--height", "H_filled", "--wood-density", "WD"]


def test_the_errors_of_nouragues_plots(nouragues, here, cli):
    nouragues.to_csv("trees.csv", index=False)
    errors = ["--dbh-error", "sdD", "--height-error", "sdH", "--wood-density-error", "sdWD"]
    cli(
        "plots",
        "trees.csv",
        *CHAVE,
        *errors,
        "--plot-area",
        "1ha",
        "--no-coordinates",
        "--out",
        "p.csv",
    )
    plots = pd.read_csv("p.csv")
    assert plots["agb_mg_ha"].tolist() == pytest.approx([463.206, 344.473], abs=1e-3)
    assert plots["plot_error"].tolist() == pytest.approx([24.3, 14.0], rel=0.1)


def test_chaves_shared_error_passes_from_the_trees_to_the_total(nouragues, here, cli):
    """The trees are dealt out to enough plots for a model, which changes no share of their sum."""
    random, plot = np.random.default_rng(0), np.arange(len(nouragues)) % 25
    places = rasters.plots_at(*(np.mgrid[:5, :5].reshape(2, -1) * 4 + 1.5))[["lon", "lat"]]
    trees = nouragues.assign(plotId=plot).join(places, on="plotId")
    trees.to_csv("trees.csv", index=False)
    rasters.write("x.tif", {"x": np.float32(random.random((20, 20)))})
    cli("plots", "trees.csv", *CHAVE, "--plot-area", "0.08ha", "--out", "plots.csv")
    cli("sample", "plots.csv", "--raster", "x.tif")
    cli("train", "table.csv", "--model", "linear")
    cli("map", "model.agb", "--out", "map.tif")
    design = ["--design", "systematic", "--population", "land", "--json"]
    found = cli("totals", "map.tif", "--model", "model.agb", *design).json
    budget = by_name(found)
    assert budget["equation"]["relative_error"] == pytest.approx(0.0105, abs=1e-4)
    parts = [budget[name]["standard_error"] for name in ("sampling", "equation")]
    assert found["standard_error"] == pytest.approx(np.hypot(*parts))
