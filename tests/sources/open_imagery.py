"""Simulated Sentinel-2 scenes as Cloud Optimized GeoTIFFs, in a folder and in a catalogue."""

from pathlib import Path

import numpy as np
import rasterio

from tests import rasters
from tests.catalog_standin import items

SIDE, BLOCK = 256, 64  # at 10 m
TEN, TWENTY = rasters.north_up(10), rasters.north_up(20)
DAYS = ("2021-06-01", "2021-07-01", "2021-08-01")
VEGETATION, CLOUD = 4, 9
LEVELS = {"B04": 400, "B08": 3000, "B11": 1500}


def cog(path, values, transform=TEN, **options):
    options = {"tiled": True, "blockxsize": BLOCK, "blockysize": BLOCK} | options
    return rasters.write(path, values, transform, compress="deflate", **options)


def pixels(seed, cloudy=None):
    """Digital numbers with no offset. `cloudy` picks the cloud among the 20 m pixels."""
    random = np.random.default_rng(seed)
    scl = np.full((SIDE // 2,) * 2, VEGETATION, "uint8")
    scl[random.random(scl.shape) < 0.1 if cloudy is None else cloudy] = CLOUD
    sides = {"B04": SIDE, "B08": SIDE, "B11": SIDE // 2}
    return {"SCL": scl} | {
        band: random.integers(level - 200, level + 200, (sides[band],) * 2).astype("uint16")
        for band, level in LEVELS.items()
    }


def files(folder, day, bands, offset=0, corner=rasters.CORNER, **options):
    made = {}
    for band, values in bands.items():
        transform = rasters.north_up(10 * SIDE // len(values), *corner)
        stored = values if band == "SCL" else np.where(values > 0, values + offset, 0)
        path = Path(folder, f"S2_L2A_{day}_{band}.tif")
        made[band] = cog(path, stored.astype(values.dtype), transform, **options)
    return made


def add_scene(web, day, bands, provider="planetary", offset=0, folder=None, corner=None, **about):
    """`offset` is what the files hold. The item says so unless `about` has another baseline."""
    about.setdefault("baseline", "05.10" if offset else "03.00")
    folder = folder or f"scene{len(list(Path().glob('scene*')))}"
    paths = files(Path(folder).resolve(), day[:10], bands, offset, corner or rasters.CORNER)
    item = items.sentinel2(web, provider, paths, day, **about)
    web.add_items(provider, [item])
    return item


def add_season(web, provider="planetary"):
    """Three scenes, which are also in the folder "downloads". Returns the settings for them."""
    for seed, day in enumerate(DAYS):
        add_scene(web, day, pixels(seed), provider, folder="downloads")
    return source(provider)


def source(provider="planetary", **more):
    outline = rasters.write("outline.tif", np.ones((SIDE // 2,) * 2, "uint8"), TWENTY)
    return {"catalog": provider, "region": region_of(outline), "year": 2021} | more


def region_of(raster):
    import geopandas
    import shapely

    with rasterio.open(raster) as file:
        geopandas.GeoSeries([shapely.box(*file.bounds)], crs=file.crs).to_file("region.gpkg")
    return "region.gpkg"


def add_layers(web, year=2021):
    """Heights and land cover in two tiles each, and radar. Returns them as whole files."""
    rows, cols = np.indices((SIDE // 2 + 20,) * 2)
    west, north = rasters.CORNER[0] - 200, rasters.CORNER[1] + 200
    layers = {
        "elevation": (500 + 40 * np.sin(rows / 9) + 2 * cols).astype("float32"),
        "landcover": np.where(cols < 100, 10, 40).astype("uint8"),
        "hh_dn": (5000 + 7 * rows + cols).astype("uint16"),
        "hv_dn": (2000 + 3 * rows * (cols % 5)).astype("uint16"),
        "palsar_qa": np.full(rows.shape, 255, "uint8"),
        "fnf": np.where(rows < 50, 2, 3).astype("uint8"),
    }
    transform = rasters.north_up(20, west, north)
    whole = {n: cog(Path(f"layers/{n}.tif").resolve(), v, transform) for n, v in layers.items()}
    radar = {"HH": whole["hh_dn"], "HV": whole["hv_dn"], "mask": whole["palsar_qa"]}
    found = [items.palsar(web, radar, year), items.forest_map(web, whole["fnf"], 2020)]
    for number, part in enumerate((slice(0, 70), slice(70, None))):
        place, corner = rasters.north_up(20, west + 20 * part.start, north), ("N27", f"E11{number}")
        heights, cover = (
            cog(Path(f"tiles/{name}{number}.tif").resolve(), layers[name][:, part], place)
            for name in ("elevation", "landcover")
        )
        found += [items.nasadem(web, heights, corner), items.worldcover(web, cover, 2021, corner)]
    web.add_items("planetary", found)
    return whole


def plots(count=40):
    rows, cols = np.random.default_rng(5).uniform(4, SIDE // 2 - 4, (2, count))
    return rasters.plots_at(rows, cols, TWENTY, agb_mg_ha=50 + rows + cols)


def flags(settings):
    return [
        word for key, value in settings.items() for word in (f"--{key.replace('_', '-')}", value)
    ]
