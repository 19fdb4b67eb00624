"""The frame of a map, and the maps of uncertainty and extrapolation."""

import numpy as np
import pyproj
import pytest
from matplotlib.figure import Figure

from gee_agb.geo.grid import Grid
from gee_agb.report.map_frame import draw_frame, size_km
from gee_agb.report.maps import extrapolation_map
from gee_agb.report.reliability import interval_width
from gee_agb.steps.totals import make_totals
from tests import rasters


def framed(crs, west, north, across, down=None, width=100, height=80):
    size = {"pixel_width": across, "pixel_height": down or across, "width": width, "height": height}
    grid, axes = Grid(crs=crs, west=west, north=north, **size), Figure().subplots()
    draw_frame(axes, grid)
    return grid, axes


def degrees(label):
    return float(label.get_text().rstrip("°EWNS")) * (-1 if label.get_text()[-1] in "WS" else 1)


@pytest.mark.parametrize(
    "where",
    [
        ("EPSG:5070", 1_947_000, 2_599_000, 30),  # whose north is 15° from the top
        ("EPSG:32760", 780_000, 8_200_000, 1000),  # across the antimeridian
        ("EPSG:4326", -60.5, -3.5, 0.01, -0.01),  # south up
    ],
)
def test_the_coordinates_and_the_north_arrow_agree_with_proj(where):
    grid, axes = framed(*where)
    (west, south, east, north), (width, height) = grid.bounds(), size_km(grid)
    to_degrees = pyproj.Transformer.from_crs(grid.crs, 4326, always_xy=True).transform

    def lonlat(x, y):
        return to_degrees(west + x / width * (east - west), south + y / height * (north - south))

    left, bottom = axes.get_xlim()[0], axes.get_ylim()[0]
    assert len(axes.get_xticks()) >= 2 <= len(axes.get_yticks())
    for x, label in zip(axes.get_xticks(), axes.get_xticklabels(), strict=True):
        assert (lonlat(x, bottom)[0] - degrees(label) + 1) % 360 == pytest.approx(1, abs=1e-4)
    for y, label in zip(axes.get_yticks(), axes.get_yticklabels(), strict=True):
        assert lonlat(left, y)[1] == pytest.approx(degrees(label), abs=1e-4)
    tip, _, notch = axes.patches[0].get_xy()[:3]
    middle = np.array([width, height]) / 2
    bearing = pyproj.Geod(ellps="WGS84").inv(*lonlat(*middle), *lonlat(*middle + tip - notch))[0]
    assert bearing == pytest.approx(0, abs=0.5)


def test_a_map_that_reaches_off_the_earth_has_a_frame():
    _, axes = framed("ESRI:54009", -18e6, 9e6, 360_000, height=50)
    assert "km" in axes.texts[0].get_text()


def test_the_uncertainty_is_that_of_the_maps_own_bands(study):
    bands = rasters.read(study.map)
    for model in (study.model, None):
        width = interval_width(model, make_totals(study.map, model=model, bootstrap=0))
        np.testing.assert_allclose(width, bands["upper"] - bands["lower"], rtol=1e-4)


def test_the_dots_of_extrapolation_lie_where_the_maps_own_band_says(study, here):
    path = study.map_of(study.model, "map.tif", bands="prediction,status,applicability")
    totals = make_totals(path, model=study.model, bootstrap=0)
    is_outside, (width, height) = rasters.read(path)["applicability"] > 1, size_km(totals.grid)
    for dots, expected in zip(
        extrapolation_map(totals, None).axes[0].collections[1:3], (False, True), strict=True
    ):
        cols, rows = (dots.get_offsets().data / (width, height) * len(is_outside)).astype(int).T
        assert len(rows) and (is_outside[::-1][rows, cols] == expected).all()
