"""A raster that is to be made: a composite, features or a map.

`RasterJob.layers` defines its bands, once for every route. An export hands those layers to Earth
Engine. A tile has an engine compute some of them, and works out the rest here.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gee_agb.engines.access import Access
from gee_agb.engines.base import Engine
from gee_agb.features.catalogue import Catalogue
from gee_agb.features.layers import Constant, Layer, evaluate
from gee_agb.features.stack import Stack
from gee_agb.geo.grid import Indices, Pixels, Window
from gee_agb.geo.rasters import refuse_changed
from gee_agb.geo.regions import RegionMask
from gee_agb.mapping.manifest import SAMPLE_PIXELS, UNLIKE_PLOTS, Manifest, Status
from gee_agb.mapping.masks import OwnMask, mask_classes, with_mask
from gee_agb.sources.checks import Inputs
from gee_agb.sources.masks import forest_layers

if TYPE_CHECKING:  # a composite needs no tables and no model, and starts sooner without them
    import pandas as pd

    from gee_agb.engines.earthengine.graph import Classifiers
    from gee_agb.models.applicability import Applicability
    from gee_agb.models.model import Model


PIXELS_AT_ONCE = 1 << 16  # of a tile, so that the arrays in between stay in the processor's cache

Share = tuple[Indices, Pixels]


class Tile(NamedTuple):
    pixels: Pixels
    counts: dict[str, int]  # of its pixels, by status
    # The tile's share of the job's sample of pixels: their numbers in it, and their inputs.
    sample: Share | None = None


@dataclass(frozen=True, eq=False)
class Predicted(Layer):
    """A band that the model itself computes from its features, and so only on this machine."""

    name: str
    features: tuple[Layer, ...]


class Graph(NamedTuple):
    """A raster's bands, and what an engine needs to compute them."""

    stack: Stack
    bands: dict[str, Layer]
    classifiers: "Classifiers"
    inputs: list[Layer]  # the layers that a tile asks its engine for


@dataclass(frozen=True)
class RasterJob:
    """Plain data, so it can be sent to another process. Calling it makes a tile, and no more."""

    manifest: Manifest
    model: "Model | None"
    access: Access
    requests: int = 1  # about how many will carry the model's trees to Earth Engine

    def __reduce__(self) -> tuple[Any, ...]:
        """Open files and connections stay behind."""
        return type(self), tuple(getattr(self, field.name) for field in fields(self))

    def for_workers(self) -> "RasterJob":
        """The job with only what makes a tile. The plots' ids, places and values stay here."""
        if self.model is None:
            return self
        model = self.model.without_plots(keep_features="applicability" in self.manifest.band_names)
        return replace(self, model=model)

    def layers(self) -> dict[str, Layer]:
        return self.graph.bands

    @cached_property
    def graph(self) -> Graph:
        stack, facts, names = self.manifest.stack, self.manifest.map, self.manifest.band_names
        if self.model is None or facts is None:
            layers = self._catalogue.layers(names)
            return Graph(
                stack, dict(zip(names, layers, strict=True)), {}, self._with_checked(layers)
            )
        features, interval = self._features, self.model.interval
        classifiers: Classifiers = {}
        stack, forest = self._with_server_mask
        if facts.route == "tiles":
            inputs = [*features.values()]  # unmasked, so that the map's sample can come with them
            prediction: Layer = Predicted("prediction", tuple(inputs))
        else:
            from gee_agb.mapping.routes import server_model

            predict, interval, classifiers = server_model(
                self.model, self.manifest, self.access, self.requests
            )
            prediction = predict(features).only_where(forest) if forest else predict(features)
            inputs = [prediction]  # its bounds are a look-up, and need not be downloaded
        status = Status.NON_FOREST + (forest or Constant(1)) + prediction.has_data()
        own_inputs = tuple(inputs)
        inputs += [forest] if forest else []
        if forest and facts.mask and facts.mask.reach < 1:
            inputs.append(is_known := mask_classes(facts.mask).has_data())
            status += (1 - is_known) * (Status.NO_MASK_DATA - Status.NON_FOREST)
        known = {"prediction": prediction, "status": status} | interval.as_layers(prediction)
        bands = {name: known.get(name) or Predicted(name, own_inputs) for name in names}
        return Graph(stack, bands, classifiers, self._with_checked(inputs))

    @cached_property
    def engine(self) -> Engine:
        return self.access.engine(self.graph.stack, self.graph.inputs, self.graph.classifiers)

    def __call__(self, window: Window) -> Tile:
        if self.manifest.map is None and (wanted := self._region.inside(window)).any():
            inputs = self.engine.read(window)
            pixels = inputs[: len(self.manifest.bands)]
            pixels = pixels if wanted.all() else np.where(wanted, pixels, np.float32(np.nan))
            return self._tile(pixels, self._share_of_sample(window, inputs))
        pixels, wanted = self._blank(window)
        if not wanted.any():
            return self._tile(pixels)
        inputs = self.engine.read(window)
        flat, places = inputs.reshape(len(inputs), -1), np.flatnonzero(wanted)
        for first in range(0, len(places), PIXELS_AT_ONCE):
            chosen = places[first : first + PIXELS_AT_ONCE]
            is_one_run = chosen[-1] - chosen[0] < len(chosen)
            where = slice(chosen[0], chosen[-1] + 1) if is_one_run else chosen
            values = flat[:, where] if is_one_run else flat.take(chosen, axis=1)
            known = dict(zip(self.graph.inputs, values, strict=True))
            known |= self._predict(values, window, chosen)
            for plane, band in zip(pixels, evaluate([*self.layers().values()], known), strict=True):
                plane.reshape(-1)[where] = band
        return self._tile(pixels, self._share_of_sample(window, inputs))

    def clipped(self, window: Window, read: Callable[[Window], Pixels]) -> Tile:
        """A tile from finished bands, such as an export's, cut to the region and the own mask."""
        if not self._own_mask and self._region.inside(window).all():
            return self._tile(read(window))
        pixels, wanted = self._blank(window)
        if wanted.any():
            np.copyto(pixels, read(window), where=wanted)
        return self._tile(pixels)

    def check(self, shares: Sequence[Share]) -> None:
        """Once the tiles are made, refuse files that have changed or hold impossible values."""
        mask = self._own_mask
        refuse_changed([*self.manifest.stack.files(), *([mask.source] if mask else [])])
        if layers := self._inputs.layers:
            rows, cols = self._sampled_pixels
            used = mask.read_pixels(rows, cols) if mask else np.ones(len(rows), bool)
            self._inputs.check(self._at_sample(self.manifest.stack, layers, shares, used)[:, used])

    def sample(self, shares: Sequence[Share] = ()) -> "pd.DataFrame":
        """Features and masks at random pixels of a map's region, which `totals` needs.

        `shares` are those that came with tiles. Only the other pixels are read now.
        """
        assert self.manifest.map is not None
        (stack, forest), mask = self._with_server_mask, self.manifest.map.mask
        layers = self._features | ({"in_forest": forest} if forest else {})
        rows, cols = self._sampled_pixels
        values = self._at_sample(stack, [*layers.values()], shares, np.ones(len(rows), bool))
        lon, lat = stack.grid.lonlat(rows + 0.5, cols + 0.5)
        columns = {"lon": lon, "lat": lat} | dict(zip(layers, values, strict=True))
        if mask and mask.is_on_server and stack.year:
            # A second opinion, from another sensor's map.
            others = ["fnf4", "fnf"] if mask.name.startswith("worldcover") else ["worldcover"]
            second = forest_layers(stack.year, others)[0]
            stack, forest = with_mask(stack, second)
            found = self.access.read_pixels("Sampling a second mask", stack, [forest], (rows, cols))
            columns[f"in_forest by {second.name}"] = found[0]
        if self._own_mask:
            columns["in_forest"] = self._own_mask.read_pixels(rows, cols).astype(np.float32)
        if self.manifest.map.is_mask_unsaid:
            is_whole = np.isfinite(values).all(axis=0)
            columns[UNLIKE_PLOTS] = unlike = np.zeros(len(rows), np.float32)
            area = self._applicability
            unlike[is_whole] = area.index(values[:, is_whole]) > area.threshold
        import pandas as pd

        from gee_agb.sampling.gaps import refuse_wide_gaps

        names = dict(zip(self._features, stack.features, strict=True))
        frame = pd.DataFrame(columns).rename(columns=names)
        assert self.model is not None
        refuse_wide_gaps(self.manifest.stack, frame, self.model.values)
        return frame

    def _at_sample(
        self, stack: Stack, layers: list[Layer], shares: Sequence[Share], wanted: NDArray[np.bool_]
    ) -> Pixels:
        rows, cols = self._sampled_pixels
        values, rest = np.empty((len(layers), len(rows)), np.float32), wanted.copy()
        position = {layer: n for n, layer in enumerate(self.graph.inputs)} if shares else {}
        for numbers, inputs in shares if position.keys() >= set(layers) else ():
            values[:, numbers], rest[numbers] = inputs[[position[one] for one in layers]], False
        pixels = rows[rest], cols[rest]
        values[:, rest] = self.access.read_pixels("Sampling the region", stack, layers, pixels)
        return values

    @cached_property
    def _features(self) -> dict[str, Layer]:
        """By the model's own names, which may be spelled otherwise than the Stack's."""
        assert self.model is not None
        layers = self._catalogue.layers(self.manifest.stack.features)
        return dict(zip(self.model.features, layers, strict=True))

    @cached_property
    def _with_server_mask(self) -> tuple[Stack, Layer | None]:
        stack, mask = self.manifest.stack, self.manifest.map.mask if self.manifest.map else None
        return with_mask(stack, mask) if mask and mask.is_on_server else (stack, None)

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue(self.manifest.stack)

    @cached_property
    def _inputs(self) -> Inputs:
        self._catalogue.layers(self.manifest.stack.features)
        return Inputs(self._catalogue, self.access)

    def _with_checked(self, layers: list[Layer]) -> list[Layer]:
        known = set(layers)
        return [*layers, *(layer for layer in self._inputs.layers if layer not in known)]

    @cached_property
    def _region(self) -> RegionMask:
        return self.manifest.stack.region_mask()

    @cached_property
    def _own_mask(self) -> OwnMask | None:
        mask = self.manifest.map.mask if self.manifest.map else None
        return OwnMask(mask, self.manifest.stack.grid) if mask and not mask.is_on_server else None

    @cached_property
    def _sampled_pixels(self) -> tuple[Indices, Indices]:
        return self._region.sample(SAMPLE_PIXELS, seed=1)

    @cached_property
    def _applicability(self) -> "Applicability":
        from gee_agb.models.applicability import Applicability

        assert self.model is not None
        return Applicability(self.model)

    def _blank(self, window: Window) -> tuple[Pixels, NDArray[np.bool_]]:
        """A tile with no values yet, and which of its pixels may get one."""
        pixels = np.full((len(self.manifest.bands), *window.shape), np.nan, dtype=np.float32)
        wanted = self._region.inside(window)
        if (status := self.manifest.status_index) is not None:
            pixels[status] = np.where(wanted, Status.NON_FOREST, Status.OUTSIDE)
        if self._own_mask and wanted.any():
            is_forest, has_no_data = self._own_mask.read(window)
            if status is not None:
                pixels[status][wanted & has_no_data] = Status.NO_MASK_DATA
            wanted &= is_forest
        return pixels, wanted

    def _predict(self, inputs: Pixels, window: Window, chosen: Indices) -> dict[Layer, Pixels]:
        """Each `Predicted` band at the chosen pixels of a window, NaN where a feature is."""
        layers = [layer for layer in self.layers().values() if isinstance(layer, Predicted)]
        if not layers or (model := self.model) is None:
            return {}
        features = inputs[: len(model.features)]
        is_whole = ~np.isnan(features).any(axis=0)
        if self._with_server_mask[1]:
            is_whole &= inputs[len(features)] > 0  # the mask follows the features
        whole = slice(None) if is_whole.all() else np.flatnonzero(is_whole)
        features = np.ascontiguousarray(features[:, whole])
        place: tuple[np.ndarray, ...] = ()
        results = np.full((len(layers), len(chosen)), np.nan, np.float32)
        if is_whole.any():
            if model.needs_location:
                rows, cols = np.divmod(chosen[whole], window.width)
                grid = self.manifest.stack.grid
                place = grid.lonlat(window.row + rows + 0.5, window.col + cols + 0.5)
            bands, names = {"prediction": model.predict_pixels(features, *place)}, self.layers()
            if "applicability" in names:
                index = self._applicability.index(features)
                bands["applicability"] = index / np.float32(self._applicability.threshold)
            if local := [name for name in names if name.startswith("coefficient_")]:
                bands |= dict(zip(local, model.coefficients(*place), strict=True))
            for result, layer in zip(results, layers, strict=True):
                result[whole] = bands[layer.name]
        return dict(zip(layers, results, strict=True))

    def _share_of_sample(self, window: Window, inputs: Pixels) -> Share:
        """To read the sample's pixels afterwards would read most files or scenes again."""
        rows, cols = self._sampled_pixels
        inside = np.flatnonzero(window.holds(rows, cols))
        return inside, inputs[:, rows[inside] - window.row, cols[inside] - window.col]

    def _tile(self, pixels: Pixels, sample: Share | None = None) -> Tile:
        if (index := self.manifest.status_index) is not None:
            counts = {s.name.lower(): np.count_nonzero(pixels[index] == s.value) for s in Status}
            if not counts["no_mask_data"]:
                del counts["no_mask_data"]
        else:
            name = "predicted" if self.manifest.map else "with_data"
            counts = {name: np.count_nonzero(~np.isnan(pixels[0]))}
        return Tile(pixels, {name: int(count) for name, count in counts.items()}, sample)
