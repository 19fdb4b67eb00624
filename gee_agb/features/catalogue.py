"""Turn a feature's name into the layer that computes it from a Stack's data."""

import re
from collections.abc import Iterable
from functools import cached_property

from gee_agb.errors import AgbError, SettingError, SourceError, listing, suggest
from gee_agb.features.forest_type import classify
from gee_agb.features.indices import INDICES, awesome_indices
from gee_agb.features.layers import (
    GLCM_MEASURES,
    Constant,
    Filled,
    FocalMean,
    Glcm,
    Layer,
    OverScenes,
    Raster,
    SceneBand,
    Stored,
    apply,
    as_layer,
    walk,
)
from gee_agb.features.open_data import lacking_layer, open_band, open_layer
from gee_agb.features.optical import Composite, lacking_bands, over_time
from gee_agb.features.published import check_date, without_codes, years_since_loss
from gee_agb.features.radar import palsar_db
from gee_agb.features.sensors import (
    CLASS_DATASETS,
    DATASETS,
    OPTICAL_BANDS,
    SENSORS,
    dataset_band,
)
from gee_agb.features.stack import OPTICAL, RADAR, AssetBand, Scene, Stack
from gee_agb.features.terrain import TERRAIN_FEATURES, Terrain
from gee_agb.formula import Formula
from gee_agb.geo.bands import BandFile, is_named
from gee_agb.kernels.glcm_terms import MAX_WINDOW

DEEPEST = 40  # formulas that are built on each other
WINDOWS = range(3, MAX_WINDOW + 1, 2)

WINDOW_MEAN = re.compile(r"(.+)_mean_(\d+)", re.IGNORECASE)
OVER_TIME = re.compile(r"(.+)_(sd|p\d+)", re.IGNORECASE)
TEXTURE = re.compile(r"(.+)_glcm_([a-z]+)_(\d+)", re.IGNORECASE)


class UnknownFeature(SourceError):
    """A name that this source cannot give."""


class Catalogue:
    """The features of one Stack. Asking twice for a name gives the same layer.

    It notes what the layers it has built rest on, which is how a new Stack learns what to hold.
    """

    def __init__(self, stack: Stack) -> None:
        self.stack = stack
        self.rasters: dict[str, BandFile | AssetBand] = {}
        self.formulas: dict[str, str] = {}  # those that are not ours, and so must be stored
        self.indices_of_rasters: dict[str, Formula] = {}
        self.textured: dict[str, Layer] = {}
        self.composites = {
            name: Composite(name, series, stack.recipe, lambda: self.terrain)
            for name, series in stack.series.items()
            if name != RADAR
        }
        self._layers: dict[str, Layer] = {}
        own = reversed([*stack.rasters, *stack.recipe.formulas])
        self._own_names = {name.casefold(): name for name in own}
        self._depths: dict[str, int] = {}  # the longest chain of features below each
        self._greys: dict[str, Layer] = {}
        self._being_built: list[str] = []
        self._filled: dict[str, Layer] = {}
        self._of_one_scene: dict[tuple[str, Composite], Layer] = {}
        self._radar = {name: SceneBand(name) for name in ("vv", "vh")}

    def layer(self, name: str) -> Layer:
        """The feature as a model sees it, so with any gaps filled as the recipe says."""
        name, fills = self.spelling(name), self.stack.recipe.fills
        if name not in fills:
            return self.unfilled(name)
        if name not in self._filled:
            self._filled[name] = Filled(self.unfilled(name), Constant(fills[name]))
        return self._filled[name]

    def unfilled(self, name: str) -> Layer:
        """What other features are made of: a filled gap in the heights would be a cliff."""
        name = self.spelling(name)
        depth = self._depths.get(name, 0)
        for steps, user in enumerate(reversed(self._being_built), start=1):
            self._depths[user] = max(self._depths.get(user, 0), depth + steps)
            if depth + steps > DEEPEST:
                raise SettingError(
                    f"'{user}' depends on a chain of more than {DEEPEST} formulas. Combine some of "
                    "them."
                )
        if name not in self._layers:
            if name in self._being_built:
                raise SettingError(f"The formula for '{name}' depends on itself.")
            self._being_built.append(name)
            try:
                self._layers[name] = self._build(name)
            finally:
                self._being_built.pop()
        return self._layers[name]

    def layers(self, names: Iterable[str]) -> list[Layer]:
        return [self.layer(name) for name in names]

    def has(self, name: str) -> bool:
        try:
            self.layer(name)
        except AgbError:
            return False
        return True

    def spelling(self, name: str) -> str:
        """A name as tables and rasters have it: ours in lower case, the user's as they gave it."""
        is_own = name in self.stack.rasters or name in self.stack.recipe.formulas
        if is_own or (not name.islower() and name in self._awesome):
            return name
        if known := self._own_names.get(name.casefold()):
            return known
        if (
            derived := TEXTURE.fullmatch(name)
            or WINDOW_MEAN.fullmatch(name)
            or OVER_TIME.fullmatch(name)
        ):
            return self.spelling(derived[1]) + name[derived.end(1) :].lower()
        return re.sub(r"^bio0(\d)$", r"bio\1", name.lower())

    def plain_names(self) -> list[str]:
        """Every name that might be a feature here, but for windows and other people's indices."""
        optical = [*OPTICAL_BANDS, *INDICES, *self.stack.recipe.formulas, "n_clear"]
        seasons = [f"{s}_{name}" for s in self.composites if s != OPTICAL for name in optical]
        others = ["hh", "hv", "vv", "vh", "elevation", *TERRAIN_FEATURES, *DATASETS]
        others.append("years_since_loss")
        others += self.stack.stored.bands if self.stack.stored else ()
        return list(dict.fromkeys([*self.stack.rasters, *optical, *seasons, *others]))

    def is_class(self, name: str) -> bool:
        if name == "forest_type" and self.stack.recipe.forest_type:
            return True
        return name in self.stack.classes or name in CLASS_DATASETS

    @cached_property
    def terrain(self) -> Terrain:
        return Terrain(self.unfilled("elevation"), self.stack.grid)

    def _build(self, name: str) -> Layer:
        recipe, on_server = self.stack.recipe, self.stack.is_on_server
        if name == "forest_type" and recipe.forest_type:
            return classify(recipe.forest_type, self.layers(recipe.forest_type.features))
        if self.stack.stored and name in self.stack.stored.bands:
            return Stored(name)
        if name in self.stack.rasters or (on_server and name in DATASETS):
            return self._raster(name)
        if open_layer(name, self.stack) and name not in recipe.formulas:
            return self._raster(name)
        if name in recipe.formulas:
            return self._index(name, OPTICAL)
        if texture := TEXTURE.fullmatch(name):
            return self._texture(name, texture[1], texture[2], int(texture[3]))
        if mean := WINDOW_MEAN.fullmatch(name):
            return FocalMean(self._averageable(mean[1]), _checked_window(name, int(mean[2])))
        if (statistic := OVER_TIME.fullmatch(name)) and not self._formula_text(name):
            return self._over_time(name, statistic[1], statistic[2])
        if name == "years_since_loss":
            return self._years_since_loss()
        if name == "elevation":
            return self._elevation()
        if name in TERRAIN_FEATURES:
            layer: Layer = getattr(self.terrain, name)
            return layer
        if name in ("hh", "hv") and (
            on_server or open_layer(f"{name}_dn", self.stack) or self.has(f"{name}_dn")
        ):
            quality = self.layer("palsar_qa") if self.has("palsar_qa") else None
            return palsar_db(self.layer(f"{name}_dn"), quality, recipe.lee_window, recipe.lee_looks)
        if name in ("vv", "vh") and RADAR in self.stack.series:
            return OverScenes("median", RADAR, self._radar[name])
        season, _, rest = name.partition("_")
        if season in self.composites and rest:
            return self._optical(rest, season)
        return self._optical(name, OPTICAL)

    def _raster(self, name: str) -> Layer:
        source = self.stack.rasters.get(name) or open_band(name, self.stack)
        source = source or dataset_band(name, self.stack.year)
        check_date(name, self.stack.year)
        self.rasters[name] = source
        if self.is_class(name) or is_direction(name):
            return Raster(name, "nearest")
        return without_codes(
            name, Raster(name, "bilinear" if is_named(name, "elevation") else "mean")
        )

    def _years_since_loss(self) -> Layer:
        year = self.stack.year
        if not (self.stack.is_on_server or "lossyear" in self._own_names):
            raise UnknownFeature(
                "'years_since_loss' needs the year of each loss: add --raster lossyear=FILE."
            )
        if year is None:
            raise UnknownFeature(
                "'years_since_loss' needs the year of the map. Give it with --year."
            )
        source = self.stack.rasters.get("lossyear")
        if isinstance(source, AssetBand) and source.asset == DATASETS["lossyear"][0].asset:
            dataset_band("lossyear", year)  # a model's own record may end before this year
        return years_since_loss(self.unfilled("lossyear"), year)

    def _over_time(self, name: str, base: str, statistic: str) -> Layer:
        if statistic != "sd" and int(statistic[1:]) > 100:
            raise SettingError(
                f"'{name}' is not a valid percentile. Percentiles are from p0 to p100."
            )
        if base in self._radar and RADAR in self.stack.series:
            return over_time(statistic, RADAR, self._radar[base])
        season, _, rest = base.partition("_")
        season, base = (season, rest) if season in self.composites and rest else (OPTICAL, base)
        if (composite := self.composites.get(season)) is None:
            needs = "its dates with --start and --end" if self.stack.is_on_server else "--scenes"
            raise UnknownFeature(
                f"'{name}' is a statistic over time, so it needs imagery. Give {needs}."
            )
        if not self._is_spectral(base):
            if not self.has(base):
                raise self._unknown(base)
            raise UnknownFeature(
                f"'{name}' cannot be computed. Statistics over time need a band or an index of the "
                f"scenes, and '{base}' is neither."
            )
        self._optical(base, season)  # raises if the scenes lack a band
        if base in OPTICAL_BANDS:
            return composite.over_time(base, statistic)
        return over_time(statistic, season, self._in_scene(base, composite))

    def _elevation(self) -> Layer:
        dems = [name for name in self.stack.rasters if is_named(name, "elevation")]
        if len(dems) != 1:
            raise UnknownFeature(
                "Terrain features need elevations in metres. Add --raster elevation=FILE."
            )
        return self.unfilled(dems[0])

    def _optical(self, name: str, season: str) -> Layer:
        composite = self.composites.get(season)
        if composite and name in composite.bands:
            return composite.band(name)
        if composite and name == "n_clear":
            return composite.n_clear()
        if self._formula_text(name):
            return self._index(name, season)
        raise self._unknown(name)

    def _index(self, name: str, season: str) -> Layer:
        composite = self.composites.get(season)
        recipe = self.stack.recipe  # a medoid's indices are those of one scene already
        if (
            (recipe.indices, recipe.composite) == ("scene", "median")
            and composite
            and self._is_spectral(name)
        ):
            self._on_composite(name, season)  # raises if the scenes lack a band
            return composite.median(self._in_scene(name, composite))
        return self._on_composite(name, season)

    def _on_composite(self, name: str, season: str) -> Layer:
        formula = self._formula(name)
        values = {}
        for term in formula.names:
            seasonal = season != OPTICAL and self._is_spectral(term)
            try:
                values[term] = self._quantity(f"{season}_{term}" if seasonal else term)
            except UnknownFeature as error:
                raise UnknownFeature(f"'{name}' needs '{term}'. {error}") from None
            if term in OPTICAL_BANDS and isinstance(values[term], Raster):
                optical = getattr(self.rasters[self.spelling(term)], "optical", None)
                scale, offset = (
                    optical and optical.scaling
                ) or self.stack.recipe.raster_reflectance
                values[term] = values[term] * scale + offset
                self.indices_of_rasters[name] = formula
        return as_layer(formula.evaluate(values))

    def _in_scene(self, name: str, composite: Composite) -> Layer:
        if name in OPTICAL_BANDS:
            return composite.in_scene(name)
        if (name, composite) not in self._of_one_scene:  # so that its statistics share one sort
            formula = self._formula(name)
            terms = {term: self._in_scene(self.spelling(term), composite) for term in formula.names}
            self._of_one_scene[name, composite] = as_layer(formula.evaluate(terms))
        return self._of_one_scene[name, composite]

    def _is_spectral(self, name: str, seen: tuple[str, ...] = ()) -> bool:
        """Whether one scene's bands are enough to compute it."""
        name = self.spelling(name)
        if name in OPTICAL_BANDS:
            return True
        if name in seen or name in self.stack.rasters or not self._formula_text(name):
            return False
        return all(self._is_spectral(term, (*seen, name)) for term in self._formula(name).names)

    def _formula(self, name: str) -> Formula:
        text = self._formula_text(name)
        if text != INDICES.get(name):
            self.formulas[name] = text
        return Formula(text)

    def _formula_text(self, name: str) -> str:
        return (
            self.stack.recipe.formulas.get(name) or INDICES.get(name) or self._awesome.get(name, "")
        )

    @property
    def _awesome(self) -> dict[str, str]:
        sensor = self.stack.recipe.sensor
        return awesome_indices(SENSORS[sensor].level if sensor else "")

    def _texture(self, name: str, base: str, measure: str, window: int) -> Layer:
        if measure not in GLCM_MEASURES:
            raise SettingError(
                f"'{name}': '{measure}' is not a texture measure.{suggest(measure, GLCM_MEASURES)} "
                f"They are {listing(GLCM_MEASURES)}."
            )
        levels = self.stack.recipe.levels
        if base not in self._greys:
            values = self._averageable(base)
            if any(isinstance(step, Glcm) for step in walk([values])):
                raise SettingError(f"'{name}' is a texture of a texture, which is not supported.")
            self.textured[base] = values
            low, high = self.stack.recipe.limits.get(base, (0.0, 1.0))  # until they are sampled
            grey = apply("floor", (values - low) / (high - low) * levels)
            self._greys[base] = grey.clip(0, levels - 1)
        return Glcm(self._greys[base], levels, _checked_window(name, window), measure)

    def _quantity(self, name: str) -> Layer:
        if self.is_class(self.spelling(name)):
            raise SettingError(
                f"'{name}' holds class codes, which cannot be averaged or used in a formula."
            )
        return self.unfilled(name)

    def _averageable(self, name: str) -> Layer:
        if is_direction(name):
            raise SettingError(
                f"'{name}' is a direction, so it has no window mean or texture. The mean of 359° "
                "and 1° would be 180°. Use northness and eastness instead."
            )
        return self._quantity(name)

    @property
    def _scenes(self) -> list[Scene]:
        return [scene for series in self.stack.series.values() for scene in series.scenes or ()]

    def built(self, name: str) -> Layer | None:
        """The layer of this name, if any feature so far has needed it."""
        return self._layers.get(name)

    def _unknown(self, name: str) -> UnknownFeature:
        on_server = self.stack.is_on_server
        catalog = self.stack.catalog
        if catalog and name in (*DATASETS, "hh", "hv", "vv", "vh"):
            return UnknownFeature(
                f"There is no layer '{name}'. {lacking_layer(name, catalog.name)}"
            )
        if (
            (on_server or catalog)
            and not self.composites
            and name in (*OPTICAL_BANDS, "n_clear", "vv", "vh")
        ):
            return UnknownFeature(f"'{name}' needs imagery. Give its dates with --start and --end.")
        bands = [band for composite in self.composites.values() for band in composite.bands]
        sensor = on_server and self.stack.recipe.sensor
        has = listing(dict.fromkeys([*bands, *self.stack.rasters]), most=20)
        if name not in self.plain_names():
            advice = suggest(name, self.plain_names()) or suggest(name, self._awesome)
        elif catalog and name in OPTICAL_BANDS:
            advice = " Not every scene of the catalogue has that band."
        elif lacking := lacking_bands(self._scenes).get(name):
            advice = (
                f" These scenes lack it: {listing(lacking, 3)}. Add the missing files, or move "
                "these scenes out of the folder."
            )
        elif name in OPTICAL_BANDS and self.stack.rasters and not on_server:
            advice = (
                " If the bands are named by numbers, give their --sensor. Or name all of a "
                "file's bands in order, as in --raster blue,green,red,nir=FILE."
            )
        else:
            advice = "" if on_server else f" Add it with --raster {name}=FILE."
        return UnknownFeature(
            f"This source has no feature '{name}'.{advice}"
            + (f" It has {has}{f' (--sensor {sensor})' if sensor else ''}." if has else "")
            + " To see all that it offers, run `gee-agb features --list`."
        )


def is_direction(name: str) -> bool:
    """Whether a feature is a compass bearing, which has no ordinary mean."""
    return name.lower() == "aspect"


def _checked_window(name: str, window: int) -> int:
    if window not in WINDOWS:
        raise SettingError(f"'{name}': a window is {listing(WINDOWS)} pixels wide, not {window}.")
    return window
