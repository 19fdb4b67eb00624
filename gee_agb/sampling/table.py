"""The sample table: one row a plot, with the Stack that made its features stored beside it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import pandas as pd
from pydantic import ValidationError

from gee_agb.engines.earthengine.cost import Cost
from gee_agb.engines.earthengine.storage import local_copy
from gee_agb.errors import PlotError, SettingError, listing
from gee_agb.features.stack import PlotFacts, Stack
from gee_agb.files import PathLike, check_writable, refuse_overwrite, stack_path, staged
from gee_agb.geo.grid import WGS84
from gee_agb.plots.coordinates import POLYGON_COLUMN
from gee_agb.plots.design import ALLOMETRY, design_columns
from gee_agb.plots.plots import Plots, id_names, read_plots, without_nodata
from gee_agb.plots.settings import PlotSettings
from gee_agb.plots.years import YEAR
from gee_agb.tables.read import making_room, matching_columns, read_table
from gee_agb.tables.write import write_table
from gee_agb.text import counted

if TYPE_CHECKING:
    import geopandas as gpd


# pandas hands `attrs` on to a frame's selections and copies. As text, the Stack is cheap to copy.
_STACK_ATTRIBUTE = "gee_agb_stack"


@dataclass(frozen=True, repr=False)
class SampleTable:
    """`frame` has `plot_id`, `lon`, `lat`, the target, `status`, the features, then the rest."""

    frame: pd.DataFrame
    stack: Stack
    url: str | None = None  # of its copy in Cloud Storage
    requests: list[dict[str, Any]] = field(default_factory=list)  # those of a dry run
    cost: Cost | None = None  # of sampling on Earth Engine, roughly
    download_bytes: int = 0  # that a dry run would take from URLs, roughly

    def __post_init__(self) -> None:
        self.frame.attrs[_STACK_ATTRIBUTE] = self.stack.model_dump_json()

    def __repr__(self) -> str:
        return f"<SampleTable: {counted(len(self.frame), 'plot')}, {listing(self.stack.features)}>"

    def _repr_html_(self) -> str:
        return str(self.frame.to_html(max_rows=10, max_cols=20, notebook=True))

    def to_geopandas(self) -> "gpd.GeoDataFrame":
        """The frame with the plots as points in WGS84."""
        import geopandas as gpd

        points = gpd.points_from_xy(self.frame["lon"], self.frame["lat"], crs=WGS84)
        plots = gpd.GeoDataFrame(self.frame.copy(), geometry=points)
        plots.attrs = self.frame.attrs
        return plots

    def save(self, path: PathLike) -> None:
        with staged(path) as temporary:
            write_table(self.frame, temporary)
            stack_path(temporary).write_text(self.stack.model_dump_json(), encoding="utf-8")


def stack_of(frame: pd.DataFrame) -> Stack | None:
    """The Stack of a frame that came from a `SampleTable`."""
    text = frame.attrs.get(_STACK_ATTRIBUTE)
    return Stack.model_validate_json(text) if text else None


def refuse_cut_table(table: PathLike) -> None:
    """Our rows are all full, so a last one that stops early means that the rest is lost."""
    if Path(table).suffix.lower() != ".csv":
        return
    text = Path(table).read_bytes()
    header, last = text[: text.find(b"\n")], text[text.rfind(b"\n") + 1 :]
    if 0 < last.count(b",") < header.count(b",") and b'"' not in header:
        raise PlotError(
            f"{table} ends in the middle of a row, so it was cut short. Copy it again, or run "
            "`gee-agb sample` again."
        )


def stack_beside(table: PathLike) -> Stack | None:
    """The Stack stored beside a table, or None for a table from elsewhere."""
    path = stack_path(table)
    if not path.exists():
        return None
    try:
        return Stack.model_validate_json(path.read_bytes())
    except ValidationError as error:
        raise PlotError(
            f"{path} is damaged, or from a newer gee-agb ({error.errors()[0]['msg']}). "
            "Run `gee-agb sample` again."
        ) from None


TableSource: TypeAlias = PathLike | pd.DataFrame | SampleTable


def open_table(source: TableSource, settings: PlotSettings) -> tuple[pd.DataFrame, Stack | None]:
    """The table as it is, and its Stack if it has one."""
    if isinstance(source, str | os.PathLike):
        with local_copy(source) as path:
            if stack := stack_beside(path):
                refuse_cut_table(path)
            return read_table(path, settings, text=id_names(settings)), stack
    frame, stack = (
        (source.frame, source.stack)
        if isinstance(source, SampleTable)
        else (source, stack_of(getattr(source, "frame", source)))
    )
    return read_table(frame, settings, text=id_names(settings)), stack


def open_plots(
    source: TableSource, settings: PlotSettings, need_location: bool = False
) -> tuple[Plots, Stack | None]:
    """The plots, still with the columns that their ids and places were read from, since flags
    such as --group may name those."""
    table, stack = open_table(source, settings)
    if stack:
        settings = _as_sampled(settings, stack.plots, table)
    # A feature called `year` or `latitude` is not the plots' own year or place.
    features = _only_features(table, stack, settings) if stack else []
    plots = read_plots(table.drop(columns=features), settings, need_location=need_location)
    sampled = without_nodata(pd.DataFrame(table[features]))
    plots = replace(plots, frame=making_room(plots.frame, features).join(sampled))
    read = {name for names in plots.source_columns.values() for name in names}
    restored = [name for name in table if name in read and name not in plots.frame]
    return replace(plots, frame=plots.frame.join(pd.DataFrame(table)[restored])), stack


def _only_features(table: pd.DataFrame, stack: Stack, settings: PlotSettings) -> list[str]:
    """The table's features, but for any that a flag such as --target gives another role."""
    flags = (settings.target, settings.weight, settings.training_only, settings.survey_year)
    typed = (one.partition("=")[0].removeprefix("1/") for one in flags if one)
    named = {name for one in typed for name in matching_columns(table, one)}
    return [name for name in stack.features if name in table and name not in named]


def refuse_our_names(features: Sequence[str], plots: Plots) -> None:
    """Each later step looks for its own columns of a table by these names."""
    ours = {"plot_id", "lon", "lat", "status", "valid_fraction", "in_forest", POLYGON_COLUMN, YEAR}
    ours |= {ALLOMETRY, *design_columns(pd.DataFrame(columns=features)), *{"kind"} & {*plots.frame}}
    for name in features:
        if name.casefold() == (plots.target or "").casefold():
            raise SettingError(f"'{name}' is both the target and a feature. Leave out that raster.")
        if name.casefold() in ours:
            raise SettingError(
                f"A feature cannot be called '{name}', because the table has its own column of "
                f"that name. Give it another name, as in --raster {name}_layer=FILE."
            )


def _as_sampled(settings: PlotSettings, facts: PlotFacts, table: pd.DataFrame) -> PlotSettings:
    """The settings, with what `sample` was told of the target wherever they are silent."""
    if not facts.target or matching_columns(table, settings.target or facts.target) != [
        facts.target
    ]:
        return settings
    return replace(
        settings,
        target=facts.target,
        unit=settings.unit or facts.unit or "none",
        signed=facts.signed if settings.signed is None else settings.signed,
    )


def check_output(out: PathLike | None, table: TableSource, *others: object) -> None:
    """Before any long work, refuse an output that cannot be written or is one of the inputs."""
    check_writable(out)
    is_file = isinstance(table, str | os.PathLike) and Path(table).is_file()
    refuse_overwrite(out, *others, *([table, stack_path(table)] if is_file else []))  # type: ignore[arg-type]
