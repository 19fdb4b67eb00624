"""A simulated forest landscape with a known total, written as the files that a user would bring.

Nothing in it is measured. It is made to be hard in the usual ways: cloud, shaded slopes, forest
types of different colour, and reflectance that stops changing as biomass grows.
"""

import math
from dataclasses import dataclass, replace
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import rasterio
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter

from gee_agb.files import staged
from gee_agb.geo.grid import Grid, pixel_areas_ha

Floats = NDArray[np.float64]

PIXEL_M = 25
USUAL_YEAR = 2021
TYPES = ("broadleaf", "conifer", "bamboo")  # codes 1 to 3; 0 is not forest

# Reflectance of open ground, then of each type's closed canopy.
SPECTRA = {
    "B1": (0.060, 0.022, 0.018, 0.025),
    "B2": (0.070, 0.024, 0.019, 0.028),
    "B3": (0.105, 0.048, 0.036, 0.058),
    "B4": (0.120, 0.026, 0.021, 0.033),
    "B5": (0.160, 0.075, 0.058, 0.095),
    "B6": (0.220, 0.260, 0.190, 0.290),
    "B7": (0.240, 0.330, 0.235, 0.360),
    "B8": (0.250, 0.350, 0.250, 0.380),
    "B8A": (0.260, 0.365, 0.262, 0.395),
    "B11": (0.300, 0.150, 0.105, 0.180),
    "B12": (0.220, 0.062, 0.045, 0.080),
}
SATURATION_MG_HA = 110
SCL_SHADOW, SCL_VEGETATION, SCL_BARE, SCL_CLOUD = 3, 4, 5, 9


@dataclass(frozen=True)
class Landscape:
    grid: Grid
    elevation: Floats
    forest_type: NDArray[np.uint8]
    agb_mg_ha: Floats
    seed: int
    reach: float
    year: int = USUAL_YEAR

    @classmethod
    def simulate(cls, side: int = 400, seed: int = 0, reach: float = 1.0) -> "Landscape":
        """`reach` scales the size of hills, stands and clouds."""
        random = np.random.default_rng(seed)

        def field(pixels: float) -> Floats:
            return _smooth_noise(random, side, pixels * reach)

        relief = field(28) + 0.25 * field(7)
        elevation = 620 + 170 * reach * relief
        kind = np.where(field(22) + 0.7 * relief > 0.35, 2, np.where(field(14) > 0.9, 3, 1))
        kind[relief + 0.35 * field(5) < -0.85] = 0  # the valleys are farmed
        vigour = 0.42 * field(9) + 0.22 * field(2) + 0.12 * relief
        agb = np.array([0, 120, 100, 48])[kind] * np.exp(vigour)
        size: dict[str, Any] = {
            "pixel_width": PIXEL_M,
            "pixel_height": PIXEL_M,
            "width": side,
            "height": side,
        }
        grid = Grid(crs="EPSG:32649", west=560_000, north=3_060_000, **size)
        return cls(grid, elevation, kind.astype(np.uint8), np.minimum(agb, 420), seed, reach)

    def later(self, years: int, cleared: float = 0.05) -> "Landscape":
        """The land after some years of growth, with this share of its forest felled in patches."""
        random, side = np.random.default_rng([self.seed, years, 4]), self.grid.width
        patches = _smooth_noise(random, side, 5 * self.reach)
        is_felled = patches > np.quantile(patches[self.forest_type > 0], 1 - cleared)
        vigour = np.exp(0.35 * _smooth_noise(random, side, 4 * self.reach))
        growth = years * vigour * 4.5 * (1 - self.agb_mg_ha / 520)  # old stands grow least
        agb = np.where(is_felled | (self.forest_type == 0), 0, self.agb_mg_ha + growth)
        return replace(self, agb_mg_ha=agb, year=self.year + years)

    @property
    def total_mg(self) -> float:
        return float((self.agb_mg_ha * pixel_areas_ha(self.grid, self.grid.window)).sum())

    def survey(self, count: int, seed: int = 0) -> pd.DataFrame:
        """A simple random sample of forest pixels, measured with some error.

        One seed gives the same plots in every year, and each year has its own errors.
        """
        random = np.random.default_rng([self.seed, seed, 1])
        chosen = random.choice(np.flatnonzero(self.forest_type), count, replace=False)
        rows, cols = np.divmod(chosen, self.grid.width)
        lon, lat = self.grid.lonlat(rows + 0.5, cols + 0.5)
        errors = random.normal(1, 0.1, (abs(self.year - USUAL_YEAR) + 1, count))[-1]
        measured = self.agb_mg_ha[rows, cols] * errors
        return pd.DataFrame(
            {
                "plot_id": [f"SIMULATED-{n:03}" for n in range(1, count + 1)],
                "lon": lon.round(7),
                "lat": lat.round(7),
                "agb_mg_ha": measured.round(1),
                "type": np.array(TYPES)[self.forest_type[rows, cols] - 1],
            }
        )

    def scene(self, number: int) -> tuple[dict[str, NDArray[np.uint16]], dict[str, float]]:
        """Sentinel-2 L2A bands with cloud and its shadow, and the sun's angles."""
        random = np.random.default_rng([self.seed, number + 100 * abs(self.year - USUAL_YEAR), 2])
        side = self.grid.width
        zenith, azimuth = 22 + 3 * number, 115 + 6 * number
        south, east = np.gradient(self.elevation, PIXEL_M)
        rise = east * math.sin(math.radians(azimuth)) - south * math.cos(math.radians(azimuth))
        sunlight = (1 - math.tan(math.radians(zenith)) * rise) / np.sqrt(1 + east**2 + south**2)
        cloud = _smooth_noise(random, side, 16 * self.reach) > random.uniform(0.1, 1.3)
        shadow = np.roll(cloud, (-9, -12), axis=(0, 1)) & ~cloud
        light = (0.65 + 0.35 * sunlight) * np.where(shadow, 0.4, 1)
        closure = 1 - np.exp(-self.agb_mg_ha / SATURATION_MG_HA)
        bands = {}
        for index, (name, (ground, *canopies)) in enumerate(SPECTRA.items()):
            # What else colours a stand stays the same from date to date, so no median removes it.
            site = 1 + 0.045 * _smooth_noise(
                np.random.default_rng([self.seed, index // 3, 3]), side, 3
            )
            canopy = np.array([ground, *canopies])[self.forest_type]
            clear = (ground + (canopy - ground) * closure) * site * light
            seen = np.where(cloud, 0.55, clear) * random.normal(1, 0.03, cloud.shape)
            bands[name] = np.clip(seen * 1e4, 1, None).astype(np.uint16)
        land = np.where(self.forest_type > 0, SCL_VEGETATION, SCL_BARE)
        bands["SCL"] = np.select([cloud, shadow], [SCL_CLOUD, SCL_SHADOW], land).astype(np.uint16)
        return bands, {"SUN_ELEVATION": 90 - zenith, "SUN_AZIMUTH": azimuth}

    def write(self, folder: Path, plots: int = 300, scenes: int = 8) -> None:
        """`plots.csv`, `scenes/`, `elevation.tif`, `forest_type.tif` and `true_biomass.tif`."""
        self._write_scenes(folder, scenes)
        # Slope needs a pixel beyond the scenes' edge.
        heights = np.pad(self.elevation, 1, "reflect", reflect_type="odd").astype("float32")
        self.write_raster(folder / "elevation.tif", {"elevation": heights})
        self.write_raster(folder / "forest_type.tif", {"forest_type": self.forest_type})
        self.write_raster(folder / "true_biomass.tif", {"truth": self.agb_mg_ha.astype("float32")})
        with staged(folder / "plots.csv") as temporary:
            self.survey(plots).to_csv(temporary, index=False)

    def write_with(
        self, later: "Landscape", folder: Path, plots: int = 300, scenes: int = 8
    ) -> None:
        """As `write`, with the scenes and plots of a later year too, and `true_change.tif`."""
        self.write(folder, plots, scenes)
        later._write_scenes(folder, scenes)
        change = (later.agb_mg_ha - self.agb_mg_ha).astype("float32")
        self.write_raster(folder / "true_change.tif", {"truth": change})
        visits = [land.survey(plots).assign(survey_year=land.year) for land in (self, later)]
        with staged(folder / "plots.csv") as temporary:
            pd.concat(visits).to_csv(temporary, index=False)

    def _write_scenes(self, folder: Path, count: int) -> None:
        for number in range(count):
            day = date(self.year, 5, 10) + timedelta(days=20 * number)
            self.write_raster(
                folder / "scenes" / f"SIMULATED_S2_L2A_{day}.tif", *self.scene(number)
            )

    def write_raster(
        self, path: Path, bands: dict[str, np.ndarray], tags: dict[str, float] | None = None
    ) -> None:
        pixels = np.array(list(bands.values()))
        count, height, width = pixels.shape
        grid = self.grid.part(self.grid.window.padded((width - self.grid.width) // 2))
        place = {"crs": grid.crs, "transform": grid.affine}
        with (
            staged(path) as temporary,
            rasterio.open(
                temporary, "w", "GTiff", width, height, count, dtype=pixels.dtype, **place
            ) as file,
        ):
            file.write(pixels)
            file.descriptions = tuple(bands)
            file.update_tags(SOURCE="Simulated by gee-agb; not real data", **(tags or {}))


def _smooth_noise(random: np.random.Generator, side: int, reach: float) -> Floats:
    noise = gaussian_filter(random.normal(size=(side, side)), reach, mode="wrap")
    return np.asarray((noise - noise.mean()) / noise.std())
