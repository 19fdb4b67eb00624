"""The cloud mask of a Sentinel-2 L1C product from before 2022, which is a GML file of polygons."""

import zipfile
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import shapely
from numpy.typing import NDArray
from rasterio.features import geometry_mask

from gee_agb.errors import SourceError
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import Window

KINDS = ("OPAQUE", "CIRRUS")  # as bands 1 and 2, which is their order in the later raster mask


class CloudPolygons:
    """Reads like a raster on its band's grid, with 1 for cloud and 0 for clear sky."""

    def __init__(self, archive: str, member: str) -> None:
        source = zipfile.Path(archive, member.lstrip("/")) if member else Path(archive)
        try:
            tree = ElementTree.fromstring(source.read_bytes())
            features = [
                (feature.findtext("{*}maskType"), _polygon(polygon))
                for feature in tree.iterfind(".//{*}MaskFeature")
                for polygon in feature.iterfind(".//{*}Polygon")
            ]
        except (ElementTree.ParseError, ValueError, OSError, KeyError) as error:
            raise SourceError(f"{source} is damaged ({error}). Download it again.") from None
        self._clouds = [
            shapely.STRtree([shape for its_kind, shape in features if its_kind == kind])
            for kind in KINDS
        ]

    def read(self, band: BandFile, window: Window) -> NDArray[np.float32]:
        assert band.grid is not None
        grid, clouds = band.grid.part(window), self._clouds[band.index - 1]
        near = clouds.geometries[clouds.query(shapely.box(*grid.bounds()))]
        if len(near) == 0:
            return np.zeros(window.shape, np.float32)
        return geometry_mask(near, window.shape, grid.affine, invert=True).astype(np.float32)


def _polygon(element: ElementTree.Element) -> shapely.Polygon:
    shell, *holes = (
        np.array((ring.text or "").split(), float).reshape(-1, int(ring.get("srsDimension", 2)))[
            :, :2
        ]
        for ring in element.iterfind(".//{*}posList")
    )
    return shapely.Polygon(shell, holes)
