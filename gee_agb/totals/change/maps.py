"""Two maps on one grid and one fixed area, and the single pass that subtracts and sums them."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from gee_agb.errors import SettingError, SourceError, listing
from gee_agb.features.published import refuse_fixed_dates
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.stack import ForestMask, Stack
from gee_agb.geo.datums import refuse_other_datum
from gee_agb.geo.grid import Indices, Pixels, Window, overlap, pixel_areas_ha
from gee_agb.geo.resample import Resampler
from gee_agb.kernels import two_dates
from gee_agb.kernels.run_sums import BLANK_HA, PREDICTED_HA, TOTAL
from gee_agb.mapping.job import Tile
from gee_agb.mapping.manifest import Band, ChangeFacts, Manifest, Status
from gee_agb.models.arrays import Floats
from gee_agb.plots.years import span_text
from gee_agb.text import WHOLE_MAP, number, region_name
from gee_agb.totals.change.settings import ChangeSettings, checked_years
from gee_agb.totals.dates import map_year
from gee_agb.totals.map_file import WIDEST_TILE_M, MapFile, Oddities
from gee_agb.totals.sums import MapValues, Sums, Tally
from gee_agb.totals.zones import Zones

Years = tuple[float, float]

TILE = (512, 2048)  # whole blocks of the raster that is written
FINER = 0.9  # the second map's grid is used if its pixels' area is under this share of the first's
FEW_BLANKS = 0.001  # of the area; so few are slivers along an edge, and not worth a question


class MapPair:
    """The area is all that is forest in either map, within the land that both cover."""

    def __init__(self, before: MapFile, after: MapFile, settings: ChangeSettings) -> None:
        self.maps, self.blank = (before, after), settings.blank
        _check_comparable(before, after)
        _check_layers(self.maps)
        self.masks = [one.facts.mask for one in self.maps if one.facts and one.facts.mask]
        own = [found[1] for found in map(_edition, self.masks) if found]
        self.mask_years = (own[0], own[1]) if len(own) == 2 else None
        self.masks_differ = len(set(map(_mask_method, self.masks))) > 1
        if self.blank and before.knows_blanks and after.knows_blanks and not self.masks_differ:
            raise SettingError("Both maps say which pixels are forest, so leave --blank out.")
        self.years = _years(self.maps, settings.years)
        sizes = [np.prod(one.grid.ground_size_m()) for one in self.maps]
        self.base, other = (after, before) if sizes[1] < FINER * sizes[0] else (before, after)
        grid = self.base.grid
        refuse_other_datum(str(other.path), other.grid.crs, grid.crs, *grid.middle())
        if not overlap(extent := grid.bounds_of(other.grid), grid.bounds()):
            raise SourceError(f"{before.path} and {after.path} do not overlap.")
        self.base.crop(extent)
        self.grid = self.base.grid
        self.name = region_name(self.base.region) or WHOLE_MAP
        most = max(1, int(WIDEST_TILE_M / max(grid.ground_size_m())))
        self.tile_shape = min(TILE[0], most), min(TILE[1], most)
        self._resampler = Resampler(other.grid, self.grid)
        # One of our maps that has lost its manifest still shows its mask in the status band.
        has_mask = [bool(one.mask or (one.has_status and not one.facts)) for one in self.maps]
        self.is_masked = any(has_mask)
        if before.facts and after.facts and has_mask[0] != has_mask[1]:
            raise SettingError(
                f"Only {self.maps[has_mask[1]].path} has a forest mask, so all non-forest land "
                "would seem to have changed. Map both years with a mask, or both with --mask none."
            )
        self.blanks = self._blanks(before, has_mask[0]), self._blanks(after, has_mask[1])

    @property
    def on_masks(self) -> str:
        return (
            f"The maps' forest masks ({listing(one.name for one in self.masks)}) were made by "
            "different methods, so their difference is not a change of forest."
        )

    @property
    def mask_advice(self) -> str:
        """How to give both maps the first one's mask."""
        first = self.masks[0]
        flag = first.name.replace(" ", "@") if _mask_method(first) else "and the first map's mask"
        return f"Make the second map again with --mask {flag}."

    def check_masks(self, has_sample: bool) -> None:
        """A probability sample corrects whatever the masks hide, so it needs no answer."""
        if self.masks_differ and not (self.blank or has_sample):
            raise SettingError(
                f"{self.on_masks} {self.mask_advice} Or give --blank gap. Land that is forest in "
                "only one mask then counts at the mean change of the rest."
            )

    def read(self, source: MapFile, window: Window) -> tuple[Pixels, Pixels]:
        """One of the two maps, on the pair's grid."""
        if source.grid == self.grid:
            return source.read(window)
        read = cache(source.read)
        values = self._resampler.read(window, "nearest", lambda own: read(own)[0])
        status = self._resampler.read(window, "nearest", lambda own: read(own)[1])
        return np.ascontiguousarray(values, np.float32), np.ascontiguousarray(status, np.float32)

    def manifest(self) -> Manifest:
        """That of the raster of the change."""
        before, after = self.maps
        stack = Stack(
            engine="local",
            features=(),
            grid=self.grid,
            region=self.base.region and self.base.region.on(self.grid),
            rasters={"before": before.band, "after": after.band},
        )
        facts = ChangeFacts(
            years=self.years,
            masks=(before.mask, after.mask),
            unit_factors=(before.quantity.factor, after.quantity.factor),
            blanks_are_zero=self.blank == "zero",
        )
        band = Band(name="change", unit=before.quantity.unit or "")
        return Manifest(kind="change", bands=(band,), change=facts, stack=stack)

    def differences(self) -> Iterator[str]:
        """How the maps were made differently, all of which shows as change."""
        before, after = self.maps
        if not (before.facts and after.facts and before.manifest and after.manifest):
            yield (
                "It is not known whether the two maps come from one model and one sensor. If they "
                "do not, the differences between those appear as change."
            )
        else:
            if before.facts.model != after.facts.model:
                yield (
                    "The two maps come from different models, and the differences between the "
                    "models appear as change. One model for both years is better. To train one, "
                    "use `sample --match-years`."
                )
            old, new = _sensors(before.manifest.stack), _sensors(after.manifest.stack)
            if old != new:
                yield (
                    f"The two maps come from different sensors ({old}, then {new}). The "
                    "differences between the sensors appear as change."
                )
        if not before.grid.window_of(after.grid):
            yield f"The maps have different grids. The grid of {self.base.path.name} is used."

    def _blanks(self, source: MapFile, has_mask: bool) -> int:
        if self.blank == "zero" and not source.knows_blanks:
            return two_dates.BLANK_ZERO
        return two_dates.BLANK_FOREST if has_mask and source.has_status else two_dates.BLANK_UNKNOWN


def _edition(mask: ForestMask) -> tuple[str, int] | None:
    """A built-in mask's product and year. None for the user's own."""
    found = re.fullmatch(r"(\w+) (\d{4})", mask.name)
    return (found[1], int(found[2])) if found and found[1] in FOREST_MAPS else None


def _mask_method(mask: ForestMask) -> str | None:
    """What two built-in masks share if they can be compared. None for the user's own."""
    if not (found := _edition(mask)):
        return None
    return found[0] if FOREST_MAPS[found[0]].has_one_method else mask.name


def _check_comparable(before: MapFile, after: MapFile) -> None:
    units = [one.quantity.unit for one in (before, after)]
    if units[0] != units[1]:
        if None in units:
            known, unknown = (before, after) if units[0] else (after, before)
            raise SettingError(
                f"{known.path} is in {known.quantity.unit}, but {unknown.path} states no unit. If "
                f"it has the same unit, give --map-unit '{known.quantity.unit}'."
            )
        raise SourceError(
            f"{before.path} is in {units[0]} and {after.path} is in {units[1]}. Two maps of "
            "different quantities cannot be subtracted."
        )
    if before.facts and after.facts and before.facts.target != after.facts.target:
        raise SourceError(
            f"{before.path} maps {before.facts.target} and {after.path} maps {after.facts.target}. "
            "Two maps of different quantities cannot be subtracted."
        )


def _check_layers(maps: Sequence[MapFile]) -> None:
    """A layer that cannot change would hide change."""
    for one in maps:
        if one.manifest:
            refuse_fixed_dates(one.manifest.stack)


def _years(maps: Sequence[MapFile], given: tuple[int, ...]) -> Years | None:
    old, new = (
        map_year(one.manifest.stack.imagery_years) if one.manifest else None for one in maps
    )
    if old and new and old > new:
        raise SettingError(
            f"{maps[0].path} shows {span_text(old)} and {maps[1].path} shows {span_text(new)}. "
            "Give the earlier map first."
        )
    if given:
        return checked_years(given)
    return (old, new) if old and new and old < new else None


def _sensors(stack: Stack) -> str:
    scenes = [scene for series in stack.series.values() for scene in series.scenes or ()]
    names = {scene.product for scene in scenes} or {one.sensor for one in stack.series.values()}
    return listing(sorted(names)) or "rasters"


@dataclass(frozen=True, eq=False)
class PairSums:
    """Both dates' sums are over the same pixels."""

    before: Sums
    after: Sums
    parts: Floats  # the rows of `two_dates`


class Subtraction:
    """Makes each tile of the change, and meanwhile sums both maps."""

    def __init__(
        self, pair: MapPair, zonings: Sequence[Zones], points: tuple[Indices, Indices]
    ) -> None:
        self._pair, self._zonings = pair, zonings
        self._tallies = [Tally(pair.grid, True, zonings, points) for _ in pair.maps]
        self._parts: dict[Window, Floats] = {}
        self._seen: list[list[tuple[Pixels, Oddities]]] = [[], []]
        stack = pair.manifest().stack
        tiles = stack.grid.window.tiles(*pair.tile_shape)
        self._tiles = set(filter(stack.region_mask().touches, tiles))

    @property
    def tiles_left(self) -> list[Window]:
        return sorted(self._tiles - set(self._parts))

    def __call__(self, tile: Window) -> Tile:
        pair, step = self._pair, self._tallies[0].step
        areas, values, states = pixel_areas_ha(pair.grid, tile), [], []
        for source, seen in zip(pair.maps, self._seen, strict=True):
            stored, state = pair.read(source, tile)
            seen.append((stored[::step, ::step].flatten(), Oddities.of(stored, areas)))
            values.append(
                source.unstretch(stored).astype(np.float32) if source.unstretch else stored
            )
            states.append(state)
        if pair.masks_differ and pair.blank != "zero":
            for state, other in zip(states, values[::-1], strict=True):
                state[(state == Status.NON_FOREST) & ~np.isnan(other)] = Status.NO_PREDICTION
        status, parts = np.empty(tile.shape, np.float32), np.zeros((two_dates.ROWS, 2))
        arrays: list[np.ndarray] = [*values, *states, areas]
        flat = [one.reshape(-1, copy=False) for one in arrays]
        two_dates.onto_one_area(*flat, pair.blanks, pair.is_masked, status.reshape(-1), parts)
        runs = [zones.runs(tile) for zones in self._zonings]
        for tally, own in zip(self._tallies, values, strict=True):
            tally.add(tile, MapValues(own, own, status, True), areas, runs)
        self._parts[tile] = parts
        return Tile((values[1] - values[0])[None], {})

    def sum_only(self, tile: Window) -> None:
        self(tile)

    def finish(self, has_sample: bool) -> PairSums:
        """A probability sample corrects whatever the maps' blanks hide, so it needs no answer."""
        pair, (before, after) = self._pair, (tally.finish() for tally in self._tallies)
        for source, seen, sums in zip(pair.maps, self._seen, (before, after), strict=True):
            spread = np.concatenate([one[0] for one in seen])
            source.check_values(spread, [one[1] for one in seen], sums.region[TOTAL])
        parts = np.sum([self._parts[tile] for tile in sorted(self._parts)], axis=0)
        if not before.region[PREDICTED_HA]:
            raise SourceError(f"{listing(one.path for one in pair.maps)} share no mapped pixel.")
        area = before.region[PREDICTED_HA] + before.region[BLANK_HA]
        blanks = parts[[two_dates.BLANK_BEFORE, two_dates.BLANK_AFTER], 0]
        for source, other, blank in zip(pair.maps, pair.maps[::-1], blanks, strict=True):
            if not (source.knows_blanks or pair.blank or has_sample) and blank > FEW_BLANKS * area:
                raise SourceError(
                    f"{source.path} has no value on {number(blank)} ha where {other.path} has one. "
                    "Give --blank zero if that land had no forest at that date, as after clearing. "
                    "Give --blank gap if data are missing, as under cloud."
                )
        return PairSums(before, after, parts)
