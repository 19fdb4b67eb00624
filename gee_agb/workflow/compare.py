"""The `compare` step."""

from dataclasses import replace
from typing import Any

import pandas as pd

from gee_agb.errors import SettingError
from gee_agb.files import PathLike, comparison_tables, staged
from gee_agb.models.comparison import compare_scenarios
from gee_agb.models.settings import CompareSettings, FamilyName, TrainSettings
from gee_agb.plots.settings import PlotSettings
from gee_agb.plots.writing import check_table_name, write_table
from gee_agb.settings import check_keys, read
from gee_agb.totals.wording import unit_text
from gee_agb.workflow.model_inputs import TableSource, check_output, open_plots

USUAL_FAMILIES: tuple[FamilyName, ...] = ("linear", "rf", "ann", "svr", "knn")
PICTURES = (".png", ".svg")


def compare(table: TableSource, *, out: PathLike | None = None, **settings: Any) -> pd.DataFrame:
    """Score every source and family on the same folds, pooled and by `strata`.

    Each `source` is "NAME=FEATURE,FEATURE"; the other settings are those of `train`. With one
    source or none, the methods of `select` are compared too: in turn, each alone, and none.
    There is one row for each scenario over all plots, then one for each of its classes and bands.
    Beside `out` go a picture of the errors, a test of every pair of scenarios, and each feature's
    correlation with the target.
    """
    check_keys(settings, CompareSettings, TrainSettings, PlotSettings)
    training, reading = read(TrainSettings, settings), read(PlotSettings, settings)
    sources = dict(map(_source, given := read(CompareSettings, settings).source))
    if len(sources) < len(given):
        raise SettingError("Two of --source have the same name.")
    if out is not None:
        check_table_name(out)
        for path in (out, *comparison_tables(out).values()):
            check_output(path, table)
    training = replace(training, model=training.model or USUAL_FAMILIES)
    plots, stack = open_plots(table, reading)
    found = compare_scenarios(plots, stack, sources, training)
    if out is not None:
        from gee_agb.report.comparison_picture import comparison_picture
        from gee_agb.report.style import save_figure

        figure = comparison_picture(found.scores, training.strata, unit_text(plots.unit))
        with staged(out) as temporary:
            write_table(found.scores, temporary)
            for name, path in comparison_tables(temporary).items():
                write_table(getattr(found, name), path)
            for ending in PICTURES:
                save_figure(figure, temporary.with_suffix(ending))
    return found.scores


def _source(text: str) -> tuple[str, tuple[str, ...]]:
    name, _, patterns = text.partition("=")
    features = read(TrainSettings, {"features": patterns}).features
    if not (name.strip() and features):
        raise SettingError(f"--source takes NAME=LIST, such as radar=hh*,hv*, but got '{text}'.")
    return name.strip(), features
