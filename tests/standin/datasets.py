"""Simulated data in the layout of the catalogue's datasets."""

from collections import defaultdict

import numpy as np
import shapely

from .grids import change_crs
from .stored import Band

_CLOUD_PROPERTIES = {"COPERNICUS/S2": "CLOUDY_PIXEL_PERCENTAGE", "LANDSAT/": "CLOUD_COVER"}
_GEDI_METRES = 25
_GAUL_COLUMNS = {"2015": "ADM", "2025": "GAUL"}


def cloud_property(collection: str, percent: float) -> dict:
    return {key: percent for at, key in _CLOUD_PROPERTIES.items() if collection.startswith(at)}


def gedi_bands(collection: str, shots: list[dict], crs: str) -> dict[str, Band]:
    """Shots in the cells that they fall in. Of two in one cell, the later is kept."""
    columns = {key: np.array([shot[key] for shot in shots]) for key in shots[0]}
    lon, lat = columns.pop("lon").astype(float), columns.pop("lat").astype(float)
    # The catalogue's two monthly products locate different parts of the waveform.
    part = "highestreturn" if "GEDI02_A" in collection else "lowestmode"
    columns |= {f"lon_{part}": lon, f"lat_{part}": lat}
    x, y = change_crs(lon, lat, "EPSG:4326", crs)
    cols, rows = (np.floor(axis / _GEDI_METRES).astype(int) for axis in (x, -y))
    west, north = cols.min() * _GEDI_METRES, -rows.min() * _GEDI_METRES
    cols, rows = cols - cols.min(), rows - rows.min()
    transform, bands = (_GEDI_METRES, 0, west, 0, -_GEDI_METRES, north), {}
    for name, column in columns.items():
        dtype = "int32" if column.dtype.kind in "ib" else "float64"
        values = np.ma.array(np.zeros((rows.max() + 1, cols.max() + 1), dtype), mask=True)
        values[rows, cols] = column
        bands[name] = Band(values, crs, transform, discrete=dtype == "int32")
    return bands


def gaul_tables(counties, level2: str) -> dict[str, list]:
    """Levels 1 and 2 of both editions, by asset id."""
    levels = {1: defaultdict(list), 2: defaultdict(list)}
    for shape, country, province, prefecture, county in counties:
        levels[1][country, province].append(shape)
        unit = (prefecture,) if level2 == "prefectures" else (county, prefecture)
        levels[2][country, province, *unit].append(shape)
    codes = {names: code for code, names in enumerate([*levels[1], *levels[2]], 1)}
    tables = defaultdict(list)
    for year, column in _GAUL_COLUMNS.items():
        for level, units in levels.items():
            for names, shapes in units.items():
                row = {f"{column}{n}_NAME": names[n] for n in range(level + 1)}
                row |= {f"{column}1_CODE": codes[names[:2]], f"{column}{level}_CODE": codes[names]}
                tables[f"FAO/GAUL/{year}/level{level}"].append((shapely.union_all(shapes), row))
    return tables
