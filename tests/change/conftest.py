"""A simulated forest at two dates, with maps that see its clearing and little of its growth."""

import numpy as np
import pytest

from gee_agb.geo.grid import pixel_areas_ha
from gee_agb.steps.simulation import Landscape
from tests import rasters
from tests.totals.conftest import study  # noqa: F401

SIDE = 80


class TwoDates:
    def __init__(self, folder):
        land = Landscape.simulate(SIDE, seed=2, reach=0.25)
        self.forest = land.forest_type > 0
        self.truth = np.array([land.agb_mg_ha, land.later(5, cleared=0.1).agb_mg_ha])
        self.cleared = self.forest & (self.truth[1] == 0)
        self.areas = pixel_areas_ha(land.grid, land.grid.window)
        random = np.random.default_rng(0)
        noise = random.normal(0, 12, (SIDE, SIDE)) + random.normal(0, 4, self.truth.shape)
        seen = np.maximum(190 * (1 - np.exp(-self.truth / 120)) + noise * (self.truth > 0), 0)
        self.mapped = np.float32(np.where(self.forest, seen, np.nan))
        self.maps = [
            self.write(folder / name, one)
            for name, one in zip(("before.tif", "after.tif"), self.mapped, strict=True)
        ]
        self.zones = rasters.write(
            folder / "zones.tif", np.uint8(np.indices((SIDE, SIDE))[1] // 40)
        )
        self.area = self.areas[self.forest].sum()
        self.map_means = np.nansum(self.mapped * self.areas, axis=(1, 2)) / self.area
        self.true_total = ((self.truth[1] - self.truth[0]) * self.areas).sum()

    @staticmethod
    def write(path, values, unit="Mg/ha", **more):
        import rasterio

        rasters.write(path, {"agb": np.float32(values)}, **more)
        with rasterio.open(path, "r+") as file:
            file.units = [unit]
        return path

    def pixels(self, count, seed=0):
        chosen = np.random.default_rng(seed).choice(np.flatnonzero(self.forest), count, False)
        return np.divmod(chosen, SIDE)

    def visit(self, date, pixels, **columns):
        rows, cols = pixels
        columns = {"survey_year": (2018, 2023)[date]} | columns
        return rasters.plots_at(
            rows + 0.5, cols + 0.5, agb_mg_ha=self.truth[date][pixels], **columns
        )


@pytest.fixture(scope="session")
def two(tmp_path_factory):
    return TwoDates(tmp_path_factory.mktemp("two"))
