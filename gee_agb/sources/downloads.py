"""Landsat Collection 2, Sentinel-2 SAFE and HLS products, as the agencies deliver them."""

import re
import tarfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import date, datetime
from pathlib import Path, PurePosixPath
from typing import NamedTuple
from xml.etree import ElementTree

from gee_agb.errors import SourceError
from gee_agb.features.sensors import OPTICAL_BANDS, PRODUCTS
from gee_agb.features.stack import Scene
from gee_agb.geo.bands import BandFile
from gee_agb.geo.grid import lattice, spanning
from gee_agb.geo.headers import read_header
from gee_agb.geo.rasters import files_below, grid_at, stamp
from gee_agb.sources.reflectance import band_name

NO_BOUNDS = (0.0, 0.0, 0.0, 0.0)  # until there is a grid to express them in

LANDSAT_FILE = re.compile(
    r"(?P<id>L[CTEO]0(?P<number>\d)_(?P<level>L\w{3})_\d{6}_(?P<day>\d{8})_\d{8}_"
    r"(?P<collection>\d\d)_(?:T1|T2|RT))_(?P<part>\w+)\.(?P<suffix>TIFF?|TXT)",
    re.IGNORECASE,
)
_SAFE_BAND = re.compile(r"T\w{5}_\d{8}T\d{6}_(B\d[\dA]|SCL)(?:_(\d\d)m)?\.jp2")
_SAFE_METADATA = {"MTD_MSIL1C.xml": "s2-l1c", "MTD_MSIL2A.xml": "s2-l2a"}
_SAFE_FOLDER = re.compile(r".*/S2\w_MSI(L1C|L2A)_\d{8}T\d{6}_N(\d{4})_[^/]*/(?=GRANULE/)")
FIRST_BASELINE_WITH_OFFSET = 400
HLS_FILE = re.compile(
    r"(?P<id>HLS\.(?P<kind>[LS]30)\.T\w{5}\.(?P<day>\d{7})T\d{6}\.v[\d.]*\d)[._](?P<part>\w+)\.tiff?",
    re.IGNORECASE,
)


class Entry(NamedTuple):
    """A file on disk or in an archive."""

    path: str  # as GDAL opens it
    read: Callable[[], bytes]

    @property
    def name(self) -> str:
        return PurePosixPath(self.path).name


def entries(folder: Path) -> Iterator[Entry]:
    """Every file below a folder, through links, and inside .zip, .tar and .tar.gz archives."""
    for path in files_below(folder) if folder.is_dir() else [folder]:
        if not path.is_file():
            raise SourceError(
                f"{path} is a link to a file or folder that does not exist. Fix or remove it."
            )
        try:
            yield from _members(path)
        except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error) as error:
            raise SourceError(
                f"{path} is damaged or cut short ({error}). Download it again."
            ) from None


def _members(path: Path) -> Iterator[Entry]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for name in (name for name in archive.namelist() if "__MACOSX/" not in name):
                member = zipfile.Path(path, name)
                yield Entry(f"/vsizip/{path.as_posix()}/{name}", member.read_bytes)
    elif path.name.lower().endswith((".tar", ".tar.gz", ".tgz")):
        with tarfile.open(path) as bundle:
            for info in bundle:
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


def hls_scenes(files: list[Entry]) -> Iterator[Scene]:
    """Harmonized Landsat and Sentinel-2, whose two products number their bands differently."""
    groups: dict[tuple[str, str, str], dict[str, Entry]] = defaultdict(dict)
    for entry in files:
        if found := HLS_FILE.fullmatch(entry.name):
            groups[found["id"], found["kind"].lower(), found["day"]][found["part"]] = entry
    for (scene_id, kind, day), parts in groups.items():
        product = f"hls-{kind}"
        named = {name: entry for part, entry in parts.items() if (name := band_name(part, product))}
        tags = read_header(next(iter(parts.values())).path).tags
        angles = {
            f"sun_{one}": tags.get(f"MEAN_SUN_{one.upper()}_ANGLE") for one in ("zenith", "azimuth")
        }
        yield Scene(
            id=scene_id,
            product=product,
            day=datetime.strptime(day, "%Y%j").date(),
            bounds=NO_BOUNDS,
            # A tile that two Landsat scenes share lists the angles of both.
            values={name: float(text.split(",")[0]) for name, text in angles.items() if text},
            files={
                name: _band(entry, nodata=(255,) if name == "fmask" else ())
                for name, entry in named.items()
            },
        )


def safe_products(files: list[Entry]) -> dict[str, list[Entry]]:
    """The files of each SAFE product, by the path of its folder."""
    roots = {e.path.removesuffix(e.name) for e in files if e.name in _SAFE_METADATA}
    roots |= {found[0] for entry in files if (found := _SAFE_FOLDER.match(entry.path))}
    products: dict[str, list[Entry]] = {root: [] for root in sorted(roots)}
    for entry in files:
        folders = (entry.path[: slash.end()] for slash in re.finditer("/", entry.path))
        if root := next((folder for folder in folders if folder in products), None):
            products[root].append(entry)
    return products


def safe_scenes(products: dict[str, list[Entry]]) -> list[Scene]:
    """Products of one tile and pass are one observation. They are its two halves, or two
    processings of it. Where both have a pixel, the newer processing counts."""
    by_name = {}
    # A download may be there twice: packed and unpacked. The unpacked one reads faster.
    for root in sorted(products, key=lambda root: not root.startswith("/vsi")):
        name = PurePosixPath(root).name.removesuffix(".SAFE").removesuffix(".zip")
        scene = _safe_scene(root, products[root])
        by_name[scene.id, name] = scene
    scenes: dict[str, Scene] = {}
    for (first, name), scene in sorted(by_name.items(), key=lambda item: item[0], reverse=True):
        later = {"id": f"{first} {len(scenes)} {name}", "part_of": first} if first in scenes else {}
        scenes[later.get("id", first)] = scene.model_copy(update=later)
    return list(scenes.values())


def _safe_offsets(root: str, members: list[Entry]) -> tuple[str, dict[str, float]]:
    """The product, and what to add to each band. That depends on the processing, not the date."""
    for entry in members:
        if product := _SAFE_METADATA.get(entry.name):
            tree = _xml(entry)
            return product, {
                OPTICAL_BANDS[int(element.attrib["band_id"])]: float(element.text or 0)
                for tag in ("BOA_ADD_OFFSET", "RADIO_ADD_OFFSET")
                for element in tree.iterfind(f".//{{*}}{tag}")
            }
    named = _SAFE_FOLDER.match(f"{root}GRANULE/")  # the folder's name has the processing baseline
    assert named is not None
    if named[2] == "9999":  # which the user's own run of Sen2Cor writes
        raise SourceError(
            f"{root} lacks its MTD_MSI{named[1]}.xml file. Copy that file into it, or download the "
            "product again."
        )
    offset = -1000.0 if int(named[2]) >= FIRST_BASELINE_WITH_OFFSET else 0.0
    return f"s2-{named[1].lower()}", dict.fromkeys(OPTICAL_BANDS, offset)


def _safe_scene(root: str, members: list[Entry]) -> Scene:
    product, offsets = _safe_offsets(root, members)
    names = {band: name for name, band in PRODUCTS[product].bands.items()}
    images = [(found, e) for e in members if (found := _SAFE_BAND.fullmatch(e.name))]
    files, values = {}, {}
    for found, entry in sorted(images, key=lambda pair: -int(pair[0][2] or 0)):  # finest last
        if name := names.get(found[1].replace("B0", "B")):
            files[name] = _band(entry, nodata=(0,), offset=offsets.get(name, 0.0))
    for entry in members:
        if entry.name == "MSK_CLASSI_B00.jp2":
            files |= {"opaque_cloud": _band(entry, index=1), "cirrus_cloud": _band(entry, index=2)}
        elif entry.name == "MSK_CLOUDS_B00.gml" and product == "s2-l1c" and images:
            own = grid_at(images[0][1].path)
            grid = spanning(lattice(own.crs, (own.west, own.north), (60, 60)), own.bounds())
            for index, name in enumerate(("opaque_cloud", "cirrus_cloud"), start=1):
                files[name] = _band(entry, index).model_copy(update={"grid": grid})
        elif entry.name == "MTD_TL.xml":
            for angle in _xml(entry).iterfind(".//{*}Mean_Sun_Angle/*"):
                kind = "zenith" if angle.tag.endswith("ZENITH_ANGLE") else "azimuth"
                values[f"sun_{kind}"] = float(angle.text or "nan")
    if not images:
        raise SourceError(f"{root} has no band files. Download it again.")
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
