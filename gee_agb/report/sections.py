"""The sections of a report on the plots and the model."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gee_agb.models.model import Model
from gee_agb.models.scores import Scores
from gee_agb.models.summary import group_rows
from gee_agb.report import charts
from gee_agb.report.model_pictures import error_rises
from gee_agb.report.page import Block, Headline, Picture, Section, Table
from gee_agb.text import amount, counted, number, unit_text
from gee_agb.totals.notes import scores_on_map
from gee_agb.totals.result import Totals

SCORES = {
    "n": "Plots",
    "r2": "R²",
    "rmse": "RMSE",
    "relative_rmse": "RMSE %",
    "mae": "MAE",
    "bias": "Bias",
}
MOST_BREAKDOWNS = 6  # that are drawn


def accuracy_headline(model: Model, totals: Totals | None) -> Headline:
    on_map = scores_on_map(totals, model) if totals else None
    scores = on_map or model.validation
    parts = [] if scores.relative_rmse is None else [f"{scores.relative_rmse:.0f}% of the mean"]
    parts += [] if scores.r2 is None else [f"R² {scores.r2:.2f}"]
    detail = f"{', '.join(parts)}, on {counted(scores.n, 'held-out plot')}"
    if on_map:
        detail += " that lie on the map"
    return Headline("Error at a plot (RMSE)", number(scores.rmse, 3), unit_text(model.unit), detail)


def on_validation(model: Model) -> str:
    scores = model.validation
    text = (
        f"The {model.family} model was scored by {scores.description}. Each score is of plots "
        "that took no part in choosing its features or tuning it. Using the plots' mean everywhere "
        f"would give an RMSE of {amount(scores.baseline.rmse, model.unit)}."
    )
    if scores.coverage is not None:
        text += f" The 90% prediction interval held {scores.coverage:.0%} of the held-out plots."
    return text


def scatter(pictures: Mapping[str, Figure]) -> Picture:
    caption = "Each point is a plot, predicted by a model that had not seen it."
    return Picture("observed-predicted", pictures["observed-predicted"], caption, is_tall=True)


def plots_section(model: Model, totals: Totals | None, show_plots: bool) -> Section:
    plots = int(model.plots["is_plot"].sum())
    account = {"Rows in the table": len(model.plot_ids) + sum(model.left_out.values())}
    account |= {f"Left out: {reason}": count for reason, count in model.left_out.items()}
    if footprints := len(model.plot_ids) - plots:
        account["Lidar footprints, which only train the model"] = footprints
    account["Plots that train the model"] = plots
    account["Plots that were held out to score it"] = model.validation.n
    if totals:
        account["Plots on mapped pixels"] = int((totals.on_map & model.plots["is_plot"]).sum())
    if totals and totals.inference:
        left_out = totals.inference.left_out
        account |= {f"Not in the interval: {reason}": count for reason, count in left_out.items()}
        account["Plots behind the confidence interval"] = totals.plots or 0
    frame = pd.DataFrame(account.items(), columns=["rows", "count"])
    caption = "A map is usually narrower than its plots, since a model predicts the average stand."
    return Section(
        "The plots",
        [
            Table("plot-account", frame, {"rows": "", "count": ""}, "What became of each row"),
            Picture("histograms", charts.histograms(model, totals), caption if totals else ""),
            _each_plot(model, show_plots),
        ],
    )


def accuracy_section(model: Model, picture: Picture | None, is_refitted: bool) -> Section:
    """`picture` is observed against predicted, unless it already heads the page."""
    validation = model.validation
    compared = {one.model: one.scores for one in model.comparison}
    if is_refitted:
        compared = {"Earth Engine's forest": validation} | compared
    elif sum(one.chosen_share > 0 for one in model.comparison) > 1:
        compared = {"whichever each fold chose": validation} | compared
    compared["the plots' mean"] = validation.baseline
    frame = pd.DataFrame([{"model": name} | _scores(one) for name, one in compared.items()])
    blocks: list[Block | None] = [on_validation(model) if picture else None, picture]
    if len(model.comparison) > 1:
        caption = "Every model on the same folds. The dark bar is the one that was kept."
        blocks.append(Picture("comparison", charts.comparison(model), caption))
    headings = {"model": "Model"} | {key: SCORES[key] for key in ("r2", "rmse", "mae", "bias")}
    blocks.append(Table("comparison", frame, headings, "Held-out scores"))
    if is_refitted:
        blocks.append(
            "The map comes from a forest that Earth Engine fitted itself, and the scores above "
            "are its own. The errors by group and the importances below are the local model's."
        )
    return Section("Accuracy", blocks)


def errors_section(model: Model) -> Section:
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
    headings = {"by": "By", "group": "Group"} | SCORES
    return Section(
        "Where the errors are",
        [
            "Bias is predicted less observed, and the number of plots is in brackets. Any model "
            "puts the poorest plots too high and the richest too low; a large shortfall at the "
            "top suggests that the imagery saturates.",
            *pictures,
            Table("errors", pd.DataFrame(rows), headings, "Scores of each group", is_folded=True),
        ],
    )


def features_section(model: Model, pictures: Mapping[str, Figure]) -> Section:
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
        "feature": "",
        "error_rise": "Rise in error (%)",
        "share_of_folds": "Folds using it",
    }
    caption = "Features that resemble each other share their importance."
    return Section(
        "What the model relies on",
        [
            Picture("importance", pictures["importance"], caption),
            Table("importance", frame, headings, f"{len(rise):,} of {len(names):,} features kept"),
        ],
    )


def diagnostics_section(model: Model, pictures: Mapping[str, Figure]) -> Section | None:
    about, blocks = model.diagnostics, list[Block](model.equations)
    tables = {
        "terms": (about.get("terms"), "Terms"),
        "local-coefficients": (about.get("coefficients"), "Local coefficients at the plots"),
        "variograms": (model.parameters.get("variograms"), "Variograms that were tried"),
    }
    if weights := model.parameters.get("weights"):
        members = [{"member": name, "share": weight} for name, weight in weights.items()]
        tables["blend"] = (members, "Weight of each member")
        tables["groups"] = (group_rows(model), "What each group of features gained")
    if own := model.fitted.by_stratum:
        strata = [{"stratum": one.name, "plots": one.submodel.plots} for one in own]
        tables["strata"] = (strata, "Strata with a model of their own")
    for name, (rows, caption) in tables.items():
        if rows:
            headings = {key: key.replace("_", " ") for key in rows[0]}
            blocks.append(Table(name, pd.DataFrame(rows), headings, caption))
    common = ("observed-predicted", "importance")
    blocks += [Picture(name, one) for name, one in pictures.items() if name not in common]
    return Section(f"Inside the {model.family} model", blocks) if blocks else None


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
    return Table("plots", frame, headings, caption, is_folded=True)


def _scores(scores: Scores) -> dict[str, Any]:
    return {key: getattr(scores, key) for key in Scores.model_fields}
