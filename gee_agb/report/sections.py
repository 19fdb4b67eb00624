"""The sections of a report on the map and its total, and on the plots and the model."""

from collections.abc import Mapping
from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from gee_agb.models.model import Model
from gee_agb.models.scores import Scores
from gee_agb.report import charts
from gee_agb.report.model_pictures import error_rises
from gee_agb.report.page import Block, Headline, Picture, Section, Table, ZoneLayer
from gee_agb.text import amount, counted, in_millions, number, percent, unit_text, with_unit
from gee_agb.totals import summary
from gee_agb.totals.result import Outside, Totals
from gee_agb.totals.summary import scores_on_map

SCORES = {
    "n": "Plots",
    "r2": "R²",
    "rmse": "RMSE",
    "relative_rmse": "RMSE %",
    "mae": "MAE",
    "bias": "Bias",
}
MOST_BREAKDOWNS = 6  # that are drawn


def totals_headlines(totals: Totals) -> list[Headline]:
    lines = [] if totals.total is None else [_total(totals, totals.total)]
    lines += [_mean(totals), _area(totals)]
    if totals.carbon_mg is not None and totals.co2e_mg is not None:
        (carbon, word), co2 = _in_words(totals.carbon_mg), " ".join(_in_words(totals.co2e_mg))
        lines.append(Headline("Carbon", carbon, f"{word} Mg", f"{co2} Mg CO₂e"))
    return lines


def totals_sections(totals: Totals) -> list[Section]:
    found = [Section("How the total is made", _how_the_total_is_made(totals))]
    if totals.zones:
        found.append(Section("Zones", _zones(totals)))
    if totals.outside:
        found.append(
            Section("Do the plots represent the map?", _representation(totals, totals.outside))
        )
    return found


def _total(totals: Totals, total: float) -> Headline:
    (scale, word), detail = in_millions(total), "The map's own sum, with no confidence interval"
    if totals.lower is not None and totals.upper is not None:
        lower, upper = _rounded(totals.lower / scale), _rounded(totals.upper / scale)
        detail = f"95% confidence interval {lower} to {upper} {word}"
        detail += f" (±{percent(totals.upper / total - 1)})" if total > 0 else ""
    elif totals.precision and totals.precision.standard_error is not None:
        error = number(totals.precision.standard_error / scale, 2)
        detail = f"No confidence interval. The model's precision alone is ±{error} {word} (1 SE)"
    return Headline("Total", _rounded(total / scale), f"{word} {_total_unit(totals)}", detail)


def _mean(totals: Totals) -> Headline:
    bounds = f"{number(totals.mean_lower)} to {number(totals.mean_upper)}"
    detail = f"95% confidence interval {bounds}" if totals.inference else ""
    return Headline("Mean", number(totals.mean), unit_text(totals.unit), detail)


def _area(totals: Totals) -> Headline:
    detail = "All land, forest or not"
    if totals.covers == "forest":
        detail = f"{percent(totals.area_ha / totals.ledger.region_ha)} of the region"
        detail += f", by {totals.mask}" if totals.mask else ""
    return Headline(f"{totals.covers.capitalize()} area", number(totals.area_ha), "ha", detail)


def _total_unit(totals: Totals) -> str:
    return unit_text(totals.total_unit) or "value × ha"


def _in_words(value: float) -> tuple[str, str]:
    scale, word = in_millions(value)
    return _rounded(value / scale), word


def _rounded(value: float) -> str:
    """More than four digits would claim a precision that no survey has."""
    return number(float(f"{value:.4g}"))


def _how_the_total_is_made(totals: Totals) -> list[Block | None]:
    ledger = pd.DataFrame(summary.ledger_rows(totals).items(), columns=["land", "area_ha"])
    ledger.loc[len(ledger)] = ["Region", totals.ledger.region_ha]
    ledger["share"] = ledger["area_ha"] / totals.ledger.region_ha
    parts = {
        "Pixels with a prediction": totals.mapped_total,
        "Forest with none, at their mean": totals.filled_total or None,
        "Correction from the plots": totals.correction,
        "Total": totals.total,
    }
    sums = pd.DataFrame(parts.items(), columns=["part", "amount"]).dropna()
    headings = {"submodel": "", "amount": _total_unit(totals)}
    text = f"Each pixel counts by its true area on the ground. {summary.on_carbon(totals)}"
    if totals.inference and (half_width := totals.inference.relative_half_width_90) is not None:
        text += f" The 90% confidence interval is ±{percent(half_width)}."
    return [
        text,
        Table("area-ledger", ledger, {"land": "", "area_ha": "ha", "share": "Share"}, "Area"),
        Table("total-parts", sums, headings, "Total") if len(sums) > 2 else None,
        *summary.on_other_masks(totals),
        summary.on_official(totals),
        None if totals.zones else _figures_table(totals, "All figures", is_folded=True),
    ]


def _figures_table(totals: Totals, caption: str, is_folded: bool = False) -> Table:
    headings = {
        "zone": "",
        "area_ha": f"{totals.covers.capitalize()} (ha)",
        "mean": with_unit("Mean", totals.unit),
        "total": with_unit("Total", totals.total_unit),
        "lower": "95% from",
        "upper": "to",
        "plots": "Plots",
        "carbon_mg": "Carbon (Mg)",
        "no_prediction_ha": "No prediction (ha)",
    }
    return Table("totals", totals.table, headings, caption, is_folded)


def _zones(totals: Totals) -> list[Block]:
    is_cut = len(totals.zones) > charts.MOST_BARS
    caption = f"The {charts.MOST_BARS} largest zones. " if is_cut else ""
    if any(zone.mean_lower is not None for zone in totals.zones):
        caption += "Lines are 95% confidence intervals."
    blocks: list[Block] = [
        Picture("zones", charts.zone_bars(totals), caption),
        _figures_table(totals, f"The region and its {len(totals.zones):,} zones"),
    ]
    if totals.zone_shapes is None:
        return blocks
    zones = totals.geodataframe
    captions: dict[charts.Measure, str] = {"mean": f"The mean over each zone's {totals.covers}."}
    if totals.total is not None:
        captions["total"] = "Each zone's total, which also grows with its size."
    maps = [
        Picture(f"zone-{measure}s", charts.zone_map(totals, zones, measure), text)
        for measure, text in captions.items()
    ]
    return [*maps, *blocks, ZoneLayer("zones", zones, "The zones with their figures, for a GIS")]


def _representation(totals: Totals, outside: Outside) -> list[Block]:
    frame = pd.DataFrame(totals.balance).rename(columns={"beyond_plots": "share_beyond_plots"})
    headings = {"feature": "", "plots_mean": "Plots", "region_mean": "Map", "shift": "Shift"}
    headings["share_beyond_plots"] = "Beyond plots"
    return [
        f"{summary.on_applicability(totals)} {summary.on_balance(totals)}",
        Picture(
            "balance",
            charts.balance(totals),
            f"From {outside.pixels:,} random pixels of the map. A pixel is outside the area "
            "of applicability if its dissimilarity to the nearest plot is over "
            f"{number(outside.threshold)}: the held-out plots' upper quartile plus 1.5 "
            "interquartile ranges, or their largest if that is less.",
        ),
        Table("balance", frame, headings, "Mean of each feature, the most important first"),
    ]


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
