"""How much an engine will download from URLs, told from a few files' headers."""

from collections import defaultdict
from functools import cache

import numpy as np
import shapely

from gee_agb.engines.local.engine import LocalEngine
from gee_agb.features.layers import SceneBand, walk
from gee_agb.features.stack import Scene
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Bounds, Indices
from gee_agb.geo.mosaic import tile_grids
from gee_agb.geo.rasters import OpenRaster, open_soon
from gee_agb.progress import in_bytes
from gee_agb.web import is_url

NEAR_PIXELS = 1000  # scenes whose corners are so near each other have files that are alike
CELL = 16  # scattered pixels are counted once for each cell of this side
WORTH_SAYING = 20e6  # bytes


def to_download(size: float) -> str:
    advice = ". To download less, give --max-scenes or fewer --months" * (size > 5e9)
    return f"about {in_bytes(size)} to download, minus the parts that are cloudy or cached{advice}"


def ground_under(rows: Indices, cols: Indices) -> shapely.Geometry:
    cells = np.unique(rows // CELL << 32 | cols // CELL)
    return shapely.multipoints(CELL * (np.column_stack([cells & 0xFFFFFFFF, cells >> 32]) + 0.5))


def download_bytes(engine: LocalEngine, ground: shapely.Geometry) -> int:
    """For an area or points, in columns and rows, if there were no cloud and no cache."""
    stack, reader = engine.stack, engine.reader
    grid, pixel_m = stack.grid, cache(stack.grid.ground_size_m)
    # For each kind of file: one of them, and the bounds and the filled share of each.
    kinds: list[tuple[BandFile, list[tuple[Bounds, float]]]] = []
    for name, compositor in engine.composites.items():
        bands = {step.name for step in walk(compositor.layers) if isinstance(step, SceneBand)}
        alike: dict[object, list[Scene]] = defaultdict(list)
        for scene in stack.series[name].scenes or ():
            corners = (round(edge / grid.pixel_width / NEAR_PIXELS) for edge in scene.bounds)
            alike[scene.product, *corners].append(scene)
        for scenes in alike.values():
            files = max(scenes, key=lambda scene: scene.filled).files
            places = [(scene.bounds, scene.filled) for scene in scenes]
            by_path = {files[band].path: files[band] for band in bands if files[band].is_remote}
            kinds += [(file, places) for file in by_path.values()]
    rasters = (stack.rasters[layer.name] for layer in engine.rasters)
    for band in {b.path: b for b in rasters if isinstance(b, BandFile) and b.is_remote}.values():
        tiles = [(tile, own) for tile, own in tile_grids(band) if is_url(tile.path)]
        kinds.append((tiles[0][0], [(grid.bounds_of(own), 1.0) for _, own in tiles]))

    @cache
    def reach(side: int) -> shapely.Geometry:
        """Where the middle of a block lies if it is needed."""
        return ground.simplify(side / 8).buffer(side / 2, cap_style="square", join_style="mitre")

    @cache
    def blocks(bounds: Bounds, side: int) -> float:
        return float((reach(side) & grid.to_pixels(shapely.box(*bounds))).area / side**2)

    open_soon(band for band, _ in kinds)
    total = 0.0
    for band, places in kinds:
        file = reader.files[reader.as_read(band)]
        block = np.minimum(file.block_shape, file.grid.window.shape) * file.grid.ground_size_m()
        side = max(round(np.sqrt(block.prod() / np.prod(pixel_m()))), 1)
        count = sum(blocks(bounds, side) * filled for bounds, filled in places)
        total += count and count * _block_bytes(file, band.index)
    return round(total)


def _block_bytes(file: OpenRaster, index: int) -> float:
    """The mean size of a block that has data."""
    counts = -(-np.array(file.grid.window.shape) // file.block_shape)
    rows, cols = (np.unique(np.linspace(0, count - 1, 6).astype(int)).tolist() for count in counts)
    spans = np.array([file.dataset.block_span(index, row, col) for row in rows for col in cols])
    sizes = spans[:, 1] - spans[:, 0]
    return float(sizes[sizes >= 0.8 * np.quantile(sizes, 0.9)].mean())
