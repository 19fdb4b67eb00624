"""Compute layers from local files, a tile or a batch of scattered pixels at a time."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from itertools import pairwise, product
from typing import Any

import numpy as np

from gee_agb.engines.local.compositor import TILE_BYTES, Compositor
from gee_agb.engines.local.views import CELL, PatchView, TileView, View, by_cell
from gee_agb.features import layers as p
from gee_agb.features.layers import Array, Program, pixelwise
from gee_agb.features.stack import Scene, Stack
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Indices, Pixels, Window, join_halves, transformer
from gee_agb.geo.resample import GridReader

TILE_SIDE = 1024
LARGE_BLOCK = 512  # pixels along a side of a file's block
BATCH_CELLS, BATCH_PIXELS = 32, 2048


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
        self.scene_reader = GridReader(stack.grid, inflates=True)
        self._scenes = [s for name in statistics for s in stack.series[name].scenes or ()]
        # A catalogue's files are in large squares, and need not be asked.
        self._has_large_blocks = any(
            band.is_remote or min(self.reader.files[band].block_shape) >= LARGE_BLOCK
            for band in map(_main_band, self._scenes[:1])
        )
        self.composites = {
            name: Compositor(of, self.scene_reader, self._has_large_blocks)
            for name, of in statistics.items()
        }
        self.rasters = [step for step in self.program.steps if isinstance(step, p.Raster)]
        # Files that are stored in rows are read in rows. Squares would unpack each many times.
        strip, width = self._widest_strip(), stack.grid.width
        side = TILE_SIDE
        while side > 128 and side * side * 8 * len(self.program.outputs) > TILE_BYTES:
            side //= 2
        self.tile_shape = (
            (max(side**2 // width // 16, 2) * 16, width) if strip > side else (side, side)
        )
        self._cell = (max(CELL**2 // width, 4), width) if strip > CELL else (CELL, CELL)

    def tiles(self) -> list[Window]:
        """Neighbours follow each other, so that the blocks which they share are still at hand."""
        rows, cols = (list(pairwise(self._cuts(axis))) for axis in (0, 1))
        order = sorted(product(range(len(rows)), range(len(cols))), key=_along_z_curve)
        spans = ((*rows[down], *cols[across]) for down, across in order)
        return [Window(top, left, bottom - top, right - left) for top, bottom, left, right in spans]

    def read(self, window: Window) -> Pixels:
        view = TileView(window, self.halo)
        if self._too_many_scenes(view) and window.size > 32 * 32:
            return join_halves(window, *map(self.read, window.halves()))
        return _Pass(self, view).results()

    def batches(self, rows: Indices, cols: Indices) -> list[Indices]:
        cells = self._by_block(rows, cols) or by_cell(rows, cols, self._cell)
        runs = [
            np.concatenate(cells[i : i + BATCH_CELLS]) for i in range(0, len(cells), BATCH_CELLS)
        ]
        return [run[i : i + BATCH_PIXELS] for run in runs for i in range(0, len(run), BATCH_PIXELS)]

    def read_pixels(self, rows: Indices, cols: Indices) -> Pixels:
        view, window = PatchView(rows, cols, self.halo, self._cell), Window.around(rows, cols)
        if view.extent.size <= view.shape[0] * view.shape[1]:  # so close that one tile is less
            return self.read(window)[:, rows - window.row, cols - window.col]
        if self._too_many_scenes(view) and len(rows) > 1:
            halves = np.array_split(np.arange(len(rows)), 2)
            return np.hstack([self.read_pixels(rows[half], cols[half]) for half in halves])
        return _Pass(self, view).results()

    def scenes(self, series: str, view: View) -> list[Scene]:
        return self.stack.series[series].touching(self.stack.grid.bounds(view.extent.padded(1)))

    def _cuts(self, axis: int) -> list[int]:
        """Where tiles meet. If they can, they and their halo begin where the scenes' blocks do."""
        grid, side, cuts = self.stack.grid, self.tile_shape[axis], [0]
        scenes = self._scenes if self._has_large_blocks else []
        spans = [grid.covering(scene.bounds).ranges[axis] for scene in scenes]
        end, edges = 0, None
        while (start := cuts[-1]) < (length := grid.window.shape[axis]):
            if start >= end:  # follow one scene for as long as it lasts
                here = [(last, n) for n, (first, last) in enumerate(spans) if first <= start < last]
                end, number = max(here, default=(0, None))
                band = None if number is None else _main_band(scenes[number])
                edges = band and self.reader.block_edges(band, axis)
            cut = start + side
            if edges and self.halo < edges[1] <= side:
                cut -= (cut - edges[0]) % edges[1] - self.halo
            cuts.append(min(cut, length))
        return cuts

    def _by_block(self, rows: Indices, cols: Indices) -> list[Indices]:
        """The indices of the pixels in each block of the scenes, if those blocks are large.

        A block that two batches shared would be unpacked twice.
        """
        grid, groups, left = self.stack.grid, [], np.arange(len(rows))
        for scene in self._scenes if self._has_large_blocks else ():
            if (is_inside := grid.covering(scene.bounds).holds(rows[left], cols[left])).any():
                members, left = left[is_inside], left[~is_inside]
                file = self.reader.files[self.reader.as_read(_main_band(scene))]
                x, y = grid.xy(rows[members] + 0.5, cols[members] + 0.5)
                own = file.grid.rowcol(*transformer(grid.crs, file.grid.crs).transform(x, y))
                blocks = (np.array(own).T // file.block_shape).astype(np.int64)
                groups += [members[one] for one in by_cell(blocks[:, 0], blocks[:, 1], (1, 1))]
        return groups and [*groups, *([left] if len(left) else [])]

    def _too_many_scenes(self, view: View) -> bool:
        return any(
            one.cube_bytes(self.scenes(name, view), view) > TILE_BYTES
            for name, one in self.composites.items()
        )

    def _widest_strip(self) -> int:
        """The width of the first raster or scenes, if they are stored in rows, and else 0."""
        files = [self.stack.rasters[layer.name] for layer in self.rasters[:1]]
        for name in self.composites:
            files += [
                next(iter(s.files.values())) for s in (self.stack.series[name].scenes or ())[:1]
            ]
        # A catalogue's files are in square blocks, and need not be asked.
        opened = [
            self.reader.files[f] for f in files if isinstance(f, BandFile) and not f.is_listed
        ]
        widths = [
            file.dataset.width for file in opened if file.block_shape[1] == file.dataset.width
        ]
        return max(widths, default=0)


class _Pass:
    """One run of an engine's program over one view."""

    def __init__(self, engine: LocalEngine, view: View) -> None:
        self._engine, self._view = engine, view
        self._ready: dict[Any, Array] = {}  # results that came with another layer's
        self._has_read_rasters = False
        self._planes: dict[p.Layer, Array] = {}  # where a raster may be read straight into place

    def results(self) -> Pixels:
        for layer in self._engine.rasters:
            band = self._engine.stack.rasters[layer.name]
            if isinstance(band, BandFile) and band.is_remote:
                self._engine.reader.fetch(band, self._view.places(), layer.resampling)
        program, view = self._engine.program, self._view
        shape = view.wanted(self._whole(np.asarray(0))).shape
        planes = list(results := np.empty((len(program.outputs), *shape), np.float32))
        if shape == view.shape:
            self._planes = dict(zip(program.outputs, planes, strict=True))
        for plane, values in zip(planes, program.run(self._compute), strict=True):
            if values is not plane:
                plane[:] = view.wanted(self._whole(values))
        return results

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

        def read(layer: p.Raster, window: Window, **how: Any) -> Array:
            band = engine.stack.rasters[layer.name]
            assert isinstance(band, BandFile)
            return engine.reader.read(band, window, layer.resampling, **how)

        if isinstance(view, PatchView):
            layers = engine.rasters
            if not self._has_read_rasters and first in layers:
                self._has_read_rasters = True
                patches = view.gather_all([partial(read, layer) for layer in layers])
                self._ready |= dict(zip(layers, patches, strict=True))
                return
        self._ready[first] = view.gather(partial(read, first), out=self._planes.get(first))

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


def _main_band(scene: Scene) -> BandFile:
    return scene.files.get("red") or next(iter(scene.files.values()))


def _along_z_curve(place: tuple[int, int]) -> int:
    """Orders squares by quarters, and each quarter by its own quarters."""
    down, across = (int(f"{number:b}", 4) for number in place)
    return 2 * down + across


def _gradient(values: Array, axis: str) -> Array:
    along = np.asarray(values if axis == "y" else values.T, dtype=np.float64)
    slope = np.full_like(along, np.nan)
    slope[1:-1] = np.where(np.isnan(along[1:-1]), np.nan, (along[2:] - along[:-2]) / 2)
    return slope if axis == "y" else slope.T
