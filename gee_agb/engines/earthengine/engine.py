"""Compute layers on Earth Engine and fetch their pixels."""

import io
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import ee
import numpy as np

from gee_agb.engines.earthengine.faults import TooBig
from gee_agb.engines.earthengine.graph import (
    COMBINED_BANDS,
    TERMS_AT_ONCE,
    Classified,
    Classifiers,
    input_names,
    lower,
    projection,
    with_nodata,
)
from gee_agb.engines.earthengine.session import Session
from gee_agb.errors import ServiceError
from gee_agb.features import layers as p
from gee_agb.features.layers import Layer
from gee_agb.features.stack import Stack
from gee_agb.geo.bands import NODATA
from gee_agb.geo.grid import Indices, Pixels, Window, join_halves

LARGEST_TILE = 1024
REPLY_BYTES = 24 << 20  # half the service's limit, so that a lost reply is a small loss
# Each request opens its scenes anew, so tiles go below the server's own only at that limit.
MOST_REPLY_BYTES = 47 << 20
BYTES_A_VALUE = 5  # the service counts a byte of mask for each float
# No image in a graph may pass 80 MiB for the pixels computed at once. The rest is for their halo.
IMAGE_BYTES = 64 << 20
GLCM_BANDS = 18

SERVER_TILE = 256  # the side of the tiles in which the service exports and samples
TILE_SCALES = (16, 8, 4, 2, 1)

BATCH_PIXELS, BATCH_VALUES = 1000, 100_000
BATCH_PLACES = 100  # server tiles; each means opening every scene over it
BATCH_CELL = 2048  # pixels of one batch are near each other, and so need few scenes

SMALLEST_TILE = 16 * 16
CELL_M = 32_000  # tiles this near each other need nearly the same scenes
# A failed request is paid for too, so a size that fails so much more than it succeeds is given up.
FAILURES_OF_A_SIZE = 3


def widest_image(layers: Iterable[p.Layer]) -> int:
    """The most bands that any one image of these layers' graph has."""
    layers = list(layers)
    steps = p.walk(layers)
    statistics = Counter((s.series, s.statistic) for s in steps if isinstance(s, p.OverScenes))
    has_both = {kind for _, kind in statistics} >= {"median", "count"}  # which may share one image
    combined = 2 * min(max(statistics.values()), COMBINED_BANDS) if has_both else 0
    inputs = [len(s.features) for s in steps if isinstance(s, p.Trees | Classified)]
    terms = [min(len(s.weights), TERMS_AT_ONCE) for s in steps if isinstance(s, p.Terms)]
    textures = [GLCM_BANDS for s in steps if isinstance(s, p.Glcm)]
    medoids = [2 * len(s.bands) for s in steps if isinstance(s, p.Medoid)]
    return max([len(layers), *medoids, *statistics.values(), combined, *inputs, *terms, *textures])


def tile_shape(bands: int, widest: int = 1) -> tuple[int, int]:
    """For downloading so many bands."""
    side = _side(LARGEST_TILE, bands * BYTES_A_VALUE, REPLY_BYTES)
    side = max(side, _side(SERVER_TILE, bands * BYTES_A_VALUE, MOST_REPLY_BYTES))
    side = _side(side, widest * 8, IMAGE_BYTES)
    return side, side


def server_tile(widest: int) -> int:
    """The side of the largest tile that the service can compute."""
    return _side(SERVER_TILE, widest * 8, IMAGE_BYTES)


def tile_scale(rows: Indices, cols: Indices, widest: int) -> int:
    """What to divide the service's tile by when sampling these pixels.

    It computes the whole tile around a pixel, so scattered pixels want the smallest. Crowded ones
    do not, since each tile opens its scenes anew.
    """

    def tiles(scale: int) -> int:
        return len(np.unique(_tile_numbers(rows, cols, SERVER_TILE // scale)))

    cheapest = next(scale for scale in TILE_SCALES if tiles(scale) <= 2 * tiles(1))
    return min(max(cheapest, SERVER_TILE // server_tile(widest)), TILE_SCALES[0])


def batches(rows: Indices, cols: Indices, bands: int) -> list[Indices]:
    """Groups of pixels, each few enough to be sampled well within the service's five minutes."""
    tiles = _tile_numbers(rows, cols, SERVER_TILE)
    order = np.lexsort((cols, rows, tiles, _tile_numbers(rows, cols, BATCH_CELL)))
    firsts = np.flatnonzero(np.diff(tiles[order], prepend=-1))
    size = min(BATCH_PIXELS, BATCH_VALUES // bands)
    return [
        near[start : start + size]
        for near in np.split(order, firsts[BATCH_PLACES::BATCH_PLACES])
        for start in range(0, len(near), size)
    ]


def _side(largest: int, bytes_a_pixel: int, most_bytes: int) -> int:
    side = largest
    while side * side * bytes_a_pixel > most_bytes:
        side //= 2
    return side


def _tile_numbers(rows: Indices, cols: Indices, side: int) -> Indices:
    return (rows.astype(np.int64) // side << 32) + cols // side


class EarthEngine:
    def __init__(
        self,
        session: Session,
        stack: Stack,
        layers: Sequence[Layer],
        threads: int | None = None,
        classifiers: Classifiers | None = None,
    ) -> None:
        self.stack, self.layer_count = stack, len(layers)
        self.threads = threads or session.threads
        self._widest = widest_image(layers)
        self.tile_shape = tile_shape(len(layers), self._widest)
        self._cell_side = min(LARGEST_TILE, int(CELL_M / stack.grid.ground_size_m()[1]) + 1)
        self._failures = Counter[int]()  # by the size of a tile
        self._batch_failures = Counter[int]()  # by the power of two that a batch's size is under
        self._planned: dict[Window, dict[str, Any]] = {}  # a dry run's request for each cell
        self._session, self._classifiers = session, classifiers
        self._layers = dict(zip(input_names(len(layers)), layers, strict=True))

    def tiles(self) -> list[Window]:
        return list(self.stack.grid.window.tiles(*self.tile_shape))

    def read(self, window: Window) -> Pixels:
        if self._failures[window.size] < FAILURES_OF_A_SIZE:
            try:
                pixels = self._read_whole(window)
            except TooBig:
                if window.size <= SMALLEST_TILE:
                    raise
                self._failures[window.size] += 1
            else:
                self._failures[window.size] -= 1
                return pixels
        return join_halves(window, *map(self.read, window.halves()))

    def _read_whole(self, window: Window) -> Pixels:
        grid = self.stack.grid.part(window)
        affine = ("scaleX", "shearX", "translateX", "shearY", "scaleY", "translateY")
        pixels = {
            "crsCode" if grid.crs.startswith("EPSG:") else "crsWkt": grid.crs,
            "dimensions": {"width": grid.width, "height": grid.height},
            "affineTransform": dict(zip(affine, grid.transform, strict=True)),
        }
        cell = self._cell(window)
        if noted := self._planned.get(cell):  # the client takes far longer to write it again
            self._session.requests.append(noted | {"body": noted["body"] | {"grid": pixels}})
        else:
            request = {"expression": self._image(cell), "fileFormat": "NPY", "grid": pixels}
            request["bandIds"] = list(self._layers)
            send, can_halve = partial(ee.data.computePixels, request), window.size > SMALLEST_TILE
            if (reply := self._session.call(send, can_halve=can_halve)) is not None:
                table = np.load(io.BytesIO(reply), max_header_size=1 << 20)
                return _masked([table[name] for name in self._layers])
            self._planned[cell] = self._session.requests[-1]
        return np.broadcast_to(np.float32("nan"), (len(self._layers), *window.shape))

    def _cell(self, window: Window) -> Window:
        """The pixels that share one graph with this window. With no scenes to choose, all do."""
        whole, side = self.stack.grid.window, self._cell_side
        square = Window(window.row // side * side, window.col // side * side, side, side)
        cell = whole if self.stack.provisional else whole.overlap(square)
        return cell if cell and cell.overlap(window) == window else window

    def batches(self, rows: Indices, cols: Indices) -> list[Indices]:
        return batches(rows, cols, len(self._layers))

    def read_pixels(self, rows: Indices, cols: Indices) -> Pixels:
        size = len(rows).bit_length()
        if self._batch_failures[size] < FAILURES_OF_A_SIZE:
            try:
                pixels = self._sample(rows, cols)
            except TooBig:
                if len(rows) == 1:
                    raise
                self._batch_failures[size] += 1
            else:
                self._batch_failures[size] -= 1
                return pixels
        halves = np.array_split(np.arange(len(rows)), 2)
        return np.hstack([self.read_pixels(rows[half], cols[half]) for half in halves])

    def _sample(self, rows: Indices, cols: Indices) -> Pixels:
        grid = self.stack.grid
        x, y = grid.xy(rows + 0.5, cols + 0.5)

        def point(item: ee.List) -> ee.Feature:
            place = ee.Geometry.Point(ee.List(item).slice(1), ee.Projection(grid.crs))
            return ee.Feature(place, {"point": ee.List(item).get(0)})

        # A list of numbers is a tenth the size of a list of features.
        items = ee.List([[n, *xy] for n, xy in enumerate(zip(x.tolist(), y.tolist(), strict=True))])
        # With no scale given, the documents say that the image's own is used: a composite's is 1°.
        image = self._image(Window.around(rows, cols)).setDefaultProjection(projection(grid))
        table = image.sampleRegions(
            ee.FeatureCollection(items.map(point)),
            ["point"],
            projection=projection(grid),
            tileScale=tile_scale(rows, cols, self._widest),
        )
        found = self._session.rows(table, can_halve=len(rows) > 1)
        if found is None:
            return np.full((len(self._layers), len(rows)), np.nan, dtype=np.float32)
        by_point = {row["properties"]["point"]: row["properties"] for row in found}
        if len(by_point) != len(rows) or len(found) != len(rows):
            raise ServiceError(
                f"Earth Engine gave {len(found)} rows for {len(rows)} pixels. "
                "Run `gee-agb doctor --live`, and report what it prints."
            )
        return _masked([[by_point[n][name] for n in range(len(rows))] for name in self._layers])

    def _image(self, window: Window) -> ee.Image:
        return with_nodata(lower(self.stack, self._layers, window, self._classifiers))


def _masked(layers: Sequence[object]) -> Pixels:
    values = np.array(layers, dtype=np.float32)
    values[(values == NODATA) | np.isinf(values)] = np.nan
    return values
