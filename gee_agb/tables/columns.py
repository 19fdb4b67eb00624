"""Tell from a column's name what it holds."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from gee_agb.errors import PlotError, listing

_NUMBER = r"(id|ids|no|nr|num|number|code|name)"
_AXIS = r"((coord|coords|coordinate|coordenada|point|pos|utm|gps|plot|cent(er|re)|坐标) ?)"
_AXIS_END = r"( ?(coord|coords|coordinate|utm|gps|m|坐标|wgs ?84))?"
_PLACE = r"((plot|site|gps|cent(er|re)|decimal|dec|dd|d|样地|中心点?) ?)*"
_DEGREES = r"( ?(dd|dms|deg|degrees?|decimal|dec|wgs ?84|gcj ?02|lowestmode|[nsew]))*"

LONGITUDE = r"(longitude?|long|lon|lng|经度|东经|西经)"
LATITUDE = r"(latitude?|lat|纬度|北纬|南纬)"

# For each role, patterns for the whole of a name's `words`, the surest first.
ROLES: dict[str, tuple[str, ...]] = {
    "id": (
        "plot id",
        rf"(sample ?)?(plot|parcela|parcelle|placette) ?{_NUMBER}( ?\d)?|"
        rf"{_NUMBER} ?(de )?(plot|parcela)|(样地|样方|标准地|样点)(号|编号|代码|名称?)",
        r"(sample ?)?plot|parcela|parcelle|placette|样地|样方|shot number",
        r"id|编号",
        r"system index",
        r"(cell|site|stand|point|sample) ?id",
    ),
    "lon": ("lon", _PLACE + LONGITUDE + _DEGREES),
    "lat": ("lat", _PLACE + LATITUDE + _DEGREES),
    "x": (rf"{_AXIS}?(easting|横坐标( ?y)?|东坐标)", rf"{_AXIS}?x{_AXIS_END}|utm ?e|east"),
    "y": (rf"{_AXIS}?(northing|纵坐标( ?x)?|北坐标)", rf"{_AXIS}?y{_AXIS_END}|utm ?n|north"),
    "geometry": ("polygon wkt", r"geo|wkt|geometry|geom|the geom|wkt geom"),
    "area": (
        r"((sub ?)?plot ?(area|size)|area (of )?(sub ?)?plot|样地面积|样方面积)"
        r"( ?(m2|ha|hm2|mu|acres?))?",
        r"(area|面积)( ?(m2|ha|hm2|mu|acres?))?",
    ),
    "forest_type": (
        r"(forest|stand|veg|vegetation|cover) ?(type?|class)|森林类型|林分类型|林型|植被类型",
        r"strat(um|a)|estrato( florestal)?|dominant species|优势树种组?|type",
    ),
    "species": (
        r"(tree )?(species|spp?)( ?(name|code))?|(scientific|latin) ?name|especie|树种(名称?)?",
        r"taxon|tree|种名",
    ),
    "genus": ("genus|属名?",),
    "dbh": (
        r"(dbh|dap|dhp|d ?1 ?30?|胸径)( ?(cm|mm|m|in))?",
        r"(d|dia|diam|diameter)( (cm|mm|in))?",
    ),
    "height": (r"((tree |total )?height|h|ht|altura|树高)( (m|dm|cm|ft))?",),
    "wood_density": (r"wd|wsg|(mean )?wd|wood ?density( g cm3)?|rho|木材密度",),
    "age": (r"age|du|年龄|竹龄|度数?|竹度",),
    "stems": (r"stems|(stem |tree )?count|n trees|株数",),
    "tree_number": (r"(tree|stem) ?(id|no|nr|num|number)|tag|样木号|树号",),
    "survey": (r"(survey |inventory )?year|census|(调查)?年[份度]",),
    "year": ("survey year", r"meas(ure(ment)?)? ?year", r"(inventory )?year|invyr|(调查)?年[份度]"),
    "date": (r"((survey|measurement|inventory) )?date|(调查)?日期",),
    "condition": (r"(tree )?(status|condition)|live dead|检尺类型|立木类型|状态|生长状[态况]",),
    "canopy_height": (r"((mean |field )?(canopy |stand |tree )?height|平均树?高|冠层高度?)( m)?",),
}

# Totals and means that people add under a table.
_SUMMARY = re.compile(
    r"(grand |sub)?totals?|sum|mean|average|avg|median|std|prom|promedio|media|"
    r"合 ?计|总 ?计|小 ?计|平 ?均值?|均值|总和"
)


def plain(text: str) -> str:
    """Text without case, accents, full-width forms or repeated spaces, for comparing names."""
    if not text.isascii():
        letters = unicodedata.normalize("NFKD", text)
        text = "".join(letter for letter in letters if not unicodedata.combining(letter))
    return " ".join(text.casefold().split())


def split_list(text: str) -> list[str]:
    """The items of a flag's value, which may be typed with Chinese commas."""
    return re.split("[,，、]", text)


@lru_cache(maxsize=4096)
def words(name: str) -> str:
    """A name as plain words, less what is in brackets: `PlotArea_(m²)` is `plot area`."""
    spaced = plain(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))
    bare = re.sub(r"[(\[【].*?[)\]】]|(?<=[\u4e00-\u9fff])/.*", " ", spaced)
    return " ".join(re.findall(r"[^\W_]+", bare))


def candidates(names: Iterable[str], role: str) -> list[str]:
    """The names that best fit a role."""
    names = list(names)
    for pattern in ROLES[role]:
        if found := [name for name in names if re.fullmatch(pattern, words(name))]:
            return found
    return []


def column_for(names: Iterable[str], role: str, flag: str) -> str | None:
    """The column that has a role, or None. If two fit equally well, the user must choose."""
    found = candidates(names, role)
    if len(found) > 1:
        raise PlotError(f"Columns {listing(found)} look alike. Choose one with {flag}.")
    return found[0] if found else None


def names_an_id(name: str) -> bool:
    return bool(candidates([name], "id") or re.search(r"(^| )id$|编号$", words(name)))


def is_summary_label(text: str) -> bool:
    return bool(_SUMMARY.search(text.lower()) and _SUMMARY.fullmatch(words(text)))
