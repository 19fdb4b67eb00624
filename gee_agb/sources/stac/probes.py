"""The checks of `doctor --catalog`: each thing that a job asks of the network, in turn."""

import time
from collections.abc import Callable

from gee_agb.errors import ServiceError, listing
from gee_agb.features.open_data import IMAGERY
from gee_agb.geo.bands import BandFile
from gee_agb.geo.disk_cache import cache_folder, cache_limit
from gee_agb.geo.grid import Window
from gee_agb.geo.provinces import about_provinces
from gee_agb.geo.rasters import OpenRaster
from gee_agb.progress import in_bytes
from gee_agb.sources.stac.items import Entry
from gee_agb.sources.stac.search import Api, catalog_name


def probes(catalog: str) -> dict[str, Callable[[], str]]:
    """Each needs the ones before it."""
    api, collections, files = Api(catalog_name(catalog)), list[str](), list[BandFile]()

    def reach() -> str:
        listed = api.ask_collections()
        collections.extend(name for name in api.collections if name in listed)
        return f"{api.url} has {listing(collections) or 'no collection that we know'}"

    def search() -> str:
        for name in [one for one in collections if one in IMAGERY] or collections:
            entry = Entry(next(api.ask_items([name], None, None, page=1), {}))
            if entry.item and entry.product and "red" in entry.bands:
                path = entry.bands["red"][0]["href"]
                files.append(BandFile(path=path, token_url=api.token_url(name)))
                return f"found {entry.item['id']}"
        raise ServiceError("It has no Sentinel-2, Landsat or HLS scene.")

    def read() -> str:
        with (file := OpenRaster(files[0])).dataset as dataset:
            row, col = dataset.height // 2, dataset.width // 2
            start, end = dataset.block_span(
                1, row // file.block_shape[0], col // file.block_shape[1]
            )
            started = time.monotonic()
            file.read(files[0], Window(row, col, 1, 1))
        signed = ", with a token" * bool(files[0].token_url)
        return (
            f"read a block of {in_bytes(end - start)} in {time.monotonic() - started:.1f} s{signed}"
        )

    def boundaries() -> str:
        about_provinces("CHN")
        return "geoBoundaries answers"

    return {
        "catalogue": reach,
        "search": search,
        "files": read,
        "cache": lambda: f"up to {in_bytes(cache_limit())} in {cache_folder()}",
        "provinces": boundaries,
    }
