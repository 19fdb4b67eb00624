"""The change between two maps, alone and corrected by plots."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import rasterio
from scipy import stats

from gee_agb import make_change, make_totals
from gee_agb.errors import AgbError
from gee_agb.mapping.writer import RasterWriter
from gee_agb.report.change_page import field_plots
from gee_agb.report.notes import for_reader
from tests import rasters
from tests.report.pages import codes_in
from tests.totals.study import CLOUD, box, write_zones


def remeasured(two, count=150):
    pixels = two.pixels(count)
    return pixels, pd.concat([two.visit(0, pixels), two.visit(1, pixels)])


def error_of(found):
    return found.standard_error / found.area_ha


def test_two_maps_alone_get_no_interval(two, here, cli):
    ran = cli("change", *two.maps, "--years", "2018,2023", "--zones", two.zones, "--json")
    found, change = ran.json, two.mapped[1] - two.mapped[0]
    assert found.keys() >= cli("totals", two.maps[0], "--json").json.keys()
    assert found["total"] == pytest.approx(np.nansum(change * two.areas), rel=1e-5)
    assert (found["lower"], found["upper"], found["unit"]) == (None, None, "Mg/ha")
    assert found["gain"]["total"] + found["loss"]["total"] == pytest.approx(
        found["total"], rel=1e-5
    )
    assert found["loss"]["area_ha"] == pytest.approx(two.areas[change < 0].sum())
    assert found["per_year"]["co2e_mg"] == pytest.approx(found["total"] / 5 * 0.47 * 44 / 12)
    assert found["zones"][0]["total"] == pytest.approx(
        np.nansum((change * two.areas)[:, :40]), 1e-5
    )
    np.testing.assert_array_equal(rasters.read("change.tif")["change"], change)
    assert make_totals("change.tif").total == pytest.approx(found["total"], rel=1e-5)
    assert "two maps cannot show their own error" in cli("change", *two.maps).out


def test_remeasured_plots(two):
    pixels, plots = remeasured(two)
    found = make_change(*two.maps, plots=plots, design="random", zones=two.zones)
    observed, mapped = (np.diff(one[:, *pixels], axis=0)[0] for one in (two.truth, two.mapped))
    assert found.mean == pytest.approx(np.diff(two.map_means)[0] + (observed - mapped).mean(), 1e-5)
    assert error_of(found) == pytest.approx(stats.sem(observed - mapped), 1e-5)
    assert error_of(found.inference.plots_only) == pytest.approx(stats.sem(observed))
    assert found.lower < two.true_total < found.upper and found.inference.efficiency > 2
    assert (found.years, found.plots, found.inference.left_out) == ((2018, 2023), 150, {})
    assert found.per_year.upper == pytest.approx(found.upper / 5)
    assert found.table["total"][1:].sum() == pytest.approx(found.total)
    assert found.table["lower_per_year"].tolist() == pytest.approx(found.table["lower"] / 5, 1e-4)

    # Two lost visits cost their own plots, and not the method.
    lost = make_change(*two.maps, plots=plots[2:], design="random", zones=two.zones)
    assert error_of(lost) == pytest.approx(stats.sem((observed - mapped)[2:]), 1e-5)
    assert lost.inference.left_out == {"with no usable visit at the other date": 2}
    assert lost.table["total"][1:].sum() == pytest.approx(lost.total)
    for zone in lost.zones:  # each has many plots, so it needs no model
        assert zone.standard_error == pytest.approx(zone.design_standard_error, rel=0.01)


def test_a_plot_that_is_left_out_at_both_dates_counts_once(two, here):
    (rows, _), plots = remeasured(two)
    mask = rasters.write("mask.tif", np.uint8(two.forest & (np.arange(80)[:, None] % 4 > 0)))
    found = make_change(*two.maps, plots=plots, design="random", mask=mask)
    outside = (rows % 4 == 0).sum()
    assert found.inference.left_out == {"outside the forest mask": outside}
    assert f"Note: {outside} plots outside the mask" in str(found) and found.plots == 150 - outside


def test_every_form_of_plot_file_gives_the_same_change(two, here):
    pixels, long = remeasured(two)
    old, new = two.visit(0, pixels), two.visit(1, pixels)
    wide = old.drop(columns=["agb_mg_ha", "survey_year"])
    stocks = {"AGB 2023 (t/ha)": new["agb_mg_ha"], "AGB 2018 (t/ha)": old["agb_mg_ha"]}
    wide.assign(**stocks).to_csv("wide.csv", sep=";", decimal=",", index=False)
    moved = new.assign(lon=new["lon"] + 2e-4, plot_id=new["plot_id"].str.upper())
    forms = [
        {"plots": long.sample(frac=1, random_state=0)},
        {"plots": "wide.csv"},
        {"plots": "wide.csv", "target": "AGB 2018 (t/ha),AGB 2023 (t/ha)"},
        {"plots": [old, moved[::-1]]},
        {"plots": [old, new.assign(plot_id=new["plot_id"][::-1].to_numpy())]},
        {
            "plots": wide.assign(agb_change_mg_ha=new.agb_mg_ha - old.agb_mg_ha),
            "years": "2018,2023",
        },
    ]
    first, *others = (make_change(*two.maps, design="random", **one) for one in forms)
    for one in others:
        assert (one.lower, one.per_year.upper) == pytest.approx((first.lower, first.per_year.upper))
        assert one.visits.remeasured == 150


def test_independent_plots_add_the_variances_of_two_totals(two):
    old, new = two.visit(0, two.pixels(120, seed=1)), two.visit(1, two.pixels(90, seed=2))
    new = new[~new["lon"].isin(old["lon"])]  # both surveys number their plots from 0
    found = make_change(*two.maps, plots=[old, new], design="random", zones=two.zones)
    first, second = (
        make_totals(path, plots=plots, design="random", zones=two.zones)
        for path, plots in zip(two.maps, (old, new), strict=True)
    )
    assert found.total == pytest.approx(second.total - first.total)
    error = np.hypot(first.standard_error, second.standard_error)
    assert found.standard_error == pytest.approx(error, rel=0.02) and found.visits.remeasured == 0
    own = second.zones[1].design_total - first.zones[1].design_total
    assert found.zones[1].total == pytest.approx(own) and found.zones[1].lower < own
    said = " ".join(field_plots(found))
    assert f"120 plots measured only at the first date and {len(new)} plots measured" in said
    for year, plots in ((2018, old), (2023, new)):
        values = plots["agb_mg_ha"]
        assert f"({year}), their aboveground biomass ranged from {values.min():.1f} to" in said
        assert f"mean of {values.mean():.1f} t/ha" in said


def test_partly_remeasured_plots(two):
    rows, cols = two.pixels(300)
    old, new = two.visit(0, (rows, cols))[:200], two.visit(1, (rows, cols))[80:]
    found = make_change(*two.maps, plots=pd.concat([old, new]), design="random")
    y1, y2 = old["agb_mg_ha"], new["agb_mg_ha"]
    shared = np.cov(y1[80:], y2[:120])[0, 1]
    variance = y1.var() / 200 + y2.var() / 220 - 2 * 120 * shared / (200 * 220)
    alone = found.inference.plots_only
    assert alone.mean == pytest.approx(y2.mean() - y1.mean())
    assert error_of(alone) == pytest.approx(variance**0.5, rel=0.01)
    assert (vars(found.visits), found.plots) == (
        {"remeasured": 120, "only_before": 80, "only_after": 100},
        300,
    )
    assert found.standard_error < alone.standard_error and "120 remeasured plots" in str(found)


def test_each_plot_has_its_own_interval(two):
    pixels, years = two.pixels(100), np.resize([2022, 2024], 100)
    plots = pd.concat([two.visit(0, pixels), two.visit(1, pixels, survey_year=years)])
    with pytest.raises(AgbError, match="--years"):
        make_change(*two.maps, plots=plots, design="random")
    found = make_change(*two.maps, plots=plots, design="random", years=(2018, 2023))
    rates = (two.truth[1] - two.truth[0])[pixels] / (years - 2018)
    at_plots = (two.mapped[1] - two.mapped[0])[pixels].mean()
    expected = rates.mean() + (np.diff(two.map_means)[0] - at_plots) / 5
    assert found.per_year.mean == pytest.approx(expected, rel=1e-4)


def test_shared_errors_scale_the_change(two):
    how = {"plots": remeasured(two)[1], "design": "random"}
    plain = make_change(*two.maps, **how)
    found = make_change(*two.maps, **how, equation_error=10, carbon_fraction_error=0.0235)
    assert found.standard_error == pytest.approx(np.hypot(plain.standard_error, 0.1 * plain.total))
    assert [row.relative_error for row in found.budget][1:4] == pytest.approx([0.1, None, 0.05])


def test_an_interval_may_be_negative_though_no_plot_lost(two):
    rows, cols = two.pixels(150)
    standing = rows[~two.cleared[rows, cols]][:30], cols[~two.cleared[rows, cols]][:30]
    old = two.visit(0, standing)
    found = make_change(*two.maps, plots=[old, old.assign(survey_year=2023)], design="random")
    assert found.upper < 0  # the maps see the clearing that the plots missed


def test_noisy_maps_do_not_widen_the_interval(two, here):
    noise = np.random.default_rng(0).normal(0, 90, two.forest.shape)
    noisy = two.write("noisy.tif", np.abs(two.mapped[1] + noise))
    found = make_change(two.maps[0], noisy, plots=remeasured(two)[1], design="random")
    assert found.method == "regression" and found.inference.efficiency > 1


def test_a_blank_at_one_date_is_asked_about(two, here):
    after = two.write("after.tif", np.where(two.cleared, np.nan, two.mapped[1]))
    with pytest.raises(AgbError, match=r"--blank zero .* --blank gap"):
        make_change(two.maps[0], after, out="change.tif")
    assert [path.name for path in here.iterdir()] == ["after.tif"]
    zero, gap = (make_change(two.maps[0], after, blank=word) for word in ("zero", "gap"))
    change = np.where(two.cleared, 0, two.mapped[1]) - two.mapped[0]
    assert zero.total == pytest.approx(np.nansum(change * two.areas), rel=1e-5)
    assert zero.left_forest.area_ha == pytest.approx(two.areas[two.cleared].sum())
    assert gap.mean == pytest.approx(np.nanmean(change[~two.cleared]), rel=1e-3)
    assert zero.area_ha == pytest.approx(gap.area_ha) == pytest.approx(two.area)
    corrected = make_change(two.maps[0], after, plots=remeasured(two)[1], design="random")
    assert corrected.lower < two.true_total < corrected.upper and corrected.plots == 150


def test_cleared_land_does_not_vanish_with_the_mask(study, here):
    felled = study.types.copy()
    felled[40:] = 0
    mask = rasters.write("felled.tif", {"forest_type": felled})
    after = study.map_of(study.model, here / "after.tif", mask=mask)
    found, stock = make_change(study.map, after, out="change.tif"), rasters.read(study.map)
    lost = np.nansum((stock["prediction"] * study.areas)[40:])
    assert [found.mapped_total, found.left_forest.total] == pytest.approx([-lost] * 2, rel=1e-5)
    assert found.area_ha == pytest.approx(make_totals(study.map).area_ha)
    assert np.isnan(rasters.read("change.tif")["change"][CLOUD]).all()
    assert not any("different" in note for note in found.notes)
    assert "Of which is no longer forest" in str(found) and found.mask_years is None

    # The same maps, as if their masks were two years of a built-in product.
    for path, name, year in ((study.map, "old", 2019), (after, "new", 2020)):
        shutil.copy(path, f"{name}.tif")
        manifest = json.loads(Path(path).with_suffix(".manifest.json").read_text("utf-8"))
        manifest["map"]["mask"]["name"] = f"fnf4 {year}"
        Path(f"{name}.manifest.json").write_text(json.dumps(manifest), "utf-8")
    longer = make_change("old.tif", "new.tif", years="2019,2023")
    assert "forest only in the mask of 2019" in str(longer) and "no longer" not in str(longer)
    assert "Forest that appeared after 2020 is not counted. To" in for_reader(longer.notes[0])
    assert "does not measure the deforestation" in longer.notes[1]
    assert (
        "was cleared before 2019" in make_change("old.tif", "old.tif", years="2015,2019").notes[0]
    )
    assert "not counted" not in str(make_change("old.tif", "new.tif", years="2019,2020"))

    with pytest.raises(AgbError, match="--match-years"):
        make_change(study.map, after, model=study.model, design="random")
    with pytest.raises(AgbError, match="is a map raster"):
        make_change(study.map, study.map, out=after)
    with pytest.raises(AgbError, match="has a forest mask"):
        make_change(study.map, study.map_of(study.model, "all.tif", mask="none", mask_values=None))


def test_a_model_for_each_date(study, here):
    old = study.land.survey(150).assign(survey_year=2018)
    new = old.assign(agb_mg_ha=old["agb_mg_ha"] + 10, survey_year=2023)
    models = [study.train(old), study.train(new)]
    maps = [study.map_of(model, f"{n}.tif") for n, model in enumerate(models)]
    found = make_change(*maps, model=models, design="random")
    assert found.per_year.mean == pytest.approx(2, abs=0.02) and found.visits.remeasured > 140
    assert any("different models" in note for note in found.notes)
    with pytest.raises(AgbError, match="seem to have trained it"):
        make_change(*maps, plots=[old, new], design="random")


def test_other_grids_and_units(two, here):
    finer = (two.mapped[1] / 10).repeat(2, 0).repeat(2, 1)[::-1]
    south_up = rasterio.Affine(12.5, 0, rasters.CORNER[0], 0, 12.5, rasters.CORNER[1] - 2000)
    after = two.write("finer.tif", finer, "kg/m2", transform=south_up)
    found = make_change(two.maps[0], after, out="change.tif")
    assert found.total == pytest.approx(make_change(*two.maps).total, rel=1e-4)
    part = two.write("part.tif", two.mapped[1][:40, 10:], transform=rasters.north_up(west=560_250))
    expected = np.nansum(((two.mapped[1] - two.mapped[0]) * two.areas)[:40, 10:])
    assert make_change(two.maps[0], part).total == pytest.approx(expected, rel=1e-4)


def test_what_is_refused(two, here):
    plots, before = remeasured(two)[1], two.maps[0]
    far = two.write("far.tif", two.mapped[1], transform=rasters.north_up(west=700_000))
    for after, how, message in [
        (two.write("volume.tif", two.mapped[1], "m3/ha"), {}, "different quantities"),
        (two.write("carbon.tif", two.mapped[1], "Mg C/ha"), {}, "different quantities"),
        (two.write("bare.tif", two.mapped[1], ""), {}, "--map-unit"),
        (far, {}, "do not overlap"),
        (before, {"years": "2023,2018"}, "earlier first"),
        (before, {"design": "random"}, "needs plots"),
        (before, {"plots": plots[:150]}, "not of both dates"),
        (before, {"plots": [plots[150:], plots[:150]]}, "earlier first"),
        (before, {"out": before}, "is an input"),
    ]:
        with pytest.raises(AgbError, match=message):
            make_change(before, after, **how)


def test_an_interrupted_run_still_sums_every_tile(two, here, monkeypatch):
    monkeypatch.setattr("gee_agb.totals.change.maps.TILE", (32, 32))
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(RasterWriter, "finish", lambda *_: 1 / 0)
        make_change(*two.maps, out="change.tif")
    assert make_change(*two.maps, out="change.tif").total == make_change(*two.maps).total


def test_the_report_and_the_table(two, here, cli, pictures):
    remeasured(two)[1].to_csv("plots.csv", index=False)
    write_zones("zones.gpkg", [box(0, 0, 80, 30), box(0, 30, 80, 80)], name=["<West>", "East"])
    files = "--table", "zones.csv", "--report", "change.html"
    how = "--plots", "plots.csv", "--design", "random", "--zones", "zones.gpkg"
    assert "In each year" in cli("change", *two.maps, *how, *files).out
    page = (here / "change.html").read_text("utf-8")
    assert "Change in aboveground biomass near 27.6" in page and ", 2018 to 2023</h1>" in page
    assert "&lt;West&gt;" in page and not codes_in(here / "change.html")
    assert pd.read_csv("zones.csv")["co2e_mg_per_year"].count() == 3
    assert (here / "change.png").stat().st_size > 10_000


def test_bartlett_from_its_plots_alone(data, here, cli):
    """The answer is that of R's package survey. The flat map adds nothing to the plots."""
    plots = data / "bartlett_change" / "plots.csv"
    x, y = pd.read_csv(plots)[["XUTM", "YUTM"]].to_numpy().T
    flat = np.full((int(np.ptp(y) / 100) + 2, int(np.ptp(x) / 100) + 2), 200, "float32")
    rasters.write("flat.tif", flat, rasters.north_up(100, x.min() - 50, y.max() + 50), "EPSG:5070")
    place = "--x", "XUTM", "--y", "YUTM", "--crs", "EPSG:5070", "--years", "1991,2002"
    how = "--plots", plots, "--target", "ALLBIO91_KGH,ALLBIO02_KGH", "--design", "random"
    found = cli("change", "flat.tif", "flat.tif", *place, *how, "--json").json
    for one in (found, found["inference"]["plots_only"]):
        ours = one["mean"], one["standard_error"] / one["area_ha"]
        assert ours == pytest.approx((23.734, 1.952), abs=1e-3)
    assert found["plots"] == 437 and found["per_year"]["mean"] == pytest.approx(23.734 / 11, 1e-4)
