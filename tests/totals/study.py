"""A small simulated study, from plots to map, that the tests of totals and the report share."""

import shutil

import geopandas as gpd
import numpy as np
import pandas as pd
import rasterio
import shapely

from gee_agb.geo.grid import pixel_areas_ha
from gee_agb.steps.map import make_map
from gee_agb.steps.models import train
from gee_agb.steps.sample import sample
from gee_agb.steps.simulation import Landscape
from tests import rasters

SIDE = 64
CLOUD = np.s_[20:26, 30:40]


class Study:
    def __init__(self, folder):
        self.folder, self.land = folder, Landscape.simulate(SIDE, seed=1, reach=0.2)
        self.agb, self.types = self.land.agb_mg_ha, self.land.forest_type
        self.areas = pixel_areas_ha(self.land.grid, self.land.grid.window)
        noise = np.random.default_rng(0).normal(size=(2, SIDE, SIDE))
        signal = np.float32(np.sqrt(self.agb) + 0.8 * noise[0])
        signal[CLOUD] = np.nan
        bands = {"signal": signal, "noise": noise[1], "elevation": self.land.elevation}
        self.features = rasters.write(
            folder / "features.tif", {name: np.float32(band) for name, band in bands.items()}
        )
        self.mask = rasters.write(folder / "forest_type.tif", {"forest_type": self.types})
        self.model = self.train(self.land.survey(150))
        self.model.save(folder / "model.agb")
        self.map = self.map_of(self.model, folder / "map.tif")

    def plots_in(self, pixels, count, seed=0):
        """A simple random sample of some pixels, measured without error."""
        chosen = np.random.default_rng(seed).choice(np.flatnonzero(pixels), count, replace=False)
        rows, cols = np.divmod(chosen, SIDE)
        ids = [f"{seed}-{at}" for at in chosen]
        return rasters.plots_at(rows + 0.5, cols + 0.5, agb_mg_ha=self.agb[rows, cols], plot_id=ids)

    def train(self, *plots, **settings):
        table = sample(pd.concat(plots), raster=[self.features, self.mask], classes="forest_type")
        return train(table, **{"model": "ridge", "threads": 1} | settings)

    def map_of(self, model, out, **settings):
        make_map(model, out=out, **{"mask": self.mask, "mask_values": "1,2,3"} | settings)
        return out

    def copy_map(self, folder):
        for path in self.folder.glob("map.*"):
            shutil.copy(path, folder)
        return folder / "map.tif"


def box(top, left, bottom, right):
    """A rectangle between pixel edges, in the grid's own coordinates."""
    (west, east), (north, south) = rasterio.transform.xy(
        rasters.north_up(), [top, bottom], [left, right], offset="ul"
    )
    return shapely.box(west, south, east, north)


def write_zones(path, shapes, crs=rasters.UTM, **columns):
    gpd.GeoDataFrame(columns, geometry=list(shapes), crs=rasters.UTM).to_crs(crs).to_file(path)
    return path
