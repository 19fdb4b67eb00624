"""Settings of plot files, tree lists and lidar footprints."""

from dataclasses import dataclass
from typing import Literal

from gee_agb.settings import setting
from gee_agb.tables.settings import TableSettings


@dataclass(frozen=True)
class PlotSettings(TableSettings):
    target: str | None = setting(None, "The column of biomass, volume or carbon.", metavar="COL")
    unit: str | None = setting(
        None,
        "The target's unit: Mg/ha, t/ha, kg/ha, m3/ha, m3/mu, tC/ha or tCO2e/ha. For a whole plot "
        "or a tree: g, kg, t or m3. Give none to keep the column's name and values.",
        metavar="UNIT",
    )
    signed: bool | None = setting(
        None, "Whether the target is a change. If so, negative values are kept as losses."
    )
    survey_year: str | None = setting(
        None,
        "When the plots were measured: a column of years or dates, one year, or none.",
        metavar="COL|N",
    )
    x: str | None = setting(
        None, "The column of longitude or easting, or DEGREES,MINUTES[,SECONDS].", metavar="COL"
    )
    y: str | None = setting(
        None, "The column of latitude or northing, or DEGREES,MINUTES[,SECONDS].", metavar="COL"
    )
    crs: str | None = setting(
        None,
        "The plot file's coordinate system: an EPSG code, a .prj file, gcj02, or for Gauss-Krüger "
        "tables cgcs2000, xian80 or beijing54.",
        metavar="CRS",
        path="file or name",
    )
    crs_zone: str | None = setting(
        None,
        "The column with each row's UTM zone, Gauss-Krüger zone or EPSG code. Give none to ignore "
        "such a column.",
        metavar="COL",
    )
    angles: Literal["decimal", "dms", "dm"] | None = setting(
        None,
        "How to read an angle such as 27.3015: as 27.3015° (decimal), 27°30'15\" (dms) or "
        "27°30.15' (dm).",
    )
    meridian: float | None = setting(
        None, "The central meridian of Gauss-Krüger eastings that have no zone.", ge=72, le=138
    )
    datum_shift: tuple[float, ...] = setting(
        (),
        "The local shift from the file's datum to WGS84: DX,DY,DZ in metres. You may add RX,RY,RZ "
        "in arc-seconds (position vector) and PPM.",
        metavar="DX,DY,DZ",
    )
    id: str | None = setting(
        None, "The column of plot ids, or several columns to join.", metavar="COL"
    )
    plot_area: str | None = setting(
        None, "The plots' area: a column, or a size such as 400m2, 0.04ha or 1mu.", metavar="AREA"
    )
    area_unit: Literal["m2", "ha", "mu", "acre"] | None = setting(
        None, "The unit of the area column, if its name has none."
    )
    weight: str | None = setting(
        None,
        "The column of design weights: the hectares that each plot represents, or numbers in "
        "proportion to them. Give none for equal weights.",
        metavar="COL",
    )
    training_only: str | None = setting(
        None,
        "Plots that train the model but are not part of the probability sample. Give a column of "
        "yes and no, or a column and its value. Default: the column training_only.",
        metavar="COL[=VALUE]",
    )
    equation_error: float | None = setting(
        None,
        "The standard error of the allometric equation, which all plots share. Default: the "
        "published one, for a built-in equation that has one.",
        metavar="PERCENT",
        least_percent=0.5,
        ge=0,
        le=100,
    )
    max_value: float = setting(
        2500.0, "Leave out plots with more Mg/ha or m3/ha than this.", flag=False, gt=0
    )

    @property
    def accepts_datum_error(self) -> bool:
        return bool(self.datum_shift) and not any(self.datum_shift)


@dataclass(frozen=True)
class TreeSettings:
    tree_list: bool | None = setting(
        None,
        "Whether each row is a tree. Default: yes, if plot ids repeat and there are diameters.",
    )
    equation: tuple[str, ...] = setting(
        (),
        "The allometric equation: hunan, bamboo, jenkins2003, chave2014, or a formula in D, H, WD "
        "and A. SPECIES=... gives one species a formula, or the equation of another species. May "
        "be repeated.",
        metavar="[SPECIES=]WHICH",
        repeat=True,
    )
    equations: str | None = setting(
        None,
        "A table of your own equations: species, formula, unit, see.",
        metavar="FILE",
        path="file",
    )
    see: float | None = setting(
        None,
        "The standard error of a formula that was fitted on logarithms. It corrects the bias of "
        "the back-transform (Sprugel's correction).",
        ge=0,
    )
    dbh: str | None = setting(
        None, "The column of diameters at breast height, or two to average.", metavar="COL"
    )
    girth: str | None = setting(
        None, "The column of girths at breast height, in place of diameters.", metavar="COL"
    )
    forks: str | None = setting(
        None,
        "For forked trees: the columns with the sizes of the other stems, or none.",
        metavar="COL,...",
    )
    dbh_unit: Literal["cm", "mm", "m", "in"] | None = setting(
        None, "The unit of diameters or girths, if not cm."
    )
    height: str | None = setting(None, "The column of tree heights.", metavar="COL")
    height_unit: Literal["m", "dm", "cm", "ft"] | None = setting(
        None, "The unit of tree heights, if not m."
    )
    species: str | None = setting(None, "The column of species, or GENUS,SPECIES.", metavar="COL")
    wood_density: str | None = setting(
        None,
        "Wood density in g/cm3: a column, a number, or a file with the density of each species.",
        metavar="COL|N|FILE",
        path="file or name",
    )
    age: str | None = setting(
        None, "Bamboo age in du (two-year classes): a column or a number.", metavar="COL"
    )
    dbh_error: str | None = setting(
        None, "The standard error of a diameter in cm: a column or a number.", metavar="COL"
    )
    height_error: str | None = setting(
        None, "The standard error of a height in m: a column or a number.", metavar="COL"
    )
    wood_density_error: str | None = setting(
        None, "The standard error of a wood density in g/cm3: a column or a number.", metavar="COL"
    )
    stems: str | None = setting(
        None, "The column with the number of trees in each row, or none.", metavar="COL"
    )
    expansion: str | None = setting(
        None,
        "The column of expansion factors, in trees per hectare or acre; or none.",
        metavar="COL",
    )
    nested: tuple[str, ...] = setting(
        (),
        "For nested plots: each subplot's minimum diameter in cm, and its area or radius, as in "
        "5=100m2,20=400m2 or 7.5=5m,12.5=10m; or none.",
        metavar="DBH=SIZE,...",
    )
    basal_area_factor: float | None = setting(
        None, "For angle-count plots: the basal area in m2/ha that each tree represents.", gt=0
    )
    exclude: tuple[str, ...] = setting(
        (),
        "Trees to leave out, in addition to those marked as dead.",
        metavar="COL=VALUE",
        repeat=True,
    )
    min_dbh: float = setting(0.0, "Leave out trees thinner than this many cm.", ge=0)
    max_dbh: float = setting(500.0, "A diameter above this many cm counts as an error.", flag=False)
    max_basal_area: float = setting(
        150.0, "Stop if the median plot has a basal area above this, in m2/ha.", flag=False, gt=0
    )
    max_stems: float = setting(
        50_000.0, "Stop if the median plot has more stems per hectare than this.", flag=False, gt=0
    )
    min_stems: float = setting(
        5.0,
        "Stop if the median plot is over 2 ha and has fewer stems per hectare than this.",
        flag=False,
        ge=0,
    )
    subplot: str | None = setting(
        None, "The column of subplots. --plot-area is then the area of one subplot.", metavar="COL"
    )
    subplots: int | None = setting(
        None, "The number of subplots in each plot, if the list omits treeless ones.", ge=1
    )
    plot_table: str | None = setting(
        None,
        "A file with the location, area and type of every plot, including treeless plots.",
        metavar="FILE",
        path="file",
    )
    cond_table: str | None = setting(
        None,
        "For an FIA tree list: its COND table, which says how much of each plot was sampled. Give "
        "none if every plot was fully sampled.",
        metavar="FILE",
        path="file or name",
    )
    plot_key: str | None = setting(
        None, "The plot table's column of plot ids, if it is not detected.", metavar="COL"
    )
    plot_sheet: str | None = setting(None, "The sheet that holds the plot table.")
    clip_square: float | None = setting(
        None, "Count only trees in a north-up square with this side in m, such as 25.", gt=0
    )
    tree_x: str | None = setting(
        None,
        "The column of tree positions: m east of the plot's centre, or coordinates like --x.",
        metavar="COL",
    )
    tree_y: str | None = setting(
        None,
        "The column of tree positions: m north of the plot's centre, or coordinates like --y.",
        metavar="COL",
    )
    tree_polar: tuple[str, ...] = setting(
        (),
        "The columns of each tree's azimuth in degrees, and distance in m from the centre.",
        metavar="AZIMUTH,DISTANCE",
    )
    plot_centre: tuple[float, ...] = setting(
        (), "The X,Y of the plot's centre, if tree positions start at a corner.", flag=False
    )
    surveyed_radius: float | None = setting(
        None,
        "The radius in m of the surveyed circle, if the square's corners lie outside it.",
        gt=0,
    )


@dataclass(frozen=True)
class LidarSettings:
    gedi: str | None = setting(
        None,
        "Add GEDI L4A footprints: from a table, an HDF5 granule, a folder of them, or earthengine.",
        metavar="FILE",
        path="file or name",
    )
    gedi_start: str = setting("2019-04-18", "First day of GEDI from Earth Engine.", metavar="DATE")
    gedi_end: str = setting("2023-03-16", "Last day of GEDI from Earth Engine.", metavar="DATE")
    gedi_limit: int = setting(
        5000, "The maximum number of footprints to draw from granules or Earth Engine.", ge=1
    )
    gedi_seed: int = setting(0, "The random seed for drawing footprints.", flag=False)
    gedi_project: str | None = setting(None, "The Cloud project for reading GEDI.", flag=False)
    gedi_sensitivity: float = setting(0.95, "Minimum beam sensitivity.", flag=False, ge=0, le=1)
    gedi_error: float = setting(0.5, "Maximum agbd_se / agbd.", flag=False, gt=0)
    gedi_slope: float = setting(30.0, "Maximum slope in degrees, with a DEM.", flag=False, gt=0)
    glas: str | None = setting(
        None,
        "Add GLAS footprints, calibrated on the plots that lie in them.",
        metavar="FILE",
        path="file",
    )
    dem: str | None = setting(
        None,
        "A raster of elevations in m, for the footprints' slopes and geolocation.",
        metavar="FILE",
        path="file",
    )
    canopy_height: str | None = setting(
        None, "The plots' column of measured canopy height in m, for --glas.", metavar="COL"
    )
    glas_diameter: float = setting(55.0, "Footprint diameter in m.", flag=False, gt=0, le=500)
    glas_pulse: float = setting(6.0, "Pulse width at half maximum in ns.", flag=False, ge=0)
    glas_dem_gap: float = setting(
        50.0,
        "The maximum difference in m between a footprint's elevation and the DEM.",
        flag=False,
        gt=0,
    )
    slope_classes: tuple[float, ...] = setting(
        (5, 15, 25, 35), "Slopes in degrees at which GLAS's coefficients change.", flag=False
    )
    elevation_bands: tuple[float, ...] = setting(
        (), "Elevations at which the height-to-biomass curve changes. Default: every 1000 m."
    )


@dataclass(frozen=True)
class CleanSettings:
    region: str | None = setting(
        None,
        "Leave out plots outside a built-in region, a vector file or W,S,E,N.",
        path="file or name",
    )
    forest_type: str | None = setting(
        None, "The column of forest types, for the statistics.", metavar="COL"
    )
    coordinates: bool = setting(True, "Whether plots must have coordinates.")
    trees_out: str | None = setting(
        None, "Also write each tree's value and status here.", metavar="FILE", path="file"
    )
