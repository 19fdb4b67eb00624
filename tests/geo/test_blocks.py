"""The short cuts to a file's numbers, held to what GDAL reads."""

from collections import Counter
from pathlib import Path

import numpy as np
import pytest
import rasterio
from hypothesis import given, settings
from hypothesis import strategies as st

import gee_agb
from gee_agb.errors import SourceError
from gee_agb.geo import blocks
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Window
from gee_agb.geo.rasters import OpenRaster
from tests import rasters

pytestmark = pytest.mark.usefixtures("here")

DEFLATE = {"tiled": True, "blockxsize": 128, "blockysize": 144, "compress": "deflate"}
JPEG_2000 = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}
WHOLE = Window(0, 0, 300, 270)


def numbers(dtype="uint16", count=1, bits=None, shape=WHOLE.shape):
    low, high = (0, 2**bits - 1) if bits else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    values = np.random.default_rng(0).integers(low, high, (count, *shape), dtype, endpoint=True)
    return {f"b{n}": band for n, band in enumerate(values)}


def opened(path, overview=0):
    return OpenRaster(BandFile(path=str(path), overview=overview), inflated=blocks.Inflated())


@st.composite
def windows(draw):
    row, col = (draw(st.integers(0, length - 1)) for length in WHOLE.shape)
    sizes = (draw(st.integers(1, left)) for left in (WHOLE.height - row, WHOLE.width - col))
    return Window(row, col, *sizes)


@pytest.mark.parametrize(
    ("dtype", "count", "layout"),
    [
        ("uint8", 3, {"predictor": 2}),
        ("uint16", 5, {}),
        ("int16", 2, {"predictor": 2}),
        ("uint16", 3, {"predictor": 2, "interleave": "band", "bigtiff": "yes"}),
        *(("uint16", 1, {"nbits": bits}) for bits in (9, 12, 15)),
    ],
)
def test_inflated_numbers_are_gdals(dtype, count, layout):
    rasters.write("a.tif", numbers(dtype, count, layout.get("nbits")), **DEFLATE, **layout)
    file = opened("a.tif")

    @settings(max_examples=15)
    @given(windows(), st.integers(1, count))
    def check(window, index):
        theirs = file.dataset.read(index, window=window.ranges)
        np.testing.assert_array_equal(file._deflated.read(index, window), theirs, strict=True)

    check()


@pytest.mark.parametrize(
    "layout",
    [
        {"endianness": "big", "predictor": 2},
        {"compress": "lzw"},
        {"tiled": False},
        {"sparse_ok": True},
        {"nbits": 12},
    ],
)
def test_other_layouts_are_left_to_gdal(layout):
    bands = numbers(count=2, bits=12)
    for band in bands.values():
        band[:144, :128] = 0
    rasters.write("a.tif", bands, **DEFLATE | layout)
    found = opened("a.tif").read(BandFile(path="a.tif", index=2), WHOLE)
    np.testing.assert_array_equal(found, bands["b1"])


def test_a_changed_byte_is_never_read_as_a_number():
    content = bytearray(Path(rasters.write("a.tif", numbers(), **DEFLATE)).read_bytes())
    content[len(content) // 2] ^= 1  # noise is stored as it is, so only the checksum can tell
    Path("a.tif").write_bytes(content)
    with pytest.raises(SourceError, match="damaged"):
        opened("a.tif").read(BandFile(path="a.tif"), WHOLE)


def test_an_overview_at_a_url_may_have_its_own_predictor(open_web):
    rasters.write("a.tif", numbers(), **DEFLATE, predictor=2)
    with rasterio.Env(PREDICTOR_OVERVIEW=1), rasterio.open("a.tif", "r+") as file:
        file.build_overviews([2])
    url = open_web.serve(Path("a.tif").resolve())
    for level, how in enumerate([{}, {"overview_level": 0}]):
        with rasterio.open("a.tif", **how) as file:
            ours = opened(url, level)._deflated.read(1, Window(0, 0, *file.shape))
            np.testing.assert_array_equal(ours, file.read(1))


class Counting:
    def __init__(self, dataset):
        self.dataset, self.reads = dataset, Counter()

    def __getattr__(self, name):
        return getattr(self.dataset, name)

    def read(self, index, window):
        self.reads[window] += 1
        return self.dataset.read(index, window=window)


@pytest.mark.parametrize("room", [10**6, 3 * 128 * 128, 100])
def test_jpeg_2000_is_unpacked_once_while_there_is_room(monkeypatch, room):
    monkeypatch.setattr(blocks, "MOST_KEPT", room)
    values = numbers(bits=14)["b0"]
    rasters.write("a.jp2", values, **JPEG_2000, blockxsize=128, blockysize=128)
    kept, file = blocks.KeptBlocks(), Counting(rasterio.open("a.jp2"))
    for window in WHOLE.tiles(100, 70):
        np.testing.assert_array_equal(kept.read(file, 1, window), values[window.within(WHOLE)])
    assert (max(file.reads.values()) == 1) == (room == 10**6)


@pytest.mark.parametrize(("features", "most"), [("red,nir_p90", 1), ("red_mean_3,nir", 4)])
def test_tiles_follow_the_blocks_of_scenes(monkeypatch, features, most):
    monkeypatch.setattr("gee_agb.engines.local.engine.TILE_SIDE", 128)
    monkeypatch.setattr("gee_agb.engines.local.engine.LARGE_BLOCK", 128)
    monkeypatch.setattr("gee_agb.engines.local.compositor.TILE_BYTES", 4 * 3 * 132**2)
    random = np.random.default_rng(0)
    for day in (1, 2, 3):
        for band, low, high in (("B04", 200, 600), ("B08", 2000, 3000), ("SCL", 3, 8)):
            values = random.integers(low, high, (500, 500), "uint16")
            rasters.write(f"s/L2A_2020060{day}_{band}.tif", values, **DEFLATE | {"blockysize": 128})
    inset = rasters.north_up(25, rasters.CORNER[0] + 25 * 40, rasters.CORNER[1] - 25 * 70)
    rasters.write("grid.tif", np.ones((400, 400), "uint8"), inset)
    job = {"scenes": "s", "grid_like": "grid.tif", "features": features, "picture": False}

    inflations, block = Counter(), blocks.DeflatedTiff._block

    def counted(self, file, number):
        is_held = self._inflated.file is self and number in self._inflated.blocks
        inflations[file.name, number] += not is_held and "SCL" not in file.name
        return block(self, file, number)

    monkeypatch.setattr(blocks.DeflatedTiff, "_block", counted)
    ours = rasters.read(gee_agb.make_features(out="ours.tif", **job))
    assert max(inflations.values()) == most

    monkeypatch.setattr(blocks, "SMALLEST_INFLATED", 10**9)
    rasters.same(ours, rasters.read(gee_agb.make_features(out="gdal.tif", tile_size=90, **job)))
