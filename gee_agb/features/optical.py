"""The bands of a series of optical scenes: cloud masks, single scenes and the composite."""

from collections.abc import Callable, Collection, Sequence
from datetime import date
from functools import reduce

from gee_agb.errors import SourceError, listing
from gee_agb.features.layers import Layer, Medoid, OverScenes, Passes, Percentile, SceneBand, apply
from gee_agb.features.sensors import CLOUD_SCORE_BAND, OPTICAL_BANDS, PRODUCTS, SENSORS
from gee_agb.features.stack import Period, Recipe, Scene, Series
from gee_agb.features.terrain import Terrain

Test = Callable[[Layer, Recipe], Layer]

QA60_IS_EMPTY: Period = date(2022, 1, 25), date(2024, 2, 28)

# Dark, vegetation, bare, water and unclassified. Shaded forest is classed as dark.
CLEAR_SCENE_CLASSES = (2, 4, 5, 6, 7)


def _bits_unset(bits: int) -> Test:
    return lambda qa, _: apply("bitwise_and", qa, bits).equals(0)


def _is_zero(band: Layer, _: Recipe) -> Layer:
    return band.equals(0)


# The Hunan study's limits of 0.15 and 0.25, for the haze that the cloud flags miss.
_NOT_BRIGHT: dict[str, Test] = {
    "coastal": lambda dn, _: dn < 1500,
    "blue": lambda dn, _: dn <= 2500,
}

MASKS: dict[str, dict[str, Test]] = {
    "cloud-score": {CLOUD_SCORE_BAND: lambda score, recipe: score >= recipe.cloud_score},
    "qa60": {"qa60": _bits_unset(0b11 << 10)} | _NOT_BRIGHT,
    "msk-classi": {"opaque_cloud": _is_zero, "cirrus_cloud": _is_zero} | _NOT_BRIGHT,
    "thresholds": _NOT_BRIGHT,
    "scl": {"scl": lambda scl, _: scl.is_in(CLEAR_SCENE_CLASSES)},
    # Fill, dilated cloud, cirrus, cloud, shadow and snow. The "clear" bit would let shadow in.
    "qa-pixel": {"qa_pixel": _bits_unset(0b111111), "qa_radsat": _is_zero},
    # Cirrus, cloud, the pixels beside cloud, shadow and snow.
    "fmask": {"fmask": _bits_unset(0b11111)},
    "none": {},
}

# Downloads often leave this band out, and saturation is rare away from cloud.
_OPTIONAL = {"qa_radsat"}


def clear_sky(recipe: Recipe, bands: Collection[str]) -> Layer | None:
    """The recipe's mask for scenes that have these bands, or None if it keeps every pixel."""
    tests: list[Layer] = [
        Passes(test(SceneBand(band), recipe))
        for band, test in MASKS[recipe.cloud_mask].items()
        if band in bands or band not in _OPTIONAL
    ]
    return reduce(Layer.__and__, tests) if tests else None


def usable_masks(sensor: str, bands: Collection[str]) -> list[str]:
    """The sensor's masks that scenes with these bands allow, the best first."""
    return [
        mask
        for mask in SENSORS[sensor].cloud_masks
        if all(band in bands for band in MASKS[mask].keys() - _OPTIONAL)
    ]


def check_mask(mask: str, sensor: str, bands: Collection[str], periods: list[Period]) -> None:
    usable = [*usable_masks(sensor, bands), "none"]
    if mask not in usable:
        raise SourceError(
            f"--cloud-mask {mask} cannot be used with these {SENSORS[sensor].level} scenes. They "
            f"allow {listing(usable)}."
        )
    first, last = QA60_IS_EMPTY
    if mask == "qa60" and any(start <= last and end >= first for start, end in periods):
        raise SourceError(
            f"QA60 is empty from {first} to {last}, so it would mask no clouds on your dates. Use "
            f"--cloud-mask {next(other for other in usable if other != mask)}."
        )


def products_in(series: Series) -> list[str]:
    """The sensor's products that have scenes in the series, or may have."""
    if series.scenes:
        return sorted({scene.product for scene in series.scenes})
    return [
        name
        for name in SENSORS[series.sensor].products
        if any(
            start <= PRODUCTS[name].last_day and end >= PRODUCTS[name].first_day
            for start, end in series.periods
        )
    ]


def bands_in(series: Series) -> set[str]:
    """The bands, quality bands included, that every scene of a series has."""
    if series.scenes and series.scenes[0].files:
        return set.intersection(*(set(scene.files) for scene in series.scenes))
    sensor = SENSORS[series.sensor]
    bands = set.intersection(
        *(set(PRODUCTS[p].bands) for p in products_in(series) or sensor.products)
    )
    return bands | {CLOUD_SCORE_BAND} if "cloud-score" in sensor.cloud_masks else bands


def over_time(statistic: str, series: str, in_scene: Layer) -> Layer:
    """`sd`, or a percentile such as `p10`."""
    if statistic == "sd":
        return OverScenes("sd", series, in_scene)
    return Percentile("percentile", series, in_scene, int(statistic[1:]))


class Composite:
    def __init__(
        self, name: str, series: Series, recipe: Recipe, terrain: Callable[[], Terrain]
    ) -> None:
        available = bands_in(series)
        self.bands = tuple(band for band in OPTICAL_BANDS if band in available)
        self._name, self._recipe, self._terrain = name, recipe, terrain
        self._sensor = SENSORS[series.sensor]
        clear = clear_sky(recipe, available)
        self._clear_dn: dict[str, Layer] = {
            band: SceneBand(band).only_where(clear) if clear else SceneBand(band)
            for band in self.bands
        }
        self._corrected: dict[str, Layer] = {}

    def median(self, in_scene: Layer) -> Layer:
        return OverScenes("median", self._name, in_scene)

    def band(self, band: str) -> Layer:
        if self._recipe.composite == "median":
            return self._scaled(self.median(self._unscaled(band)))
        land = [one for one in self._recipe.medoid_bands if one in self.bands] or self.bands
        bands = tuple(map(self._unscaled, land))
        return self._scaled(Medoid("medoid", self._name, self._unscaled(band), bands))

    def over_time(self, band: str, statistic: str) -> Layer:
        """A band's `sd`, or a percentile such as `p10`."""
        found = over_time(statistic, self._name, self._unscaled(band))
        if statistic == "sd" and self._recipe.topographic == "none":
            return found * self._sensor.scale
        return self._scaled(found)

    def in_scene(self, band: str) -> Layer:
        if self._recipe.topographic == "none":
            return self.uncorrected(band)
        if band not in self._corrected:
            method = self._recipe.topographic
            self._corrected[band] = self._terrain().corrected(self.uncorrected(band), band, method)
        return self._corrected[band]

    def _unscaled(self, band: str) -> Layer:
        """Whole numbers are exact in float32, so scaling last loses nothing."""
        return self._clear_dn[band] if self._recipe.topographic == "none" else self.in_scene(band)

    def _scaled(self, layer: Layer) -> Layer:
        return self._reflectance(layer) if self._recipe.topographic == "none" else layer

    def uncorrected(self, band: str) -> Layer:
        return self._reflectance(self._clear_dn[band])

    def n_clear(self) -> Layer:
        band = "red" if "red" in self.bands else self.bands[0]
        return OverScenes("count", self._name, self._clear_dn[band])

    def _reflectance(self, dn: Layer) -> Layer:
        scaled = dn * self._sensor.scale
        return scaled + self._sensor.offset if self._sensor.offset else scaled


def lacking_bands(scenes: Sequence[Scene]) -> dict[str, list[str]]:
    """For each band that only some of the scenes have, the scenes that lack it."""
    bands = {name for scene in scenes for name in scene.files}
    lacking = {name: [s.id for s in scenes if name not in s.files] for name in sorted(bands)}
    return {name: ids for name, ids in lacking.items() if ids}
