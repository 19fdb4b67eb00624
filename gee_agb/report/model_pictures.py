"""Pictures of a model's accuracy and diagnostics, and of the scores from `compare`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.special import ndtri

from gee_agb.files import PathLike
from gee_agb.models import variograms
from gee_agb.models.comparison import EVERY, MEAN_ONLY
from gee_agb.models.model import Model
from gee_agb.report.digits import decimals_for, fixed
from gee_agb.report.style import (
    GREEN,
    GREY,
    ORANGE,
    bar_figure,
    new_figure,
    save_figure,
    styled,
    wrapped,
)
from gee_agb.report.words import (
    SELECTION_NAMES,
    feature_label,
    is_change_target,
    model_label,
    variogram_name,
    with_unit,
)
from gee_agb.text import TARGET_NAMES

SHOWN_FEATURES = 20

MOST_PANELS = 9
MOST_INCHES = 15  # of panels side by side


def model_pictures(model: Model) -> dict[str, Figure]:
    """Every picture that suits the model, by name."""
    with styled():
        pictures = {"observed-predicted": observed_against_predicted(model)}
        pictures["importance"] = importance(model)
        if "residuals" in model.diagnostics:
            pictures["residuals"] = residual_plots(model)
        if "lags" in model.diagnostics:
            pictures["variograms"] = variogram_plots(model)
        if model.family == "gwr" and "search" in model.parameters:
            pictures["bandwidth"] = bandwidth_search(model)
    return pictures


def save_model_pictures(model: Model, folder: PathLike) -> list[Path]:
    paths = {Path(folder, f"{name}.png"): one for name, one in model_pictures(model).items()}
    for path, figure in paths.items():
        save_figure(figure, path)
    return list(paths)


def observed_against_predicted(model: Model, family: str | None = None) -> Figure:
    """Predictions run along the bottom, since only so do unbiased ones lie about the 1:1 line.

    `family` made the predictions, if the model's own did not.
    """
    predicted, observed = model.plots["held_out"], model.plots["y"]
    scores = model.validation
    measure = TARGET_NAMES.get(model.target, model.target)
    figure, axes = new_figure(size=(5, 5))
    steps = np.linspace(np.nanmin(predicted), np.nanmax(predicted), 200)
    axes.fill_between(
        steps, *model.bounds(steps), color=GREY, alpha=0.2, linewidth=0, label="90% interval"
    )
    _dots(axes, predicted, observed, label="Held-out plots")
    low, high = 1.03 * min(0, steps[0], observed.min()), 1.03 * max(steps[-1], observed.max())
    axes.plot([low, high], [low, high], color="black", linewidth=0.8, label="1:1")
    decimals = decimals_for(scores.rmse)
    rmse, bias = fixed(scores.rmse, decimals), fixed(scores.bias, decimals, is_signed=True)
    r2 = "" if scores.r2 is None else f"R² {scores.r2:.2f}, "
    axes.set(
        title=f"{model_label(family or model.family)}\n{r2}RMSE {rmse}, bias {bias}",
        xlabel=wrapped(with_unit(f"Predicted {measure}", model.unit), 60),
        ylabel=wrapped(with_unit(f"Observed {measure}", model.unit), 60),
        xlim=(low, high),
        ylim=(low, high),
        aspect="equal",
    )
    # A clearing that the model missed lies at the lower right.
    axes.legend(loc="upper left" if is_change_target(model.target) else "lower right")
    return figure


def error_rises(model: Model) -> dict[str, float]:
    """Each feature's importance, as a percentage of the held-out squared error."""
    error = model.validation.rmse**2 or 1.0
    return {name: 100 * rise / error for name, rise in model.importance.items()}


def importance(model: Model) -> Figure:
    rises = error_rises(model)
    names = sorted(rises, key=rises.__getitem__, reverse=True)[:SHOWN_FEATURES]
    figure, axes = bar_figure([feature_label(name, model.stack) for name in names])
    axes.barh(range(len(names)), [rises[name] for name in names], color=GREEN)
    axes.set_xlabel("Rise in squared error\nwhen shuffled (%)")
    return figure


def residual_plots(model: Model) -> Figure:
    """The four plots that R draws for a linear model."""
    points = {key: np.array(one, float) for key, one in model.diagnostics["residuals"].items()}
    fitted, standardised, leverage = points["fitted"], points["standardised"], points["leverage"]
    figure, ((trend, normal), (spread, influence)) = new_figure(2, 2, size=(5, 5.6))

    _dots(trend, fitted, points["residual"])
    _running_mean(trend, fitted, points["residual"])
    trend.axhline(0, color=GREY, linewidth=0.8)
    trend.set(title="Residuals against fitted", xlabel="Fitted", ylabel="Residual")

    expected = ndtri((np.arange(len(fitted)) + 0.5) / len(fitted))
    _dots(normal, expected, np.sort(standardised))
    normal.axline((0, 0), slope=1, color=GREY, linewidth=0.8)
    normal.set(title="Normal Q-Q", xlabel="Normal quantile", ylabel="Standardised residual")

    _dots(spread, fitted, np.abs(standardised) ** 0.5)
    _running_mean(spread, fitted, np.abs(standardised) ** 0.5)
    spread.set(title="Scale-location", xlabel="Fitted", ylabel="√|standardised residual|")

    _dots(influence, leverage, standardised)
    influence.set(xlim=(0, influence.get_xlim()[1]), ylim=influence.get_ylim())
    steps = np.linspace(1e-3, min(influence.get_xlim()[1], 1), 200)
    limit = np.sqrt(0.5 * len(model.diagnostics["terms"]) * (1 - steps) / steps)
    influence.plot(steps, limit, "--", steps, -limit, "--", color=ORANGE, linewidth=1)
    influence.axhline(0, color=GREY, linewidth=0.8)
    influence.locator_params("x", nbins=5)
    figure.legend(influence.lines[:1], ["Cook's distance 0.5"], loc="outside lower right")
    influence.set(
        title="Influence",
        xlabel="Leverage",
        ylabel="Standardised residual",
    )
    return figure


def fitted_name(model: Model) -> str:
    """The target on the scale that was fitted, as it is written within a sentence."""
    name = TARGET_NAMES.get(model.target, model.target)
    if not (transform := model.fitted.pooled.transform):
        return name
    name += f" + {transform.shift:.7g}" * bool(transform.shift)
    power = f"{transform.power:g}"
    return f"(({name})^{power} − 1) / {power}" if transform.power else f"ln({name})"


def variogram_plots(model: Model) -> Figure:
    """Each model that was tried, over the target's empirical variogram."""
    lags, tried = model.diagnostics["lags"], model.parameters["variograms"]
    distance, pairs = np.array(lags["distance_m"]), np.array(lags["pairs"])
    steps = np.linspace(0, distance.max(), 300)
    figure, axes = new_figure(size=(5, 4.6))
    for curve in tried:
        fall = variograms.correlation(curve["model"], steps / curve["range_m"])
        is_kept = curve["model"] == model.parameters["variogram"]
        axes.plot(
            steps / 1000,
            curve["sill"] - (curve["sill"] - curve["nugget"]) * fall,
            linewidth=2.5 if is_kept else 0.9,
            label=variogram_name(curve["model"]) + " (used)" * is_kept,
        )
    sizes = 8 + 50 * pairs / pairs.max()
    axes.scatter(distance / 1000, lags["semivariance"], sizes, "black", zorder=3, label="Plots")
    axes.set(
        title=wrapped(f"Variogram of {fitted_name(model)}", 50),
        xlabel="Distance (km)",
        ylabel="Semivariance",
    )
    axes.set(xlim=(0, None), ylim=(0, None))
    figure.legend(loc="outside lower center", ncols=2)
    return figure


def bandwidth_search(model: Model) -> Figure:
    tuned = model.parameters
    bandwidths, values = np.reshape(tuned["search"], (-1, 2)).T
    figure, axes = new_figure()
    axes.plot(bandwidths, values, "o-", color=GREEN, markersize=3)
    axes.axvline(tuned["bandwidth"], color=ORANGE, linewidth=1)
    axes.set(
        title=f"Bandwidth of the {tuned['kernel']} kernel: {tuned['bandwidth']:,.0f}",
        xlabel="Neighbours" if tuned["adaptive"] else "Metres",
        ylabel=tuned["criterion"].upper().replace("AICC", "AICc"),
    )
    return figure


def _dots(axes: Any, x: np.ndarray, y: np.ndarray, **style: Any) -> None:
    opacity = float(np.clip(12 / np.sqrt(len(x)), 0.08, 0.7))
    axes.scatter(x, y, 12, GREEN, alpha=opacity, linewidths=0, rasterized=True, **style)


def _running_mean(axes: Any, x: np.ndarray, y: np.ndarray) -> None:
    groups = np.array_split(np.argsort(x), int(np.clip(len(x) // 30, 2, 10)))
    axes.plot([x[one].mean() for one in groups], [y[one].mean() for one in groups], color=ORANGE)


def comparison_picture(scores: pd.DataFrame, strata: str | None, unit: str) -> Figure:
    """Each source's error with each family, overall and in each stratum.

    Each panel has its own colour scale, since strata differ more than scenarios do.
    """
    is_shown = scores["by"].str.casefold().isin([EVERY, (strata or EVERY).casefold()])
    shown = _labelled(scores[is_shown & (scores["model"] != MEAN_ONLY.model)])
    panels = list(shown.groupby(["by", "group"], sort=False))[:MOST_PANELS]
    height, width = shown["row"].nunique(), shown["column"].nunique()
    inches = max(2.6, 0.4 + 1.0 * width)
    across = min(2 if len(panels) == 4 else 3, len(panels), int(MOST_INCHES // inches) or 1)
    down = -(-len(panels) // across)
    lines = shown["column"].str.count("\n").max()
    size = (max(5.5, 1.6 + across * inches), 0.5 + down * (0.9 + 0.13 * lines + 0.3 * height))
    decimals = decimals_for(shown["rmse"].min())
    with styled():
        figure, axes = new_figure(down, across, size=size, squeeze=False, sharey=True)
        for one, ((by, group), rows) in zip(axes.flat, panels, strict=False):
            grid = rows.pivot(index="row", columns="column", values=["rmse", "p_best"])
            errors, p_best = grid["rmse"], grid["p_best"].to_numpy()
            one.imshow(errors, cmap="Greens_r", alpha=0.55, aspect="auto")
            for (row, col), error in np.ma.ndenumerate(np.ma.masked_invalid(errors.to_numpy())):
                weight = "normal" if p_best[row, col] < 0.05 else "bold"
                one.text(col, row, fixed(error, decimals), ha="center", va="center", weight=weight)
            name = "All plots" if by == EVERY else f"{feature_label(str(by))} {group}"
            one.set_title(f"{name} (n = {rows['n'].iloc[0]:,})")
            one.set_xticks(range(width), errors.columns, fontsize=8)
            one.set_yticks(range(height), errors.index)
            one.tick_params(length=0)
            one.spines[:].set_visible(False)
        for unused in axes.flat[len(panels) :]:
            unused.set_axis_off()
        figure.suptitle(f"{with_unit('Held-out RMSE', unit)}; bold if no other is clearly better")
    return figure


def _labelled(scores: pd.DataFrame) -> pd.DataFrame:
    row = scores["source"] + scores["stratified"].map({True: ", stratified", False: ""})
    column = scores["model"].map(model_label)
    if (scores["selection"] != "none").any():
        column += ", " + scores["selection"].map(_selection_words)
    return scores.assign(row=row, column=column.map(lambda text: wrapped(text, 15)))


def _selection_words(methods: str) -> str:
    if methods == "none":
        return "all predictors"
    return "by " + ", then ".join(SELECTION_NAMES.get(one, one) for one in methods.split(","))
