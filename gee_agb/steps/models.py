"""The `train`, `compare` and `predict` steps."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import to_jsonable_python

from gee_agb.engines.earthengine.asset_ids import is_image_mask
from gee_agb.errors import ModelError, SettingError, listing, suggest
from gee_agb.features.sensors import FOREST_MAPS
from gee_agb.features.stack import Stack
from gee_agb.files import PathLike, comparison_tables, staged
from gee_agb.models import inputs
from gee_agb.models.archive import check_model_name
from gee_agb.models.comparison import compare_scenarios
from gee_agb.models.families.estimator import may_convert
from gee_agb.models.feature_checks import check_recipe, check_scale
from gee_agb.models.model import Model, as_model
from gee_agb.models.own_objects import read_training
from gee_agb.models.predictors import cannot_save
from gee_agb.models.scheme import IsForest
from gee_agb.models.settings import CompareSettings, FamilyName, TrainSettings
from gee_agb.models.training import train_model
from gee_agb.plots.coordinates import locate
from gee_agb.plots.settings import PlotSettings
from gee_agb.sampling.table import TableSource, check_output, open_plots, open_table
from gee_agb.settings import only, read, takes
from gee_agb.tables.read import IN_FILE, find_column, making_room, matching_columns
from gee_agb.tables.status import OK, SUMMARY, rows_text, summary_rows
from gee_agb.tables.write import check_table_name, write_table
from gee_agb.text import unit_text

USUAL_FAMILIES: tuple[FamilyName, ...] = ("linear", "rf", "ann", "svr", "knn")
PICTURES = (".png", ".svg")

log = logging.getLogger(__name__)

ADDED = ("prediction", "lower", "upper", "prediction_status")


@takes(TrainSettings, PlotSettings)
def train(table: TableSource, *, out: PathLike | None = None, **settings: Any) -> Model:
    """Fit and validate a model on a table of plots, and save it if `out` is given.

    `table` is a path, a gs:// URL, a DataFrame or a `SampleTable`. The settings are those of
    `gee-agb train`; a family's go in a dict, as in `rf={"trees": 257}`. `model` may also be a
    scikit-learn regressor, and `validation` a scikit-learn splitter.
    """
    (training, settings), reading = read_training(settings), read(PlotSettings, settings)
    check_output(out, table)
    if out is not None:
        check_model_name(out)
        if training.estimator is not None and not may_convert(training.estimator):
            raise cannot_save(type(training.estimator).__name__)
    given = to_jsonable_python(only(settings, TrainSettings), fallback=lambda one: one.tolist())
    given.pop("threads", None)  # it changes nothing in the model
    if training.mask:
        given["mask"] = [Path(one).name for one in training.mask]  # its folders can name people
    plots, stack = open_plots(table, reading)
    record, is_forest = dict(sorted(given.items())), _forest(training, stack)
    model = train_model(plots, stack, training, record, is_forest)
    log.info("%s", plots.reading.besides([*model.selected, *_named_by(training)]).briefly())
    if out is not None:
        model.save(out)
    return model


def _forest(settings: TrainSettings, stack: Stack | None) -> IsForest | None:
    """What tells the forest of --mask from other land. Training does not ask Earth Engine."""
    from gee_agb.mapping.masks import OwnMask
    from gee_agb.sources.masks import own_mask

    if settings.mask_name in ("", "none", *FOREST_MAPS) or is_image_mask(settings.mask):
        return None
    if stack is None:
        raise SettingError("--mask needs a table that was made by `gee-agb sample`. Leave it out.")
    grid = stack.grid
    mask = OwnMask(own_mask(settings, grid, stack.outline()), grid)

    def is_forest(x: np.ndarray, y: np.ndarray) -> np.ndarray:
        rows, cols = np.floor(grid.rowcol(x, y)).astype(int)
        return mask.read_pixels(rows.clip(0, grid.height - 1), cols.clip(0, grid.width - 1))

    return is_forest


def _named_by(training: TrainSettings) -> list[str]:
    """The texts among the settings, some of which name columns, as --group does."""
    return [value for value in vars(training).values() if isinstance(value, str)]


@takes(CompareSettings, TrainSettings, PlotSettings)
def compare(table: TableSource, *, out: PathLike | None = None, **settings: Any) -> pd.DataFrame:
    """Score every source and family on the same folds, pooled and by `strata`.

    Each `source` is "NAME=FEATURE,FEATURE"; the other settings are those of `train`. With one
    source or none, the methods of `select` are compared too: in turn, each alone, and none.
    There is one row for each scenario over all plots, then one for each of its classes and bands.
    Beside `out` go a picture of the errors, a test of every pair of scenarios, and each feature's
    correlation with the target.
    """
    (training, settings), reading = read_training(settings), read(PlotSettings, settings)
    sources = dict(map(_source, given := read(CompareSettings, settings).source))
    if len(sources) < len(given):
        raise SettingError("Two sets of features in --source have the same name. Rename one.")
    if out is not None:
        check_table_name(out)
        for path in (out, *comparison_tables(out).values()):
            check_output(path, table)
    training = replace(training, model=training.model or USUAL_FAMILIES)
    plots, stack = open_plots(table, reading)
    found = compare_scenarios(plots, stack, sources, training, _forest(training, stack))
    if out is not None:
        from gee_agb.report.model_pictures import comparison_picture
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


@takes(PlotSettings)
def predict(
    model: Model | PathLike, table: TableSource, *, out: PathLike | None = None, **settings: Any
) -> pd.DataFrame:
    """The table's rows, with `prediction` and its 90% interval, `lower` to `upper`.

    Those are empty for a row that lacks a feature, and `prediction_status` says which.
    """
    reading = read(PlotSettings, settings)
    check_output(out, table, model)
    if out is not None:
        check_table_name(out)
    model = as_model(model)
    frame, stack = open_table(table, reading)
    if stack:
        check_recipe(model, stack, "The table")
    features = _features(model, frame)
    is_summary = summary_rows(frame).to_numpy()
    check_scale(model, {name: one[~is_summary] for name, one in features.items()}, "The table")

    status = pd.Series(inputs.why_missing(features), frame.index, dtype="str").fillna(OK)
    status = status.mask(is_summary, SUMMARY)
    lon = lat = np.zeros(len(frame))
    if model.needs_location:
        if (places := locate(frame, reading, None)) is None:
            raise ModelError("This model needs each row's location. Give --x, --y and --crs.")
        status = status.where(places.status == OK, places.status)
        lon, lat = np.asarray(places.lon), np.asarray(places.lat)
    usable = (status == OK).to_numpy()
    if not usable.all():
        log.warning("No prediction for %s.", rows_text(frame.index[~usable]))

    results = np.full((3, len(frame)), np.nan, np.float32)
    values = np.array(list(features.values()))[:, usable]
    predicted = model.predict_pixels(values, lon[usable], lat[usable])
    results[:, usable] = predicted, *model.bounds(predicted)
    kept = making_room(frame, ADDED)
    added = pd.DataFrame(dict(zip(ADDED, [*results, status], strict=True)), frame.index)
    result = pd.concat([kept, added], axis=1)
    if out is not None:
        write_table(result, out)
    if isinstance(table, pd.DataFrame) and len(table) == len(result):
        return result.set_axis(table.index)
    return result.reset_index(drop=True)


def _features(model: Model, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    # `train` renamed a feature that was called as one of our columns.
    own = {n: n if n in frame else n.removesuffix(IN_FILE) for n in model.features}
    if absent := [name for name in model.features if not matching_columns(frame, own[name])]:
        spare = [name for name in frame if name not in model.features]
        raise ModelError(
            f"The table lacks the model's {listing(absent)}.{suggest(absent[0], spare)} "
            f"Its columns are {listing(frame.columns, 20)}."
        )
    features = {}
    for name in model.features:
        column = frame[name if name in frame else find_column(frame, own[name], "the model")]
        if name not in model.labels:
            features[name] = inputs.numbers(column)
            continue
        features[name] = inputs.codes(column, model.labels[name])
        if unseen := inputs.labels_in(column[features[name] == inputs.UNSEEN]):
            log.warning("No training plot had these classes of '%s': %s.", name, listing(unseen))
    return features
