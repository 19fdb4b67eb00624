"""The picture of `compare`: each source's error with each family, overall and in each stratum."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gee_agb.models.comparison import EVERY, MEAN_ONLY
from gee_agb.report.style import new_figure, styled

MOST_PANELS = 9
MOST_INCHES = 15  # of panels side by side


def comparison_picture(scores: pd.DataFrame, strata: str | None, unit: str) -> Figure:
    """Each panel has colours of its own, since strata differ more than scenarios do."""
    is_shown = scores["by"].str.casefold().isin([EVERY, (strata or EVERY).casefold()])
    shown = _labelled(scores[is_shown & (scores["model"] != MEAN_ONLY.model)])
    panels = list(shown.groupby(["by", "group"], sort=False))[:MOST_PANELS]
    height, width = shown["row"].nunique(), shown["column"].nunique()
    inches = max(2.6, 0.4 + 0.85 * width)
    across = min(2 if len(panels) == 4 else 3, len(panels), int(MOST_INCHES // inches) or 1)
    down = -(-len(panels) // across)
    size = (max(5.5, 1.6 + across * inches), 0.5 + down * (1.1 + 0.3 * height))
    with styled():
        figure, axes = new_figure(down, across, size=size, squeeze=False, sharey=True)
        for one, ((by, group), rows) in zip(axes.flat, panels, strict=False):
            grid = rows.pivot(index="row", columns="column", values=["rmse", "p_best"])
            errors, p_best = grid["rmse"], grid["p_best"].to_numpy()
            one.imshow(errors, cmap="Greens_r", alpha=0.55, aspect="auto")
            for (row, col), error in np.ma.ndenumerate(np.ma.masked_invalid(errors.to_numpy())):
                weight = "normal" if p_best[row, col] < 0.05 else "bold"
                one.text(col, row, f"{error:,.4g}", ha="center", va="center", weight=weight)
            name = "All plots" if by == EVERY else f"{by} {group}"
            one.set_title(f"{name} (n = {rows['n'].iloc[0]:,})")
            one.set_xticks(range(width), errors.columns, fontsize=8)
            one.set_yticks(range(height), errors.index)
            one.tick_params(length=0)
            one.spines[:].set_visible(False)
        for unused in axes.flat[len(panels) :]:
            unused.set_axis_off()
        figure.suptitle(
            f"Held-out RMSE{f' ({unit})' if unit else ''}; bold if no other is clearly better"
        )
    return figure


def _labelled(scores: pd.DataFrame) -> pd.DataFrame:
    row = scores["source"] + scores["stratified"].map({True: ", stratified", False: ""})
    methods = scores["selection"].replace("none", "all features").str.replace(",", ",\n")
    is_plain = (scores["selection"] == "none").all()
    return scores.assign(row=row, column=scores["model"] + ("" if is_plain else "\n" + methods))
