"""Landsat Collection 2 and Sentinel-2 SAFE products, as the agencies deliver them."""

import re
import tarfile
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

from gee_agb.errors import SourceError
from gee_agb.features.sensors import OPTICAL_BANDS, PRODUCTS
from gee_agb.features.stack import Scene
from gee_agb.geo.bands import BandFile
from gee_agb.geo.rasters import stamp

NO_BOUNDS = (0.0, 0.0, 0.0, 0.0)  # until there is a grid to express them in

LANDSAT_FILE = re.compile(
    r"(?P<id>L[CTEO]0(?P<number>\d)_(?P<level>L\w{3})_\d{6}_(?P<day>\d{8})_\d{8}_"
    r"(?P<collection>\d\d)_(?:T1|T2|RT))_(?P<part>\w+)\.(?P<suffix>TIFF?|TXT)",
    re.IGNORECASE,
)
_SAFE_BAND = re.compile(r"T\w{5}_\d{8}T\d{6}_(B\d[\dA]|SCL)(?:_(\d\d)m)?\.jp2")
_SAFE_METADATA = {"MTD_MSIL1C.xml": "s2-l1c", "MTD_MSIL2A.xml": "s2-l2a"}


class Entry(NamedTuple):
    """A file on disk or in an archive."""

    path: str  # as GDAL opens it
    read: Callable[[], bytes]

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


def entries(folder: Path) -> Iterator[Entry]:
    """Every file below a folder, looking into .zip and .tar archives."""
    for path in sorted(folder.rglob("*")) if folder.is_dir() else [folder]:
        hidden = any(part.startswith(".") for part in path.relative_to(folder).parts)
        if hidden or not path.is_file():
            continue
        try:
            yield from _members(path)
        except (zipfile.BadZipFile, tarfile.TarError) as error:
            raise SourceError(
                f"{path} is damaged or cut short ({error}). Download it again."
            ) from None


def _members(path: Path) -> Iterator[Entry]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                member = zipfile.Path(path, name)
                yield Entry(f"/vsizip/{path.as_posix()}/{name}", member.read_bytes)
    elif path.suffix.lower() == ".tar":
        with tarfile.open(path) as bundle:
            for info in bundle.getmembers():
                is_text = info.name.lower().endswith("_mtl.txt")
                stream = bundle.extractfile(info) if is_text else None
                text = stream.read() if stream else b""
                name = info.name.removeprefix("./")
                yield Entry(f"/vsitar/{path.as_posix()}/{name}", lambda text=text: text)  # type: ignore[misc]
    else:
        yield Entry(path.as_posix(), path.read_bytes)


def landsat_scenes(files: list[Entry]) -> Iterator[Scene]:
    groups: dict[str, list[tuple[re.Match[str], Entry]]] = defaultdict(list)
    for entry in files:
        if found := LANDSAT_FILE.fullmatch(entry.name):
            groups[found["id"].upper()].append((found, entry))
    for scene_id, members in groups.items():
        first, where = members[0]
        if first["collection"] != "02" or not first["level"].upper().startswith("L2"):
            raise SourceError(
                f"{where.path} is not Collection 2 Level-2 surface reflectance. "
                "Download that product, or give its bands with --raster."
            )
        # Landsat 4 carried the same instrument as Landsat 5.
        product = f"landsat{max(int(first['number']), 5)}"
        parts = {found["part"].upper(): entry for found, entry in members}
        yield Scene(
            id=scene_id,
            product=product,
            day=date.fromisoformat(first["day"]),
            bounds=NO_BOUNDS,
            values=_landsat_sun(parts["MTL"]) if "MTL" in parts else {},
            files={
                name: _band(parts[band], nodata=(0,) if name in OPTICAL_BANDS else ())
                for name, band in PRODUCTS[product].bands.items()
                if band in parts
            },
        )


def _landsat_sun(metadata: Entry) -> dict[str, float]:
    # The scale is not read here: it is the same for all of Collection 2 Level-2.
    angles = dict(re.findall(rb"SUN_(AZIMUTH|ELEVATION) = (-?\d+\.?\d*)", metadata.read()))
    if len(angles) < 2:
        return {}
    return {
        "sun_azimuth": float(angles[b"AZIMUTH"]),
        "sun_zenith": 90 - float(angles[b"ELEVATION"]),
    }


def safe_scenes(files: list[Entry]) -> Iterator[Scene]:
    for metadata in files:
        if product := _SAFE_METADATA.get(metadata.name):
            root = metadata.path.removesuffix(metadata.name)
            yield _safe_scene(product, metadata, [e for e in files if e.path.startswith(root)])


def _safe_scene(product: str, metadata: Entry, members: list[Entry]) -> Scene:
    tree = _xml(metadata)
    # Whether 1000 was added depends on the processing, not the date, and only this file says.
    offsets = {
        OPTICAL_BANDS[int(element.attrib["band_id"])]: float(element.text or 0)
        for tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
        for element in tree.iterfind(f".//{{*}}{tag}")
    }
    names = {band: name for name, band in PRODUCTS[product].bands.items()}
    images = [(found, e) for e in members if (found := _SAFE_BAND.fullmatch(e.name))]
    files, values = {}, {}
    for found, entry in sorted(images, key=lambda pair: -int(pair[0][2] or 0)):  # finest last
        if name := names.get(found[1].replace("B0", "B")):
            files[name] = _band(entry, nodata=(0,), offset=offsets.get(name, 0.0))
    for entry in members:
        if entry.name == "MSK_CLASSI_B00.jp2":
            files |= {"opaque_cloud": _band(entry, index=1), "cirrus_cloud": _band(entry, index=2)}
        elif entry.name == "MTD_TL.xml":
            for angle in _xml(entry).iterfind(".//{*}Mean_Sun_Angle/*"):
                kind = "zenith" if angle.tag.endswith("ZENITH_ANGLE") else "azimuth"
                values[f"sun_{kind}"] = float(angle.text or "nan")
    if not images:
        raise SourceError(f"{metadata.path} has no band files beside it. Download it again.")
    tile_and_time = images[0][1].name[:22]
    day = date.fromisoformat(tile_and_time[7:15])
    return Scene(
        id=tile_and_time, product=product, day=day, bounds=NO_BOUNDS, values=values, files=files
    )


def _band(
    entry: Entry, index: int = 1, nodata: tuple[float, ...] = (), offset: float = 0.0
) -> BandFile:
    return BandFile(
        path=entry.path, index=index, nodata=nodata, offset=offset, stamp=stamp(entry.path)
    )


def _xml(entry: Entry) -> ElementTree.Element:
    try:
        return ElementTree.fromstring(entry.read())
    except ElementTree.ParseError as error:
        raise SourceError(f"{entry.path} is damaged ({error}). Download it again.") from None
