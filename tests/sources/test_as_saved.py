"""Rasters as other programs leave them: tags as text, collars, blended fill values."""

import numpy as np
import pytest
import rasterio

import gee_agb
from gee_agb import AgbError
from tests import rasters
from tests.sources.landscape import (
    AT,
    COLS,
    NDVI,
    NOISE,
    PIXEL_HA,
    PLOTS,
    REFLECTANCE,
    S2_NAMES,
    stored,
    tagged,
)

pytestmark = pytest.mark.usefixtures("here")
AGB = np.round(40 + 200 * NOISE[0]).astype("float32")
WEST = COLS < 24
EAST_OF = rasters.north_up() * rasterio.Affine.translation(24, 0)


def total(values, **options):
    return gee_agb.make_totals(rasters.write("map.tif", values), **options).total


def is_sum_of(found, values):
    assert found == pytest.approx(values.sum() * PIXEL_HA, rel=1e-3)


@pytest.mark.parametrize("band", [0, 1])
@pytest.mark.parametrize(
    ("values", "tags"),
    [
        ((AGB * 10).astype("int16"), {"scale_factor": "0.1"}),
        (AGB, {"scale_factor": "0.1"}),  # unpacked already
        (AGB / 10, {"units": "kg m-2"}),
        (np.hstack([AGB, 0 * AGB + 200.5]), {"_FillValue": "200.5"}),
    ],
)
def test_tags_kept_from_netcdf_are_obeyed(values, tags, band):
    with rasterio.open(rasters.write("map.tif", values), "r+") as file:
        file.update_tags(band, **tags)
    is_sum_of(gee_agb.make_totals("map.tif").total, AGB)


def test_a_unit_in_unknown_words_can_be_given():
    path = tagged(rasters.write("map.tif", AGB), unit="dry tonnes, by the hectare")
    is_sum_of(gee_agb.make_totals(path, map_unit="t/ha").total, AGB)


def test_a_collar_of_zeros_does_not_hide_the_next_tile():
    rasters.write("agb_a.tif", np.where(WEST, AGB, 0)[:, :30])
    rasters.write("agb_b.tif", AGB[:, 24:], EAST_OF)
    is_sum_of(gee_agb.make_totals("agb_*.tif").total, AGB)
    rasters.write("mask_a.tif", WEST[:, :30].astype("uint8"), nodata=0)
    rasters.write("mask_b.tif", WEST[:, :24].astype("uint8"), EAST_OF, nodata=0)
    is_sum_of(total(AGB, mask="mask_*.tif"), AGB)


@pytest.mark.parametrize("fill", [32766, 1e20])
def test_a_few_impossible_pixels_are_asked_about(fill):
    values = AGB.copy()
    values[0, :2] = fill
    with pytest.raises(AgbError, match="unlike all") as raised:
        total(values)
    answer = str(raised.value).split("map_nodata=")[1].split()[0].strip('"')
    is_sum_of(total(values, map_nodata=answer), AGB.ravel()[2:])


@pytest.mark.parametrize("fill", [-9999, 65535])
def test_fill_values_blended_by_resampling_are_not_summed(fill):
    values = np.where(COLS == 0, fill * NOISE[1], AGB).astype("float32")
    with pytest.raises(AgbError, match="resampled"):
        total(values)
    is_sum_of(total(values, map_nodata="none"), values)


def test_masks_of_tree_cover_and_of_several_bands():
    cover = rasters.write("cover.tif", (100 * NOISE[1]).astype("uint8"))
    is_sum_of(total(AGB, mask=cover, mask_values="30-100"), AGB[NOISE[1] >= 0.3])
    with pytest.raises(AgbError, match="Check --mask and --mask-values"):
        total(AGB, mask=cover, mask_values="200")
    years = rasters.write("years.tif", {"a": WEST.astype("uint8"), "b": (~WEST).astype("uint8")})
    with pytest.raises(AgbError, match="2 bands"):
        total(AGB, mask=years)
    is_sum_of(total(AGB, mask=years, mask_values="1"), AGB[WEST])


def ndvi_is_right(**source):
    found = gee_agb.sample(PLOTS, features="ndvi", **source).frame["ndvi"]
    np.testing.assert_allclose(found, NDVI[AT].ravel(), rtol=2e-3)


@pytest.mark.parametrize("names", [S2_NAMES, None])
def test_esas_offset_in_only_one_tile(names):
    old, new = stored(names=names), stored(offset=-0.1, names=names)
    rasters.write("s2_a.tif", {name: band[:, :24] for name, band in old.items()})
    rasters.write("s2_b.tif", {name: band[:, 24:] for name, band in new.items()}, EAST_OF)
    with pytest.raises(AgbError, match=r"s2_b\.tif.*--reflectance-offset -0\.1"):
        ndvi_is_right(raster="s2_*.tif")
    ndvi_is_right(raster="s2_*.tif", reflectance_offset=-0.1)


def test_band_names_as_gdal_writes_them_for_sentinel_2():
    names = {name: f"{number}, central wavelength 0 nm" for name, number in S2_NAMES.items()}
    ndvi_is_right(raster=rasters.write("s2.tif", stored(names=names)))


def test_percentages_get_their_own_advice():
    path = rasters.write("s2.tif", stored(0.01, dtype="float32", names=S2_NAMES))
    with pytest.raises(AgbError, match=r"--reflectance-scale 0\.01 "):
        gee_agb.sample(PLOTS, features="evi", raster=path)


def test_scenes_dated_by_the_day_of_the_year():
    for name, band in (("red", "SR_B4"), ("nir", "SR_B5")):
        values = ((REFLECTANCE[name] + 0.2) / 2.75e-5).round().astype("uint16")
        rasters.write(f"scenes/L08.002_{band}_doy2021152_aid0001.tif", values)
    day = {"start": "2021-06-01", "end": "2021-06-01"}
    ndvi_is_right(scenes="scenes", sensor="landsat8", cloud_mask="none", **day)


def test_a_bands_name_says_its_unit_and_quantity():
    is_sum_of(total({"AGB (kg/m2)": AGB / 10}), AGB)
    path = tagged(rasters.write("carbon.tif", {"aboveground_carbon": AGB}), unit="Mg/ha")
    assert gee_agb.make_totals(path).unit == "Mg C/ha"


def test_the_codes_of_a_mask_are_not_scaled():
    mask = tagged(rasters.write("mask.tif", WEST.astype("uint8")), scale=1e-4)
    is_sum_of(total(AGB, mask=mask), AGB[WEST])


def test_a_raster_saved_again_with_another_scale_is_read_anew():
    table = gee_agb.sample(PLOTS, raster=rasters.write("h.tif", np.float32(30 * NDVI)))
    model = gee_agb.train(table, model="linear", folds=2)
    before = gee_agb.make_totals(gee_agb.make_map(model, out="before.tif")).total
    tagged(rasters.write("h.tif", np.float32(30 * NDVI / 0.98)), scale=0.98)
    with pytest.raises(AgbError, match="another scale"):
        gee_agb.make_map(model, out="after.tif")
    after = gee_agb.make_totals(gee_agb.make_map(model, raster="h.tif", out="after.tif")).total
    assert after == pytest.approx(before, rel=1e-4)


def test_a_scale_in_a_sidecar_is_noticed_and_statistics_are_not(here):
    table = gee_agb.sample(PLOTS, raster=rasters.write("h.tif", np.float32(30 * NDVI)))
    model, sidecar = gee_agb.train(table, model="linear", folds=2), here / "h.tif.aux.xml"
    band = '<PAMDataset><PAMRasterBand band="1">{}</PAMRasterBand></PAMDataset>'
    sidecar.write_text(band.format('<Metadata><MDI key="STATISTICS_MEAN">9</MDI></Metadata>'))
    assert gee_agb.make_map(model, out="map.tif").manifest.stack.rasters == table.stack.rasters
    sidecar.write_text(band.format("<Scale>0.98</Scale>"))
    with pytest.raises(AgbError, match="another scale"):
        gee_agb.make_map(model, out="map.tif")


def test_a_tile_of_uncertainty_is_not_summed_with_the_map():
    rasters.write("N1_AGB.tif", AGB[:, :24])
    rasters.write("N2_AGB_SD.tif", AGB[:, 24:] / 3, EAST_OF)
    with pytest.raises(AgbError, match="layer of uncertainty"):
        gee_agb.make_totals("N*.tif")
    is_sum_of(gee_agb.make_totals("N*_AGB.tif").total, AGB[WEST])


def test_a_percentage_typed_as_a_fraction_is_asked_about():
    path = rasters.write("map.tif", AGB)
    for key, extra in (("equation_error", {}), ("growth", {"design": "random"})):
        with pytest.raises(AgbError, match="If you mean 5%, give 5"):
            gee_agb.make_totals(path, plots=PLOTS, **{key: 0.05}, **extra)
