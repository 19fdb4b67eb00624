"""The Stack: plain, frozen data that says what the pixels are.

Its recipe fixes the values. Its extent (grid, region, scenes and rasters) says where they are
and what they are read from. Tables, models and maps all carry their Stack.
"""

import hashlib
import math
from datetime import date
from typing import Any, Literal

import shapely

from gee_agb.features.settings import CompositeOf, IndicesOf, Topographic
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Bounds, Grid
from gee_agb.geo.regions import Region, RegionMask
from gee_agb.stored import Frozen, added

Period = tuple[date, date]  # both days included

OPTICAL = "optical"
RADAR = "sentinel1"


class AssetBand(Frozen):
    """One band of an Earth Engine image, or of a collection's mosaic over a period."""

    asset: str
    band: str  # "" for the first
    scale: float = 1.0
    collection: bool = False
    period: Period | None = None
    version: str = added("")  # of the user's own asset; it changes when the asset is replaced
    expression: str = added("")  # a computed `ee.Image` as JSON, in which case `asset` is a label
    has_grid: bool = added(True)  # False for a computed mosaic or composite


class StoredFeatures(Frozen):
    """Features that an export left in an asset, which are read and not computed again."""

    asset: str
    export: str  # its id
    bands: dict[str, str]  # by feature


class Scene(Frozen):
    id: str
    product: str  # a key of `sensors.PRODUCTS`
    day: date
    bounds: Bounds  # in the grid's CRS
    values: dict[str, float] = {}  # sun angles and correction coefficients
    files: dict[str, BandFile] = {}  # for local scenes
    part_of: str = added("")  # the id of another scene of the same pass and tile, if there is one
    filled: float = added(1.0)  # the share of its bounds that has data, where a catalogue says


class Series(Frozen):
    """The scenes that one composite is made of."""

    sensor: str
    periods: tuple[Period, ...]
    scenes: tuple[Scene, ...] | None = None  # None while Earth Engine has not been asked

    def touching(self, bounds: Bounds) -> list[Scene]:
        west, south, east, north = bounds
        return [
            scene
            for scene in self.scenes or ()
            if scene.bounds[0] < east
            and scene.bounds[2] > west
            and scene.bounds[1] < north
            and scene.bounds[3] > south
        ]


class ClassModel(Frozen):
    """A maximum-likelihood classifier: one normal distribution of `features` for each class."""

    features: tuple[str, ...]
    labels: tuple[str, ...]  # class code 1 is the first
    means: tuple[tuple[float, ...], ...]
    covariances: tuple[tuple[tuple[float, ...], ...], ...]


class Recipe(Frozen):
    """Everything but the data that decides a feature's value. Mapping never changes it."""

    sensor: str | None = None
    cloud_mask: str = "none"
    cloud_score: float = 0.6
    indices: IndicesOf = "composite"
    topographic: Topographic = "none"
    lee_window: int = 3
    lee_looks: float = 4.0
    raster_reflectance: tuple[float, float] = (1.0, 0.0)  # for indices of bands with no `optical`
    formulas: dict[str, str] = {}
    levels: int = 64
    limits: dict[str, tuple[float, float]] = {}  # the range of each texture's grey levels
    forest_type: ClassModel | None = None
    max_cloud: float | None = added(None)  # percent; cloudier scenes are left out of the series
    composite: CompositeOf = added("median")
    medoid_bands: tuple[str, ...] = added(())  # those that choose its date
    fills: dict[str, float] = added({})  # the value that a gap in each default layer gets


class Footprint(Frozen):
    """The ground that a plot's values were averaged over. Neither size means one pixel."""

    radius_m: float | None = None
    side_m: float | None = None
    polygons: bool = False  # some plots had outlines of their own, which a model does not keep
    polygon_area_m2: float | None = added(None)  # their median

    @property
    def area_m2(self) -> float | None:
        if self.radius_m:
            return math.pi * self.radius_m**2
        return self.side_m**2 if self.side_m else self.polygon_area_m2


class PlotFacts(Frozen):
    """What `sample` knew of its plots, so that later steps need not be told again."""

    target: str | None = added(None)  # its column in the table
    quantity: str | None = added(None)  # a key of `tables.units.UNITS`, or None for any other
    unit: str | None = added(None)  # None if the values were kept as they came
    signed: bool = added(False)  # the target is a change, and its negative values are losses
    allometry: str | None = added(None)  # the equations behind the target, in words


class Catalog(Frozen):
    """The STAC catalogue that a Stack's files are from, and how to ask it for more like them."""

    name: str  # a key of `open_data.PROVIDERS`, or an address
    collections: tuple[str, ...] = ()  # of scenes, if the user chose them
    layers: tuple[str, ...] = ()  # its collections of other datasets that we know
    heights: str = ""  # a key of `open_data.OPEN_DEMS`
    max_scenes: int | None = None
    overviews: bool = True


class YearData(Frozen):
    """The part of a Stack that may differ from year to year."""

    grid: Grid
    series: dict[str, Series] = {}
    rasters: dict[str, BandFile | AssetBand] = {}

    @classmethod
    def of(cls, stack: "Stack") -> "YearData":
        return cls(grid=stack.grid, series=stack.series, rasters=stack.rasters)


class MatchedYears(Frozen):
    """What the plots of each year were read from, with `--match-years`."""

    years: dict[int, YearData]
    settings: dict[str, Any]  # those of the source, with which a map asks it for another year


class Stack(Frozen):
    """The features of a study, the grid that they lie on, and the data that they come from."""

    format: Literal[1] = 1
    engine: Literal["earthengine", "local"]
    recipe: Recipe = Recipe()
    features: tuple[str, ...]
    classes: tuple[str, ...] = ()  # features and rasters that hold class codes, not quantities
    footprint: Footprint = Footprint()
    grid: Grid
    region: Region | None = None
    year: int | None = None  # of the annual layers and the forest mask
    series: dict[str, Series] = {}  # OPTICAL, RADAR, and a season by its name
    rasters: dict[str, BandFile | AssetBand] = {}
    plots: PlotFacts = added(PlotFacts())
    provisional: bool = False  # made for a dry run, with placeholders
    catalog: Catalog | None = added(None)
    stored: StoredFeatures | None = added(None)  # the rest of the Stack says how they were made
    matched: MatchedYears | None = added(None)  # the rest of the Stack is the year to map

    @property
    def is_on_server(self) -> bool:
        """Whether Earth Engine computes the pixels, and not this machine."""
        return self.engine == "earthengine"

    @property
    def is_remote(self) -> bool:
        """Whether this machine downloads any of the pixels from URLs."""
        return any(band.is_remote for band in self.files())

    @property
    def imagery_years(self) -> tuple[int, int] | None:
        """The first and last year of the imagery, or else that of the annual layers."""
        years = [day.year for one in self.series.values() for span in one.periods for day in span]
        years = years or ([self.year] if self.year else [])
        return (min(years), max(years)) if years else None

    @property
    def matched_years(self) -> list[int]:
        """The years that plots were read from, each from its own. Empty if all shared one."""
        return sorted(self.matched.years) if self.matched else []

    def in_year(self, year: int | None) -> "Stack":
        """The Stack of one year alone: this year if it is among the matched, or else its own."""
        if not (self.matched and year in self.matched.years):
            return self.changed(matched=None)
        return self.changed(matched=None, year=year, **dict(self.matched.years[year]))

    def each_year(self) -> list["Stack"]:
        return [self.in_year(year) for year in dict.fromkeys([self.year, *self.matched_years])]

    @property
    def has_large_plots(self) -> bool:
        """Whether a plot's features are clearly smoother than those of single pixels."""
        return (self.footprint.area_m2 or 0) > 1.9 * math.prod(self.grid.nominal_size_m())

    def has_data_of(self, other: "Stack") -> bool:
        """Whether its imagery and layers are the other's, though perhaps for another region."""

        def sources(stack: Stack) -> dict[str, object]:
            # A catalogue lists other tiles of a layer for another region.
            layers = {
                name: stack.catalog if isinstance(one, BandFile) and one.is_listed else one
                for name, one in stack.rasters.items()
            }
            return layers | {name: (one.sensor, one.periods) for name, one in stack.series.items()}

        theirs = sources(other)
        is_same_year = self.year == other.year and len(other.matched_years) < 2
        return is_same_year and all(theirs.get(name) == one for name, one in sources(self).items())

    def files(self) -> list[BandFile]:
        """Every band that is read from a file."""
        scenes = (scene for series in self.series.values() for scene in series.scenes or ())
        bands = [*self.rasters.values(), *(band for s in scenes for band in s.files.values())]
        return [band for band in bands if isinstance(band, BandFile)]

    def outline(self) -> shapely.Geometry:
        """The region in the grid's CRS or, where there is none, the whole grid."""
        grid = self.grid
        return self.region.shape_in(grid.crs) if self.region else shapely.box(*grid.bounds())

    def region_mask(self) -> RegionMask:
        return RegionMask(self.grid, self.region)

    def changed(self, **fields: Any) -> "Stack":
        return self.model_copy(update=fields)

    def with_recipe(self, **fields: Any) -> "Stack":
        return self.changed(recipe=self.recipe.model_copy(update=fields))

    def digest(self) -> str:
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()


class ForestMask(Frozen):
    name: str
    source: AssetBand | BandFile
    values: tuple[int, ...] = ()  # the classes that are forest
    polygons: bool = False  # the source is a vector file
    reach: float = 1.0  # the share of the region that a file's extent, or an asset's data, covers

    column: str = added("")  # of the polygons' classes, if only some are forest
    labels: tuple[str, ...] = added(())  # those classes

    @property
    def is_on_server(self) -> bool:
        """Earth Engine applies its own layers. The user's file is applied on this machine."""
        return isinstance(self.source, AssetBand)

    @property
    def shortfall(self) -> str | None:
        said = f"{self.name} covers {self.reach:.0%} of the region. The rest is not mapped."
        return said if self.reach < 0.99 else None
