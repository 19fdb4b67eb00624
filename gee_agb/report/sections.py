"""The sections of a report on the plots and the model."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gee_agb.models.design import OF_FOOTPRINT
from gee_agb.models.model import Model
from gee_agb.models.scores import Scores
from gee_agb.models.summary import group_rows
from gee_agb.report import charts
from gee_agb.report.digits import Digits
from gee_agb.report.model_pictures import SHOWN_FEATURES, error_rises, fitted_name
from gee_agb.report.notes import reasons_text, validation_text
from gee_agb.report.page import Block, Headline, Picture, Section
from gee_agb.report.table import Table
from gee_agb.report.words import (
    REFITTED,
    capitalised,
    family_name,
    feature_label,
    is_change_target,
    model_label,
    variogram_name,
    with_unit,
)
from gee_agb.text import counted
from gee_agb.totals.notes import scores_on_map
from gee_agb.totals.result import Totals

SCORES = {
    "n": "Plots",
    "r2": "R²",
    "rmse": "RMSE",
    "relative_rmse": "RMSE (%)",
    "mae": "MAE",
    "bias": "Bias",
}
DIAGNOSTICS = {
    **SCORES,
    "error": "Standard error",
    "t": "t",
    "p": "p",
    "vif": "Variance inflation",
    "min": "Minimum",
    "max": "Maximum",
    "sd": "Standard deviation",
    "range_m": "Range (m)",
    "structural_ratio": "Structural ratio",
    "member": "Model",
    "share": "Weight",
    "features": "Predictors",
    "RMSE fell by %": "Fall in RMSE (%)",
    "kept in % of folds": "Folds using it (%)",
}
CAPTIONS = {
    "residuals": "The fit at the training plots. A curved orange line or a funnel of points shows "
    "that the equation misses a pattern.",
    "variograms": "How the difference between two plots grows with their distance. A larger dot "
    "stands for more pairs of plots.",
    "bandwidth": "Each bandwidth that was tried. Lower is better, and the line marks the one used.",
}
MOST_BREAKDOWNS = 6  # that are drawn


def accuracy_headline(model: Model, totals: Totals | None) -> Headline:
    on_map = scores_on_map(totals, model) if totals else None
    scores = on_map or model.validation
    share = relative_rmse(model, scores)
    parts = [] if share is None else [f"{share:.1f}% of the mean"]
    parts += [] if scores.r2 is None else [f"R² {scores.r2:.2f}"]
    plots = f"On {counted(scores.n, 'held-out plot')}{' that lie on the map' * bool(on_map)}"
    digits, details = (
        Digits.of_mean(model.unit, scores.rmse),
        filter(None, [", ".join(parts), plots]),
    )
    return Headline("Error at a plot (RMSE)", digits.number(scores.rmse), digits.unit, [*details])


def relative_rmse(model: Model, scores: Scores) -> float | None:
    """Gains and losses cancel, so a share of their mean would say nothing."""
    return None if is_change_target(model.target) else scores.relative_rmse


def on_validation(model: Model) -> str:
    scores = model.validation
    digits = Digits.of_mean(model.unit, scores.rmse)
    text = (
        f"The model was tested by {validation_text(model)}. Each held-out plot was "
        "predicted by a model that had not seen it. The root mean square error (RMSE) is "
        f"{digits.amount(scores.rmse)}. Using the plots' mean everywhere would give "
        f"{digits.amount(scores.baseline.rmse)}."
    )
    if scores.coverage is not None:
        text += f" The 90% prediction interval contained {scores.coverage:.1%} of the plots."
    return text


def scatter(pictures: Mapping[str, Figure]) -> Picture:
    caption = "Each point is a plot, predicted by a model that had not seen it."
    return Picture("observed-predicted", pictures["observed-predicted"], caption, is_tall=True)


def plots_section(model: Model, totals: Totals | None, show_plots: bool) -> Section:
    plots = int(model.plots["is_plot"].sum())
    account = {"Rows in the table": len(model.plot_ids) + sum(model.left_out.values())}
    account |= {_left_out(why): count for why, count in model.left_out.items()}
    if footprints := len(model.plot_ids) - plots:
        account["Lidar footprints, which only train the model"] = footprints
    account["Plots that train the model"] = plots
    account["Plots that were held out to score it"] = model.validation.n
    if totals:
        account["Plots on mapped pixels"] = int((totals.on_map & model.plots["is_plot"]).sum())
    if totals and totals.inference:
        left_out = dict(totals.inference.left_out)
        left_out.pop("lidar footprint", None)  # which have their row above
        account |= {f"Not in the interval: {reason}": count for reason, count in left_out.items()}
        account["Plots behind the confidence interval"] = totals.plots or 0
    frame = pd.DataFrame(account.items(), columns=["rows", "count"])
    caption = "A map usually varies less than its plots, since a model predicts the average stand."
    if totals and totals.inference and totals.inference.is_weighted:
        caption += " Each plot counts by its weight in the survey."
    return Section(
        "The plots",
        [
            Table("plot-account", frame, {"rows": "", "count": ""}, "What became of each row"),
            Picture("histograms", charts.histograms(model, totals), caption if totals else ""),
            _each_plot(model, show_plots),
        ],
    )


def _left_out(why: str) -> str:
    kind = "Footprints left out" if why.startswith(OF_FOOTPRINT) else "Left out"
    return f"{kind}: {reasons_text(why.removeprefix(OF_FOOTPRINT))}"


def accuracy_section(model: Model, picture: Picture | None, is_refitted: bool) -> Section:
    """`picture` is observed against predicted, unless it already heads the page."""
    validation = model.validation
    compared = {one.model: one.scores for one in model.comparison}
    if is_refitted:
        compared = {REFITTED: validation} | compared
    elif sum(one.chosen_share > 0 for one in model.comparison) > 1:
        compared = {"the best model of each fold": validation} | compared
    compared[charts.MEAN_ONLY] = validation.baseline
    frame = pd.DataFrame([{"model": name} | _scores(one) for name, one in compared.items()])
    blocks: list[Block | None] = [on_validation(model) if picture else None, picture]
    if len(model.comparison) > 1 and not is_refitted:
        caption = "Every model on the same folds. The dark green bar is the one that was kept."
        blocks.append(Picture("comparison", charts.comparison(model), caption))
    headings = {"model": "Model"} | {key: SCORES[key] for key in ("r2", "rmse", "mae", "bias")}
    caption = with_unit("Held-out scores", model.unit)
    words = {"model": model_label}
    blocks.append(Table("comparison", frame, headings, caption, words=words, rmse=validation.rmse))
    if is_refitted:
        blocks.append(
            f"The map was made with {family_name(REFITTED)}. The other rows of the table are for "
            "comparison, on the same folds."
        )
    return Section("Accuracy", blocks)


def _of_local_model(model: Model) -> str:
    return (
        f"These figures are from a model that was fitted outside Earth Engine "
        f"({family_name(model.family)}). It has the same plots and predictors as the map, but it "
        "did not make the map."
    )


def errors_section(model: Model, is_refitted: bool = False) -> Section:
    groups = {column: named for column, named in model.validation.by.items() if named}
    rows = [
        # R² says nothing within a narrow range of the target.
        {"by": column, "group": name}
        | _scores(one)
        | ({"r2": None} if column == model.target else {})
        for column, named in groups.items()
        for name, one in named.items()
    ]
    pictures = [
        Picture(f"errors-{at}", charts.group_errors(model, column, named))
        for at, (column, named) in enumerate(list(groups.items())[:MOST_BREAKDOWNS], 1)
    ]
    headings, caption = {"by": "By", "group": "Group"} | SCORES, "Scores of each group"
    words = {"by": partial(charts.breakdown_name, model)}
    saturation = (
        " A large negative bias at the highest plots suggests that the imagery saturates in dense "
        "forest."
    )
    if is_change_target(model.target):
        del headings["relative_rmse"]
        saturation = ""
    return Section(
        "Where the errors are",
        [
            _of_local_model(model) * is_refitted,
            "Bias is predicted minus observed, and the number of plots is in brackets. Most "
            f"models put the lowest plots too high and the highest too low.{saturation}",
            *pictures,
            Table(
                "errors", pd.DataFrame(rows), headings, with_unit(caption, model.unit), True, words
            ),
        ],
    )


def features_section(
    model: Model, pictures: Mapping[str, Figure], is_refitted: bool = False
) -> Section:
    rise = error_rises(model)
    names = sorted(
        {*rise, *model.selected}, key=lambda name: (name not in rise, -rise.get(name, 0), name)
    )
    frame = pd.DataFrame(
        {
            "feature": names,
            "error_rise": [rise.get(name) for name in names],
            "share_of_folds": [model.selected.get(name) for name in names],
        }
    )
    headings = {
        "feature": "Predictor",
        "error_rise": "Rise in squared error (%)",
        "share_of_folds": "Folds using it",
    }
    caption = (
        "A longer bar is a more important predictor. Similar predictors share their importance."
    )
    kept = f"{len(rise):,} of {counted(len(names), 'predictor')} used"
    words = {"feature": partial(feature_label, stack=model.stack)}
    caption = f"The {SHOWN_FEATURES} most important. " * (len(rise) > SHOWN_FEATURES) + caption
    is_folded = len(names) > SHOWN_FEATURES
    return Section(
        "What the model relies on",
        [
            _of_local_model(model) * is_refitted,
            Picture("importance", pictures["importance"], caption),
            Table("importance", frame, headings, kept, is_folded, words),
        ],
    )


def diagnostics_section(model: Model, pictures: Mapping[str, Figure]) -> Section | None:
    about, blocks = model.diagnostics, list[Block](_equations(model))
    weights = model.parameters.get("weights", {})
    strata = [{"stratum": one.name, "plots": one.submodel.plots} for one in model.fitted.by_stratum]
    tables = {
        "terms": (about.get("terms"), "Terms of the regression"),
        "local-coefficients": (about.get("coefficients"), "Local coefficients at the plots"),
        "variograms": (model.parameters.get("variograms"), "Variograms, with leave-one-out scores"),
        "blend": (
            [{"member": name, "share": weight} for name, weight in weights.items()],
            "Weight of each model in the blend",
        ),
        "groups": (group_rows(model), "What each group of predictors added"),
        "strata": (strata, "Strata with a model of their own"),
    }
    words: dict[str, Callable[[str], str]] = {
        "term": partial(feature_label, stack=model.stack),
        "member": model_label,
        "model": variogram_name,
        "group": capitalised,
    }
    for name, (rows, caption) in tables.items():
        if rows:
            headings = {key: DIAGNOSTICS.get(key, capitalised(key)) for key in rows[0]}
            is_mixed = "term" in headings
            frame = pd.DataFrame(rows)
            blocks.append(Table(name, frame, headings, caption, False, words, is_mixed))
    common = ("observed-predicted", "importance")
    blocks += [
        Picture(name, one, CAPTIONS[name]) for name, one in pictures.items() if name not in common
    ]
    return Section("Inside the model", blocks) if blocks else None


def _equations(model: Model) -> list[str]:
    """With all their digits, so that they can be used."""
    own = {f"For the stratum {one.name}": one.submodel for one in model.fitted.by_stratum}
    equations = []
    for label, submodel in (
        {"For all plots" if own else "Equation": model.fitted.pooled} | own
    ).items():
        if terms := submodel.diagnostics.get("terms"):
            text = f"{label}: {fitted_name(model)} = " + f"{terms[0]['estimate']:.7g}".replace(
                "-", "−"
            )
            for term in terms[1:]:
                name, slope = feature_label(term["term"], model.stack), term["estimate"]
                text += f" {'−' if slope < 0 else '+'} {abs(slope):.7g} × {name}"
            equations.append(text)
    return equations


def _each_plot(model: Model, show_plots: bool) -> Table:
    plots = model.plots
    frame = pd.DataFrame(
        {"observed": plots["y"], "held_out": plots["held_out"], "fold": plots["fold"]}
    )
    if show_plots:
        places = {"plot_id": model.plot_ids, "lon": plots["lon"], "lat": plots["lat"]}
        frame = pd.concat([pd.DataFrame(places), frame], axis=1)
    frame = frame[plots["is_plot"]]
    # In the table's own order, rows could be matched to a list of the plots' places.
    frame = frame if show_plots else frame.sort_values(["observed", "held_out"], ascending=False)
    headings = {"plot_id": "Plot", "lon": "Longitude", "lat": "Latitude", "observed": "Observed"}
    headings |= {"held_out": "Held-out prediction", "fold": "Fold"}
    caption = "Each plot" if show_plots else "Each plot, without its name or place"
    return Table("plots", frame, headings, with_unit(caption, model.unit), is_folded=True)


def _scores(scores: Scores) -> dict[str, Any]:
    return {key: getattr(scores, key) for key in Scores.model_fields}
