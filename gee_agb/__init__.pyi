# Written by scripts/api_stub.py from the declarations of the settings. Do not edit it.
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from geopandas import GeoDataFrame, GeoSeries
from pandas import DataFrame
from pyproj import CRS
from rasterio.io import DatasetReaderBase
from shapely import Geometry
from xarray import DataArray, Dataset

from gee_agb.files import PathLike
from gee_agb.api.model import Model as Model
from gee_agb.engines.earthengine.account import Account as Account
from gee_agb.errors import AgbError as AgbError
from gee_agb.errors import ArgumentError as ArgumentError
from gee_agb.errors import ModelError as ModelError
from gee_agb.errors import NoImagery as NoImagery
from gee_agb.errors import OutputError as OutputError
from gee_agb.errors import PlotError as PlotError
from gee_agb.errors import ServiceError as ServiceError
from gee_agb.errors import SettingError as SettingError
from gee_agb.errors import SourceError as SourceError
from gee_agb.features.stack import Stack as Stack
from gee_agb.mapping.exporter import ExportStatus as ExportStatus
from gee_agb.mapping.result import RasterResult as RasterResult
from gee_agb.sampling.table import SampleTable as SampleTable
from gee_agb.steps.demo import DemoResult as DemoResult
from gee_agb.steps.doctor import Finding as Finding
from gee_agb.steps.plots import CleanPlots as CleanPlots
from gee_agb.steps.report import Report as Report
from gee_agb.steps.study import StudyResult as StudyResult
from gee_agb.totals.change.result import Change as Change
from gee_agb.totals.planning.plan import SurveyPlan as SurveyPlan
from gee_agb.totals.result import Totals as Totals
from gee_agb.totals.validation import MapValidation as MapValidation

__version__: str

Raster: TypeAlias = DataArray | Dataset | DatasetReaderBase
Shapes: TypeAlias = GeoDataFrame | GeoSeries | Geometry | Mapping[str, Any] | EarthEngineObject

class EarthEngineObject(Protocol):
    def getInfo(self) -> Any: ...

class Regressor(Protocol):
    def fit(self, X: Any, y: Any, /) -> Any: ...
    def predict(self, X: Any, /) -> Any: ...

class Splitter(Protocol):
    def split(self, X: Any, y: Any, groups: Any, /) -> Any: ...

def auth(
    project: str | None = None,
    *,
    key: PathLike | None = None,
) -> Account:
    """Sign in as yourself, or with a service account's key, and remember the project.
    """

def clean_plots(
    source: PathLike | DataFrame | CleanPlots | EarthEngineObject,
    *,
    out: PathLike | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    region: PathLike | Shapes | None = None,
    forest_type: str | None = None,
    coordinates: bool | None = True,
    trees_out: PathLike | None = None,
    tree_list: bool | None = None,
    equation: str | Sequence[str] | Mapping[Any, Any] | None = None,
    equations: PathLike | None = None,
    see: float | None = None,
    dbh: str | None = None,
    girth: str | None = None,
    forks: str | Sequence[str | float] | None = None,
    dbh_unit: Literal['cm', 'mm', 'm', 'in'] | None = None,
    height: str | None = None,
    height_unit: Literal['m', 'dm', 'cm', 'ft'] | None = None,
    species: str | None = None,
    wood_density: PathLike | float | DataFrame | None = None,
    age: str | None = None,
    dbh_error: str | None = None,
    height_error: str | None = None,
    wood_density_error: str | None = None,
    stems: str | None = None,
    expansion: str | float | None = None,
    nested: str | Sequence[str] | Mapping[Any, Any] | None = None,
    basal_area_factor: float | None = None,
    exclude: str | Sequence[str] | Mapping[Any, Any] | None = None,
    min_dbh: float | None = 0.0,
    max_dbh: float | None = 500.0,
    max_basal_area: float | None = 150.0,
    max_stems: float | None = 50000.0,
    min_stems: float | None = 5.0,
    subplot: str | None = None,
    subplots: int | None = None,
    plot_table: PathLike | DataFrame | None = None,
    cond_table: PathLike | None = None,
    plot_key: str | None = None,
    plot_sheet: str | None = None,
    clip_square: float | None = None,
    tree_x: str | None = None,
    tree_y: str | None = None,
    tree_polar: str | Sequence[str] | None = None,
    plot_centre: float | Sequence[float] | str | None = None,
    surveyed_radius: float | None = None,
    gedi: PathLike | DataFrame | None = None,
    gedi_start: str | None = '2019-04-18',
    gedi_end: str | None = '2023-03-16',
    gedi_limit: int | None = 5000,
    gedi_seed: int | None = 0,
    gedi_project: str | None = None,
    gedi_sensitivity: float | None = 0.95,
    gedi_error: float | None = 0.5,
    gedi_slope: float | None = 30.0,
    glas: PathLike | DataFrame | None = None,
    dem: PathLike | Raster | None = None,
    canopy_height: str | None = None,
    glas_diameter: float | None = 55.0,
    glas_pulse: float | None = 6.0,
    glas_dem_gap: float | None = 50.0,
    slope_classes: float | Sequence[float] | str | None = (5, 15, 25, 35),
    elevation_bands: float | Sequence[float] | str | None = None,
) -> CleanPlots:
    """Check and clean a plot file, or sum a tree list to plots, and add any lidar footprints.

    `source` is a path or a (Geo)DataFrame, and `settings` are the flags of `gee-agb plots`.

    Args:
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        region: Leave out plots outside a built-in region, a vector file or W,S,E,N.
        forest_type: The column of forest types, for the statistics.
        coordinates: Whether plots must have coordinates.
        trees_out: Also write each tree's value and status here.
        tree_list: Whether each row is a tree. Default: yes, if plot ids repeat and there are diameters.
        equation: The allometric equation: hunan, bamboo, jenkins2003, chave2014, or a formula in D, H, WD and A. SPECIES=... gives one species a formula, or the equation of another species. May be a list. Write [SPECIES=]WHICH, or give a dict.
        equations: A table of your own equations: species, formula, unit, see.
        see: The standard error of a formula that was fitted on logarithms. It corrects the bias of the back-transform (Sprugel's correction).
        dbh: The column of diameters at breast height, or two to average.
        girth: The column of girths at breast height, in place of diameters.
        forks: For forked trees: the columns with the sizes of the other stems, or none.
        dbh_unit: The unit of diameters or girths, if not cm. Choices: cm, mm, m, in.
        height: The column of tree heights.
        height_unit: The unit of tree heights, if not m. Choices: m, dm, cm, ft.
        species: The column of species, or GENUS,SPECIES.
        wood_density: Wood density in g/cm3: a column, a number, or a file with the density of each species.
        age: Bamboo age in du (two-year classes): a column or a number.
        dbh_error: The standard error of a diameter in cm: a column or a number.
        height_error: The standard error of a height in m: a column or a number.
        wood_density_error: The standard error of a wood density in g/cm3: a column or a number.
        stems: The column with the number of trees in each row, or none.
        expansion: The column of expansion factors, in trees per hectare or acre; or none.
        nested: For nested plots: each subplot's minimum diameter in cm, and its area or radius, as in 5=100m2,20=400m2 or 7.5=5m,12.5=10m; or none. Write DBH=SIZE,..., or give a dict.
        basal_area_factor: For angle-count plots: the basal area in m2/ha that each tree represents.
        exclude: Trees to leave out, in addition to those marked as dead. Write COL=VALUE, or give a dict.
        min_dbh: Leave out trees thinner than this many cm.
        max_dbh: A diameter above this many cm counts as an error.
        max_basal_area: Stop if the median plot has a basal area above this, in m2/ha.
        max_stems: Stop if the median plot has more stems per hectare than this.
        min_stems: Stop if the median plot is over 2 ha and has fewer stems per hectare than this.
        subplot: The column of subplots. plot_area= is then the area of one subplot.
        subplots: The number of subplots in each plot, if the list omits treeless ones.
        plot_table: A file with the location, area and type of every plot, including treeless plots.
        cond_table: For an FIA tree list: its COND table, which says how much of each plot was sampled. Give none if every plot was fully sampled.
        plot_key: The plot table's column of plot ids, if it is not detected.
        plot_sheet: The sheet that holds the plot table.
        clip_square: Count only trees in a north-up square with this side in m, such as 25.
        tree_x: The column of tree positions: m east of the plot's centre, or coordinates like x=.
        tree_y: The column of tree positions: m north of the plot's centre, or coordinates like y=.
        tree_polar: The columns of each tree's azimuth in degrees, and distance in m from the centre.
        plot_centre: The X,Y of the plot's centre, if tree positions start at a corner.
        surveyed_radius: The radius in m of the surveyed circle, if the square's corners lie outside it.
        gedi: Add GEDI L4A footprints: from a table, an HDF5 granule, a folder of them, or earthengine.
        gedi_start: First day of GEDI from Earth Engine.
        gedi_end: Last day of GEDI from Earth Engine.
        gedi_limit: The maximum number of footprints to draw from granules or Earth Engine.
        gedi_seed: The random seed for drawing footprints.
        gedi_project: The Cloud project for reading GEDI.
        gedi_sensitivity: Minimum beam sensitivity.
        gedi_error: Maximum agbd_se / agbd.
        gedi_slope: Maximum slope in degrees, with a DEM.
        glas: Add GLAS footprints, calibrated on the plots that lie in them.
        dem: A raster of elevations in m, for the footprints' slopes and geolocation.
        canopy_height: The plots' column of measured canopy height in m, for glas=.
        glas_diameter: Footprint diameter in m.
        glas_pulse: Pulse width at half maximum in ns.
        glas_dem_gap: The maximum difference in m between a footprint's elevation and the DEM.
        slope_classes: Slopes in degrees at which GLAS's coefficients change.
        elevation_bands: Elevations at which the height-to-biomass curve changes. Default: every 1000 m.
    """

def compare(
    table: PathLike | DataFrame | SampleTable | CleanPlots,
    *,
    out: PathLike | None = None,
    source: str | Sequence[str] | Mapping[Any, Any] | None = None,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    features: str | Sequence[str] | None = None,
    classes: str | Sequence[str] | None = None,
    model: str | Regressor | Sequence[str | Regressor] | None = None,
    select: str | Sequence[str] | None = None,
    transform: Literal['none', 'log', 'boxcox'] | None = 'none',
    smearing: bool | None = True,
    match_distribution: bool | None = False,
    strata: str | None = None,
    strata_breaks: float | Sequence[float] | str | None = None,
    min_stratum: int | None = 30,
    server: bool | None = None,
    validation: Literal['auto', 'kfold', 'holdout', 'spatial'] | Splitter | None = 'auto',
    group: str | None = None,
    survey_folds: bool | None = True,
    folds: int | None = 5,
    repeats: int | None = 1,
    test_share: float | None = 0.3,
    score_by: str | Sequence[str] | None = None,
    score_breaks: float | Sequence[float] | str | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    rf: Mapping[str, Any] | None = None,
    extratrees: Mapping[str, Any] | None = None,
    lightgbm: Mapping[str, Any] | None = None,
    xgboost: Mapping[str, Any] | None = None,
    svr: Mapping[str, Any] | None = None,
    knn: Mapping[str, Any] | None = None,
    ann: Mapping[str, Any] | None = None,
    linear: Mapping[str, Any] | None = None,
    gwr: Mapping[str, Any] | None = None,
    cokriging: Mapping[str, Any] | None = None,
    blend: Mapping[str, Any] | None = None,
    boxcox: Mapping[str, Any] | None = None,
    selection: Mapping[str, Any] | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    stack: Stack | SampleTable | Model | RasterResult | None = None,
) -> DataFrame:
    """Score every source and family on the same folds, pooled and by `strata`.

    Each `source` is "NAME=FEATURE,FEATURE"; the other settings are those of `train`. With one
    source or none, the methods of `select` are compared too: in turn, each alone, and none.
    There is one row for each scenario over all plots, then one for each of its classes and bands.
    Beside `out` go a picture of the errors, a test of every pair of scenarios, and each feature's
    correlation with the target.

    Args:
        source: A named set of features to compare, such as radar=hh*,hv*. May be a list. Write NAME=LIST, or give a dict.
        mask: Your raster or polygons of the forest that you will map. Automatic validation then chooses folds that suit this forest, and not the whole region.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        features: Columns to predict from; * matches any text. Default: those that were sampled.
        classes: Columns of class codes. They are also used as predictors.
        model: The model family. If you give several, the best is chosen. Default: blend. Choices: rf, lightgbm, xgboost, svr, knn, ann, linear, gwr, cokriging, extratrees, ridge, gam, gp, blend.
        select: Variable selection. Several methods run in turn. Choices: none, correlation, stepwise, redundancy, vsurf, rf-backward, rf-permutation, xgb-frequency, svm-rfe.
        transform: Transform of the target. Choices: none, log, boxcox.
        smearing: Correct the bias of the back-transform.
        match_distribution: Stretch the predictions to match the spread of the plots. This raises the RMSE.
        strata: Fit one model for each class or range of this feature.
        strata_breaks: Limits between the ranges of strata=.
        min_stratum: A stratum with fewer plots uses the pooled model.
        server: Blend only models that run on Earth Engine. Default: yes, for a table sampled there.
        validation: How plots are held out. Choices: auto, kfold, holdout, spatial.
        group: The column of the survey's clusters. Rows with the same value are held out together. Default: tracts that are detected from the distances between plots.
        survey_folds: If validation uses spatial blocks or a hold-out, also run random folds. A total's interval needs them.
        folds: The number of folds in cross-validation.
        repeats: How many times to repeat the validation.
        test_share: Share of plots in a hold-out.
        score_by: Also give scores by these columns. You may add limits, as in elevation=500/1000. Default: classes, forest_type and elevation.
        score_breaks: The limits between the ranges of the target that get their own scores.
        seed: Seed of every random choice.
        threads: Threads to use. Default: one for each core.
        rf: A dict of: "trees": The number of trees. Default: 300, or 150 in a blend. "min_leaf": The minimum number of plots in a leaf. "features_per_split": Features tried at each split. "rows_per_tree": The maximum number of rows for one tree.
        extratrees: A dict of: "trees": The number of trees. Default: 300, or 150 in a blend. "min_leaf": The minimum number of plots in a leaf. "features_per_split": Features tried at each split. "rows_per_tree": The maximum number of rows for one tree.
        lightgbm: A dict of: "trees": Boosting rounds. "depth": Depth of each tree. "learning_rate": The learning rate. "min_leaf": The minimum number of plots in a leaf.
        xgboost: A dict of: "trees": Boosting rounds. "depth": Depth of each tree. "learning_rate": The learning rate. "min_leaf": The minimum number of plots in a leaf.
        svr: A dict of: "kernel": The kernel, or a search over all four. Choices: rbf, linear, polynomial, sigmoid, search. "cost": Penalty on errors. "gamma": Kernel coefficient, on standardised features. "epsilon": Errors smaller than this are ignored. It is in standard deviations. "max_rows": From a larger table, only this many random rows are used.
        knn: A dict of: "neighbours": The number of nearest plots to average. "power": Weights are 1 / distance to this power.
        ann: A dict of: "neurons": Size of the hidden layer. "activation": Transfer function. Choices: tanh, logistic, relu. "decay": Penalty on the squared weights.
        linear: A dict of: "select": A separate selection for this family. Choices: none, correlation, stepwise, redundancy, vsurf, rf-backward, rf-permutation, xgb-frequency, svm-rfe.
        gwr: A dict of: "kernel": How a plot's weight decreases with distance. Choices: bisquare, gaussian. "adaptive": Count the bandwidth in neighbours rather than metres. "bandwidth": The number of neighbours if the bandwidth is adaptive, or else metres. "criterion": Criterion for the bandwidth. Choices: aicc, aic, bic, cv.
        cokriging: A dict of: "variogram": The variogram model. Choices: spherical, exponential, gaussian, rational-quadratic, hole-effect, k-bessel, j-bessel. "neighbours": Nearest plots used for each pixel.
        blend: A dict of: "members": Families to blend, in place of the usual ones. Choices: rf, lightgbm, xgboost, svr, knn, ann, linear, gwr, cokriging, extratrees, ridge, gam, gp. "groups": Drop the groups of features that do not lower the error.
        boxcox: A dict of: "power": The power, λ. 0 is the logarithm.
        selection: A dict of: "enter": A variable is significant if its p-value is below this. "remove": Stepwise selection drops a variable if its p-value is above this. "max_correlation": If two variables have a higher correlation than this, only one is kept. "max_r2": A variable is redundant if the others predict it with this R2. "max_vif": The maximum variance inflation factor (VIF). "keep": How many variables the ranking methods keep. "trees": Trees in each forest that ranks variables.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        stack: The Stack of a table, model or raster that you made before.
    """

def composite(
    *,
    out: PathLike | None = None,
    stack: Stack | SampleTable | Model | RasterResult | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    catalog: str | None = None,
    collection: str | Sequence[str] | None = None,
    max_scenes: int | None = None,
    overviews: bool | None = None,
    raster: PathLike | Raster | Sequence[PathLike | Raster] | str | Mapping[Any, Any] | None = None,
    scenes: PathLike | Raster | None = None,
    sensor: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    months: str | float | Sequence[str | float] | None = None,
    season: str | Sequence[str] | Mapping[Any, Any] | None = None,
    year: int | None = None,
    scale: float | None = None,
    grid_crs: PathLike | float | CRS | None = None,
    grid_like: PathLike | Raster | None = None,
    cloud_mask: Literal['cloud-score', 'qa60', 'scl', 'qa-pixel', 'fmask', 'msk-classi', 'thresholds', 'none'] | None = None,
    cloud_score: float | None = None,
    max_cloud: float | None = None,
    composite: Literal['median', 'medoid'] | None = None,
    topographic: Literal['none', 'cosine', 'c', 'scs+c'] | None = None,
    elevation_model: Literal['nasadem', 'glo30', 'srtm'] | None = None,
    asset: str | EarthEngineObject | Sequence[str | EarthEngineObject] | Mapping[Any, Any] | None = None,
    classes: str | Sequence[str] | None = None,
    nodata: str | float | Sequence[str | float] | Mapping[Any, Any] | None = None,
    reflectance_scale: float | None = None,
    reflectance_offset: float | None = None,
    raster_unit: str | Sequence[str] | Mapping[Any, Any] | None = None,
    refresh: bool | None = False,
    project: str | None = None,
    threads: int | None = None,
    bucket: str | None = None,
    scheduler: str | None = None,
    store: PathLike | None = None,
    dry_run: bool | None = False,
    yes: bool | None = False,
    to_asset: str | None = None,
    drive: str | None = None,
    trial: bool | None = False,
    picture: bool | None = True,
    tile_size: int | None = None,
    block_size: int | None = 4096,
) -> RasterResult:
    """A cloud-masked median of each band, and `n_clear`, the number of clear observations.

    With no `out` and no export, Earth Engine only draws a quick look.

    Args:
        stack: The Stack of a table, model or raster that you made before.
        region: The region: hunan, zhejiang, qilian, mount-tai, another province's name, a vector file, an asset or a box. With no other source, the imagery comes from Earth Engine. Local files are clipped to it.
        catalog: Read the region from an open STAC catalogue, with no account: planetary, earth-search or its address.
        collection: The catalogue's collections to read scenes from. Default: those of the sensor.
        max_scenes: From a catalogue, read only this many scenes of each tile. The clearest are chosen.
        overviews: Read a catalogue's overviews if they hold the means of the pixels. This downloads less (true).
        raster: A raster whose bands are features: a file, a URL, or a pattern or folder of tiles. {year} in its name is replaced by the year. May be a list. Write [NAME=]FILE, or give a dict.
        scenes: A folder of Landsat or Sentinel-2 downloads, or a folder with one GeoTIFF for each date.
        sensor: s2-l1c, s2-l2a, landsat, one of landsat5, landsat7, landsat8, landsat9, or hls (not on Earth Engine).
        start: First year, month or day of imagery.
        end: Last year, month or day to include.
        months: Keep only these months of each year, such as 5-10.
        season: A separate composite of these months. Its features start with NAME_. May be a list. Write NAME=MONTHS, or give a dict.
        year: The year of the annual layers and the forest mask. Default: the year of the imagery.
        scale: Pixel size in metres.
        grid_crs: The coordinate system of the output grid.
        grid_like: Use the same pixel grid as this raster.
        cloud_mask: The cloud mask. Default: the best for the sensor. Choices: cloud-score, qa60, scl, qa-pixel, fmask, msk-classi, thresholds, none.
        cloud_score: Minimum Cloud Score+ of a clear pixel (0.6).
        max_cloud: Leave out scenes with a higher cloud cover than this (90). Scenes on your disk are always read.
        composite: Take each band's median (the default), or all bands from the most typical date. Choices: median, medoid.
        topographic: Remove the shading of slopes from each scene (topographic correction). Choices: none, cosine, c, scs+c.
        elevation_model: The elevation model on Earth Engine or in a catalogue (nasadem). Choices: nasadem, glo30, srtm.
        asset: Use a band of an Earth Engine image as a feature. An ID alone gives all its bands. It can also be an asset stored with to_asset=. May be a list. Write [NAME=]ID[:BAND][@YEAR], or give a dict.
        classes: Rasters or assets that hold class codes.
        nodata: The values that mark no data in a raster=, or none. Give them by band, or for all bands. Write [NAME=]N,..., or give a dict.
        reflectance_scale: The factor that converts your GeoTIFFs' values to reflectance, such as 0.0001.
        reflectance_offset: The offset to add after scaling, such as -0.1.
        raster_unit: The unit of length of a raster= that states none, such as dem=ft. Write NAME=UNIT, or give a dict.
        refresh: Get a new list of scenes from Earth Engine or the catalogue.
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
        bucket: Put the result in this Cloud Storage bucket, which needs a billing account.
        scheduler: Do the work on the Dask cluster with this scheduler.
        store: Where Dask's workers put finished tiles: a shared folder, or a bucket's URL.
        dry_run: Show the plan, and start nothing. This needs no account. Only a catalogue or a URL needs a connection.
        yes: Start a costly job on Earth Engine without asking first.
        to_asset: Export to this new Earth Engine asset: a name, or a full id.
        drive: Export to this folder of Google Drive.
        trial: Export one block only, and estimate the whole job's cost.
        picture: Also write a PNG picture of the raster.
        tile_size: Side of a tile in pixels.
        block_size: Side of an export block in pixels.
    """

def delete_trees(
    *,
    project: str | None = None,
) -> list[str]:
    """Delete the assets in which large models were sent to Earth Engine, and give their ids.

    Args:
        project: The Cloud project for Earth Engine, if not the remembered one.
    """

def demo(
    out: PathLike = 'demo',
    *,
    seed: int = 0,
    change: bool = False,
) -> DemoResult:
    """Simulate plots and cloudy scenes in a folder, and run a study of them to its report.

    With `change`, the forest grows and is partly cleared, and the study is of two years.
    """

def doctor(
    project: str | None = None,
    *,
    bucket: str | None = None,
    live: bool = False,
    catalog: str | None = None,
) -> list[Finding]:
    """Check what a job needs, stopping at a failure that makes the rest pointless.

    `live` adds known-answer checks of the service, and tiny exports to an asset, to Drive and to
    any `bucket`. With a `catalog`, that route is checked in place of Earth Engine.
    """

def ee_image(
    model: Model | PathLike | None = None,
    *,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    catalog: str | None = None,
    collection: str | Sequence[str] | None = None,
    max_scenes: int | None = None,
    overviews: bool | None = None,
    raster: PathLike | Raster | Sequence[PathLike | Raster] | str | Mapping[Any, Any] | None = None,
    scenes: PathLike | Raster | None = None,
    sensor: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    months: str | float | Sequence[str | float] | None = None,
    season: str | Sequence[str] | Mapping[Any, Any] | None = None,
    year: int | None = None,
    scale: float | None = None,
    grid_crs: PathLike | float | CRS | None = None,
    grid_like: PathLike | Raster | None = None,
    cloud_mask: Literal['cloud-score', 'qa60', 'scl', 'qa-pixel', 'fmask', 'msk-classi', 'thresholds', 'none'] | None = None,
    cloud_score: float | None = None,
    max_cloud: float | None = None,
    composite: Literal['median', 'medoid'] | None = None,
    topographic: Literal['none', 'cosine', 'c', 'scs+c'] | None = None,
    elevation_model: Literal['nasadem', 'glo30', 'srtm'] | None = None,
    asset: str | EarthEngineObject | Sequence[str | EarthEngineObject] | Mapping[Any, Any] | None = None,
    classes: str | Sequence[str] | None = None,
    nodata: str | float | Sequence[str | float] | Mapping[Any, Any] | None = None,
    reflectance_scale: float | None = None,
    reflectance_offset: float | None = None,
    raster_unit: str | Sequence[str] | Mapping[Any, Any] | None = None,
    refresh: bool | None = False,
    features: str | Sequence[str] | None = None,
    formula: str | Sequence[str] | Mapping[Any, Any] | None = None,
    indices: Literal['composite', 'scene'] | None = None,
    levels: int | None = None,
    range: str | Sequence[str] | Mapping[Any, Any] | None = None,
    lee_window: int | None = None,
    lee_looks: float | None = None,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    via: Literal['auto', 'trees', 'smile', 'tiles'] | None = 'auto',
    bands: str | Sequence[str] | None = ('prediction', 'lower', 'upper', 'status'),
    check_source: bool | None = True,
    project: str | None = None,
) -> Any:
    """The plain `ee.Image` of a model's map, of the named `features`, or else of the composite.

    Args:
        region: The region: hunan, zhejiang, qilian, mount-tai, another province's name, a vector file, an asset or a box. With no other source, the imagery comes from Earth Engine. Local files are clipped to it.
        catalog: Read the region from an open STAC catalogue, with no account: planetary, earth-search or its address.
        collection: The catalogue's collections to read scenes from. Default: those of the sensor.
        max_scenes: From a catalogue, read only this many scenes of each tile. The clearest are chosen.
        overviews: Read a catalogue's overviews if they hold the means of the pixels. This downloads less (true).
        raster: A raster whose bands are features: a file, a URL, or a pattern or folder of tiles. {year} in its name is replaced by the year. May be a list. Write [NAME=]FILE, or give a dict.
        scenes: A folder of Landsat or Sentinel-2 downloads, or a folder with one GeoTIFF for each date.
        sensor: s2-l1c, s2-l2a, landsat, one of landsat5, landsat7, landsat8, landsat9, or hls (not on Earth Engine).
        start: First year, month or day of imagery.
        end: Last year, month or day to include.
        months: Keep only these months of each year, such as 5-10.
        season: A separate composite of these months. Its features start with NAME_. May be a list. Write NAME=MONTHS, or give a dict.
        year: The year of the annual layers and the forest mask. Default: the year of the imagery.
        scale: Pixel size in metres.
        grid_crs: The coordinate system of the output grid.
        grid_like: Use the same pixel grid as this raster.
        cloud_mask: The cloud mask. Default: the best for the sensor. Choices: cloud-score, qa60, scl, qa-pixel, fmask, msk-classi, thresholds, none.
        cloud_score: Minimum Cloud Score+ of a clear pixel (0.6).
        max_cloud: Leave out scenes with a higher cloud cover than this (90). Scenes on your disk are always read.
        composite: Take each band's median (the default), or all bands from the most typical date. Choices: median, medoid.
        topographic: Remove the shading of slopes from each scene (topographic correction). Choices: none, cosine, c, scs+c.
        elevation_model: The elevation model on Earth Engine or in a catalogue (nasadem). Choices: nasadem, glo30, srtm.
        asset: Use a band of an Earth Engine image as a feature. An ID alone gives all its bands. It can also be an asset stored with to_asset=. May be a list. Write [NAME=]ID[:BAND][@YEAR], or give a dict.
        classes: Rasters or assets that hold class codes.
        nodata: The values that mark no data in a raster=, or none. Give them by band, or for all bands. Write [NAME=]N,..., or give a dict.
        reflectance_scale: The factor that converts your GeoTIFFs' values to reflectance, such as 0.0001.
        reflectance_offset: The offset to add after scaling, such as -0.1.
        raster_unit: The unit of length of a raster= that states none, such as dem=ft. Write NAME=UNIT, or give a dict.
        refresh: Get a new list of scenes from Earth Engine or the catalogue.
        features: The features, by name or by a pattern with *. A * alone means the bands, common indices and your own layers. By default, `sample` also takes terrain and other layers.
        formula: A feature of your own, such as nd=nir/red. May be a list. Write NAME=FORMULA, or give a dict.
        indices: Compute indices from the composite (default), or for each scene before the median. Choices: composite, scene.
        levels: Grey levels of textures (64).
        range: The range of values for the textures' grey levels. Default: the range in a sample of pixels. May be a list. Write [NAME=]LO,HI, or give a dict.
        lee_window: Window of PALSAR's speckle filter (3); 1 for none.
        lee_looks: PALSAR's number of looks (4).
        mask: The forest mask: worldcover, fnf, fnf4, none, an asset, or your own raster or polygons. Files may be in tiles. Add a year to fix it, as in worldcover@2020. On Earth Engine, the default is the layer nearest to the years that the model was trained on.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        via: How to map from Earth Engine. trees runs your model there. smile trains a new random forest there. tiles downloads the features and predicts on this machine. Choices: auto, trees, smile, tiles.
        bands: The bands to write. Choices: prediction, lower, upper, status, applicability, coefficients.
        check_source: Compare a new source with the model's plots before mapping.
        project: The Cloud project for Earth Engine, if not the remembered one.
    """

def explore(
    map: PathLike | Raster,
    *,
    plots: PathLike | DataFrame | SampleTable | CleanPlots | EarthEngineObject | None = None,
    band: str | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
) -> Any:
    """A `folium.Map` of one `band` of a raster, by default the first, and of any plots.

    The raster and the plots stay in the page. The browser fetches the background from
    OpenStreetMap, and Leaflet's scripts from public servers.

    Args:
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
    """

def fetch(
    export: PathLike | RasterResult | None = None,
    *,
    out: PathLike,
    drive: PathLike | None = None,
    project: str | None = None,
    threads: int | None = None,
) -> RasterResult:
    """Bring an export to this machine as one raster.

    It is named by its id, its gs:// folder, its asset, or its Drive folder once that is on this
    machine; else it is the latest. `drive` is that folder, if it holds several exports.

    Args:
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
    """

def init(
    folder: PathLike = '.',
    *,
    preset: str = 'default',
) -> Path:
    """Write a commented study.toml in a folder.
    """

def list_features(
    *,
    stack: Stack | SampleTable | Model | RasterResult | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    catalog: str | None = None,
    collection: str | Sequence[str] | None = None,
    max_scenes: int | None = None,
    overviews: bool | None = None,
    raster: PathLike | Raster | Sequence[PathLike | Raster] | str | Mapping[Any, Any] | None = None,
    scenes: PathLike | Raster | None = None,
    sensor: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    months: str | float | Sequence[str | float] | None = None,
    season: str | Sequence[str] | Mapping[Any, Any] | None = None,
    year: int | None = None,
    scale: float | None = None,
    grid_crs: PathLike | float | CRS | None = None,
    grid_like: PathLike | Raster | None = None,
    cloud_mask: Literal['cloud-score', 'qa60', 'scl', 'qa-pixel', 'fmask', 'msk-classi', 'thresholds', 'none'] | None = None,
    cloud_score: float | None = None,
    max_cloud: float | None = None,
    composite: Literal['median', 'medoid'] | None = None,
    topographic: Literal['none', 'cosine', 'c', 'scs+c'] | None = None,
    elevation_model: Literal['nasadem', 'glo30', 'srtm'] | None = None,
    asset: str | EarthEngineObject | Sequence[str | EarthEngineObject] | Mapping[Any, Any] | None = None,
    classes: str | Sequence[str] | None = None,
    nodata: str | float | Sequence[str | float] | Mapping[Any, Any] | None = None,
    reflectance_scale: float | None = None,
    reflectance_offset: float | None = None,
    raster_unit: str | Sequence[str] | Mapping[Any, Any] | None = None,
    refresh: bool | None = False,
    features: str | Sequence[str] | None = None,
    formula: str | Sequence[str] | Mapping[Any, Any] | None = None,
    indices: Literal['composite', 'scene'] | None = None,
    levels: int | None = None,
    range: str | Sequence[str] | Mapping[Any, Any] | None = None,
    lee_window: int | None = None,
    lee_looks: float | None = None,
    project: str | None = None,
    threads: int | None = None,
    bucket: str | None = None,
    scheduler: str | None = None,
    store: PathLike | None = None,
    dry_run: bool | None = False,
    yes: bool | None = False,
    to_asset: str | None = None,
    drive: str | None = None,
    trial: bool | None = False,
    picture: bool | None = True,
    tile_size: int | None = None,
    block_size: int | None = 4096,
) -> dict[str, str]:
    """The features that a source offers, and what each is. It needs no account.

    Args:
        stack: The Stack of a table, model or raster that you made before.
        region: The region: hunan, zhejiang, qilian, mount-tai, another province's name, a vector file, an asset or a box. With no other source, the imagery comes from Earth Engine. Local files are clipped to it.
        catalog: Read the region from an open STAC catalogue, with no account: planetary, earth-search or its address.
        collection: The catalogue's collections to read scenes from. Default: those of the sensor.
        max_scenes: From a catalogue, read only this many scenes of each tile. The clearest are chosen.
        overviews: Read a catalogue's overviews if they hold the means of the pixels. This downloads less (true).
        raster: A raster whose bands are features: a file, a URL, or a pattern or folder of tiles. {year} in its name is replaced by the year. May be a list. Write [NAME=]FILE, or give a dict.
        scenes: A folder of Landsat or Sentinel-2 downloads, or a folder with one GeoTIFF for each date.
        sensor: s2-l1c, s2-l2a, landsat, one of landsat5, landsat7, landsat8, landsat9, or hls (not on Earth Engine).
        start: First year, month or day of imagery.
        end: Last year, month or day to include.
        months: Keep only these months of each year, such as 5-10.
        season: A separate composite of these months. Its features start with NAME_. May be a list. Write NAME=MONTHS, or give a dict.
        year: The year of the annual layers and the forest mask. Default: the year of the imagery.
        scale: Pixel size in metres.
        grid_crs: The coordinate system of the output grid.
        grid_like: Use the same pixel grid as this raster.
        cloud_mask: The cloud mask. Default: the best for the sensor. Choices: cloud-score, qa60, scl, qa-pixel, fmask, msk-classi, thresholds, none.
        cloud_score: Minimum Cloud Score+ of a clear pixel (0.6).
        max_cloud: Leave out scenes with a higher cloud cover than this (90). Scenes on your disk are always read.
        composite: Take each band's median (the default), or all bands from the most typical date. Choices: median, medoid.
        topographic: Remove the shading of slopes from each scene (topographic correction). Choices: none, cosine, c, scs+c.
        elevation_model: The elevation model on Earth Engine or in a catalogue (nasadem). Choices: nasadem, glo30, srtm.
        asset: Use a band of an Earth Engine image as a feature. An ID alone gives all its bands. It can also be an asset stored with to_asset=. May be a list. Write [NAME=]ID[:BAND][@YEAR], or give a dict.
        classes: Rasters or assets that hold class codes.
        nodata: The values that mark no data in a raster=, or none. Give them by band, or for all bands. Write [NAME=]N,..., or give a dict.
        reflectance_scale: The factor that converts your GeoTIFFs' values to reflectance, such as 0.0001.
        reflectance_offset: The offset to add after scaling, such as -0.1.
        raster_unit: The unit of length of a raster= that states none, such as dem=ft. Write NAME=UNIT, or give a dict.
        refresh: Get a new list of scenes from Earth Engine or the catalogue.
        features: The features, by name or by a pattern with *. A * alone means the bands, common indices and your own layers. By default, `sample` also takes terrain and other layers.
        formula: A feature of your own, such as nd=nir/red. May be a list. Write NAME=FORMULA, or give a dict.
        indices: Compute indices from the composite (default), or for each scene before the median. Choices: composite, scene.
        levels: Grey levels of textures (64).
        range: The range of values for the textures' grey levels. Default: the range in a sample of pixels. May be a list. Write [NAME=]LO,HI, or give a dict.
        lee_window: Window of PALSAR's speckle filter (3); 1 for none.
        lee_looks: PALSAR's number of looks (4).
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
        bucket: Put the result in this Cloud Storage bucket, which needs a billing account.
        scheduler: Do the work on the Dask cluster with this scheduler.
        store: Where Dask's workers put finished tiles: a shared folder, or a bucket's URL.
        dry_run: Show the plan, and start nothing. This needs no account. Only a catalogue or a URL needs a connection.
        yes: Start a costly job on Earth Engine without asking first.
        to_asset: Export to this new Earth Engine asset: a name, or a full id.
        drive: Export to this folder of Google Drive.
        trial: Export one block only, and estimate the whole job's cost.
        picture: Also write a PNG picture of the raster.
        tile_size: Side of a tile in pixels.
        block_size: Side of an export block in pixels.
    """

def load_model(
    path: PathLike,
) -> Model:
    """Open a model file. No code in it is run.
    """

def make_change(
    before: PathLike | Sequence[PathLike | Raster] | Raster,
    after: PathLike | Sequence[PathLike | Raster] | Raster,
    *,
    model: Model | PathLike | Sequence[Model | PathLike] | None = None,
    plots: PathLike | DataFrame | SampleTable | Sequence[PathLike | DataFrame | SampleTable] | CleanPlots | EarthEngineObject | None = None,
    out: PathLike | None = None,
    table: PathLike | None = None,
    report: PathLike | None = None,
    years: int | Sequence[int] | str | None = None,
    blank: Literal['zero', 'gap'] | None = None,
    plot_radius: float | None = None,
    plot_side: float | None = None,
    design: Literal['purposive', 'random', 'systematic', 'stratified'] | None = 'purposive',
    design_strata: PathLike | Raster | Shapes | None = None,
    design_strata_column: str | None = None,
    population: Literal['forest', 'land'] | None = 'forest',
    group: str | None = None,
    confidence: float | None = 95.0,
    zones: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    zone_column: str | None = None,
    zone_names: str | Sequence[str] | None = None,
    min_zone_plots: int | None = 10,
    small_areas: Literal['adjusted', 'reml', 'none'] | None = 'adjusted',
    carbon_fraction: float | None = 0.47,
    root_ratio: float | None = 0.0,
    bcef: float | None = None,
    carbon_fraction_error: float | None = None,
    root_ratio_error: float | None = None,
    bcef_error: float | None = None,
    map_unit: str | None = None,
    map_band: int | None = None,
    map_nodata: str | float | Sequence[str | float] | None = None,
    max_gap: float | None = 10.0,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    title: str | None = None,
    place: str | None = None,
    remark: str | None = None,
    credit: str | None = None,
    show_plots: bool | None = False,
    project: str | None = None,
    threads: int | None = None,
) -> Change:
    """The later map less the earlier, over one fixed area, whole and by zone.

    `out` gets the raster of the change, with a picture beside it; `table` the figures, as .csv or
    .gpkg; and `report` a web page. The plots of both dates are `plots`, or those of the maps'
    `model`. Either may be a list with one item for each date. If `design` says that they are a
    probability sample, the change is corrected by them and gets a confidence interval.

    Args:
        years: The years of the two maps. Default: the years of their imagery, or of the plots. In a study, these years are mapped and compared.
        blank: How to count a pixel that is blank in only one of two maps from elsewhere, or of two maps whose masks are different products. zero means land with no forest, and gap means missing data, such as a cloud. Choices: zero, gap.
        plot_radius: Average the map over a circle of this radius around each plot.
        plot_side: Average the map over a square of this side around each plot.
        design: How the plots were placed. Only a probability sample gives an interval. Choices: purposive, random, systematic, stratified.
        design_strata: The strata of a stratified design: polygons, a raster of classes, or a column of the plots. A column needs weight=.
        design_strata_column: The column that names the polygons of design_strata=.
        population: What the plots are a sample of: the forest inside the mask, or all land. On all land, treeless plots count as 0. Choices: forest, land.
        group: The column of the survey's clusters, or none. Default: the model's group=, or else tracts that are detected from the distances between plots.
        confidence: The confidence level of the intervals.
        zones: Also sum by zone. Give polygons, a raster of classes, or a class feature of the model such as forest_type. The word counties takes them from Earth Engine. Files may be in tiles.
        zone_column: The column that names the zones. Polygons with the same name are one zone.
        zone_names: Names for the classes of a raster of zones, such as 1=Broadleaf,2=Conifer.
        min_zone_plots: The number of plots or clusters that a zone needs for a design-based estimate.
        small_areas: How the zones' small-area model is fitted. Choices: adjusted, reml, none.
        carbon_fraction: The share of carbon in dry biomass.
        root_ratio: The root-to-shoot ratio, to include roots in the carbon.
        bcef: Mg of aboveground biomass per m3 of stock volume, to get carbon.
        carbon_fraction_error: The standard error of the carbon fraction, such as 0.02.
        root_ratio_error: The standard error of root_ratio=.
        bcef_error: The standard error of bcef=.
        map_unit: The unit of a map that states none, such as Mg/ha or m3/ha.
        map_band: The band to sum, in a map from elsewhere that has several.
        map_nodata: The values that mark no data in a map from elsewhere, or none.
        max_gap: The most forest with no prediction and no plots, in per cent, that a total with an interval may count at the mean.
        mask: The forest mask: worldcover, fnf, fnf4, none, an asset, or your own raster or polygons. Files may be in tiles. Add a year to fix it, as in worldcover@2020. On Earth Engine, the default is the layer nearest to the years that the model was trained on.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        region: Sum only this region: a vector file, a box, or a province's name.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        title: The report's title.
        place: The name of the place. Default: the region's name, or its coordinates.
        remark: A line under the title, such as the authors or the client.
        credit: The credit for your plots and your own rasters, for the methods.
        show_plots: Put the plots' locations and ids in the report. They are often confidential.
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
    """

def make_features(
    *,
    out: PathLike | None = None,
    stack: Stack | SampleTable | Model | RasterResult | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    catalog: str | None = None,
    collection: str | Sequence[str] | None = None,
    max_scenes: int | None = None,
    overviews: bool | None = None,
    raster: PathLike | Raster | Sequence[PathLike | Raster] | str | Mapping[Any, Any] | None = None,
    scenes: PathLike | Raster | None = None,
    sensor: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    months: str | float | Sequence[str | float] | None = None,
    season: str | Sequence[str] | Mapping[Any, Any] | None = None,
    year: int | None = None,
    scale: float | None = None,
    grid_crs: PathLike | float | CRS | None = None,
    grid_like: PathLike | Raster | None = None,
    cloud_mask: Literal['cloud-score', 'qa60', 'scl', 'qa-pixel', 'fmask', 'msk-classi', 'thresholds', 'none'] | None = None,
    cloud_score: float | None = None,
    max_cloud: float | None = None,
    composite: Literal['median', 'medoid'] | None = None,
    topographic: Literal['none', 'cosine', 'c', 'scs+c'] | None = None,
    elevation_model: Literal['nasadem', 'glo30', 'srtm'] | None = None,
    asset: str | EarthEngineObject | Sequence[str | EarthEngineObject] | Mapping[Any, Any] | None = None,
    classes: str | Sequence[str] | None = None,
    nodata: str | float | Sequence[str | float] | Mapping[Any, Any] | None = None,
    reflectance_scale: float | None = None,
    reflectance_offset: float | None = None,
    raster_unit: str | Sequence[str] | Mapping[Any, Any] | None = None,
    refresh: bool | None = False,
    features: str | Sequence[str] | None = None,
    formula: str | Sequence[str] | Mapping[Any, Any] | None = None,
    indices: Literal['composite', 'scene'] | None = None,
    levels: int | None = None,
    range: str | Sequence[str] | Mapping[Any, Any] | None = None,
    lee_window: int | None = None,
    lee_looks: float | None = None,
    project: str | None = None,
    threads: int | None = None,
    bucket: str | None = None,
    scheduler: str | None = None,
    store: PathLike | None = None,
    dry_run: bool | None = False,
    yes: bool | None = False,
    to_asset: str | None = None,
    drive: str | None = None,
    trial: bool | None = False,
    picture: bool | None = True,
    tile_size: int | None = None,
    block_size: int | None = 4096,
) -> RasterResult:
    """A raster with one band for each of the named features.

    Args:
        stack: The Stack of a table, model or raster that you made before.
        region: The region: hunan, zhejiang, qilian, mount-tai, another province's name, a vector file, an asset or a box. With no other source, the imagery comes from Earth Engine. Local files are clipped to it.
        catalog: Read the region from an open STAC catalogue, with no account: planetary, earth-search or its address.
        collection: The catalogue's collections to read scenes from. Default: those of the sensor.
        max_scenes: From a catalogue, read only this many scenes of each tile. The clearest are chosen.
        overviews: Read a catalogue's overviews if they hold the means of the pixels. This downloads less (true).
        raster: A raster whose bands are features: a file, a URL, or a pattern or folder of tiles. {year} in its name is replaced by the year. May be a list. Write [NAME=]FILE, or give a dict.
        scenes: A folder of Landsat or Sentinel-2 downloads, or a folder with one GeoTIFF for each date.
        sensor: s2-l1c, s2-l2a, landsat, one of landsat5, landsat7, landsat8, landsat9, or hls (not on Earth Engine).
        start: First year, month or day of imagery.
        end: Last year, month or day to include.
        months: Keep only these months of each year, such as 5-10.
        season: A separate composite of these months. Its features start with NAME_. May be a list. Write NAME=MONTHS, or give a dict.
        year: The year of the annual layers and the forest mask. Default: the year of the imagery.
        scale: Pixel size in metres.
        grid_crs: The coordinate system of the output grid.
        grid_like: Use the same pixel grid as this raster.
        cloud_mask: The cloud mask. Default: the best for the sensor. Choices: cloud-score, qa60, scl, qa-pixel, fmask, msk-classi, thresholds, none.
        cloud_score: Minimum Cloud Score+ of a clear pixel (0.6).
        max_cloud: Leave out scenes with a higher cloud cover than this (90). Scenes on your disk are always read.
        composite: Take each band's median (the default), or all bands from the most typical date. Choices: median, medoid.
        topographic: Remove the shading of slopes from each scene (topographic correction). Choices: none, cosine, c, scs+c.
        elevation_model: The elevation model on Earth Engine or in a catalogue (nasadem). Choices: nasadem, glo30, srtm.
        asset: Use a band of an Earth Engine image as a feature. An ID alone gives all its bands. It can also be an asset stored with to_asset=. May be a list. Write [NAME=]ID[:BAND][@YEAR], or give a dict.
        classes: Rasters or assets that hold class codes.
        nodata: The values that mark no data in a raster=, or none. Give them by band, or for all bands. Write [NAME=]N,..., or give a dict.
        reflectance_scale: The factor that converts your GeoTIFFs' values to reflectance, such as 0.0001.
        reflectance_offset: The offset to add after scaling, such as -0.1.
        raster_unit: The unit of length of a raster= that states none, such as dem=ft. Write NAME=UNIT, or give a dict.
        refresh: Get a new list of scenes from Earth Engine or the catalogue.
        features: The features, by name or by a pattern with *. A * alone means the bands, common indices and your own layers. By default, `sample` also takes terrain and other layers.
        formula: A feature of your own, such as nd=nir/red. May be a list. Write NAME=FORMULA, or give a dict.
        indices: Compute indices from the composite (default), or for each scene before the median. Choices: composite, scene.
        levels: Grey levels of textures (64).
        range: The range of values for the textures' grey levels. Default: the range in a sample of pixels. May be a list. Write [NAME=]LO,HI, or give a dict.
        lee_window: Window of PALSAR's speckle filter (3); 1 for none.
        lee_looks: PALSAR's number of looks (4).
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
        bucket: Put the result in this Cloud Storage bucket, which needs a billing account.
        scheduler: Do the work on the Dask cluster with this scheduler.
        store: Where Dask's workers put finished tiles: a shared folder, or a bucket's URL.
        dry_run: Show the plan, and start nothing. This needs no account. Only a catalogue or a URL needs a connection.
        yes: Start a costly job on Earth Engine without asking first.
        to_asset: Export to this new Earth Engine asset: a name, or a full id.
        drive: Export to this folder of Google Drive.
        trial: Export one block only, and estimate the whole job's cost.
        picture: Also write a PNG picture of the raster.
        tile_size: Side of a tile in pixels.
        block_size: Side of an export block in pixels.
    """

def make_map(
    model: Model | PathLike,
    *,
    out: PathLike | None = None,
    stack: Stack | SampleTable | Model | RasterResult | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    catalog: str | None = None,
    collection: str | Sequence[str] | None = None,
    max_scenes: int | None = None,
    overviews: bool | None = None,
    raster: PathLike | Raster | Sequence[PathLike | Raster] | str | Mapping[Any, Any] | None = None,
    scenes: PathLike | Raster | None = None,
    sensor: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    months: str | float | Sequence[str | float] | None = None,
    season: str | Sequence[str] | Mapping[Any, Any] | None = None,
    year: int | None = None,
    scale: float | None = None,
    grid_crs: PathLike | float | CRS | None = None,
    grid_like: PathLike | Raster | None = None,
    cloud_mask: Literal['cloud-score', 'qa60', 'scl', 'qa-pixel', 'fmask', 'msk-classi', 'thresholds', 'none'] | None = None,
    cloud_score: float | None = None,
    max_cloud: float | None = None,
    composite: Literal['median', 'medoid'] | None = None,
    topographic: Literal['none', 'cosine', 'c', 'scs+c'] | None = None,
    elevation_model: Literal['nasadem', 'glo30', 'srtm'] | None = None,
    asset: str | EarthEngineObject | Sequence[str | EarthEngineObject] | Mapping[Any, Any] | None = None,
    classes: str | Sequence[str] | None = None,
    nodata: str | float | Sequence[str | float] | Mapping[Any, Any] | None = None,
    reflectance_scale: float | None = None,
    reflectance_offset: float | None = None,
    raster_unit: str | Sequence[str] | Mapping[Any, Any] | None = None,
    refresh: bool | None = False,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    via: Literal['auto', 'trees', 'smile', 'tiles'] | None = 'auto',
    bands: str | Sequence[str] | None = ('prediction', 'lower', 'upper', 'status'),
    check_source: bool | None = True,
    project: str | None = None,
    threads: int | None = None,
    bucket: str | None = None,
    scheduler: str | None = None,
    store: PathLike | None = None,
    dry_run: bool | None = False,
    yes: bool | None = False,
    to_asset: str | None = None,
    drive: str | None = None,
    trial: bool | None = False,
    picture: bool | None = True,
    tile_size: int | None = None,
    block_size: int | None = 4096,
) -> RasterResult:
    """Predict every forest pixel, to a file, by an export, or both.

    With no source in the settings, the map is of the source that the model's table came from,
    or else of `stack`.

    Args:
        stack: The Stack of a table, model or raster that you made before.
        region: The region: hunan, zhejiang, qilian, mount-tai, another province's name, a vector file, an asset or a box. With no other source, the imagery comes from Earth Engine. Local files are clipped to it.
        catalog: Read the region from an open STAC catalogue, with no account: planetary, earth-search or its address.
        collection: The catalogue's collections to read scenes from. Default: those of the sensor.
        max_scenes: From a catalogue, read only this many scenes of each tile. The clearest are chosen.
        overviews: Read a catalogue's overviews if they hold the means of the pixels. This downloads less (true).
        raster: A raster whose bands are features: a file, a URL, or a pattern or folder of tiles. {year} in its name is replaced by the year. May be a list. Write [NAME=]FILE, or give a dict.
        scenes: A folder of Landsat or Sentinel-2 downloads, or a folder with one GeoTIFF for each date.
        sensor: s2-l1c, s2-l2a, landsat, one of landsat5, landsat7, landsat8, landsat9, or hls (not on Earth Engine).
        start: First year, month or day of imagery.
        end: Last year, month or day to include.
        months: Keep only these months of each year, such as 5-10.
        season: A separate composite of these months. Its features start with NAME_. May be a list. Write NAME=MONTHS, or give a dict.
        year: The year of the annual layers and the forest mask. Default: the year of the imagery.
        scale: Pixel size in metres.
        grid_crs: The coordinate system of the output grid.
        grid_like: Use the same pixel grid as this raster.
        cloud_mask: The cloud mask. Default: the best for the sensor. Choices: cloud-score, qa60, scl, qa-pixel, fmask, msk-classi, thresholds, none.
        cloud_score: Minimum Cloud Score+ of a clear pixel (0.6).
        max_cloud: Leave out scenes with a higher cloud cover than this (90). Scenes on your disk are always read.
        composite: Take each band's median (the default), or all bands from the most typical date. Choices: median, medoid.
        topographic: Remove the shading of slopes from each scene (topographic correction). Choices: none, cosine, c, scs+c.
        elevation_model: The elevation model on Earth Engine or in a catalogue (nasadem). Choices: nasadem, glo30, srtm.
        asset: Use a band of an Earth Engine image as a feature. An ID alone gives all its bands. It can also be an asset stored with to_asset=. May be a list. Write [NAME=]ID[:BAND][@YEAR], or give a dict.
        classes: Rasters or assets that hold class codes.
        nodata: The values that mark no data in a raster=, or none. Give them by band, or for all bands. Write [NAME=]N,..., or give a dict.
        reflectance_scale: The factor that converts your GeoTIFFs' values to reflectance, such as 0.0001.
        reflectance_offset: The offset to add after scaling, such as -0.1.
        raster_unit: The unit of length of a raster= that states none, such as dem=ft. Write NAME=UNIT, or give a dict.
        refresh: Get a new list of scenes from Earth Engine or the catalogue.
        mask: The forest mask: worldcover, fnf, fnf4, none, an asset, or your own raster or polygons. Files may be in tiles. Add a year to fix it, as in worldcover@2020. On Earth Engine, the default is the layer nearest to the years that the model was trained on.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        via: How to map from Earth Engine. trees runs your model there. smile trains a new random forest there. tiles downloads the features and predicts on this machine. Choices: auto, trees, smile, tiles.
        bands: The bands to write. Choices: prediction, lower, upper, status, applicability, coefficients.
        check_source: Compare a new source with the model's plots before mapping.
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
        bucket: Put the result in this Cloud Storage bucket, which needs a billing account.
        scheduler: Do the work on the Dask cluster with this scheduler.
        store: Where Dask's workers put finished tiles: a shared folder, or a bucket's URL.
        dry_run: Show the plan, and start nothing. This needs no account. Only a catalogue or a URL needs a connection.
        yes: Start a costly job on Earth Engine without asking first.
        to_asset: Export to this new Earth Engine asset: a name, or a full id.
        drive: Export to this folder of Google Drive.
        trial: Export one block only, and estimate the whole job's cost.
        picture: Also write a PNG picture of the raster.
        tile_size: Side of a tile in pixels.
        block_size: Side of an export block in pixels.
    """

def make_report(
    map: PathLike | Raster | None = None,
    *,
    model: Model | PathLike | None = None,
    plots: PathLike | DataFrame | SampleTable | CleanPlots | EarthEngineObject | None = None,
    out: PathLike = 'report.html',
    totals: Totals | None = None,
    title: str | None = None,
    place: str | None = None,
    remark: str | None = None,
    credit: str | None = None,
    show_plots: bool | None = False,
    plot_radius: float | None = None,
    plot_side: float | None = None,
    design: Literal['purposive', 'random', 'systematic', 'stratified'] | None = 'purposive',
    design_strata: PathLike | Raster | Shapes | None = None,
    design_strata_column: str | None = None,
    population: Literal['forest', 'land'] | None = 'forest',
    group: str | None = None,
    confidence: float | None = 95.0,
    carbon_fraction: float | None = 0.47,
    root_ratio: float | None = 0.0,
    bcef: float | None = None,
    carbon_fraction_error: float | None = None,
    root_ratio_error: float | None = None,
    bcef_error: float | None = None,
    zones: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    zone_column: str | None = None,
    zone_names: str | Sequence[str] | None = None,
    min_zone_plots: int | None = 10,
    small_areas: Literal['adjusted', 'reml', 'none'] | None = 'adjusted',
    map_unit: str | None = None,
    map_band: int | None = None,
    map_nodata: str | float | Sequence[str | float] | None = None,
    max_gap: float | None = 10.0,
    bootstrap: int | None = None,
    official_total: float | None = None,
    official_area_ha: float | None = None,
    second_mask: PathLike | Raster | Shapes | None = None,
    second_mask_values: int | Sequence[int] | str | None = None,
    area_points: PathLike | None = None,
    area_column: str | None = 'forest',
    area_crs: str | float | CRS | None = None,
    map_year: int | None = None,
    growth: float | None = None,
    growth_error: float | None = None,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    project: str | None = None,
    threads: int | None = None,
) -> Report:
    """Write one HTML page on a map, a model or both, and beside it its figures and tables.

    The map is summed with the settings of `totals`, unless its `totals` are given.

    Args:
        title: The report's title.
        place: The name of the place. Default: the region's name, or its coordinates.
        remark: A line under the title, such as the authors or the client.
        credit: The credit for your plots and your own rasters, for the methods.
        show_plots: Put the plots' locations and ids in the report. They are often confidential.
        plot_radius: Average the map over a circle of this radius around each plot.
        plot_side: Average the map over a square of this side around each plot.
        design: How the plots were placed. Only a probability sample gives an interval. Choices: purposive, random, systematic, stratified.
        design_strata: The strata of a stratified design: polygons, a raster of classes, or a column of the plots. A column needs weight=.
        design_strata_column: The column that names the polygons of design_strata=.
        population: What the plots are a sample of: the forest inside the mask, or all land. On all land, treeless plots count as 0. Choices: forest, land.
        group: The column of the survey's clusters, or none. Default: the model's group=, or else tracts that are detected from the distances between plots.
        confidence: The confidence level of the intervals.
        carbon_fraction: The share of carbon in dry biomass.
        root_ratio: The root-to-shoot ratio, to include roots in the carbon.
        bcef: Mg of aboveground biomass per m3 of stock volume, to get carbon.
        carbon_fraction_error: The standard error of the carbon fraction, such as 0.02.
        root_ratio_error: The standard error of root_ratio=.
        bcef_error: The standard error of bcef=.
        zones: Also sum by zone. Give polygons, a raster of classes, or a class feature of the model such as forest_type. The word counties takes them from Earth Engine. Files may be in tiles.
        zone_column: The column that names the zones. Polygons with the same name are one zone.
        zone_names: Names for the classes of a raster of zones, such as 1=Broadleaf,2=Conifer.
        min_zone_plots: The number of plots or clusters that a zone needs for a design-based estimate.
        small_areas: How the zones' small-area model is fitted. Choices: adjusted, reml, none.
        map_unit: The unit of a map that states none, such as Mg/ha or m3/ha.
        map_band: The band to sum, in a map from elsewhere that has several.
        map_nodata: The values that mark no data in a map from elsewhere, or none.
        max_gap: The most forest with no prediction and no plots, in per cent, that a total with an interval may count at the mean.
        bootstrap: For purposive plots: the number of refits that show how stable the model is. 0 skips them. Default: 200, or 50 for a model of over 2,000 rows.
        official_total: A published total to compare with, in Mg or m3.
        official_area_ha: The forest area of official_total=.
        second_mask: Also estimate the total with this forest mask. Give it like mask=.
        second_mask_values: The forest classes of second_mask=.
        area_points: Random reference points that were checked as forest or non-forest. They correct the forest area, and give its error.
        area_column: The reference points' column of yes and no, or a column and its value for forest. Write COL[=VALUE], or give a dict.
        area_crs: The reference points' coordinate system, if their file has none.
        map_year: The year that the map shows. Default: the year of its imagery.
        growth: The net growth of the stock per year, to update the plots to the map's year.
        growth_error: The standard error of growth=, in percentage points.
        mask: The forest mask: worldcover, fnf, fnf4, none, an asset, or your own raster or polygons. Files may be in tiles. Add a year to fix it, as in worldcover@2020. On Earth Engine, the default is the layer nearest to the years that the model was trained on.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        region: Sum only this region: a vector file, a box, or a province's name.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
    """

def make_totals(
    map: PathLike | Sequence[PathLike | Raster] | Raster,
    *,
    model: Model | PathLike | None = None,
    plots: PathLike | DataFrame | SampleTable | CleanPlots | EarthEngineObject | None = None,
    out: PathLike | None = None,
    plot_radius: float | None = None,
    plot_side: float | None = None,
    design: Literal['purposive', 'random', 'systematic', 'stratified'] | None = 'purposive',
    design_strata: PathLike | Raster | Shapes | None = None,
    design_strata_column: str | None = None,
    population: Literal['forest', 'land'] | None = 'forest',
    group: str | None = None,
    confidence: float | None = 95.0,
    carbon_fraction: float | None = 0.47,
    root_ratio: float | None = 0.0,
    bcef: float | None = None,
    carbon_fraction_error: float | None = None,
    root_ratio_error: float | None = None,
    bcef_error: float | None = None,
    zones: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    zone_column: str | None = None,
    zone_names: str | Sequence[str] | None = None,
    min_zone_plots: int | None = 10,
    small_areas: Literal['adjusted', 'reml', 'none'] | None = 'adjusted',
    map_unit: str | None = None,
    map_band: int | None = None,
    map_nodata: str | float | Sequence[str | float] | None = None,
    max_gap: float | None = 10.0,
    bootstrap: int | None = None,
    official_total: float | None = None,
    official_area_ha: float | None = None,
    second_mask: PathLike | Raster | Shapes | None = None,
    second_mask_values: int | Sequence[int] | str | None = None,
    area_points: PathLike | None = None,
    area_column: str | None = 'forest',
    area_crs: str | float | CRS | None = None,
    map_year: int | None = None,
    growth: float | None = None,
    growth_error: float | None = None,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    project: str | None = None,
    threads: int | None = None,
) -> Totals:
    """Sum a map over true ground areas, for its region and any zones.

    `out` gets the figures: a .csv file, or a .gpkg file of the zones' polygons with theirs.
    The total is set beside the plots of the map's `model`, or beside `plots` that did not train
    the map. If `design` says that they are a probability sample, it is corrected by them and gets
    a confidence interval.

    Args:
        plot_radius: Average the map over a circle of this radius around each plot.
        plot_side: Average the map over a square of this side around each plot.
        design: How the plots were placed. Only a probability sample gives an interval. Choices: purposive, random, systematic, stratified.
        design_strata: The strata of a stratified design: polygons, a raster of classes, or a column of the plots. A column needs weight=.
        design_strata_column: The column that names the polygons of design_strata=.
        population: What the plots are a sample of: the forest inside the mask, or all land. On all land, treeless plots count as 0. Choices: forest, land.
        group: The column of the survey's clusters, or none. Default: the model's group=, or else tracts that are detected from the distances between plots.
        confidence: The confidence level of the intervals.
        carbon_fraction: The share of carbon in dry biomass.
        root_ratio: The root-to-shoot ratio, to include roots in the carbon.
        bcef: Mg of aboveground biomass per m3 of stock volume, to get carbon.
        carbon_fraction_error: The standard error of the carbon fraction, such as 0.02.
        root_ratio_error: The standard error of root_ratio=.
        bcef_error: The standard error of bcef=.
        zones: Also sum by zone. Give polygons, a raster of classes, or a class feature of the model such as forest_type. The word counties takes them from Earth Engine. Files may be in tiles.
        zone_column: The column that names the zones. Polygons with the same name are one zone.
        zone_names: Names for the classes of a raster of zones, such as 1=Broadleaf,2=Conifer.
        min_zone_plots: The number of plots or clusters that a zone needs for a design-based estimate.
        small_areas: How the zones' small-area model is fitted. Choices: adjusted, reml, none.
        map_unit: The unit of a map that states none, such as Mg/ha or m3/ha.
        map_band: The band to sum, in a map from elsewhere that has several.
        map_nodata: The values that mark no data in a map from elsewhere, or none.
        max_gap: The most forest with no prediction and no plots, in per cent, that a total with an interval may count at the mean.
        bootstrap: For purposive plots: the number of refits that show how stable the model is. 0 skips them. Default: 200, or 50 for a model of over 2,000 rows.
        official_total: A published total to compare with, in Mg or m3.
        official_area_ha: The forest area of official_total=.
        second_mask: Also estimate the total with this forest mask. Give it like mask=.
        second_mask_values: The forest classes of second_mask=.
        area_points: Random reference points that were checked as forest or non-forest. They correct the forest area, and give its error.
        area_column: The reference points' column of yes and no, or a column and its value for forest. Write COL[=VALUE], or give a dict.
        area_crs: The reference points' coordinate system, if their file has none.
        map_year: The year that the map shows. Default: the year of its imagery.
        growth: The net growth of the stock per year, to update the plots to the map's year.
        growth_error: The standard error of growth=, in percentage points.
        mask: The forest mask: worldcover, fnf, fnf4, none, an asset, or your own raster or polygons. Files may be in tiles. Add a year to fix it, as in worldcover@2020. On Earth Engine, the default is the layer nearest to the years that the model was trained on.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        region: Sum only this region: a vector file, a box, or a province's name.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
    """

def plan_survey(
    map: PathLike | Sequence[PathLike | Raster] | Raster,
    *,
    model: Model | PathLike | None = None,
    plots: PathLike | DataFrame | SampleTable | CleanPlots | EarthEngineObject | None = None,
    out: PathLike | None = None,
    precision: float | None = None,
    count: int | None = None,
    confidence: float | None = 95.0,
    assurance: float | None = 80.0,
    rmse: float | None = None,
    population: Literal['forest', 'land'] | None = 'forest',
    map_strata: int | None = 4,
    breaks: float | Sequence[float] | str | None = None,
    allocation: Literal['proportional', 'optimal'] | None = 'proportional',
    reserves: float | None = 20.0,
    seed: int | None = 0,
    plot_radius: float | None = None,
    plot_side: float | None = None,
    map_unit: str | None = None,
    map_band: int | None = None,
    map_nodata: str | float | Sequence[str | float] | None = None,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    project: str | None = None,
    threads: int | None = None,
) -> SurveyPlan:
    """Say how many plots a `precision` needs, or take their `count`, and draw them from a map.

    The map's error comes from earlier `plots`, from its `model`, from `rmse`, or else from the
    manifest of one of our maps. `out` is a .csv, .gpkg or .gpx file. The reserves and a picture go
    beside it.

    Args:
        precision: The half-width that you want for the total's confidence interval, in per cent of the total.
        count: The number of plots to draw, in place of precision=.
        confidence: The confidence level of the total's interval.
        assurance: The chance that the survey reaches the wanted precision.
        rmse: The map's RMSE at a plot, if you give no plots= or model=.
        population: Draw plots only inside the forest mask, or on all land to count trees outside it. Choices: forest, land.
        map_strata: The number of equal-area strata, by the map's value.
        breaks: Your own limits between the strata, as map values.
        allocation: Allocate plots to strata by area (proportional), or also by the map's error (optimal). Choices: proportional, optimal.
        reserves: Spare plots for each stratum, as a share of its plots.
        seed: The random seed. The same seed draws the same plots.
        plot_radius: Average the map over a circle of this radius around each plot.
        plot_side: Average the map over a square of this side around each plot.
        map_unit: The unit of a map that states none, such as Mg/ha or m3/ha.
        map_band: The band to sum, in a map from elsewhere that has several.
        map_nodata: The values that mark no data in a map from elsewhere, or none.
        mask: The forest mask: worldcover, fnf, fnf4, none, an asset, or your own raster or polygons. Files may be in tiles. Add a year to fix it, as in worldcover@2020. On Earth Engine, the default is the layer nearest to the years that the model was trained on.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        region: Sum only this region: a vector file, a box, or a province's name.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
    """

def predict(
    model: Model | PathLike,
    table: PathLike | DataFrame | SampleTable | CleanPlots,
    *,
    out: PathLike | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    stack: Stack | SampleTable | Model | RasterResult | None = None,
) -> DataFrame:
    """The table's rows, with `prediction` and its 90% interval, `lower` to `upper`.

    Those are empty for a row that lacks a feature, and `prediction_status` says which.

    Args:
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        stack: The Stack of a table, model or raster that you made before.
    """

def preview(
    model: Model | PathLike | None = None,
    *,
    plots: PathLike | DataFrame | SampleTable | CleanPlots | EarthEngineObject | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    catalog: str | None = None,
    collection: str | Sequence[str] | None = None,
    max_scenes: int | None = None,
    overviews: bool | None = None,
    raster: PathLike | Raster | Sequence[PathLike | Raster] | str | Mapping[Any, Any] | None = None,
    scenes: PathLike | Raster | None = None,
    sensor: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    months: str | float | Sequence[str | float] | None = None,
    season: str | Sequence[str] | Mapping[Any, Any] | None = None,
    year: int | None = None,
    scale: float | None = None,
    grid_crs: PathLike | float | CRS | None = None,
    grid_like: PathLike | Raster | None = None,
    cloud_mask: Literal['cloud-score', 'qa60', 'scl', 'qa-pixel', 'fmask', 'msk-classi', 'thresholds', 'none'] | None = None,
    cloud_score: float | None = None,
    max_cloud: float | None = None,
    composite: Literal['median', 'medoid'] | None = None,
    topographic: Literal['none', 'cosine', 'c', 'scs+c'] | None = None,
    elevation_model: Literal['nasadem', 'glo30', 'srtm'] | None = None,
    asset: str | EarthEngineObject | Sequence[str | EarthEngineObject] | Mapping[Any, Any] | None = None,
    classes: str | Sequence[str] | None = None,
    nodata: str | float | Sequence[str | float] | Mapping[Any, Any] | None = None,
    reflectance_scale: float | None = None,
    reflectance_offset: float | None = None,
    raster_unit: str | Sequence[str] | Mapping[Any, Any] | None = None,
    refresh: bool | None = False,
    features: str | Sequence[str] | None = None,
    formula: str | Sequence[str] | Mapping[Any, Any] | None = None,
    indices: Literal['composite', 'scene'] | None = None,
    levels: int | None = None,
    range: str | Sequence[str] | Mapping[Any, Any] | None = None,
    lee_window: int | None = None,
    lee_looks: float | None = None,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    via: Literal['auto', 'trees', 'smile', 'tiles'] | None = 'auto',
    bands: str | Sequence[str] | None = ('prediction', 'lower', 'upper', 'status'),
    check_source: bool | None = True,
    project: str | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
) -> Any:
    """A `geemap.Map` of what `ee_image` gives, of the plots, or of both.

    Args:
        region: The region: hunan, zhejiang, qilian, mount-tai, another province's name, a vector file, an asset or a box. With no other source, the imagery comes from Earth Engine. Local files are clipped to it.
        catalog: Read the region from an open STAC catalogue, with no account: planetary, earth-search or its address.
        collection: The catalogue's collections to read scenes from. Default: those of the sensor.
        max_scenes: From a catalogue, read only this many scenes of each tile. The clearest are chosen.
        overviews: Read a catalogue's overviews if they hold the means of the pixels. This downloads less (true).
        raster: A raster whose bands are features: a file, a URL, or a pattern or folder of tiles. {year} in its name is replaced by the year. May be a list. Write [NAME=]FILE, or give a dict.
        scenes: A folder of Landsat or Sentinel-2 downloads, or a folder with one GeoTIFF for each date.
        sensor: s2-l1c, s2-l2a, landsat, one of landsat5, landsat7, landsat8, landsat9, or hls (not on Earth Engine).
        start: First year, month or day of imagery.
        end: Last year, month or day to include.
        months: Keep only these months of each year, such as 5-10.
        season: A separate composite of these months. Its features start with NAME_. May be a list. Write NAME=MONTHS, or give a dict.
        year: The year of the annual layers and the forest mask. Default: the year of the imagery.
        scale: Pixel size in metres.
        grid_crs: The coordinate system of the output grid.
        grid_like: Use the same pixel grid as this raster.
        cloud_mask: The cloud mask. Default: the best for the sensor. Choices: cloud-score, qa60, scl, qa-pixel, fmask, msk-classi, thresholds, none.
        cloud_score: Minimum Cloud Score+ of a clear pixel (0.6).
        max_cloud: Leave out scenes with a higher cloud cover than this (90). Scenes on your disk are always read.
        composite: Take each band's median (the default), or all bands from the most typical date. Choices: median, medoid.
        topographic: Remove the shading of slopes from each scene (topographic correction). Choices: none, cosine, c, scs+c.
        elevation_model: The elevation model on Earth Engine or in a catalogue (nasadem). Choices: nasadem, glo30, srtm.
        asset: Use a band of an Earth Engine image as a feature. An ID alone gives all its bands. It can also be an asset stored with to_asset=. May be a list. Write [NAME=]ID[:BAND][@YEAR], or give a dict.
        classes: Rasters or assets that hold class codes.
        nodata: The values that mark no data in a raster=, or none. Give them by band, or for all bands. Write [NAME=]N,..., or give a dict.
        reflectance_scale: The factor that converts your GeoTIFFs' values to reflectance, such as 0.0001.
        reflectance_offset: The offset to add after scaling, such as -0.1.
        raster_unit: The unit of length of a raster= that states none, such as dem=ft. Write NAME=UNIT, or give a dict.
        refresh: Get a new list of scenes from Earth Engine or the catalogue.
        features: The features, by name or by a pattern with *. A * alone means the bands, common indices and your own layers. By default, `sample` also takes terrain and other layers.
        formula: A feature of your own, such as nd=nir/red. May be a list. Write NAME=FORMULA, or give a dict.
        indices: Compute indices from the composite (default), or for each scene before the median. Choices: composite, scene.
        levels: Grey levels of textures (64).
        range: The range of values for the textures' grey levels. Default: the range in a sample of pixels. May be a list. Write [NAME=]LO,HI, or give a dict.
        lee_window: Window of PALSAR's speckle filter (3); 1 for none.
        lee_looks: PALSAR's number of looks (4).
        mask: The forest mask: worldcover, fnf, fnf4, none, an asset, or your own raster or polygons. Files may be in tiles. Add a year to fix it, as in worldcover@2020. On Earth Engine, the default is the layer nearest to the years that the model was trained on.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        via: How to map from Earth Engine. trees runs your model there. smile trains a new random forest there. tiles downloads the features and predicts on this machine. Choices: auto, trees, smile, tiles.
        bands: The bands to write. Choices: prediction, lower, upper, status, applicability, coefficients.
        check_source: Compare a new source with the model's plots before mapping.
        project: The Cloud project for Earth Engine, if not the remembered one.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
    """

def run(
    study: PathLike,
    *,
    plots: PathLike | None = None,
    out: str | None = 'results',
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    tree_list: bool | None = None,
    equation: str | Sequence[str] | Mapping[Any, Any] | None = None,
    equations: PathLike | None = None,
    see: float | None = None,
    dbh: str | None = None,
    girth: str | None = None,
    forks: str | Sequence[str | float] | None = None,
    dbh_unit: Literal['cm', 'mm', 'm', 'in'] | None = None,
    height: str | None = None,
    height_unit: Literal['m', 'dm', 'cm', 'ft'] | None = None,
    species: str | None = None,
    wood_density: PathLike | float | DataFrame | None = None,
    age: str | None = None,
    dbh_error: str | None = None,
    height_error: str | None = None,
    wood_density_error: str | None = None,
    stems: str | None = None,
    expansion: str | float | None = None,
    nested: str | Sequence[str] | Mapping[Any, Any] | None = None,
    basal_area_factor: float | None = None,
    exclude: str | Sequence[str] | Mapping[Any, Any] | None = None,
    min_dbh: float | None = 0.0,
    max_dbh: float | None = 500.0,
    max_basal_area: float | None = 150.0,
    max_stems: float | None = 50000.0,
    min_stems: float | None = 5.0,
    subplot: str | None = None,
    subplots: int | None = None,
    plot_table: PathLike | DataFrame | None = None,
    cond_table: PathLike | None = None,
    plot_key: str | None = None,
    plot_sheet: str | None = None,
    clip_square: float | None = None,
    tree_x: str | None = None,
    tree_y: str | None = None,
    tree_polar: str | Sequence[str] | None = None,
    plot_centre: float | Sequence[float] | str | None = None,
    surveyed_radius: float | None = None,
    gedi: PathLike | DataFrame | None = None,
    gedi_start: str | None = '2019-04-18',
    gedi_end: str | None = '2023-03-16',
    gedi_limit: int | None = 5000,
    gedi_seed: int | None = 0,
    gedi_project: str | None = None,
    gedi_sensitivity: float | None = 0.95,
    gedi_error: float | None = 0.5,
    gedi_slope: float | None = 30.0,
    glas: PathLike | DataFrame | None = None,
    dem: PathLike | Raster | None = None,
    canopy_height: str | None = None,
    glas_diameter: float | None = 55.0,
    glas_pulse: float | None = 6.0,
    glas_dem_gap: float | None = 50.0,
    slope_classes: float | Sequence[float] | str | None = (5, 15, 25, 35),
    elevation_bands: float | Sequence[float] | str | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    forest_type: str | None = None,
    coordinates: bool | None = True,
    trees_out: PathLike | None = None,
    catalog: str | None = None,
    collection: str | Sequence[str] | None = None,
    max_scenes: int | None = None,
    overviews: bool | None = None,
    raster: PathLike | Raster | Sequence[PathLike | Raster] | str | Mapping[Any, Any] | None = None,
    scenes: PathLike | Raster | None = None,
    sensor: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    months: str | float | Sequence[str | float] | None = None,
    season: str | Sequence[str] | Mapping[Any, Any] | None = None,
    year: int | None = None,
    scale: float | None = None,
    grid_crs: PathLike | float | CRS | None = None,
    grid_like: PathLike | Raster | None = None,
    cloud_mask: Literal['cloud-score', 'qa60', 'scl', 'qa-pixel', 'fmask', 'msk-classi', 'thresholds', 'none'] | None = None,
    cloud_score: float | None = None,
    max_cloud: float | None = None,
    composite: Literal['median', 'medoid'] | None = None,
    topographic: Literal['none', 'cosine', 'c', 'scs+c'] | None = None,
    elevation_model: Literal['nasadem', 'glo30', 'srtm'] | None = None,
    asset: str | EarthEngineObject | Sequence[str | EarthEngineObject] | Mapping[Any, Any] | None = None,
    classes: str | Sequence[str] | None = None,
    nodata: str | float | Sequence[str | float] | Mapping[Any, Any] | None = None,
    reflectance_scale: float | None = None,
    reflectance_offset: float | None = None,
    raster_unit: str | Sequence[str] | Mapping[Any, Any] | None = None,
    refresh: bool | None = False,
    features: str | Sequence[str] | None = None,
    formula: str | Sequence[str] | Mapping[Any, Any] | None = None,
    indices: Literal['composite', 'scene'] | None = None,
    levels: int | None = None,
    range: str | Sequence[str] | Mapping[Any, Any] | None = None,
    lee_window: int | None = None,
    lee_looks: float | None = None,
    plot_radius: float | None = None,
    plot_side: float | None = None,
    min_valid: float | None = 0.5,
    match_years: bool | None = False,
    type_column: str | None = None,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    model: str | Regressor | Sequence[str | Regressor] | None = None,
    select: str | Sequence[str] | None = None,
    transform: Literal['none', 'log', 'boxcox'] | None = 'none',
    smearing: bool | None = True,
    match_distribution: bool | None = False,
    strata: str | None = None,
    strata_breaks: float | Sequence[float] | str | None = None,
    min_stratum: int | None = 30,
    server: bool | None = None,
    validation: Literal['auto', 'kfold', 'holdout', 'spatial'] | Splitter | None = 'auto',
    group: str | None = None,
    survey_folds: bool | None = True,
    folds: int | None = 5,
    repeats: int | None = 1,
    test_share: float | None = 0.3,
    score_by: str | Sequence[str] | None = None,
    score_breaks: float | Sequence[float] | str | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    rf: Mapping[str, Any] | None = None,
    extratrees: Mapping[str, Any] | None = None,
    lightgbm: Mapping[str, Any] | None = None,
    xgboost: Mapping[str, Any] | None = None,
    svr: Mapping[str, Any] | None = None,
    knn: Mapping[str, Any] | None = None,
    ann: Mapping[str, Any] | None = None,
    linear: Mapping[str, Any] | None = None,
    gwr: Mapping[str, Any] | None = None,
    cokriging: Mapping[str, Any] | None = None,
    blend: Mapping[str, Any] | None = None,
    boxcox: Mapping[str, Any] | None = None,
    selection: Mapping[str, Any] | None = None,
    source: str | Sequence[str] | Mapping[Any, Any] | None = None,
    via: Literal['auto', 'trees', 'smile', 'tiles'] | None = 'auto',
    bands: str | Sequence[str] | None = ('prediction', 'lower', 'upper', 'status'),
    check_source: bool | None = True,
    design: Literal['purposive', 'random', 'systematic', 'stratified'] | None = 'purposive',
    design_strata: PathLike | Raster | Shapes | None = None,
    design_strata_column: str | None = None,
    population: Literal['forest', 'land'] | None = 'forest',
    confidence: float | None = 95.0,
    carbon_fraction: float | None = 0.47,
    root_ratio: float | None = 0.0,
    bcef: float | None = None,
    carbon_fraction_error: float | None = None,
    root_ratio_error: float | None = None,
    bcef_error: float | None = None,
    zones: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    zone_column: str | None = None,
    zone_names: str | Sequence[str] | None = None,
    min_zone_plots: int | None = 10,
    small_areas: Literal['adjusted', 'reml', 'none'] | None = 'adjusted',
    map_unit: str | None = None,
    map_band: int | None = None,
    map_nodata: str | float | Sequence[str | float] | None = None,
    max_gap: float | None = 10.0,
    bootstrap: int | None = None,
    official_total: float | None = None,
    official_area_ha: float | None = None,
    second_mask: PathLike | Raster | Shapes | None = None,
    second_mask_values: int | Sequence[int] | str | None = None,
    area_points: PathLike | None = None,
    area_column: str | None = 'forest',
    area_crs: str | float | CRS | None = None,
    map_year: int | None = None,
    growth: float | None = None,
    growth_error: float | None = None,
    years: int | Sequence[int] | str | None = None,
    blank: Literal['zero', 'gap'] | None = None,
    title: str | None = None,
    place: str | None = None,
    remark: str | None = None,
    credit: str | None = None,
    show_plots: bool | None = False,
    project: str | None = None,
    bucket: str | None = None,
    scheduler: str | None = None,
    store: PathLike | None = None,
    dry_run: bool | None = False,
    yes: bool | None = False,
    to_asset: str | None = None,
    drive: str | None = None,
    trial: bool | None = False,
    picture: bool | None = True,
    tile_size: int | None = None,
    block_size: int | None = 4096,
) -> StudyResult:
    """Every step from plots to report, skipping those that no edit has affected.

    Keywords win over the file's keys, and "" takes one away.

    Args:
        plots: The study's plots or tree list.
        out: The folder for the study's results.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        tree_list: Whether each row is a tree. Default: yes, if plot ids repeat and there are diameters.
        equation: The allometric equation: hunan, bamboo, jenkins2003, chave2014, or a formula in D, H, WD and A. SPECIES=... gives one species a formula, or the equation of another species. May be a list. Write [SPECIES=]WHICH, or give a dict.
        equations: A table of your own equations: species, formula, unit, see.
        see: The standard error of a formula that was fitted on logarithms. It corrects the bias of the back-transform (Sprugel's correction).
        dbh: The column of diameters at breast height, or two to average.
        girth: The column of girths at breast height, in place of diameters.
        forks: For forked trees: the columns with the sizes of the other stems, or none.
        dbh_unit: The unit of diameters or girths, if not cm. Choices: cm, mm, m, in.
        height: The column of tree heights.
        height_unit: The unit of tree heights, if not m. Choices: m, dm, cm, ft.
        species: The column of species, or GENUS,SPECIES.
        wood_density: Wood density in g/cm3: a column, a number, or a file with the density of each species.
        age: Bamboo age in du (two-year classes): a column or a number.
        dbh_error: The standard error of a diameter in cm: a column or a number.
        height_error: The standard error of a height in m: a column or a number.
        wood_density_error: The standard error of a wood density in g/cm3: a column or a number.
        stems: The column with the number of trees in each row, or none.
        expansion: The column of expansion factors, in trees per hectare or acre; or none.
        nested: For nested plots: each subplot's minimum diameter in cm, and its area or radius, as in 5=100m2,20=400m2 or 7.5=5m,12.5=10m; or none. Write DBH=SIZE,..., or give a dict.
        basal_area_factor: For angle-count plots: the basal area in m2/ha that each tree represents.
        exclude: Trees to leave out, in addition to those marked as dead. Write COL=VALUE, or give a dict.
        min_dbh: Leave out trees thinner than this many cm.
        max_dbh: A diameter above this many cm counts as an error.
        max_basal_area: Stop if the median plot has a basal area above this, in m2/ha.
        max_stems: Stop if the median plot has more stems per hectare than this.
        min_stems: Stop if the median plot is over 2 ha and has fewer stems per hectare than this.
        subplot: The column of subplots. plot_area= is then the area of one subplot.
        subplots: The number of subplots in each plot, if the list omits treeless ones.
        plot_table: A file with the location, area and type of every plot, including treeless plots.
        cond_table: For an FIA tree list: its COND table, which says how much of each plot was sampled. Give none if every plot was fully sampled.
        plot_key: The plot table's column of plot ids, if it is not detected.
        plot_sheet: The sheet that holds the plot table.
        clip_square: Count only trees in a north-up square with this side in m, such as 25.
        tree_x: The column of tree positions: m east of the plot's centre, or coordinates like x=.
        tree_y: The column of tree positions: m north of the plot's centre, or coordinates like y=.
        tree_polar: The columns of each tree's azimuth in degrees, and distance in m from the centre.
        plot_centre: The X,Y of the plot's centre, if tree positions start at a corner.
        surveyed_radius: The radius in m of the surveyed circle, if the square's corners lie outside it.
        gedi: Add GEDI L4A footprints: from a table, an HDF5 granule, a folder of them, or earthengine.
        gedi_start: First day of GEDI from Earth Engine.
        gedi_end: Last day of GEDI from Earth Engine.
        gedi_limit: The maximum number of footprints to draw from granules or Earth Engine.
        gedi_seed: The random seed for drawing footprints.
        gedi_project: The Cloud project for reading GEDI.
        gedi_sensitivity: Minimum beam sensitivity.
        gedi_error: Maximum agbd_se / agbd.
        gedi_slope: Maximum slope in degrees, with a DEM.
        glas: Add GLAS footprints, calibrated on the plots that lie in them.
        dem: A raster of elevations in m, for the footprints' slopes and geolocation.
        canopy_height: The plots' column of measured canopy height in m, for glas=.
        glas_diameter: Footprint diameter in m.
        glas_pulse: Pulse width at half maximum in ns.
        glas_dem_gap: The maximum difference in m between a footprint's elevation and the DEM.
        slope_classes: Slopes in degrees at which GLAS's coefficients change.
        elevation_bands: Elevations at which the height-to-biomass curve changes. Default: every 1000 m.
        region: The region: hunan, zhejiang, qilian, mount-tai, another province's name, a vector file, an asset or a box. With no other source, the imagery comes from Earth Engine. Local files are clipped to it.
        forest_type: The column of forest types, for the statistics.
        coordinates: Whether plots must have coordinates.
        trees_out: Also write each tree's value and status here.
        catalog: Read the region from an open STAC catalogue, with no account: planetary, earth-search or its address.
        collection: The catalogue's collections to read scenes from. Default: those of the sensor.
        max_scenes: From a catalogue, read only this many scenes of each tile. The clearest are chosen.
        overviews: Read a catalogue's overviews if they hold the means of the pixels. This downloads less (true).
        raster: A raster whose bands are features: a file, a URL, or a pattern or folder of tiles. {year} in its name is replaced by the year. May be a list. Write [NAME=]FILE, or give a dict.
        scenes: A folder of Landsat or Sentinel-2 downloads, or a folder with one GeoTIFF for each date.
        sensor: s2-l1c, s2-l2a, landsat, one of landsat5, landsat7, landsat8, landsat9, or hls (not on Earth Engine).
        start: First year, month or day of imagery.
        end: Last year, month or day to include.
        months: Keep only these months of each year, such as 5-10.
        season: A separate composite of these months. Its features start with NAME_. May be a list. Write NAME=MONTHS, or give a dict.
        year: The year of the annual layers and the forest mask. Default: the year of the imagery.
        scale: Pixel size in metres.
        grid_crs: The coordinate system of the output grid.
        grid_like: Use the same pixel grid as this raster.
        cloud_mask: The cloud mask. Default: the best for the sensor. Choices: cloud-score, qa60, scl, qa-pixel, fmask, msk-classi, thresholds, none.
        cloud_score: Minimum Cloud Score+ of a clear pixel (0.6).
        max_cloud: Leave out scenes with a higher cloud cover than this (90). Scenes on your disk are always read.
        composite: Take each band's median (the default), or all bands from the most typical date. Choices: median, medoid.
        topographic: Remove the shading of slopes from each scene (topographic correction). Choices: none, cosine, c, scs+c.
        elevation_model: The elevation model on Earth Engine or in a catalogue (nasadem). Choices: nasadem, glo30, srtm.
        asset: Use a band of an Earth Engine image as a feature. An ID alone gives all its bands. It can also be an asset stored with to_asset=. May be a list. Write [NAME=]ID[:BAND][@YEAR], or give a dict.
        classes: Columns of class codes. They are also used as predictors.
        nodata: The values that mark no data in a raster=, or none. Give them by band, or for all bands. Write [NAME=]N,..., or give a dict.
        reflectance_scale: The factor that converts your GeoTIFFs' values to reflectance, such as 0.0001.
        reflectance_offset: The offset to add after scaling, such as -0.1.
        raster_unit: The unit of length of a raster= that states none, such as dem=ft. Write NAME=UNIT, or give a dict.
        refresh: Get a new list of scenes from Earth Engine or the catalogue.
        features: Columns to predict from; * matches any text. Default: those that were sampled.
        formula: A feature of your own, such as nd=nir/red. May be a list. Write NAME=FORMULA, or give a dict.
        indices: Compute indices from the composite (default), or for each scene before the median. Choices: composite, scene.
        levels: Grey levels of textures (64).
        range: The range of values for the textures' grey levels. Default: the range in a sample of pixels. May be a list. Write [NAME=]LO,HI, or give a dict.
        lee_window: Window of PALSAR's speckle filter (3); 1 for none.
        lee_looks: PALSAR's number of looks (4).
        plot_radius: Average the map over a circle of this radius around each plot.
        plot_side: Average the map over a square of this side around each plot.
        min_valid: Minimum share of a plot's area that must have data.
        match_years: Read each plot from the imagery and layers of the year in which it was measured.
        type_column: The plots' column of forest types. A classifier is trained on it, and gives the feature forest_type. Give auto to detect the column by its name.
        mask: The forest mask: worldcover, fnf, fnf4, none, an asset, or your own raster or polygons. Files may be in tiles. Add a year to fix it, as in worldcover@2020. On Earth Engine, the default is the layer nearest to the years that the model was trained on.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        model: The model family. If you give several, the best is chosen. Default: blend. Choices: rf, lightgbm, xgboost, svr, knn, ann, linear, gwr, cokriging, extratrees, ridge, gam, gp, blend.
        select: Variable selection. Several methods run in turn. Choices: none, correlation, stepwise, redundancy, vsurf, rf-backward, rf-permutation, xgb-frequency, svm-rfe.
        transform: Transform of the target. Choices: none, log, boxcox.
        smearing: Correct the bias of the back-transform.
        match_distribution: Stretch the predictions to match the spread of the plots. This raises the RMSE.
        strata: Fit one model for each class or range of this feature.
        strata_breaks: Limits between the ranges of strata=.
        min_stratum: A stratum with fewer plots uses the pooled model.
        server: Blend only models that run on Earth Engine. Default: yes, for a table sampled there.
        validation: How plots are held out. Choices: auto, kfold, holdout, spatial.
        group: The column of the survey's clusters, or none. Default: the model's group=, or else tracts that are detected from the distances between plots.
        survey_folds: If validation uses spatial blocks or a hold-out, also run random folds. A total's interval needs them.
        folds: The number of folds in cross-validation.
        repeats: How many times to repeat the validation.
        test_share: Share of plots in a hold-out.
        score_by: Also give scores by these columns. You may add limits, as in elevation=500/1000. Default: classes, forest_type and elevation.
        score_breaks: The limits between the ranges of the target that get their own scores.
        seed: Seed of every random choice.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
        rf: A dict of: "trees": The number of trees. Default: 300, or 150 in a blend. "min_leaf": The minimum number of plots in a leaf. "features_per_split": Features tried at each split. "rows_per_tree": The maximum number of rows for one tree.
        extratrees: A dict of: "trees": The number of trees. Default: 300, or 150 in a blend. "min_leaf": The minimum number of plots in a leaf. "features_per_split": Features tried at each split. "rows_per_tree": The maximum number of rows for one tree.
        lightgbm: A dict of: "trees": Boosting rounds. "depth": Depth of each tree. "learning_rate": The learning rate. "min_leaf": The minimum number of plots in a leaf.
        xgboost: A dict of: "trees": Boosting rounds. "depth": Depth of each tree. "learning_rate": The learning rate. "min_leaf": The minimum number of plots in a leaf.
        svr: A dict of: "kernel": The kernel, or a search over all four. Choices: rbf, linear, polynomial, sigmoid, search. "cost": Penalty on errors. "gamma": Kernel coefficient, on standardised features. "epsilon": Errors smaller than this are ignored. It is in standard deviations. "max_rows": From a larger table, only this many random rows are used.
        knn: A dict of: "neighbours": The number of nearest plots to average. "power": Weights are 1 / distance to this power.
        ann: A dict of: "neurons": Size of the hidden layer. "activation": Transfer function. Choices: tanh, logistic, relu. "decay": Penalty on the squared weights.
        linear: A dict of: "select": A separate selection for this family. Choices: none, correlation, stepwise, redundancy, vsurf, rf-backward, rf-permutation, xgb-frequency, svm-rfe.
        gwr: A dict of: "kernel": How a plot's weight decreases with distance. Choices: bisquare, gaussian. "adaptive": Count the bandwidth in neighbours rather than metres. "bandwidth": The number of neighbours if the bandwidth is adaptive, or else metres. "criterion": Criterion for the bandwidth. Choices: aicc, aic, bic, cv.
        cokriging: A dict of: "variogram": The variogram model. Choices: spherical, exponential, gaussian, rational-quadratic, hole-effect, k-bessel, j-bessel. "neighbours": Nearest plots used for each pixel.
        blend: A dict of: "members": Families to blend, in place of the usual ones. Choices: rf, lightgbm, xgboost, svr, knn, ann, linear, gwr, cokriging, extratrees, ridge, gam, gp. "groups": Drop the groups of features that do not lower the error.
        boxcox: A dict of: "power": The power, λ. 0 is the logarithm.
        selection: A dict of: "enter": A variable is significant if its p-value is below this. "remove": Stepwise selection drops a variable if its p-value is above this. "max_correlation": If two variables have a higher correlation than this, only one is kept. "max_r2": A variable is redundant if the others predict it with this R2. "max_vif": The maximum variance inflation factor (VIF). "keep": How many variables the ranking methods keep. "trees": Trees in each forest that ranks variables.
        source: A named set of features to compare, such as radar=hh*,hv*. May be a list. Write NAME=LIST, or give a dict.
        via: How to map from Earth Engine. trees runs your model there. smile trains a new random forest there. tiles downloads the features and predicts on this machine. Choices: auto, trees, smile, tiles.
        bands: The bands to write. Choices: prediction, lower, upper, status, applicability, coefficients.
        check_source: Compare a new source with the model's plots before mapping.
        design: How the plots were placed. Only a probability sample gives an interval. Choices: purposive, random, systematic, stratified.
        design_strata: The strata of a stratified design: polygons, a raster of classes, or a column of the plots. A column needs weight=.
        design_strata_column: The column that names the polygons of design_strata=.
        population: What the plots are a sample of: the forest inside the mask, or all land. On all land, treeless plots count as 0. Choices: forest, land.
        confidence: The confidence level of the intervals.
        carbon_fraction: The share of carbon in dry biomass.
        root_ratio: The root-to-shoot ratio, to include roots in the carbon.
        bcef: Mg of aboveground biomass per m3 of stock volume, to get carbon.
        carbon_fraction_error: The standard error of the carbon fraction, such as 0.02.
        root_ratio_error: The standard error of root_ratio=.
        bcef_error: The standard error of bcef=.
        zones: Also sum by zone. Give polygons, a raster of classes, or a class feature of the model such as forest_type. The word counties takes them from Earth Engine. Files may be in tiles.
        zone_column: The column that names the zones. Polygons with the same name are one zone.
        zone_names: Names for the classes of a raster of zones, such as 1=Broadleaf,2=Conifer.
        min_zone_plots: The number of plots or clusters that a zone needs for a design-based estimate.
        small_areas: How the zones' small-area model is fitted. Choices: adjusted, reml, none.
        map_unit: The unit of a map that states none, such as Mg/ha or m3/ha.
        map_band: The band to sum, in a map from elsewhere that has several.
        map_nodata: The values that mark no data in a map from elsewhere, or none.
        max_gap: The most forest with no prediction and no plots, in per cent, that a total with an interval may count at the mean.
        bootstrap: For purposive plots: the number of refits that show how stable the model is. 0 skips them. Default: 200, or 50 for a model of over 2,000 rows.
        official_total: A published total to compare with, in Mg or m3.
        official_area_ha: The forest area of official_total=.
        second_mask: Also estimate the total with this forest mask. Give it like mask=.
        second_mask_values: The forest classes of second_mask=.
        area_points: Random reference points that were checked as forest or non-forest. They correct the forest area, and give its error.
        area_column: The reference points' column of yes and no, or a column and its value for forest. Write COL[=VALUE], or give a dict.
        area_crs: The reference points' coordinate system, if their file has none.
        map_year: The year that the map shows. Default: the year of its imagery.
        growth: The net growth of the stock per year, to update the plots to the map's year.
        growth_error: The standard error of growth=, in percentage points.
        years: The years of the two maps. Default: the years of their imagery, or of the plots. In a study, these years are mapped and compared.
        blank: How to count a pixel that is blank in only one of two maps from elsewhere, or of two maps whose masks are different products. zero means land with no forest, and gap means missing data, such as a cloud. Choices: zero, gap.
        title: The report's title.
        place: The name of the place. Default: the region's name, or its coordinates.
        remark: A line under the title, such as the authors or the client.
        credit: The credit for your plots and your own rasters, for the methods.
        show_plots: Put the plots' locations and ids in the report. They are often confidential.
        project: The Cloud project for Earth Engine, if not the remembered one.
        bucket: Put the result in this Cloud Storage bucket, which needs a billing account.
        scheduler: Do the work on the Dask cluster with this scheduler.
        store: Where Dask's workers put finished tiles: a shared folder, or a bucket's URL.
        dry_run: Show the plan, and start nothing. This needs no account. Only a catalogue or a URL needs a connection.
        yes: Start a costly job on Earth Engine without asking first.
        to_asset: Export to this new Earth Engine asset: a name, or a full id.
        drive: Export to this folder of Google Drive.
        trial: Export one block only, and estimate the whole job's cost.
        picture: Also write a PNG picture of the raster.
        tile_size: Side of a tile in pixels.
        block_size: Side of an export block in pixels.
    """

def sample(
    plots: PathLike | DataFrame | CleanPlots | EarthEngineObject,
    *,
    out: PathLike | None = None,
    stack: Stack | SampleTable | Model | RasterResult | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    catalog: str | None = None,
    collection: str | Sequence[str] | None = None,
    max_scenes: int | None = None,
    overviews: bool | None = None,
    raster: PathLike | Raster | Sequence[PathLike | Raster] | str | Mapping[Any, Any] | None = None,
    scenes: PathLike | Raster | None = None,
    sensor: str | None = None,
    start: str | float | None = None,
    end: str | float | None = None,
    months: str | float | Sequence[str | float] | None = None,
    season: str | Sequence[str] | Mapping[Any, Any] | None = None,
    year: int | None = None,
    scale: float | None = None,
    grid_crs: PathLike | float | CRS | None = None,
    grid_like: PathLike | Raster | None = None,
    cloud_mask: Literal['cloud-score', 'qa60', 'scl', 'qa-pixel', 'fmask', 'msk-classi', 'thresholds', 'none'] | None = None,
    cloud_score: float | None = None,
    max_cloud: float | None = None,
    composite: Literal['median', 'medoid'] | None = None,
    topographic: Literal['none', 'cosine', 'c', 'scs+c'] | None = None,
    elevation_model: Literal['nasadem', 'glo30', 'srtm'] | None = None,
    asset: str | EarthEngineObject | Sequence[str | EarthEngineObject] | Mapping[Any, Any] | None = None,
    classes: str | Sequence[str] | None = None,
    nodata: str | float | Sequence[str | float] | Mapping[Any, Any] | None = None,
    reflectance_scale: float | None = None,
    reflectance_offset: float | None = None,
    raster_unit: str | Sequence[str] | Mapping[Any, Any] | None = None,
    refresh: bool | None = False,
    features: str | Sequence[str] | None = None,
    formula: str | Sequence[str] | Mapping[Any, Any] | None = None,
    indices: Literal['composite', 'scene'] | None = None,
    levels: int | None = None,
    range: str | Sequence[str] | Mapping[Any, Any] | None = None,
    lee_window: int | None = None,
    lee_looks: float | None = None,
    plot_radius: float | None = None,
    plot_side: float | None = None,
    min_valid: float | None = 0.5,
    match_years: bool | None = False,
    type_column: str | None = None,
    project: str | None = None,
    threads: int | None = None,
    bucket: str | None = None,
    scheduler: str | None = None,
    store: PathLike | None = None,
    dry_run: bool | None = False,
    yes: bool | None = False,
) -> SampleTable:
    """Read features at the plots. Every plot keeps its row; `status` says why any has no values.

    `plots` is a file, a (Geo)DataFrame, a table on Earth Engine or what `clean_plots` gave. The
    settings are those of `gee-agb sample`.

    Args:
        stack: The Stack of a table, model or raster that you made before.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        region: The region: hunan, zhejiang, qilian, mount-tai, another province's name, a vector file, an asset or a box. With no other source, the imagery comes from Earth Engine. Local files are clipped to it.
        catalog: Read the region from an open STAC catalogue, with no account: planetary, earth-search or its address.
        collection: The catalogue's collections to read scenes from. Default: those of the sensor.
        max_scenes: From a catalogue, read only this many scenes of each tile. The clearest are chosen.
        overviews: Read a catalogue's overviews if they hold the means of the pixels. This downloads less (true).
        raster: A raster whose bands are features: a file, a URL, or a pattern or folder of tiles. {year} in its name is replaced by the year. May be a list. Write [NAME=]FILE, or give a dict.
        scenes: A folder of Landsat or Sentinel-2 downloads, or a folder with one GeoTIFF for each date.
        sensor: s2-l1c, s2-l2a, landsat, one of landsat5, landsat7, landsat8, landsat9, or hls (not on Earth Engine).
        start: First year, month or day of imagery.
        end: Last year, month or day to include.
        months: Keep only these months of each year, such as 5-10.
        season: A separate composite of these months. Its features start with NAME_. May be a list. Write NAME=MONTHS, or give a dict.
        year: The year of the annual layers and the forest mask. Default: the year of the imagery.
        scale: Pixel size in metres.
        grid_crs: The coordinate system of the output grid.
        grid_like: Use the same pixel grid as this raster.
        cloud_mask: The cloud mask. Default: the best for the sensor. Choices: cloud-score, qa60, scl, qa-pixel, fmask, msk-classi, thresholds, none.
        cloud_score: Minimum Cloud Score+ of a clear pixel (0.6).
        max_cloud: Leave out scenes with a higher cloud cover than this (90). Scenes on your disk are always read.
        composite: Take each band's median (the default), or all bands from the most typical date. Choices: median, medoid.
        topographic: Remove the shading of slopes from each scene (topographic correction). Choices: none, cosine, c, scs+c.
        elevation_model: The elevation model on Earth Engine or in a catalogue (nasadem). Choices: nasadem, glo30, srtm.
        asset: Use a band of an Earth Engine image as a feature. An ID alone gives all its bands. It can also be an asset stored with to_asset=. May be a list. Write [NAME=]ID[:BAND][@YEAR], or give a dict.
        classes: Rasters or assets that hold class codes.
        nodata: The values that mark no data in a raster=, or none. Give them by band, or for all bands. Write [NAME=]N,..., or give a dict.
        reflectance_scale: The factor that converts your GeoTIFFs' values to reflectance, such as 0.0001.
        reflectance_offset: The offset to add after scaling, such as -0.1.
        raster_unit: The unit of length of a raster= that states none, such as dem=ft. Write NAME=UNIT, or give a dict.
        refresh: Get a new list of scenes from Earth Engine or the catalogue.
        features: The features, by name or by a pattern with *. A * alone means the bands, common indices and your own layers. By default, `sample` also takes terrain and other layers.
        formula: A feature of your own, such as nd=nir/red. May be a list. Write NAME=FORMULA, or give a dict.
        indices: Compute indices from the composite (default), or for each scene before the median. Choices: composite, scene.
        levels: Grey levels of textures (64).
        range: The range of values for the textures' grey levels. Default: the range in a sample of pixels. May be a list. Write [NAME=]LO,HI, or give a dict.
        lee_window: Window of PALSAR's speckle filter (3); 1 for none.
        lee_looks: PALSAR's number of looks (4).
        plot_radius: Average the pixels over a circle of this radius around each plot.
        plot_side: Average the pixels over a square of this side around each plot.
        min_valid: Minimum share of a plot's area that must have data.
        match_years: Read each plot from the imagery and layers of the year in which it was measured.
        type_column: The plots' column of forest types. A classifier is trained on it, and gives the feature forest_type. Give auto to detect the column by its name.
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
        bucket: Put the result in this Cloud Storage bucket, which needs a billing account.
        scheduler: Do the work on the Dask cluster with this scheduler.
        store: Where Dask's workers put finished tiles: a shared folder, or a bucket's URL.
        dry_run: Show the plan, and start nothing. This needs no account. Only a catalogue or a URL needs a connection.
        yes: Start a costly job on Earth Engine without asking first.
    """

def tasks(
    export: PathLike | RasterResult | None = None,
    *,
    follow: bool = False,
    retry: bool = False,
    cancel: bool = False,
    drive: PathLike | None = None,
    project: str | None = None,
) -> list[ExportStatus]:
    """How exports stand: the one named as for `fetch`, else the recent ones.

    `retry` starts every block that is not done or under way, `follow` waits for them, and
    `cancel` stops them. With no export named, those act on the latest.
    With a Drive folder on this machine, `retry` also starts the blocks that the folder lacks.

    Args:
        project: The Cloud project for Earth Engine, if not the remembered one.
    """

def train(
    table: PathLike | DataFrame | SampleTable | CleanPlots,
    *,
    out: PathLike | None = None,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    features: str | Sequence[str] | None = None,
    classes: str | Sequence[str] | None = None,
    model: str | Regressor | Sequence[str | Regressor] | None = None,
    select: str | Sequence[str] | None = None,
    transform: Literal['none', 'log', 'boxcox'] | None = 'none',
    smearing: bool | None = True,
    match_distribution: bool | None = False,
    strata: str | None = None,
    strata_breaks: float | Sequence[float] | str | None = None,
    min_stratum: int | None = 30,
    server: bool | None = None,
    validation: Literal['auto', 'kfold', 'holdout', 'spatial'] | Splitter | None = 'auto',
    group: str | None = None,
    survey_folds: bool | None = True,
    folds: int | None = 5,
    repeats: int | None = 1,
    test_share: float | None = 0.3,
    score_by: str | Sequence[str] | None = None,
    score_breaks: float | Sequence[float] | str | None = None,
    seed: int | None = 0,
    threads: int | None = None,
    rf: Mapping[str, Any] | None = None,
    extratrees: Mapping[str, Any] | None = None,
    lightgbm: Mapping[str, Any] | None = None,
    xgboost: Mapping[str, Any] | None = None,
    svr: Mapping[str, Any] | None = None,
    knn: Mapping[str, Any] | None = None,
    ann: Mapping[str, Any] | None = None,
    linear: Mapping[str, Any] | None = None,
    gwr: Mapping[str, Any] | None = None,
    cokriging: Mapping[str, Any] | None = None,
    blend: Mapping[str, Any] | None = None,
    boxcox: Mapping[str, Any] | None = None,
    selection: Mapping[str, Any] | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    stack: Stack | SampleTable | Model | RasterResult | None = None,
) -> Model:
    """Fit and validate a model on a table of plots, and save it if `out` is given.

    `table` is a path, a gs:// URL, a DataFrame or a `SampleTable`. The settings are those of
    `gee-agb train`; a family's go in a dict, as in `rf={"trees": 257}`. `model` may also be a
    scikit-learn regressor, and `validation` a scikit-learn splitter.

    Args:
        mask: Your raster or polygons of the forest that you will map. Automatic validation then chooses folds that suit this forest, and not the whole region.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        features: Columns to predict from; * matches any text. Default: those that were sampled.
        classes: Columns of class codes. They are also used as predictors.
        model: The model family. If you give several, the best is chosen. Default: blend. Choices: rf, lightgbm, xgboost, svr, knn, ann, linear, gwr, cokriging, extratrees, ridge, gam, gp, blend.
        select: Variable selection. Several methods run in turn. Choices: none, correlation, stepwise, redundancy, vsurf, rf-backward, rf-permutation, xgb-frequency, svm-rfe.
        transform: Transform of the target. Choices: none, log, boxcox.
        smearing: Correct the bias of the back-transform.
        match_distribution: Stretch the predictions to match the spread of the plots. This raises the RMSE.
        strata: Fit one model for each class or range of this feature.
        strata_breaks: Limits between the ranges of strata=.
        min_stratum: A stratum with fewer plots uses the pooled model.
        server: Blend only models that run on Earth Engine. Default: yes, for a table sampled there.
        validation: How plots are held out. Choices: auto, kfold, holdout, spatial.
        group: The column of the survey's clusters. Rows with the same value are held out together. Default: tracts that are detected from the distances between plots.
        survey_folds: If validation uses spatial blocks or a hold-out, also run random folds. A total's interval needs them.
        folds: The number of folds in cross-validation.
        repeats: How many times to repeat the validation.
        test_share: Share of plots in a hold-out.
        score_by: Also give scores by these columns. You may add limits, as in elevation=500/1000. Default: classes, forest_type and elevation.
        score_breaks: The limits between the ranges of the target that get their own scores.
        seed: Seed of every random choice.
        threads: Threads to use. Default: one for each core.
        rf: A dict of: "trees": The number of trees. Default: 300, or 150 in a blend. "min_leaf": The minimum number of plots in a leaf. "features_per_split": Features tried at each split. "rows_per_tree": The maximum number of rows for one tree.
        extratrees: A dict of: "trees": The number of trees. Default: 300, or 150 in a blend. "min_leaf": The minimum number of plots in a leaf. "features_per_split": Features tried at each split. "rows_per_tree": The maximum number of rows for one tree.
        lightgbm: A dict of: "trees": Boosting rounds. "depth": Depth of each tree. "learning_rate": The learning rate. "min_leaf": The minimum number of plots in a leaf.
        xgboost: A dict of: "trees": Boosting rounds. "depth": Depth of each tree. "learning_rate": The learning rate. "min_leaf": The minimum number of plots in a leaf.
        svr: A dict of: "kernel": The kernel, or a search over all four. Choices: rbf, linear, polynomial, sigmoid, search. "cost": Penalty on errors. "gamma": Kernel coefficient, on standardised features. "epsilon": Errors smaller than this are ignored. It is in standard deviations. "max_rows": From a larger table, only this many random rows are used.
        knn: A dict of: "neighbours": The number of nearest plots to average. "power": Weights are 1 / distance to this power.
        ann: A dict of: "neurons": Size of the hidden layer. "activation": Transfer function. Choices: tanh, logistic, relu. "decay": Penalty on the squared weights.
        linear: A dict of: "select": A separate selection for this family. Choices: none, correlation, stepwise, redundancy, vsurf, rf-backward, rf-permutation, xgb-frequency, svm-rfe.
        gwr: A dict of: "kernel": How a plot's weight decreases with distance. Choices: bisquare, gaussian. "adaptive": Count the bandwidth in neighbours rather than metres. "bandwidth": The number of neighbours if the bandwidth is adaptive, or else metres. "criterion": Criterion for the bandwidth. Choices: aicc, aic, bic, cv.
        cokriging: A dict of: "variogram": The variogram model. Choices: spherical, exponential, gaussian, rational-quadratic, hole-effect, k-bessel, j-bessel. "neighbours": Nearest plots used for each pixel.
        blend: A dict of: "members": Families to blend, in place of the usual ones. Choices: rf, lightgbm, xgboost, svr, knn, ann, linear, gwr, cokriging, extratrees, ridge, gam, gp. "groups": Drop the groups of features that do not lower the error.
        boxcox: A dict of: "power": The power, λ. 0 is the logarithm.
        selection: A dict of: "enter": A variable is significant if its p-value is below this. "remove": Stepwise selection drops a variable if its p-value is above this. "max_correlation": If two variables have a higher correlation than this, only one is kept. "max_r2": A variable is redundant if the others predict it with this R2. "max_vif": The maximum variance inflation factor (VIF). "keep": How many variables the ranking methods keep. "trees": Trees in each forest that ranks variables.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        stack: The Stack of a table, model or raster that you made before.
    """

def validate(
    maps: PathLike | Sequence[PathLike | Raster] | Raster,
    plots: PathLike | DataFrame | SampleTable | CleanPlots | EarthEngineObject,
    *,
    model: Model | PathLike | Sequence[Model | PathLike] | None = None,
    out: PathLike | None = None,
    plot_radius: float | None = None,
    plot_side: float | None = None,
    design: Literal['purposive', 'random', 'systematic', 'stratified'] | None = 'purposive',
    design_strata: PathLike | Raster | Shapes | None = None,
    design_strata_column: str | None = None,
    population: Literal['forest', 'land'] | None = 'forest',
    group: str | None = None,
    confidence: float | None = 95.0,
    map_unit: str | None = None,
    map_band: int | None = None,
    map_nodata: str | float | Sequence[str | float] | None = None,
    mask: PathLike | Raster | Shapes | Sequence[PathLike | Raster | Shapes] | str | None = None,
    mask_values: str | float | Sequence[str | float] | None = None,
    mask_column: str | None = None,
    region: PathLike | Shapes | Sequence[str | float] | None = None,
    sheet: str | float | None = None,
    encoding: str | None = None,
    separator: str | None = None,
    decimal: Literal['point', 'comma'] | None = None,
    header_row: int | None = None,
    target: str | None = None,
    unit: str | None = None,
    signed: bool | None = None,
    survey_year: str | float | None = None,
    x: str | None = None,
    y: str | None = None,
    crs: PathLike | float | CRS | None = None,
    crs_zone: str | None = None,
    angles: Literal['decimal', 'dms', 'dm'] | None = None,
    meridian: float | None = None,
    datum_shift: float | Sequence[float] | str | None = None,
    id: str | None = None,
    plot_area: str | float | None = None,
    area_unit: Literal['m2', 'ha', 'mu', 'acre'] | None = None,
    weight: str | None = None,
    training_only: str | None = None,
    equation_error: float | None = None,
    max_value: float | None = 2500.0,
    project: str | None = None,
    threads: int | None = None,
) -> MapValidation:
    """Score one or several maps at plots that did not train them, over each plot's ground.

    The plots of each `model` are left out. A map's own model is also sought in its folder.
    `out` gets a table of the scores. Beside it go a picture, and each map's value at each plot.

    Args:
        plot_radius: Average the map over a circle of this radius around each plot.
        plot_side: Average the map over a square of this side around each plot.
        design: How the plots were placed. Only a probability sample gives an interval. Choices: purposive, random, systematic, stratified.
        design_strata: The strata of a stratified design: polygons, a raster of classes, or a column of the plots. A column needs weight=.
        design_strata_column: The column that names the polygons of design_strata=.
        population: What the plots are a sample of: the forest inside the mask, or all land. On all land, treeless plots count as 0. Choices: forest, land.
        group: The column of the survey's clusters, or none. Default: the model's group=, or else tracts that are detected from the distances between plots.
        confidence: The confidence level of the intervals.
        map_unit: The unit of a map that states none, such as Mg/ha or m3/ha.
        map_band: The band to sum, in a map from elsewhere that has several.
        map_nodata: The values that mark no data in a map from elsewhere, or none.
        mask: The forest mask: worldcover, fnf, fnf4, none, an asset, or your own raster or polygons. Files may be in tiles. Add a year to fix it, as in worldcover@2020. On Earth Engine, the default is the layer nearest to the years that the model was trained on.
        mask_values: The classes of the mask that are forest.
        mask_column: For a mask of polygons: the column that holds the classes.
        region: Sum only this region: a vector file, a box, or a province's name.
        sheet: The sheet of a workbook, or the layer of a GeoPackage.
        encoding: The file's text encoding, such as gbk or cp1252.
        separator: The column separator: one character, tab or space.
        decimal: The decimal mark. Choices: point, comma.
        header_row: The row that holds the column names.
        target: The column of biomass, volume or carbon.
        unit: The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot or a tree: g, kg, t or m3. Give none to keep the column's name and values.
        signed: Whether the target is a change. If so, negative values are kept as losses.
        survey_year: When the plots were measured: a column of years or dates, one year, or none.
        x: The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].
        y: The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].
        crs: The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger tables cgcs2000, xian80 or beijing54.
        crs_zone: The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore such a column.
        angles: How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15" (dms) or 27°30.15' (dm). Choices: decimal, dms, dm.
        meridian: The central meridian of Gauss-Krüger eastings that have no zone.
        datum_shift: The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ in arc-seconds (position vector) and PPM.
        id: The column of plot ids, or several columns to join.
        plot_area: The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.
        area_unit: The unit of the area column, if its name has none. Choices: m2, ha, mu, acre.
        weight: The column of design weights: the hectares that each plot represents, or numbers in proportion to them. Give none for equal weights.
        training_only: Plots that train the model but are not part of the probability sample. Give a column of yes and no, or a column and its value. Default: the column training_only. Write COL[=VALUE], or give a dict.
        equation_error: The standard error of the allometric equation, which all plots share. Default: the published one, for a built-in equation that has one.
        max_value: Leave out plots with more Mg/ha or m3/ha than this.
        project: The Cloud project for Earth Engine, if not the remembered one.
        threads: The number of tiles to process at once. Default: one for each core, or 8 on Earth Engine.
    """
