"""Read the scenes under a view once, and take their statistics over time."""

import threading
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial, reduce
from typing import TypeVar

import numpy as np

from gee_agb.engines.local.statistics import over_scenes
from gee_agb.engines.local.views import View
from gee_agb.features import layers as p
from gee_agb.features.layers import Array, Program, evaluate
from gee_agb.features.stack import Scene
from gee_agb.geo.rasters import Floats
from gee_agb.geo.resample import GridReader, Wanted

Compute = Callable[[p.Layer, list[Array]], Array]
TILE_BYTES = 256 << 20  # of results, and again of scenes waiting for their median
FILES_AHEAD = 40  # at URLs, whose downloads start before their turn comes
Item = TypeVar("Item")
Result = TypeVar("Result")
Clear = dict[p.Layer, Array]  # the pixels of a scene that pass each cloud test


class Compositor:
    def __init__(
        self, statistics: Sequence[p.OverScenes], reader: GridReader, has_large_blocks: bool
    ) -> None:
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
        # A smaller window would unpack the same large blocks again. Fewer layers at once do not.
        self._may_part = has_large_blocks and all(len({*one.inputs()}) == 1 for one in statistics)
        self._parts = cache(self._in_parts)
        # A band that goes only to its own layer of the cube is read straight into its place there.
        uses = Counter([*layers, *(one for step in self._each.steps for one in step.inputs())])
        own = (one.layer if isinstance(one, p.Masked) else one for one in layers)
        self._in_place = {band: n for n, band in enumerate(own) if uses[band] == 1}

    def cube_bytes(self, scenes: Sequence[Scene], view: View) -> int:
        """The most memory that `run` takes for the scenes' values."""
        return self._layers_at_once(scenes, view) * _layer_bytes(scenes, view)

    def run(self, scenes: Sequence[Scene], view: View, compute: Compute) -> dict[p.Layer, Array]:
        """`compute` does the steps that need no scene."""
        if (most := self._layers_at_once(scenes, view)) < len(self.layers):
            parts = (part.run(scenes, view, compute) for part in self._parts(most))
            return {statistic: values for part in parts for statistic, values in part.items()}
        fixed = dict(zip(self._fixed.outputs, self._fixed.run(compute), strict=True))
        cube = self._cube(len(scenes), view)
        plane_of: dict[str, int] = {}  # by pass, since the parts of one pass are one observation
        for scene, clear in self._clear_scenes(scenes, view):
            self._read(scene, view, fixed, clear, compute, new := cube[:, (count := len(plane_of))])
            if (number := plane_of.setdefault(scene.part_of or scene.id, count)) < count:
                np.copyto(cube[:, number], new, where=np.isnan(cube[:, number]))
        return over_scenes(self._statistics, self.layers, cube, len(plane_of))

    def _layers_at_once(self, scenes: Sequence[Scene], view: View) -> int:
        fitting = TILE_BYTES // max(_layer_bytes(scenes, view), 1)
        return min(max(fitting, 1), len(self.layers)) if self._may_part else len(self.layers)

    def _in_parts(self, most: int) -> list["Compositor"]:
        """One for each few layers. Those that read the same bands go together."""
        layers = sorted(
            self.layers,
            key=lambda one: sorted(s.name for s in p.walk([one]) if isinstance(s, p.SceneBand)),
        )
        parts = []
        for first in range(0, len(layers), most):
            own = [one for one in self._statistics if one.layer in layers[first : first + most]]
            parts.append(Compositor(own, self._reader, has_large_blocks=False))
            parts[-1]._kept = self._kept
        return parts

    def _cube(self, scenes: int, view: View) -> Array:
        """Each thread reuses its memory: touching fresh pages costs as much as the median."""
        shape = len(self.layers), scenes, *view.shape
        size = int(np.prod(shape))
        if len(getattr(self._kept, "memory", ())) <= size:
            # Pages cost nothing until they are touched, so leave room for a larger tile.
            self._kept.memory = np.empty(max(size + 1, TILE_BYTES // 4), dtype=np.float32)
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
        self,
        scene: Scene,
        view: View,
        fixed: dict[p.Layer, Array],
        clear: Clear,
        compute: Compute,
        into: Array,
    ) -> None:
        """Fill a plane of `into` for each layer."""
        from gee_agb.kernels.scene_pixels import keep_only

        known, wanted, planes = fixed | clear, _all_of(clear), list(into)
        places = {band: planes[number] for band, number in self._in_place.items()}

        def in_scene(layer: p.Layer, inputs: list[Array]) -> Array:
            match layer:
                case p.SceneBand():
                    band = scene.files[layer.name]
                    read = partial(self._reader.read, band, resampling=layer.resampling)
                    return view.gather(read, wanted, places.get(layer))
                case p.SceneValue():
                    return np.asarray(scene.values[layer.name])
                case p.Masked(p.SceneBand()) if inputs[1].dtype == bool:
                    is_own = inputs[0] is places.get(layer.layer)
                    values = inputs[0] if is_own else inputs[0].copy()
                    keep_only(values.ravel(), inputs[1].ravel())
                    return values
            return known[layer] if layer in known else compute(layer, inputs)

        for plane, values in zip(planes, self._each.run(in_scene), strict=True):
            if values is not plane:
                plane[:] = values


def _layer_bytes(scenes: Sequence[Scene], view: View) -> int:
    return 4 * len(scenes) * view.shape[0] * view.shape[1]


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
        from gee_agb.kernels.scene_pixels import look_up

        found = np.empty(values.shape, np.float32)
        is_whole = look_up(self._table, values.ravel(), found.ravel())
        return found if is_whole else self._worked_out(values)

    def _worked_out(self, values: Floats) -> Floats:
        return evaluate([self._test], {self.band: values})[0].astype(np.float32)
