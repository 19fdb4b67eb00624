"""From a table of plots to the arrays, folds and candidates that validation runs on."""

import logging
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gee_agb.errors import ModelError, PlotError, SettingError, listing
from gee_agb.features.stack import Stack
from gee_agb.geo.grid import Indices
from gee_agb.models import inputs
from gee_agb.models.arrays import place_of
from gee_agb.models.data import TrainingData
from gee_agb.models.design import PlotDesign, clusters_of, count_reasons, is_footprint
from gee_agb.models.families.table import DEFAULT_BLEND, FAMILIES
from gee_agb.models.feature_groups import (
    CHEAP_BLEND,
    cheap_features,
    feature_groups,
)
from gee_agb.models.own_objects import with_splitter
from gee_agb.models.procedure import Candidate
from gee_agb.models.scheme import IsForest, Scheme, held_together, map_points, plan_folds
from gee_agb.models.scores import band_names, round_breaks
from gee_agb.models.settings import TrainSettings
from gee_agb.plots.design import design_columns, is_none
from gee_agb.plots.plots import Plots
from gee_agb.tables.cells import as_text
from gee_agb.tables.read import find_column
from gee_agb.tables.status import OK, rows_text

log = logging.getLogger(__name__)

FEWEST_PLOTS = 10
MAX_ROWS = 200_000
MAX_FEATURES = 2000
# These are predictors only if they are named in full.
NEVER_FEATURES = {"plot_id", "lon", "lat", "status", "kind", "survey_year", "polygon_wkt"}
USUAL_BREAKDOWNS = ("forest_type", "elevation")


@dataclass(frozen=True, eq=False)
class Prepared:
    frame: pd.DataFrame  # the rows of `data`
    target: str
    data: TrainingData
    scheme: Scheme
    clusters: Indices  # of the survey
    design: PlotDesign
    settings: TrainSettings  # with each column spelt as the table spells it
    left_out: dict[str, int]  # rows, by reason
    score_by: dict[str, list[float]]  # the columns asked for, and any limits between their bands

    def breakdowns(self) -> dict[str, dict[str, Indices]]:
        """The rows of each class or band that scores are given for."""
        settings, data = self.settings, self.data
        usual = [*sorted(data.classes), settings.strata, *USUAL_BREAKDOWNS]
        names = list(self.score_by) or [name for name in usual if name and name in self.frame]
        groups = {self.target: _bands(data.y, sorted(settings.score_breaks))}
        for name in dict.fromkeys(names):
            column = self.frame[name]
            if limits := self.score_by.get(name):
                groups[name] = _bands(inputs.numbers(column), limits)
            elif name == settings.strata and settings.strata_breaks:
                groups[name] = _bands(data.features[name], sorted(set(settings.strata_breaks)))
            elif name in data.classes or inputs.is_text(column) or column.nunique() <= 12:
                text = as_text(column).reset_index(drop=True)
                if name == "forest_type":
                    text = text.replace({str(n): t for n, t in enumerate(data.forest_types, 1)})
                groups[name] = dict(list(text.groupby(text).indices.items())[: inputs.MAX_CLASSES])
            else:
                groups[name] = _bands(pd.to_numeric(column, errors="coerce").to_numpy(float), [])
        return groups


def prepare(
    plots: Plots, stack: Stack | None, settings: TrainSettings, is_forest: IsForest | None = None
) -> Prepared:
    """Resolve the column names, leave out unusable rows, check the rest and plan the folds."""
    frame, target = plots.frame, str(plots.target)
    if len(frame) > MAX_ROWS:
        raise PlotError(
            f"The table has {len(frame):,} rows, but the limit is {MAX_ROWS:,}. Give a random "
            "subset of the rows."
        )
    settings, score_by = _with_columns(plots, stack, settings), _score_by(frame, settings)
    wanted = list(dict.fromkeys([*settings.features, *filter(None, [settings.strata])]))
    usable = frame[frame["status"] == OK]
    labels = {
        name: inputs.labels_in(usable[name])
        for name in wanted
        if inputs.is_text(usable[name])
        or (name in settings.classes and not pd.api.types.is_numeric_dtype(usable[name]))
    }
    features = {
        name: inputs.codes(usable[name], labels[name])
        if name in labels
        else inputs.numbers(usable[name])
        for name in wanted
    }
    reasons = pd.Series(inputs.why_missing(features), usable.index, dtype=object)
    families = {*settings.model, *settings.blend.members} - {"blend"}
    if any(FAMILIES[name].predictor.needs_location for name in families):
        if len(usable[["lon", "lat"]].dropna().drop_duplicates()) < 2:
            raise PlotError("GWR and cokriging need the plots' locations. Give --x, --y and --crs.")
        reasons = reasons.mask(usable["lon"].isna(), "no location")
    for reason, rows in list(reasons.groupby(reasons))[:10]:
        log.warning("Left out, %s: %s.", reason, rows_text(rows.index))
    left_out = count_reasons(frame["status"][frame["status"] != OK], frame)
    left_out += count_reasons(reasons.dropna(), frame)

    kept = reasons.isna().to_numpy()
    frame = usable[kept]
    place = place_of(frame["lon"], frame["lat"])
    clusters = clusters_of(frame, place, settings.group)
    data = TrainingData(
        features={name: values[kept] for name, values in features.items()},
        candidates=settings.features,
        y=frame[target].to_numpy(np.float64),
        place=place,
        groups=clusters,
        is_plot=~is_footprint(frame),
        plot=pd.factorize(frame["plot_id"])[0],
        classes=frozenset({*settings.classes, *labels} & set(wanted)),
        labels=labels,
        forest_types=stack.recipe.forest_type.labels if stack and stack.recipe.forest_type else (),
    )
    _check(data, settings, left_out)
    located = frame.dropna(subset=["lon", "lat"])
    pixels = among_plots = None
    if len(located) >= (len(frame) if settings.validation == "spatial" else FEWEST_PLOTS):
        lon, lat = located["lon"].to_numpy(), located["lat"].to_numpy()
        pixels, among_plots = map_points(lon, lat, stack, is_forest), map_points(lon, lat, None)
    scheme = plan_folds(data, pixels, settings)
    scheme = with_splitter(scheme, settings, data, frame, plots.frame.index)
    # The region decides how a model is scored. It must not change the model, and so its total.
    tuning = held_together(data, among_plots, settings)[0] if stack else scheme.groups
    data = replace(data, groups=tuning)
    skipped = NEVER_FEATURES | {target, *plots.source_columns["target"]}
    skipped |= {name for name in wanted if name not in data.classes}
    design = PlotDesign.of(frame, settings.group, skipped)
    return Prepared(
        frame, target, data, scheme, clusters, design, settings, dict(left_out), score_by
    )


def candidates(settings: TrainSettings, stack: Stack | None) -> list[Candidate]:
    """The models to choose among, then those that are scored only for comparison."""
    asked = tuple(dict.fromkeys(settings.model)) or ("blend",)
    server = bool(stack and stack.is_on_server)
    server = server if settings.server is None else settings.server
    local = {name for name, family in FAMILIES.items() if not family.predictor.runs_on_server}
    usual = tuple(name for name in DEFAULT_BLEND if not (server and name in local))
    members = tuple(dict.fromkeys(settings.blend.members)) or usual
    if settings.server and (refused := local & {*asked, *members}):
        raise SettingError(
            f"{listing(sorted(refused))} cannot run on Earth Engine. Choose another model, or "
            "leave out --server."
        )
    screens = settings.blend.groups and not settings.select
    blend = Candidate("blend", "blend", members, screens=screens)
    chosen = [blend if name == "blend" else Candidate(name, name) for name in asked]
    if "blend" not in asked:
        return chosen
    compared = replace(blend, eligible=False)
    if server and not settings.model and not settings.blend.members:
        chosen.append(replace(compared, label="blend --no-server", members=DEFAULT_BLEND))
    if cheap := cheap_features(feature_groups(settings.features)):
        chosen.append(replace(compared, label=CHEAP_BLEND, features=cheap))
    blended = dict.fromkeys(name for one in chosen for name in one.members if name not in asked)
    return chosen + [replace(compared, label=name, family=name, members=()) for name in blended]  # type: ignore[arg-type]


def _with_columns(plots: Plots, stack: Stack | None, settings: TrainSettings) -> TrainSettings:
    """The settings, with every name and pattern replaced by the columns that it means."""
    frame = plots.frame

    def column(name: str | None, flag: str) -> str | None:
        return name and find_column(frame, name, flag)

    group = "plot_id" if is_none(settings.group) else column(settings.group, "--group")
    strata = column(settings.strata, "--strata")
    targets = {plots.target, *plots.source_columns["target"]}
    already_read = {name for names in plots.source_columns.values() for name in names}
    barred = NEVER_FEATURES | targets | already_read | {group, *design_columns(frame)}
    offered = list(stack.features) if stack else [name for name in frame if name not in barred]
    if not (stack or settings.features):
        if "valid_fraction" in frame:
            raise SettingError(
                "This table comes from `gee-agb sample`, but has lost its Stack, which records how "
                "the features were made. If you saved the table as NAME.csv, copy its .stack.json "
                "file to NAME.stack.json in the same folder. In Python, give SampleTable(frame, "
                "table.stack). Or name the predictors with --features."
            )
        raise SettingError(
            "This table was not made by `gee-agb sample`, so name its predictors with --features. "
            f"In a name, * matches any text. Its other columns are {listing(offered, 30)}."
        )
    names = inputs.named_columns(frame, settings.features or offered, "--features", offered)
    classes = inputs.named_columns(frame, settings.classes, "--classes", offered)
    names = list(dict.fromkeys([*names, *classes]))
    if leaked := targets & {*names, strata}:
        raise SettingError(
            f"'{leaked.pop()}' is the target, so it cannot also be a predictor. Leave it out of "
            "--features and --strata."
        )
    if len(names) > MAX_FEATURES:
        raise SettingError(
            f"There are {len(names):,} features, but the limit is {MAX_FEATURES:,}. Choose fewer "
            "with --features."
        )
    if stack and strata and strata not in stack.features:
        raise SettingError(
            f"--strata '{strata}' was not sampled, so the map's pixels will not have it. Scores "
            f"that used it would be too good for the map. Use one of {listing(stack.features)}, or "
            "sample a raster of the types. To get scores for each of its classes, use --score-by."
        )
    if not np.isfinite([*settings.strata_breaks, *settings.score_breaks]).all():
        raise SettingError(
            "Breaks must be finite numbers. The first and last ranges already have no outer limit."
        )
    classes += stack.classes if stack else ()
    classes += [strata] if strata and not settings.strata_breaks else []
    return replace(
        settings, group=group, strata=strata, features=tuple(names), classes=tuple(classes)
    )


def _score_by(frame: pd.DataFrame, settings: TrainSettings) -> dict[str, list[float]]:
    found = {}
    for item in settings.score_by:
        pattern, _, text = (item, "", "") if item in frame else item.partition("=")
        limits = pd.to_numeric(text.split("/") if text else [], errors="coerce")
        if not np.isfinite(limits).all():
            raise SettingError(f"--score-by takes limits as in elevation=500/1000, not '{item}'.")
        for name in inputs.named_columns(frame, [pattern.strip()], "--score-by", list(frame)):
            found[name] = np.unique(limits).astype(float).tolist()
    return found


def _check(data: TrainingData, settings: TrainSettings, left_out: Counter[str]) -> None:
    if (plots := int(data.is_plot.sum())) < FEWEST_PLOTS:
        lost = [f"{count:,} ({reason})" for reason, count in left_out.most_common()]
        raise PlotError(
            f"Only {plots} field plots are usable, and a model needs {FEWEST_PLOTS}."
            + (f" Rows left out: {listing(lost, 5)}." if lost else "")
            + (
                " Lidar footprints do not count, because they cannot test a model."
                * (plots < len(data))
            )
        )
    if np.ptp(data.y) == 0:
        raise PlotError(f"Every plot's target is {data.y[0]:g}. Check --target.")
    if all(np.ptp(data.features[name]) == 0 for name in data.candidates):
        raise PlotError(
            f"No feature differs between the plots: {listing(data.candidates)}. Choose other "
            "features."
        )
    if settings.transform != "none" and data.y.min() < 0:
        raise ModelError(
            f"--transform {settings.transform} cannot be used with a negative target. Leave it out."
        )
    if settings.strata_breaks and settings.strata in {None, *data.classes}:
        raise SettingError(
            "--strata-breaks needs a numeric feature in --strata, such as elevation."
        )
    for name in sorted(data.classes):
        if (count := len(np.unique(data.features[name]))) > inputs.MAX_CLASSES:
            raise PlotError(
                f"'{name}' has {count:,} classes, but the limit is {inputs.MAX_CLASSES}. "
                + (
                    "To divide a numeric feature into ranges, give --strata-breaks."
                    if name == settings.strata
                    else "If it names plots or sites, leave it out of --features."
                )
            )


def _bands(values: np.ndarray, breaks: list[float]) -> dict[str, Indices]:
    known = np.isfinite(values)
    breaks = breaks or round_breaks(values[known])
    band = np.searchsorted(np.array(breaks, values.dtype), values, "right")
    names = band_names(breaks)
    return {name: np.flatnonzero(known & (band == at)) for at, name in enumerate(names)}
