"""Footprints as extra training plots. All data here are simulated."""

import numpy as np
import pandas as pd
import pytest
import rasterio
from pyproj import Transformer
from rasterio.transform import from_origin

from gee_agb.errors import PlotError
from gee_agb.plots.plots import read_plots
from gee_agb.plots.settings import PlotSettings
from gee_agb.steps.plots import clean_plots

A, B = np.array([1.0, 0.9, 0.8, 0.7, 0.6]), np.array([0.5, 1.0, 1.5, 2.0, 2.5])  # by slope class
LOW, HIGH = (10, 6, 0.1), (-11.22, 23.79, -3.28, 0.19)  # curves below and above 3000 m
SIDE, CELL, SURVEYED = 24, 9, 400  # footprints a side, pixels a footprint, and those with a plot


def simulate(folder, noise_m=0.0):
    """Each footprint lies on its own tilted plane of a 10 m DEM, 40 m above the GLAS elevations."""
    random, count = np.random.default_rng(0), SIDE**2
    slope, elevation = random.uniform(0, 45, count), random.uniform(2200, 3800, count)
    height = random.uniform(5, 15, count)
    biomass = np.where(elevation < 3000, *(np.polyval(c[::-1], height) for c in (LOW, HIGH)))
    rise = np.tan(np.radians(slope))
    planes = elevation[:, None] + rise[:, None] * (np.arange(CELL) - CELL // 2) * 10 / 0.9996
    dem = planes.reshape(SIDE, SIDE * CELL).repeat(CELL, axis=0)
    transform = from_origin(500_000, 4_260_000, 10, 10)
    with rasterio.open(
        folder / "dem.tif", "w", "GTiff", *dem.shape, 1, "EPSG:32647", transform, "float64"
    ) as raster:
        raster.write(dem, 1)
    rows, cols = (np.array(np.divmod(np.arange(count), SIDE)) + 0.5) * CELL
    lon, lat = Transformer.from_crs(32647, 4326, always_xy=True).transform(
        *transform * (cols, rows)
    )
    group = np.digitize(slope, [5, 15, 25, 35])
    extent = height + A[group] * (27.5 * rise + 0.899377374) + B[group]
    extent += random.normal(0, noise_m, count)
    glas = pd.DataFrame({"d_lon": lon, "d_lat": lat, "d_elev": elevation - 40})
    glas = glas.assign(d_SigBegOff=-60.0, d_gpCntRngOff=extent - 60, i_satNdx=0, i_FRir_qaFlag=15)
    field = pd.DataFrame(
        {"lon": lon, "lat": lat + 5e-5, "agb_mg_ha": biomass, "canopy height": height}
    )
    settings = {"dem": folder / "dem.tif", "elevation_bands": "3000"}
    return field[:SURVEYED], glas, settings, biomass[SURVEYED:]


def footprints(result):
    return result.frame[result.frame["kind"] == "footprint"]


def test_the_glas_chain_recovers_known_coefficients(tmp_path):
    field, glas, settings, truth = simulate(tmp_path)
    result = clean_plots(field, glas=glas, **settings)
    fit = result.glas
    np.testing.assert_allclose([(one.a, one.b) for one in fit.slope_fits], np.c_[A, B], atol=1e-4)
    for band, coefficients in zip(fit.curves, (LOW, HIGH), strict=True):
        np.testing.assert_allclose(band.curve.coefficients, coefficients, atol=1e-3)
    assert fit.geolocation.offset_m == pytest.approx(-40, abs=1e-3)
    assert fit.geolocation.rmse_m < 1e-3
    is_held = ~np.isclose(footprints(result)["agb_mg_ha"][SURVEYED:], truth, atol=0.01)
    assert is_held.sum() <= fit.held_at_limit <= 5
    assert result.accounts[1].kept == len(truth)


@pytest.mark.usefixtures("pictures")
def test_glas_with_noise_through_the_command(tmp_path, cli):
    field, glas, settings, truth = simulate(tmp_path, noise_m=1.0)
    glas.loc[570, "i_satNdx"], glas.loc[571, "i_FRir_qaFlag"] = 3, 12
    glas.loc[572, "d_elev"] += 300
    glas.loc[573, "d_gpCntRngOff"] = 1.7976931348623157e308
    glas.loc[574, "d_gpCntRngOff"] = -59.5
    glas.loc[575, "d_lon"] += 1
    field.to_csv(tmp_path / "field.csv", index=False)
    glas.to_csv(tmp_path / "glas.csv", index=False)
    flags = ["--glas", tmp_path / "glas.csv", "--dem", settings["dem"], "--elevation-bands", 3000]
    fit = cli(
        "plots", tmp_path / "field.csv", *flags, "--out", tmp_path / "out.csv", "--json"
    ).json["glas"]
    np.testing.assert_allclose([one["a"] for one in fit["slope_fits"][1:]], A[1:], atol=0.15)
    assert 0.9 < fit["height_rmse_m"] < 1.1 < 10 < fit["extent_rmse_m"]
    frame = read_plots(tmp_path / "out.csv", PlotSettings()).frame
    assert frame["kind"].value_counts().to_dict() == {"footprint": SIDE**2, "plot": SURVEYED}
    assert frame["status"].tail(6).tolist() == [
        *("saturated waveform", "under cloud", "far from the DEM"),
        *("no waveform extent", "no canopy", "outside the DEM"),
    ]
    assert frame["agb_mg_ha"].tail(6).isna().all()
    assert frame["agb_mg_ha"].tail(len(truth)).mean() == pytest.approx(truth[:-6].mean(), rel=0.03)
    assert "Held-out RMSE" in cli("plots", tmp_path / "field.csv", *flags).out


def test_few_surveyed_footprints_share_one_fit_and_too_few_are_refused(tmp_path):
    field, glas, settings, _ = simulate(tmp_path)
    fit = clean_plots(field[:10], glas=glas, **settings).glas
    assert all(one.is_pooled for one in fit.slope_fits)
    with pytest.raises(PlotError, match="Only 5 of"):
        clean_plots(field[:5], glas=glas, **settings)
    with pytest.raises(PlotError, match="--dem"):
        clean_plots(field, glas=glas)
    with pytest.raises(PlotError, match="--canopy-height"):
        clean_plots(field.drop(columns="canopy height"), glas=glas, **settings)


FIELD = pd.DataFrame(
    {"plot": ["a", "b"], "lon": 111.5, "lat": [27.5, 27.6], "agb_mg_ha": [90, 110]}
)
GEDI = pd.DataFrame(
    {
        "shot_number": 19640119100108615 + np.arange(7),
        "lon_lowestmode": [111.1] * 6 + [120],
        "lat_lowestmode": 27 + np.arange(7) / 10,
        "agbd": [150, 150, 150, 150, 10, -9999, 150],
        "agbd_se": 8,
        "l4_quality_flag": [1, 0, 1, 1, 1, 0, 1],
        "degrade_flag": [0, 0, 30, 0, 0, 0, 0],
        "sensitivity": [0.98, 0.98, 0.98, 0.9, 0.98, 0.98, 0.98],
    }
)
STATUSES = [
    *("ok", "not of L4A quality", "degraded orbit or pointing", "low sensitivity"),
    *("large standard error", "no value", "outside the region"),
]


def test_gedi_footprints_are_filtered_marked_and_kept_out_of_the_statistics():
    result = clean_plots(FIELD, gedi=GEDI, region="hunan")
    assert footprints(result)["status"].tolist() == STATUSES
    assert result.plots.kept["plot_id"].tolist() == ["a", "b", "gedi-19640119100108615"]
    assert result.statistics.set_index("type")["mean"].to_dict() == {
        "all plots": 100,
        "footprints": 150,
    }
    with pytest.raises(PlotError, match="already holds"):
        clean_plots(result.frame, gedi=GEDI)
    with pytest.raises(PlotError, match="plots of biomass"):
        clean_plots(FIELD.rename(columns={"agb_mg_ha": "volume_m3_ha"}), gedi=GEDI)


def test_gedi_from_earth_engine_meets_the_same_filter(monkeypatch):
    asked = []

    def fetch_gedi(region, start, end, *, limit, seed, project):
        asked.append((region, start, limit))
        return GEDI.drop(columns="shot_number")

    monkeypatch.setattr("gee_agb.steps.plots.fetch_gedi", fetch_gedi)
    with pytest.raises(PlotError, match="--region"):
        clean_plots(FIELD, gedi="earthengine")
    result = clean_plots(
        FIELD, gedi="earthengine", region="hunan", gedi_start="2020-05-01", gedi_limit=7
    )
    assert asked == [("hunan", "2020-05-01", 7)]
    assert footprints(result)["status"].tolist() == STATUSES
