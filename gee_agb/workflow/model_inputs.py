"""Open the table that `train`, `compare` or `predict` is given."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TypeAlias

import pandas as pd

from gee_agb.features.stack import Stack
from gee_agb.files import PathLike, check_writable, refuse_overwrite, stack_path
from gee_agb.plots.ids import id_names
from gee_agb.plots.plots import Plots, read_plots
from gee_agb.plots.reading import read_table
from gee_agb.plots.settings import PlotSettings
from gee_agb.workflow.storage import local_copy
from gee_agb.workflow.table import SampleTable, refuse_cut_table, stack_beside, stack_of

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
        else (source, stack_of(source))
    )
    return read_table(frame, settings, text=id_names(settings)), stack


def open_plots(source: TableSource, settings: PlotSettings) -> tuple[Plots, Stack | None]:
    """The plots, still with the columns that their ids and places were read from, since flags
    such as --group may name those."""
    table, stack = open_table(source, settings)
    plots = read_plots(table, settings, need_location=False, need_target=True)
    read = {name for names in plots.source_columns.values() for name in names}
    restored = [name for name in table if name in read and name not in plots.frame]
    return replace(plots, frame=plots.frame.join(pd.DataFrame(table)[restored])), stack


def check_output(out: PathLike | None, table: TableSource, *others: object) -> None:
    """Before any long work, refuse an output that cannot be written or is one of the inputs."""
    check_writable(out)
    is_file = isinstance(table, str | os.PathLike) and Path(table).is_file()
    refuse_overwrite(out, *others, *([table, stack_path(table)] if is_file else []))  # type: ignore[arg-type]
