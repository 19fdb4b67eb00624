"""Write gee_agb/__init__.pyi, from which editors complete the keywords of the Python API.

Run it after you add or change a setting or a step: `python scripts/api_stub.py`.
"""

import inspect
import textwrap
from pathlib import Path

import gee_agb

STUB = Path(__file__).parent.parent / "gee_agb" / "__init__.pyi"
HEAD = """\
# Written by scripts/api_stub.py from the declarations of the settings. Do not edit it.
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Protocol, TypeAlias

from geopandas import GeoDataFrame, GeoSeries
from pandas import DataFrame
from pyproj import CRS
from rasterio.io import DatasetReaderBase
from shapely import Geometry
from xarray import DataArray, Dataset

from gee_agb.files import PathLike
"""
TYPES = """
__version__: str

Raster: TypeAlias = DataArray | Dataset | DatasetReaderBase
Shapes: TypeAlias = GeoDataFrame | GeoSeries | Geometry | Mapping[str, Any] | EarthEngineObject

class EarthEngineObject(Protocol):
    def getInfo(self) -> Any: ...

class Regressor(Protocol):
    def fit(self, X: Any, y: Any, /) -> Any: ...
    def predict(self, X: Any, /) -> Any: ...

class Splitter(Protocol):
    def split(self, X: Any, y: Any, groups: Any, /) -> Any: ...
"""


def definition(function) -> str:
    signature, lines, has_star = inspect.signature(function), [], False
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and not has_star:
            lines.append("*")
            has_star = True
        lines.append(str(parameter))
    about = function.__doc__.replace("\\", "\\\\")
    body = textwrap.indent("".join(f"{line},\n" for line in lines), "    ")
    about = textwrap.indent(f'"""{about}\n"""', "    ")
    return f"\ndef {function.__name__}(\n{body}) -> {signature.return_annotation}:\n{about}\n"


def stub() -> str:
    public = {name: getattr(gee_agb, name) for name in gee_agb.__all__}
    classes = sorted((one.__module__, name) for name, one in public.items() if inspect.isclass(one))
    imports = [f"from {module} import {name} as {name}\n" for module, name in classes]
    functions = [definition(one) for one in public.values() if inspect.isfunction(one)]
    return "".join([HEAD, *imports, TYPES, *functions])


if __name__ == "__main__":
    STUB.write_text(stub(), encoding="utf-8", newline="\n")
