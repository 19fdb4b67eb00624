"""Compute layers from local files, a tile or a batch of scattered pixels at a time."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol

import numpy as np

from gee_agb.features import layers as p
from gee_agb.features.layers import Array, Program, evaluate, pixelwise
from gee_agb.features.stack import Scene, Stack
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Indices, Pixels, Window, join_halves
from gee_agb.geo.rasters import Floats
from gee_agb.geo.resample import GridReader

CELL = 256  # scattered pixels within one cell of this side are read together

Compute = Callable[[p.Layer, list[Array]], Array]

TILE_SIDE = 1024
TILE_BYTES = 256 << 20  # of results, and again of scenes waiting for their median
BATCH_CELLS, BATCH_PIXELS = 32, 2048


class View(Protocol):
    extent: Window  # holds every pixel of the view
    shape: tuple[int, int]

    def gather(self, read: Callable[[Window], Array]) -> Array:
        """Fill the view from a function that reads windows of the grid."""

    def positions(self) -> tuple[Array, Array]:
        """The grid row and column of each pixel, as arrays that broadcast to `shape`."""

    def wanted(self, values: Array) -> Array:
        """Drop the halo."""


class TileView:
    """A window and its halo."""

    def __init__(self, window: Window, halo: int) -> None:
        self._window = window
        self.extent = window.padded(halo)
        self.shape = self.extent.shape

    def gather(self, read: Callable[[Window], Array]) -> Array:
        return read(self.extent)

    def positions(self) -> tuple[Array, Array]:
        row, col, height, width = self.extent
        return row + np.arange(height)[:, None], col + np.arange(width)[None, :]

    def wanted(self, values: Array) -> Array:
        return values[self._window.within(self.extent)]


class PatchView:
    """A small square around each of some scattered pixels, the squares side by side.

    A window centred on a square's middle never leaves the square, so textures at a thousand
    plots cost a thousand squares and not the scene between them.
    """

    def __init__(self, rows: Indices, cols: Indices, halo: int) -> None:
        self._halo, side = halo, 2 * halo + 1
        self.extent = Window.around(rows, cols).padded(halo)
        self.shape = side, len(rows) * side
        offsets = np.arange(-halo, halo + 1)
        self._rows = rows[None, :, None] + offsets[:, None, None]
        self._cols = cols[None, :, None] + offsets[None, None, :]
        self._cells = [
            (members, Window.around(rows[members], cols[members]).padded(halo))
            for members in by_cell(rows, cols)
        ]

    def gather(self, read: Callable[[Window], Array]) -> Array:
        return self.gather_all([read])[0]

    def gather_all(self, reads: Sequence[Callable[[Window], Array]]) -> Array:
        side = self.shape[0]
        patches = np.empty((len(reads), side, self.shape[1] // side, side))
        for members, window in self._cells:
            rows, cols = self._rows[:, members] - window.row, self._cols[:, members] - window.col
            for planes, read in zip(patches, reads, strict=True):
                planes[:, members] = read(window)[rows, cols]
        return patches.reshape(len(reads), *self.shape)

    def positions(self) -> tuple[Array, Array]:
        rows, cols = np.broadcast_arrays(self._rows, self._cols)
        return rows.reshape(self.shape), cols.reshape(self.shape)

    def wanted(self, values: Array) -> Array:
        return values[self._halo, self._halo :: self.shape[0]]


def by_cell(rows: Indices, cols: Indices) -> list[Indices]:
    """The indices of the pixels in each cell, with the cells in reading order."""
    cells = (rows // CELL << 32) + cols // CELL
    order = np.argsort(cells, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)


class Compositor:
    def __init__(
        self, statistics: Sequence[p.OverScenes], read_file: Callable[..., Floats]
    ) -> None:
        self.layers = layers = list(dict.fromkeys(statistic.layer for statistic in statistics))
        self._statistics, self._read_file = statistics, read_file
        # What does not depend on the scene, such as slope, is computed once for them all.
        varying = p.varying_by_scene(layers)
        fixed = [step for step in p.walk(layers, lambda s: s not in varying) if step not in varying]
        self._fixed = Program(fixed, lambda _: False)
        self._tests = {s: _CloudTest(s) for s in p.walk(layers) if isinstance(s, p.Passes)}
        self._each = Program(layers, lambda s: s not in varying or s in self._tests)
        self._kept = threading.local()

    def run(self, scenes: Sequence[Scene], view: View, compute: Compute) -> dict[p.Layer, Array]:
        """`compute` does the steps that need no scene."""
        from gee_agb.kernels.median import masked_median

        fixed = dict(zip(self._fixed.outputs, self._fixed.run(compute), strict=True))
        cube, count = self._cube(len(scenes), view), 0
        plane_of: dict[str, int] = {}  # by pass, since the parts of one pass are one observation
        for scene in scenes:
            if values := self._read(scene, view, fixed, compute):
                number = plane_of.setdefault(scene.part_of or scene.id, count)
                for planes, plane in zip(cube, values, strict=True):
                    if number == count:
                        planes[number] = plane
                    else:
                        np.copyto(planes[number], plane, "same_kind", np.isnan(planes[number]))
                count = len(plane_of)
        results: dict[p.Layer, Array] = {}
        for statistic in self._statistics:
            planes = cube[self.layers.index(statistic.layer), :count]
            if statistic.statistic == "median":
                results[statistic] = masked_median(planes)
            else:
                results[statistic] = np.full(view.shape, count, dtype=np.float32)
                for plane in planes:
                    results[statistic] -= np.isnan(plane)
        return results

    def _cube(self, scenes: int, view: View) -> Array:
        """Each thread reuses its memory: touching fresh pages costs as much as the median."""
        shape = len(self.layers), scenes, *view.shape
        size = int(np.prod(shape))
        if len(getattr(self._kept, "memory", ())) <= size:
            self._kept.memory = np.empty(size + 1, dtype=np.float32)
        return self._kept.memory[:size].reshape(shape)

    def _read(
        self, scene: Scene, view: View, fixed: dict[p.Layer, Array], compute: Compute
    ) -> list[Array] | None:
        """None if the scene fails a cloud test everywhere, in which case its bands are not read."""
        known = dict(fixed)
        for layer, test in self._tests.items():
            read = partial(
                self._read_file, scene.files[test.band.name], resampling="mean", before=test
            )
            # A pixel is clear only if all that it covers is, or its mean would take in cloud.
            known[layer] = view.gather(read) == 1
            if not known[layer].any():
                return None
        factors: dict[p.Layer, Array] = {}

        def in_scene(layer: p.Layer, inputs: list[Array]) -> Array:
            match layer:
                case p.SceneBand():
                    band = scene.files[layer.name]
                    return view.gather(partial(self._read_file, band, resampling=layer.resampling))
                case p.SceneValue():
                    return np.asarray(scene.values[layer.name])
                case p.Masked():  # every band has the same mask, and multiplying does not branch
                    if layer.keep not in factors:
                        factors[layer.keep] = compute(layer, [np.asarray(np.float32(1)), inputs[1]])
                    return inputs[0] * factors[layer.keep]
            return known[layer] if layer in known else compute(layer, inputs)

        return self._each.run(in_scene)


class _CloudTest:
    """A test of one band. For whole numbers, as quality bands hold, it is a table's look-up."""

    def __init__(self, layer: p.Passes) -> None:
        (self.band,) = (step for step in p.walk([layer]) if isinstance(step, p.SceneBand))
        self._test = layer.test
        self._table = self._worked_out(np.arange(2**16, dtype=np.float32))

    def __call__(self, values: Floats) -> Floats:
        known = np.fmax(values, 0)  # which turns NaN into 0
        codes = np.minimum(known, 2**16 - 1).astype(np.uint16)
        if (codes != known).any() or np.fmin.reduce(values, axis=None) < 0:
            return self._worked_out(values)
        return self._table.take(codes) + values * 0

    def _worked_out(self, values: Floats) -> Floats:
        return evaluate([self._test], {self.band: values})[0].astype(np.float32)


class LocalEngine:
    def __init__(self, stack: Stack, layers: Sequence[p.Layer], threads: int = 1) -> None:
        self.stack, self.layer_count, self.threads = stack, len(layers), threads
        self.halo = p.halo(layers)
        self.program = Program(layers, lambda layer: isinstance(layer, p.OverScenes))
        statistics: dict[str, list[p.OverScenes]] = defaultdict(list)
        self.measures: dict[tuple[p.Layer, int], list[str]] = defaultdict(list)
        for step in self.program.steps:
            if isinstance(step, p.OverScenes):
                statistics[step.series].append(step)
            elif isinstance(step, p.Glcm):
                self.measures[step.grey, step.window].append(step.measure)
        self.reader = GridReader(stack.grid)
        self.composites = {
            name: Compositor(of, self.reader.read) for name, of in statistics.items()
        }
        self.tile_shape = self._tile_shape()

    def read(self, window: Window) -> Pixels:
        view = TileView(window, self.halo)
        if self._too_many_scenes(view) and window.size > 32 * 32:
            return join_halves(window, *map(self.read, window.halves()))
        return _Pass(self, view).results()

    def batches(self, rows: Indices, cols: Indices) -> list[Indices]:
        cells = by_cell(rows, cols)
        runs = [
            np.concatenate(cells[i : i + BATCH_CELLS]) for i in range(0, len(cells), BATCH_CELLS)
        ]
        return [run[i : i + BATCH_PIXELS] for run in runs for i in range(0, len(run), BATCH_PIXELS)]

    def read_pixels(self, rows: Indices, cols: Indices) -> Pixels:
        view, window = PatchView(rows, cols, self.halo), Window.around(rows, cols)
        if view.extent.size <= view.shape[0] * view.shape[1]:  # so close that one tile is less
            return self.read(window)[:, rows - window.row, cols - window.col]
        if self._too_many_scenes(view) and len(rows) > 1:
            halves = np.array_split(np.arange(len(rows)), 2)
            return np.hstack([self.read_pixels(rows[half], cols[half]) for half in halves])
        return _Pass(self, view).results()

    def scenes(self, series: str, view: View) -> list[Scene]:
        return self.stack.series[series].touching(self.stack.grid.bounds(view.extent.padded(1)))

    def _too_many_scenes(self, view: View) -> bool:
        planes = (
            len(self.scenes(name, view)) * len(one.layers) for name, one in self.composites.items()
        )
        return 4 * max(planes, default=0) * view.shape[0] * view.shape[1] > TILE_BYTES

    def _tile_shape(self) -> tuple[int, int]:
        side = TILE_SIDE
        while side > 128 and side * side * 8 * len(self.program.outputs) > TILE_BYTES:
            side //= 2
        names = [step.name for step in self.program.steps if isinstance(step, p.Raster)]
        files = [self.stack.rasters[name] for name in names[:1]]
        for name in self.composites:
            files += [
                next(iter(s.files.values())) for s in (self.stack.series[name].scenes or ())[:1]
            ]
        for file in files:
            assert isinstance(file, BandFile)
            dataset = self.reader.files[file.path].dataset
            if dataset.block_shapes[0][1] == dataset.width > side:
                # Stored in rows: square tiles would decode each row once for every tile across.
                return max(
                    side * side // self.stack.grid.width // 16, 2
                ) * 16, self.stack.grid.width
        return side, side


class _Pass:
    """One run of an engine's program over one view."""

    def __init__(self, engine: LocalEngine, view: View) -> None:
        self._engine, self._view = engine, view
        self._ready: dict[Any, Array] = {}  # results that came with another layer's
        self._has_read_rasters = False

    def results(self) -> Pixels:
        layers = self._engine.program.run(self._compute)
        wanted = [self._view.wanted(self._whole(values)) for values in layers]
        return np.array(wanted, dtype=np.float32)

    def _compute(self, layer: p.Layer, inputs: list[Array]) -> Array:
        match layer:
            case p.Raster():
                if layer not in self._ready:
                    self._read_rasters(layer)
                return self._ready.pop(layer)
            case p.Position():
                return self._view.positions()[layer.axis == "x"] + 0.5
            case p.OverScenes():
                if layer not in self._ready:
                    self._composite(layer.series)
                return self._ready.pop(layer)
            case p.FocalMean():
                from gee_agb.kernels.focal import focal_mean

                return focal_mean(self._whole(inputs[0]), layer.window)
            case p.Glcm():
                return self._texture(layer, inputs[0])
            case p.Gradient():
                return _gradient(self._whole(inputs[0]), layer.axis)
        return pixelwise(layer, inputs)

    def _read_rasters(self, first: p.Raster) -> None:
        """Scattered pixels are read place by place, so that each block is unpacked only once."""
        engine, view = self._engine, self._view

        def read(layer: p.Raster, window: Window) -> Array:
            band = engine.stack.rasters[layer.name]
            assert isinstance(band, BandFile)
            return engine.reader.read(band, window, layer.resampling)

        if isinstance(view, PatchView):
            layers = [step for step in engine.program.steps if isinstance(step, p.Raster)]
            if not self._has_read_rasters and first in layers:
                self._has_read_rasters = True
                patches = view.gather_all([partial(read, layer) for layer in layers])
                self._ready |= dict(zip(layers, patches, strict=True))
                return
        self._ready[first] = view.gather(partial(read, first))

    def _whole(self, values: Array) -> Array:
        return np.broadcast_to(values, self._view.shape)

    def _texture(self, layer: p.Glcm, grey: Array) -> Array:
        from gee_agb.kernels.glcm import glcm

        window = layer.grey, layer.window
        if (window, layer.measure) not in self._ready:
            measures = list(dict.fromkeys(self._engine.measures[window]))
            levels = np.where(np.isnan(self._whole(grey)), -1, grey).astype(np.int16)
            planes = glcm(levels, layer.levels, layer.window, measures)
            self._ready |= {
                (window, name): plane for name, plane in zip(measures, planes, strict=True)
            }
        return self._ready.pop((window, layer.measure))

    def _composite(self, series: str) -> None:
        scenes = self._engine.scenes(series, self._view)
        self._ready |= self._engine.composites[series].run(scenes, self._view, self._compute)


def _gradient(values: Array, axis: str) -> Array:
    along = np.asarray(values if axis == "y" else values.T, dtype=np.float64)
    slope = np.full_like(along, np.nan)
    slope[1:-1] = np.where(np.isnan(along[1:-1]), np.nan, (along[2:] - along[:-2]) / 2)
    return slope if axis == "y" else slope.T
