"""Requests for pixels: computePixels, map tiles and thumbnails."""

import math

from .algorithms.bands import select
from .algorithms.visualize import visualize
from .context import current
from .errors import ServiceError, unimplemented
from .graph import evaluate
from .grids import AFFINE_FIELDS, Grid, Projection
from .model import Image
from .rasters import encode_geotiff, encode_npy, encode_png, own_grid, render

MAX_BYTES = 48 * 2**20
MAX_SIDE = 32768
MAX_BANDS = 1024
_PICTURES = ("PNG", "AUTO_JPEG_PNG")


def requested_image(body: dict) -> Image:
    image = evaluate(body.get("expression"))
    if not isinstance(image, Image):
        raise ServiceError("The expression must evaluate to an image.")
    if body.get("bandIds"):
        image = select(image, body["bandIds"])
    if not image.bands:
        raise ServiceError("Expression evaluates to an image with no bands.")
    if body.get("fileFormat") in _PICTURES:
        options = body.get("visualizationOptions", {})
        low, high = ([x.get(k, 0) for x in options.get("ranges", [])] for k in ("min", "max"))
        gamma, palette = options.get("gamma", {}).get("value"), options.get("paletteColors")
        image = visualize(image, None, None, None, low or None, high or None, gamma, 1, palette, 0)
    return image


def _requested_grid(image: Image, spec: dict | None) -> Grid:
    if not spec:
        return own_grid(image)
    if unknown := spec.keys() - {"crsCode", "crsWkt", "affineTransform", "dimensions"}:
        raise ServiceError(f'Invalid JSON payload received. Unknown name "{min(unknown)}".')
    if "affineTransform" not in spec or "dimensions" not in spec:
        raise unimplemented("a grid without both affineTransform and dimensions")
    if "[" in spec.get("crsCode", "") or {"crsCode", "crsWkt"} <= spec.keys():
        raise ServiceError("Invalid CRS: give either a code as crsCode or WKT as crsWkt.")
    crs = spec.get("crsCode") or spec.get("crsWkt") or image.first.projection.crs
    transform = tuple(spec["affineTransform"].get(key, 0) for key in AFFINE_FIELDS)
    width, height = (spec["dimensions"].get(key, 0) for key in ("width", "height"))
    if min(width, height) < 1:
        raise ServiceError("Pixel grid dimensions must be positive.")
    return Grid(Projection(crs, transform), int(width), int(height))


def _check_limits(image: Image, grid: Grid) -> None:
    if max(grid.width, grid.height) > MAX_SIDE:
        raise ServiceError(
            f"Pixel grid dimensions ({grid.width}x{grid.height}) "
            f"must be less than or equal to {MAX_SIDE}."
        )
    if len(image.bands) > MAX_BANDS:
        raise ServiceError(
            f"Number of bands ({len(image.bands)}) must be less than or equal to {MAX_BANDS}."
        )
    # Each value is charged a byte for its mask, although NPY does not send it.
    size = grid.size * sum(layer.kind.stored_dtype.itemsize + 1 for layer in image.layers)
    if size > MAX_BYTES:
        raise ServiceError(
            f"Total request size ({size} bytes) must be less than or equal to {MAX_BYTES} bytes."
        )
    current().check_memory(grid.size)


def compute_pixels(body: dict) -> bytes:
    file_format = body.get("fileFormat")
    if file_format not in ("NPY", "GEO_TIFF", *_PICTURES):
        raise unimplemented(f"the file format {file_format}")
    image = requested_image(body)
    grid = _requested_grid(image, body.get("grid"))
    _check_limits(image, grid)
    bands = render(image, grid)
    if file_format == "GEO_TIFF":
        return encode_geotiff(bands, grid)
    return encode_npy(bands) if file_format == "NPY" else encode_png(bands)


def map_tile(body: dict, zoom: int, x: int, y: int) -> bytes:
    edge = math.pi * 6378137
    step = 2 * edge / 256 / 2**zoom
    projection = Projection("EPSG:3857", (step, 0, -edge, 0, -step, edge))
    image = requested_image(body | {"fileFormat": "PNG"})
    return encode_png(render(image, Grid(projection, 256, 256, 256 * x, 256 * y)))
