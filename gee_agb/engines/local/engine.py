"""Compute layers from local files, a tile or a batch of scattered pixels at a time."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from typing import Any, Protocol, TypeVar

import numpy as np

from gee_agb.engines.local.statistics import over_scenes
from gee_agb.features import layers as p
from gee_agb.features.layers import Array, Program, evaluate, pixelwise
from gee_agb.features.stack import Scene, Stack
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Indices, Pixels, Window, join_halves, transformer
from gee_agb.geo.rasters import Floats
from gee_agb.geo.resample import GridReader, Wanted

CELL = 256  # scattered pixels within one cell of this side are read together

Compute = Callable[[p.Layer, list[Array]], Array]

TILE_SIDE = 1024
TILE_BYTES = 256 << 20  # of results, and again of scenes waiting for their median
BATCH_CELLS, BATCH_PIXELS = 32, 2048
FILES_AHEAD = 40  # at URLs, whose downloads start before their turn comes

Item = TypeVar("Item")
Result = TypeVar("Result")
Clear = dict[p.Layer, Array]  # the pixels of a scene that pass each cloud test


class View(Protocol):
    extent: Window  # holds every pixel of the view
    shape: tuple[int, int]

    def places(self, clear: Wanted = None) -> list[tuple[Window, Wanted]]:
        """The windows of the grid that `gather` reads, and which of their pixels it uses."""

    def gather(self, read: Callable[..., Array], clear: Wanted = None) -> Array:
        """Fill the view, or at least its `clear` pixels, by `read(window, wanted=...)`."""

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

    def places(self, clear: Wanted = None) -> list[tuple[Window, Wanted]]:
        return [(self.extent, clear)]

    def gather(self, read: Callable[..., Array], clear: Wanted = None) -> Array:
        return read(self.extent, wanted=clear)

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

    def __init__(self, rows: Indices, cols: Indices, halo: int, cell: tuple[int, int]) -> None:
        self._halo, side = halo, 2 * halo + 1
        self.extent = Window.around(rows, cols).padded(halo)
        self.shape = side, len(rows) * side
        offsets = np.arange(-halo, halo + 1)
        self._rows = rows[None, :, None] + offsets[:, None, None]
        self._cols = cols[None, :, None] + offsets[None, None, :]
        self._cells = []  # each with its window, and where its squares lie in that
        for members in by_cell(rows, cols, cell):
            window = Window.around(rows[members], cols[members]).padded(halo)
            inside = self._rows[:, members] - window.row, self._cols[:, members] - window.col
            self._cells.append((members, window, inside))

    def places(self, clear: Wanted = None) -> list[tuple[Window, Wanted]]:
        return [(window, wanted) for _, window, _, wanted in self._clear_cells(clear)]

    def gather(self, read: Callable[..., Array], clear: Wanted = None) -> Array:
        return self.gather_all([read], clear)[0]

    def gather_all(self, reads: Sequence[Callable[..., Array]], clear: Wanted = None) -> Array:
        side = self.shape[0]
        patches = np.full((len(reads), side, self.shape[1] // side, side), np.nan)
        for members, window, inside, wanted in self._clear_cells(clear):
            for planes, read in zip(patches, reads, strict=True):
                planes[:, members] = read(window, wanted=wanted)[inside]
        return patches.reshape(len(reads), *self.shape)

    def _clear_cells(self, clear: Wanted) -> Iterator[tuple[Indices, Window, Any, Wanted]]:
        side = self.shape[0]
        for members, window, inside in self._cells:
            if clear is None:
                yield members, window, inside, None
            elif (squares := clear.reshape(side, -1, side)[:, members]).any():
                wanted = np.zeros(window.shape, bool)
                wanted[inside] = squares
                yield members, window, inside, wanted

    def positions(self) -> tuple[Array, Array]:
        rows, cols = np.broadcast_arrays(self._rows, self._cols)
        return rows.reshape(self.shape), cols.reshape(self.shape)

    def wanted(self, values: Array) -> Array:
        return values[self._halo, self._halo :: self.shape[0]]


def by_cell(rows: Indices, cols: Indices, shape: tuple[int, int] = (CELL, CELL)) -> list[Indices]:
    """The indices of the pixels in each cell, with the cells in reading order."""
    cells = (rows // shape[0] << 32) + cols // shape[1]
    order = np.argsort(cells, kind="stable")
    return np.split(order, np.flatnonzero(np.diff(cells[order])) + 1)


class Compositor:
    def __init__(self, statistics: Sequence[p.OverScenes], reader: GridReader) -> None:
        self.layers = layers = list(dict.fromkeys(x for one in statistics for x in one.inputs()))
        self._statistics, self._reader = statistics, reader
        # What does not depend on the scene, such as slope, is computed once for them all.
        varying = p.varying_by_scene(layers)
        fixed = [step for step in p.walk(layers, lambda s: s not in varying) if step not in varying]
        self._fixed = Program(fixed, lambda _: False)
        self._tests = {s: _CloudTest(s) for s in p.walk(layers) if isinstance(s, p.Passes)}
        self._each = Program(layers, lambda s: s not in varying or s in self._tests)
        self._bands = [step for step in self._each.steps if isinstance(step, p.SceneBand)]
        self._kept = threading.local()

    def cube_bytes(self, scenes: Sequence[Scene], view: View) -> int:
        """The most memory that `run` takes for the scenes' values."""
        plane = 4 * len(scenes) * view.shape[0] * view.shape[1]
        whole = plane * len(self.layers)
        # A smaller window would unpack the same large blocks again. Fewer layers at once do not.
        is_parted = whole > TILE_BYTES and _are_remote(scenes) and self._by_layer
        return plane if is_parted else whole

    @cached_property
    def _by_layer(self) -> list["Compositor"]:
        """One for each layer, or none if a statistic needs several layers together."""
        if any(len({*one.inputs()}) > 1 for one in self._statistics):
            return []
        parts = [
            Compositor([one for one in self._statistics if one.layer is layer], self._reader)
            for layer in self.layers
        ]
        for part in parts:
            part._kept = self._kept
        return parts

    def run(self, scenes: Sequence[Scene], view: View, compute: Compute) -> dict[p.Layer, Array]:
        """`compute` does the steps that need no scene."""
        whole = 4 * len(self.layers) * len(scenes) * view.shape[0] * view.shape[1]
        if self.cube_bytes(scenes, view) < whole:
            parts = (part.run(scenes, view, compute) for part in self._by_layer)
            return {statistic: values for part in parts for statistic, values in part.items()}
        fixed = dict(zip(self._fixed.outputs, self._fixed.run(compute), strict=True))
        cube, count = self._cube(len(scenes), view), 0
        plane_of: dict[str, int] = {}  # by pass, since the parts of one pass are one observation
        for scene, clear in self._clear_scenes(scenes, view):
            values = self._read(scene, view, fixed, clear, compute)
            number = plane_of.setdefault(scene.part_of or scene.id, count)
            for planes, plane in zip(cube, values, strict=True):
                if number == count:
                    planes[number] = plane
                else:
                    np.copyto(planes[number], plane, "same_kind", np.isnan(planes[number]))
            count = len(plane_of)
        return over_scenes(self._statistics, self.layers, cube, count)

    def _cube(self, scenes: int, view: View) -> Array:
        """Each thread reuses its memory: touching fresh pages costs as much as the median."""
        shape = len(self.layers), scenes, *view.shape
        size = int(np.prod(shape))
        if len(getattr(self._kept, "memory", ())) <= size:
            self._kept.memory = np.empty(size + 1, dtype=np.float32)
        return self._kept.memory[:size].reshape(shape)

    def _clear_scenes(self, scenes: Sequence[Scene], view: View) -> Iterator[tuple[Scene, Clear]]:
        """The scenes that have any clear pixel. The other bands of the rest are never read.

        At URLs, a scene needs four replies in turn: its cloud band's header and blocks, and then
        its other bands' headers and clear blocks. Each step runs some scenes ahead of the next,
        so that many scenes wait for their replies together.
        """
        reader, clouds = self._reader, [test.band for test in self._tests.values()]
        if not _are_remote(scenes):
            return filter(None, (self._tested(scene, view) for scene in scenes))

        def open_clouds(scene: Scene) -> Scene:
            reader.open_soon(scene.files[band.name] for band in clouds)
            return scene

        def fetch_clouds(scene: Scene) -> Scene:
            for band in clouds:
                reader.fetch(scene.files[band.name], view.places(), "mean")
            return scene

        def open_bands(scene: Scene) -> tuple[Scene, Clear] | None:
            if tested := self._tested(scene, view):
                reader.open_soon(scene.files[band.name] for band in self._bands)
            return tested

        def fetch_bands(tested: tuple[Scene, Clear]) -> tuple[Scene, Clear]:
            places = view.places(_all_of(tested[1]))
            for band in self._bands:
                reader.fetch(tested[0].files[band.name], places, band.resampling)
            return tested

        lead = max(FILES_AHEAD // max(len(self._bands), 1), 2)
        with_clouds = _ahead(fetch_clouds, _ahead(open_clouds, scenes, FILES_AHEAD), lead)
        return _ahead(fetch_bands, _ahead(open_bands, with_clouds, lead), lead)

    def _tested(self, scene: Scene, view: View) -> tuple[Scene, Clear] | None:
        clear: Clear = {}
        for layer, test in self._tests.items():
            band = scene.files[test.band.name]
            # A pixel is clear only if all that it covers is, or its mean would take in cloud.
            read = partial(self._reader.read, band, resampling="mean", before=test)
            clear[layer] = view.gather(read) == 1
            if not clear[layer].any():
                return None
        return scene, clear

    def _read(
        self, scene: Scene, view: View, fixed: dict[p.Layer, Array], clear: Clear, compute: Compute
    ) -> list[Array]:
        known, wanted = fixed | clear, _all_of(clear)
        factors: dict[p.Layer, Array] = {}

        def in_scene(layer: p.Layer, inputs: list[Array]) -> Array:
            match layer:
                case p.SceneBand():
                    band = scene.files[layer.name]
                    read = partial(self._reader.read, band, resampling=layer.resampling)
                    return view.gather(read, wanted)
                case p.SceneValue():
                    return np.asarray(scene.values[layer.name])
                case p.Masked():  # every band has the same mask, and multiplying does not branch
                    if layer.keep not in factors:
                        factors[layer.keep] = compute(layer, [np.asarray(np.float32(1)), inputs[1]])
                    return inputs[0] * factors[layer.keep]
            return known[layer] if layer in known else compute(layer, inputs)

        return self._each.run(in_scene)


def _are_remote(scenes: Sequence[Scene]) -> bool:
    return any(band.is_remote for scene in scenes[:1] for band in scene.files.values())


def _all_of(clear: Clear) -> Wanted:
    return reduce(np.logical_and, clear.values()) if clear else None


def _ahead(
    step: Callable[[Item], Result | None], items: Iterable[Item], lead: int
) -> Iterator[Result]:
    """Each item's result, unless it is None, given only once so many more have been worked out."""
    results = deque[Result]()
    for item in items:
        if (result := step(item)) is not None:
            results.append(result)
        if len(results) > lead:
            yield results.popleft()
    yield from results


class _CloudTest:
    """A test of one band. For whole numbers, as quality bands hold, it is a table's look-up."""

    def __init__(self, layer: p.Passes) -> None:
        (self.band,) = (step for step in p.walk([layer]) if isinstance(step, p.SceneBand))
        self._test = layer.test
        self._table = self._worked_out(np.arange(2**16, dtype=np.float32))

    def __call__(self, values: Floats) -> Floats:
        from gee_agb.kernels.look_up import look_up

        found = np.empty(values.shape, np.float32)
        is_whole = look_up(self._table, values.ravel(), found.ravel())
        return found if is_whole else self._worked_out(values)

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
        self.composites = {name: Compositor(of, self.reader) for name, of in statistics.items()}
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

    def _by_block(self, rows: Indices, cols: Indices) -> list[Indices]:
        """The indices of the pixels in each block of the scenes at URLs, if there are any.

        Those blocks are large, and one that two batches shared would be unpacked twice.
        """
        series = next((self.stack.series[name] for name in self.composites), None)
        grid, groups, left = self.stack.grid, [], np.arange(len(rows))
        for scene in (series and series.scenes) or ():
            band = scene.files.get("red") or next(iter(scene.files.values()))
            is_inside = grid.covering(scene.bounds).holds(rows[left], cols[left])
            if band.is_remote and is_inside.any():
                members, left = left[is_inside], left[~is_inside]
                file = self.reader.files[self.reader.as_read(band)]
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

    def results(self) -> Pixels:
        for layer in self._engine.rasters:
            band = self._engine.stack.rasters[layer.name]
            if isinstance(band, BandFile) and band.is_remote:
                self._engine.reader.fetch(band, self._view.places(), layer.resampling)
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

        def read(layer: p.Raster, window: Window, wanted: Wanted) -> Array:
            band = engine.stack.rasters[layer.name]
            assert isinstance(band, BandFile)
            return engine.reader.read(band, window, layer.resampling, wanted=wanted)

        if isinstance(view, PatchView):
            layers = engine.rasters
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
