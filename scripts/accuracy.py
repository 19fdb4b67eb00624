"""Measure on real tables what docs/models.md and docs/validation.md claim.

GEE_AGB_DATA=FOLDER python scripts/accuracy.py [default] [transforms] [intervals] [noise]
"""

import os
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold, PredefinedSplit, cross_val_predict

from gee_agb.models.settings import Method
from gee_agb.steps.models import predict, train

SEEDS = range(10)


def tables() -> dict[str, pd.DataFrame]:
    """Each has its features, then `target`, and `site` if its plots come in clusters."""
    folder = Path(os.environ["GEE_AGB_DATA"])

    def plots(name: str) -> pd.DataFrame:
        return pd.read_csv(folder / name / "plots.csv")

    orivesi = pd.read_csv(folder / "orivesi" / "Orivesi_field+RS_data.csv")
    tally, moscow, bartlett = plots("tallylake"), plots("moscow_mt"), plots("bartlett")
    oregon, oaxaca = plots("oregon_fia"), plots("oaxaca")
    logs = tally.filter(like="LnVol")
    cubic_feet_an_acre = np.exp(logs).where(logs != 0, 0).sum(axis=1)
    found = {
        "orivesi": orivesi.loc[:, "blue":"hv"].assign(target=orivesi["volume"]),
        "tallylake": tally.loc[:, "ctim":"tancrvsd"]
        .drop(columns=["utmx", "utmy"])
        .assign(target=cubic_feet_an_acre * 0.069972),
        "moscow_mt": moscow.loc[:, "ELEVMEAN":"CCMAX"].assign(target=moscow["Total_BA"]),
        "bartlett": bartlett.filter(regex="^(ELEV|SLOPE)$|_02_TC").assign(
            target=bartlett["ALLBIO02_KGH"] / 1000
        ),
        "oregon_fia": oregon.loc[:, "tcc16":"tnt"].assign(target=oregon["DRYBIO_AG_TPA_live_ADJ"]),
        "oaxaca": oaxaca.filter(regex="_ts$|_annual_|^(altitude|slope|precip|temp)$").assign(
            target=oaxaca["agb_plot_ha"], site=oaxaca["site"]
        ),
    }
    return {name: table.dropna() for name, table in found.items()}


def fit(table: pd.DataFrame, **settings):
    group = "site" if "site" in table else None
    return train(table, target="target", features="*", group=group, **settings)


def default() -> None:
    """The default's RMSE over that of the papers' forest, on the same folds."""
    ratios = {}
    for name, table in tables().items():
        found = []
        for seed in SEEDS:
            model = fit(table, seed=seed, server=True)  # which scores the whole blend too
            rmse = {one.model: one.scores.rmse for one in model.comparison}
            forest = RandomForestRegressor(
                300, max_features=1 / 3, min_samples_leaf=5, random_state=seed
            )
            x = table.drop(columns=["target", "site"], errors="ignore")
            folds = PredefinedSplit(model.training["fold"])
            errors = cross_val_predict(forest, x, table["target"], cv=folds) - table["target"]
            reference = np.sqrt(np.mean(errors**2))
            found.append([reference, rmse["blend --no-server"], rmse["blend"]])
        forest_rmse, ours = np.hsplit(np.array(found), [1])
        by_seed = ours / forest_rmse
        ratios[name] = by_seed.mean(axis=0)
        print(f"{name}: forest {forest_rmse.mean():.1f}; default, --server", ratios[name].round(3))
        print("  worst seed", by_seed.max(axis=0).round(3), flush=True)
    print("geometric mean", np.exp(np.log(list(ratios.values())).mean(axis=0)).round(3))


def transforms() -> None:
    """The bias of the held-out mean after a back-transform."""
    for name in ("orivesi", "tallylake"):
        table = tables()[name]
        for family in ("linear", "rf", "svr"):
            for transform, smearing in (("boxcox", True), ("log", True), ("boxcox", False)):
                scores = fit(table, model=family, transform=transform, smearing=smearing).validation
                bias = scores.bias / table["target"].mean()
                print(f"{name} {family} {transform} {smearing=}: {bias:+.2%}", flush=True)


def intervals() -> None:
    """The coverage of `lower` to `upper` on plots that `train` never saw, by third."""
    for name in ("orivesi", "tallylake"):
        table = tables()[name]
        for family in ("rf", "blend"):
            rows = pd.concat(
                predict(fit(table.iloc[known], model=family), table.iloc[unknown])
                for known, unknown in KFold(5, shuffle=True, random_state=0).split(table)
            )
            inside = rows["target"].between(rows["lower"], rows["upper"])
            thirds = inside.groupby(pd.qcut(rows["prediction"], 3)).mean().round(3).tolist()
            print(f"{name} {family}: {inside.mean():.3f}, by third {thirds}", flush=True)


def noise() -> None:
    """R² on 353 simulated columns that say nothing of 208 plots."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(208, 353))).add_prefix("noise_")
    table["target"] = random.gamma(4, 25, 208)
    for method in [*get_args(Method)[1:], "stepwise,svm-rfe"]:
        scores = fit(table, model="linear,rf", select=method).comparison
        print(method, {one.model: round(one.scores.r2, 3) for one in scores}, flush=True)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (default, transforms, intervals, noise)}
    for asked in sys.argv[1:] or parts:
        parts[asked]()
