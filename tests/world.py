"""A small simulated world with every dataset, the same in local files and in the stand-in."""

from datetime import date

import numpy as np
import rasterio
import shapely
from scipy.ndimage import gaussian_filter

from gee_agb.steps.simulation import Landscape
from tests import rasters
from tests.standin import Band

DAYS = [date(2020, month, 15) for month in (2, 5, 6, 7, 8, 9)]
MARGIN = 8  # single-date layers reach this far beyond the scenes
LANDSAT_BANDS = {
    "B1": "B1",
    "B2": "B2",
    "B3": "B3",
    "B4": "B4",
    "B5": "B8",
    "B6": "B11",
    "B7": "B12",
}


class World:
    def __init__(self, folder, side=40):
        self.folder, self.land = folder, Landscape.simulate(side, seed=3, reach=0.25)
        self.transform = rasterio.Affine(*self.land.grid.transform)
        self.wide = rasterio.Affine(
            *self.land.grid.part(self.land.grid.window.padded(MARGIN)).transform
        )
        self._random = np.random.default_rng(0)
        self.scenes = {day: self._scene(n) for n, day in enumerate(DAYS)}
        self.layers = self._layers()
        for day, (bands, sun) in self.scenes.items():
            kept = {name: band for name, band in bands.items() if name != "B10"}
            rasters.write(folder / "scenes" / f"S2_L2A_{day}.tif", kept, self.transform, tags=sun)
        for name, values in self.layers.items():
            rasters.write(folder / "layers" / f"{name}.tif", values, self.wide)
        self.grid_file = folder / "scenes" / f"S2_L2A_{DAYS[0]}.tif"
        self.region = folder / "region.geojson"
        self.outline = shapely.box(*self.land.grid.bounds())
        self.write_region(self.region, self.outline)
        self.plots = self.land.survey(80)
        self.plots.to_csv(folder / "plots.csv", index=False)

    @property
    def local(self):
        return {"scenes": self.folder / "scenes", "raster": self.folder / "layers" / "*.tif"}

    @property
    def server(self):
        where = {"region": self.region, "grid_like": self.grid_file}
        return where | {"sensor": "s2-l2a", "cloud_mask": "scl", "year": 2020}

    def write_region(self, path, outline):
        import geopandas

        geopandas.GeoSeries([outline], crs=rasters.UTM).to_file(path)
        return path

    def load(self, service, year=2020):
        """Scenes of every optical sensor in `year`, and every single-date layer."""
        for day, (bands, sun) in self.scenes.items():
            self.load_scene(service, day.replace(year=year), bands, sun)
        layer = {name: self.wide_band(values) for name, values in self.layers.items()}
        for asset in ("NASA/NASADEM_HGT/001", "USGS/SRTMGL1_003"):
            service.add_image(asset, {"elevation": layer["elevation"]})
        service.add_scene(
            "COPERNICUS/DEM/GLO30_2024_1", "tile", date(2012, 1, 1), {"DEM": layer["elevation"]}
        )
        scale = {
            n: 100 if n == 4 else 10 if n in (1, 2, *range(5, 12)) else 1 for n in range(1, 20)
        }
        stored = {
            f"bio{n:02}": np.round(self.layers[f"bio{n}"] * k).astype("int16")
            for n, k in scale.items()
        }
        service.add_image("WORLDCLIM/V1/BIO", {n: self.wide_band(v) for n, v in stored.items()})
        service.add_image(
            "OpenLandMap/SOL/SOL_TEXTURE-CLASS_USDA-TT_M/v02", {"b0": layer["soil_texture"]}
        )
        is_forest = self.layers["landcover"] == 10
        palsar = {"HH": layer["hh_dn"], "HV": layer["hv_dn"], "qa": layer["palsar_qa"]}
        yearly = {
            "JAXA/ALOS/PALSAR/YEARLY/SAR": ((2010,), palsar),
            "JAXA/ALOS/PALSAR/YEARLY/SAR_EPOCH": ((2018, 2020), palsar),
            "JAXA/ALOS/PALSAR/YEARLY/FNF": (
                (2010, 2015, 2017),
                {"fnf": self._classes(is_forest, 1, 2)},
            ),
            "JAXA/ALOS/PALSAR/YEARLY/FNF4": (
                (2017, 2018, 2019, 2020),
                {"fnf": self._classes(is_forest, 2, 3)},
            ),
            "ESA/WorldCover/v100": ((2020,), {"Map": layer["landcover"]}),
            "ESA/WorldCover/v200": ((2021,), {"Map": layer["landcover"]}),
            "COPERNICUS/Landcover/100m/Proba-V-C3/Global": (
                (2018, 2019),
                {"forest_type": layer["forest_type"]},
            ),
            "MODIS/061/MCD12Q1": ((2010, 2020), {"LC_Type1": layer["forest_type_modis"]}),
            "GOOGLE/SATELLITE_EMBEDDING/V1/ANNUAL": (
                (2020,),
                {f"A{n:02}": layer[f"embedding_{n:02}"] for n in range(64)},
            ),
        }
        community, stock = "projects/sat-io/open-datasets", layer["biomass_cci"]
        tenths = self.wide_band((self.layers["biomass_ctrees"] * 10).astype("int16"))
        yearly |= {
            "ESA/CCI/Above_Ground_Biomass/V6_0": ((2020,), {"agb": stock}),
            f"{community}/CTREES-GLOBAL-AGB-100M": ((2020,), {"agb": tenths}),
            f"{community}/GLAD/GEDI_V27": ((2019,), {"b1": layer["canopy_height_glad"]}),
            f"{community}/facebook/meta-canopy-height": (
                (2020,),
                {"b1": layer["canopy_height_meta"]},
            ),
            "LARSE/GEDI/GEDI04_D_002": (
                (2019,),
                {"rh98": layer["canopy_height_eth"], "agbd": stock},
            ),
        }
        service.add_image("LARSE/GEDI/GEDI04_B_002", {"MU": stock})
        service.add_image(
            "users/nlang/ETH_GlobalCanopyHeight_2020_10m_v1", {"b1": layer["canopy_height_eth"]}
        )
        service.add_image(
            "UMD/hansen/global_forest_change_2025_v1_13", {"lossyear": layer["lossyear"]}
        )
        for asset, (years, bands) in yearly.items():
            for one in years:
                service.add_scene(asset, str(one), date(one, 1, 1), bands)
        radar = {"instrumentMode": "IW", "transmitterReceiverPolarisation": ["VV", "VH"]}
        for number, shift in enumerate((-1, 0, 2)):  # whose median is the layer itself
            bands = {
                name.upper(): self.wide_band(self.layers[name] + shift) for name in ("vv", "vh")
            }
            service.add_scene(
                "COPERNICUS/S1_GRD", f"s{number}", date(year, 6, 1 + number), bands, radar
            )
        other_mode = {"instrumentMode": "EW", "transmitterReceiverPolarisation": ["HH"]}
        service.add_scene(
            "COPERNICUS/S1_GRD", "ew", date(year, 6, 9), {"HH": layer["vv"]}, other_mode
        )

    def load_scene(self, service, day, bands, sun, cloud=0):
        index, clear = f"{day:%Y%m%d}_T49REL", np.isin(bands["SCL"], (4, 5))
        msi = {name: self._band(values, nodata=0) for name, values in bands.items()}
        msi["QA60"] = self._band(
            np.where(bands["SCL"] == 9, 1 << 10, 0).astype("uint16"), discrete=True
        )
        angles = {
            "MEAN_SOLAR_ZENITH_ANGLE": 90 - sun["SUN_ELEVATION"],
            "MEAN_SOLAR_AZIMUTH_ANGLE": sun["SUN_AZIMUTH"],
        }
        for asset, absent in (
            ("COPERNICUS/S2_HARMONIZED", "SCL"),
            ("COPERNICUS/S2_SR_HARMONIZED", "B10"),
        ):
            service.add_scene(
                asset, index, day, {n: b for n, b in msi.items() if n != absent}, angles, cloud
            )
        score = self._band(np.where(clear, 0.9, 0.3).astype("float32"))
        service.add_scene("GOOGLE/CLOUD_SCORE_PLUS/V1/S2_HARMONIZED", index, day, {"cs_cdf": score})
        oli = {
            n: self._band(v, nodata=0 if "SR" in n else None)
            for n, v in self.as_landsat(bands).items()
        }
        tm = {f"SR_B{to}": oli[f"SR_B{of}"] for to, of in zip("123457", "234567", strict=True)}
        tm |= {name: band for name, band in oli.items() if name.startswith("QA")}
        service.add_scene("LANDSAT/LC08/C02/T1_L2", f"LC08_{index}", day, oli, sun, cloud)
        service.add_scene("LANDSAT/LT05/C02/T1_L2", f"LT05_{index}", day, tm, sun, cloud)
        for asset in ("LANDSAT/LE07/C02/T1_L2", "LANDSAT/LC09/C02/T1_L2"):
            service.add_collection(asset)

    @staticmethod
    def as_landsat(bands):
        dn = {
            f"SR_{to}": np.round((bands[of] / 1e4 + 0.2) / 2.75e-5)
            for to, of in LANDSAT_BANDS.items()
        }
        dn["QA_PIXEL"] = np.select(
            [bands["SCL"] == 9, bands["SCL"] == 3], [1 << 3, 1 << 4 | 1 << 6], 1 << 6
        )
        dn["QA_RADSAT"] = np.zeros_like(bands["SCL"])
        return {name: values.astype("uint16") for name, values in dn.items()}

    def _scene(self, number):
        bands, sun = self.land.scene(number)
        bands |= {"B9": bands["B8A"] // 3, "B10": bands["B1"] // 20 + 1}
        bands["SCL"][5:9, 6:10] = 9  # never seen clear
        return bands, sun

    def _layers(self):
        def wider(values):
            return np.pad(values, MARGIN, "reflect")

        kind, agb = wider(self.land.forest_type), wider(self.land.agb_mg_ha)

        def field(mean, spread):
            noise = gaussian_filter(self._random.normal(size=kind.shape), 2)
            return mean + spread * noise / noise.std()

        def speckled(dn):
            return (dn * np.sqrt(self._random.gamma(4, 1 / 4, kind.shape))).astype("uint16")

        quality = np.full(kind.shape, 255, "uint8")
        quality[30:33, 20:24] = 150
        heights = wider(self.land.elevation).round().astype("int16")
        heights[20:25, 30:35] = 500  # a flat patch
        return {
            "elevation": heights,
            "hh_dn": speckled(4000 + 8 * agb),
            "hv_dn": speckled(1500 + 9 * agb),
            "palsar_qa": quality,
            "vv": field(-9, 1).astype("float32"),
            "vh": field(-15, 1).astype("float32"),
            **{f"bio{n}": field(20, 3).round().astype("float32") for n in range(1, 20)},
            "soil_texture": field(5, 1).clip(1, 12).astype("uint8"),
            **{f"embedding_{n:02}": field(0, 0.1).astype("float32") for n in range(64)},
            "landcover": np.where(kind > 0, 10, 40).astype("uint8"),
            "forest_type": kind,
            "forest_type_modis": np.where(kind > 0, kind, 12).astype("uint8"),
            "lossyear": np.where(kind > 0, 0, np.arange(len(kind)) % 26).astype("uint8"),
            "canopy_height_glad": np.where(quality == 255, agb // 8, 101).astype("float32"),
            **{f"canopy_height_{by}": (agb / 8).astype("float32") for by in ("eth", "meta")},
            **{
                f"biomass_{by}": agb.round().astype("float32")
                for by in ("cci", "ctrees", "gedi_1km")
            },
        }

    def wide_band(self, values):
        """A band on the grid of the single-date layers."""
        return self._band(values, self.wide)

    def _classes(self, is_forest, forest, other):
        return self.wide_band(np.where(is_forest, forest, other).astype("uint8"))

    def _band(self, values, transform=None, nodata=None, discrete=None):
        discrete = values.dtype == np.uint8 if discrete is None else discrete
        return Band(values, rasters.UTM, tuple(transform or self.transform)[:6], nodata, discrete)


def flags(settings):
    """Settings as command-line words."""
    return [
        word for key, value in settings.items() for word in (f"--{key.replace('_', '-')}", value)
    ]
