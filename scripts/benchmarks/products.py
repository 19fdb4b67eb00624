"""Simulated Sentinel-2 L2A products, with the files, sizes and blocks that real ones have."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
from harness import simulated_fields
from pyproj import Transformer

CRS, WEST, NORTH = "EPSG:32649", 399_960, 3_100_020
FULL_SIZE = 10_980
# Each band's pixel size in metres, and its usual number over forest.
BANDS = {
    "B02": (10, 300),
    "B03": (10, 500),
    "B04": (10, 350),
    "B08": (10, 2800),
    "B05": (20, 900),
    "B06": (20, 2200),
    "B07": (20, 2700),
    "B8A": (20, 3000),
    "B11": (20, 1500),
    "B12": (20, 700),
}
JPEG_2000 = {"driver": "JP2OpenJPEG", "reversible": "YES", "quality": 100}
GEOTIFF = {"driver": "GTiff", "tiled": True, "compress": "deflate", "predictor": 2, "zlevel": 1}


def write_products(folder: Path, side: int, dates: int, suffix: str = "jp2") -> None:
    """`side` is in pixels of 10 m. Writing JPEG 2000 is slow, so the dates differ only in their
    clouds, and share their other files by hard links. Each is still unpacked by itself."""
    folder.mkdir(parents=True)
    fields = simulated_fields(len(BANDS), 1500, 1500)
    first: dict[str, Path] = {}
    for date in range(dates):
        day = f"{pd.Timestamp('2021-04-01') + pd.Timedelta(days=3 * date):%Y%m%d}T030000"
        product = folder / f"S2A_MSIL2A_{day}_N0300_R032_T49RCM_{day}.SAFE"
        images = product / "GRANULE" / f"L2A_T49RCM_A000001_{day}" / "IMG_DATA"

        def path(band: str, size: int, images: Path = images, day: str = day) -> Path:
            if suffix != "jp2":
                return folder / f"L2A_T49RCM_{day}_{band}.{suffix}"
            (images / f"R{size}m").mkdir(parents=True, exist_ok=True)
            return images / f"R{size}m" / f"T49RCM_{day}_{band}_{size}m.jp2"

        for (band, (size, usual)), field in zip(BANDS.items(), fields, strict=True):
            if band in first:
                os.link(first[band], path(band, size))
                continue
            numbers = (usual * (1 + 0.15 * (0.7 * fields[3] + 0.7 * field))).clip(1)
            numbers = numbers[:: size // 10, :: size // 10].astype("uint16")
            first[band] = _write(path(band, size), _repeated(numbers, side * 10 // size), size)
        cloud = simulated_fields(1, *(side // 128 + 1,) * 2, seed=date)[0] > 0.5
        classes = np.where(cloud, 9, 4).astype("uint8").repeat(64, 0).repeat(64, 1)
        _write(path("SCL", 20), classes[: side // 2, : side // 2], 20)


def write_plots(path: Path, side: int, count: int) -> None:
    """Their biomass follows the near infrared."""
    random = np.random.default_rng(0)
    rows, cols = random.integers(10, side - 10, (2, count))
    nir = simulated_fields(len(BANDS), 1500, 1500)[3][rows % 1500, cols % 1500]
    x, y = WEST + 10 * cols + 5, NORTH - 10 * rows - 5
    lon, lat = Transformer.from_crs(CRS, 4326, always_xy=True).transform(x, y)
    biomass = 110 * np.exp(0.3 * nir + random.normal(0, 0.25, count))
    pd.DataFrame({"lon": lon, "lat": lat, "agb_mg_ha": biomass}).to_csv(path, index=False)


def _repeated(values: np.ndarray, side: int) -> np.ndarray:
    return np.tile(values, (side // len(values) + 1,) * 2)[:side, :side]


def _write(path: Path, values: np.ndarray, size: int) -> Path:
    is_jpeg = path.suffix == ".jp2"
    block = 1024 if size == 10 else 640 if is_jpeg else 512
    shape = {"count": 1, "height": len(values), "width": len(values), "dtype": values.dtype}
    place = {"crs": CRS, "transform": rasterio.Affine(size, 0, WEST, 0, -size, NORTH)}
    layout = (JPEG_2000 if is_jpeg else GEOTIFF) | {"blockxsize": block, "blockysize": block}
    with rasterio.open(path, "w", **shape, **place, **layout) as file:
        file.write(values, 1)
    return path
