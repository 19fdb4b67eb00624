"""Measure on real tables what docs/evidence.md claims.

GEE_AGB_DATA=FOLDER python scripts/accuracy.py [PART ...] [--seeds N]

The parts are default, groups, width, transforms, intervals and noise. The first three run on the
seeds from 0. Try changes to the model on others, with --first-seed 100, to keep those unseen.
"""

import argparse
import inspect
import os
import re
import string
from collections import Counter
from functools import partial
from pathlib import Path
from typing import get_args

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestRegressor
from sklearn.model_selection import KFold, PredefinedSplit, cross_val_predict
from threadpoolctl import threadpool_limits

from gee_agb.models.feature_groups import OPTICAL, feature_groups
from gee_agb.models.fitted import Fitted
from gee_agb.models.model import Model
from gee_agb.models.prepare import candidates, prepare
from gee_agb.models.procedure import run
from gee_agb.models.settings import BlendSettings, Method, TrainSettings
from gee_agb.plots.settings import PlotSettings
from gee_agb.sampling.table import open_plots
from gee_agb.steps.models import predict, train

MOST_ROWS = 1000  # of a table of GEDI cells, which is more than most surveys have
USELESS = 64


def read(name: str, file: str = "plots.csv") -> pd.DataFrame:
    return pd.read_csv(Path(os.environ["GEE_AGB_DATA"]) / name / file)


def tables() -> dict[str, pd.DataFrame]:
    """Each has its features, then `target`, and `site` if its plots come in clusters."""
    orivesi = read("orivesi", "Orivesi_field+RS_data.csv")
    tally, moscow, bartlett = read("tallylake"), read("moscow_mt"), read("bartlett")
    oregon, oaxaca = read("oregon_fia"), read("oaxaca")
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


def grouped_tables() -> dict[str, tuple[pd.DataFrame, list[str]]]:
    """Tables with several groups of features, less any airborne lidar, and their optical columns.

    Columns whose names tell nothing, such as `tmb1m`, are RENAMED here as `sample` would name them.
    `site` is a cluster, a county or a square block; Orivesi has no locations.
    """
    plain = tables()
    tally, moscow, bartlett = read("tallylake"), read("moscow_mt"), read("bartlett")
    oregon, oaxaca = read("oregon_fia"), read("oaxaca")
    hainich, pokhara = read("hainich_forest", "cells.csv"), read("pokhara_gedi", "footprints.csv")

    def blocks(x: pd.Series, y: pd.Series, metres: float) -> pd.Series:
        return (x // metres).astype(str) + "/" + (y // metres).astype(str)

    def renamed(table: pd.DataFrame, names: dict[str, str]) -> pd.DataFrame:
        for old, new in names.items():
            table = table.rename(columns=partial(re.sub, f"^{old}$", new))
        return table

    def facing(table: pd.DataFrame, degrees: pd.Series) -> pd.DataFrame:
        angle = np.radians(degrees)
        return table.assign(northness=np.cos(angle), eastness=np.sin(angle))

    found = {
        "orivesi": renamed(plain["orivesi"], {r"re(\d)": r"rededge\1", "nirnarrow": "nir_narrow"}),
        "tallylake": renamed(
            plain["tallylake"].filter(regex="^(tmb|msavi|ndvi|elevm|slopem|slp|target)"),
            {r"tm(b\d)m": r"\1", "(msavi|ndvi|elev|slope)m": r"\1"}
            | {"slpcosaspm": "northness", "slpsinaspm": "eastness"},
        ).assign(site=blocks(tally["utmx"], tally["utmy"], 2000)),
        "moscow_mt": renamed(
            plain["moscow_mt"].filter(regex=r"^(B\d|ELEV|SLP|ASP)MEAN|target"),
            {r"(B\d|ELEV)MEAN": r"\1", "SLPMEAN": "slope", "ASPMEAN": "aspect"},
        ).assign(site=blocks(moscow["EASTING"], moscow["NORTHING"], 3000)),
        "bartlett": renamed(
            plain["bartlett"],
            {"SUM_02_(.*)": r"\1", "SPR_02_(.*)": r"spring_\1", "FALL_02_(.*)": r"autumn_\1"}
            | {"(.*)TC1": r"\1tcb", "(.*)TC2": r"\1tcg", "(.*)TC3": r"\1tcw"},
        ).assign(site=blocks(bartlett["XUTM"], bartlett["YUTM"], 500)),
        # Its only optical columns are canopy cover and a tree class, both made from Landsat.
        "oregon_fia": renamed(
            plain["oregon_fia"], {"tcc16": "band_1", "tnt": "band_2", "def": "precip_deficit"}
        ).assign(site=oregon["COUNTYFIPS"]),
        "oaxaca": renamed(
            oaxaca.filter(regex="_(median|sd|max|min)_dc$|_ts$|_annual_|^(altitude|aspect|slope)$"),
            {"(.*)_median_dc": r"\1", "(.*)_(mean|median)_ts": r"\1_\2_p50"},
        ).join(plain["oaxaca"][["precip", "temp", "target", "site"]]),
        "hainich": renamed(
            hainich.loc[:, "B2":], {r"(B\d+)m(\d)": r"\1_mean_\2", r"(B\d+)s": r"\1_window_sd"}
        ).assign(
            target=hainich["agbd"],
            site=blocks(hainich["lon"] * 70_000, hainich["lat"] * 111_000, 1500),
        ),
        "pokhara": facing(pokhara.loc[:, "NDVI":"Slope"], pokhara["Aspect"]).assign(
            target=pokhara["rh98"], site=blocks(pokhara["x"], pokhara["y"], 2000)
        ),
    }
    return {name: (table.dropna(), optical_columns(table)) for name, table in found.items()}


def optical_columns(table: pd.DataFrame) -> list[str]:
    return [name for name, group in feature_groups(table).items() if group == OPTICAL]


def fit(table: pd.DataFrame, **settings) -> Model:
    group = "site" if "site" in table else None
    return train(table, target="target", features="*", group=group, threads=1, **settings)


def forest_rmse(table: pd.DataFrame, columns: list[str], model: Model, seed: int) -> float:
    """Of the studies' forest, on the folds that scored the model."""
    forest = RandomForestRegressor(300, max_features=1 / 3, min_samples_leaf=5, random_state=seed)
    folds = PredefinedSplit(model.training["fold"])
    return rmse(cross_val_predict(forest, table[columns], table["target"], cv=folds), table)


def rmse(predicted: np.ndarray, table: pd.DataFrame) -> float:
    return float(np.sqrt(np.mean((predicted - table["target"]) ** 2)))


def features_of(table: pd.DataFrame) -> list[str]:
    return [name for name in table if name not in ("target", "site")]


def print_ratios(name: str, found: list[list[float]]) -> np.ndarray:
    """Each row is a seed's: the forest's RMSE, then ours. Gives the mean ratios."""
    reference, ours = np.hsplit(np.array(found), [1])
    by_seed = ours / reference
    mean, worst = by_seed.mean(axis=0).round(3), by_seed.max(axis=0).round(3)
    print(f"  {name}: forest {reference.mean():.1f}; ratios {mean}; worst seed {worst}", flush=True)
    return by_seed.mean(axis=0)


def geometric_mean(ratios: list) -> np.ndarray:
    return np.exp(np.log(ratios).mean(axis=0)).round(4)


def default(seeds: range) -> None:
    """RMSE over that of the studies' forest on the same columns: the default, then --server."""
    ratios = []
    for name, table in tables().items():
        found = []
        for seed in seeds:
            model = fit(table, seed=seed, server=True)  # which scores the whole blend too
            ours = {one.model: one.scores.rmse for one in model.comparison}
            reference = forest_rmse(table, features_of(table), model, seed)
            found.append([reference, ours["blend --no-server"], ours["blend"]])
        ratios.append(print_ratios(name, found))
    print("  geometric mean", geometric_mean(ratios))


def groups(seeds: range) -> None:
    """The default's RMSE on all groups, over that of the studies' forest on the optical columns.

    This part renames columns whose names tell nothing, as `grouped_tables` shows.
    """
    ratios = []
    for name, (whole, optical) in grouped_tables().items():
        found, kept = [], Counter()
        for seed in seeds:
            is_large = len(whole) > 2 * MOST_ROWS
            table = whole.sample(MOST_ROWS, random_state=seed) if is_large else whole
            model = fit(table, seed=seed)
            found.append([forest_rmse(table, optical, model, seed), model.validation.rmse])
            kept.update({one["group"]: int(one["kept"]) for one in model.diagnostics["groups"]})
        ratios.append(print_ratios(name, found))
        print("    seeds that kept each group:", dict(kept))
    print("  geometric mean", geometric_mean(ratios))


def width(seeds: range) -> None:
    """RMSE with 64 simulated useless columns over RMSE without, on the plots not trained on.

    The columns are named as a series; then the same with blend.groups=false; then each with a name
    of its own. A small table trains on three quarters of its plots at most.
    """
    for count in (40, 100, 300):
        ratios = []
        for name, table in tables().items():
            found = [with_useless_columns(table, count, seed) for seed in seeds]
            ratios.append(np.mean(found, axis=0))
            print(f"  {name}, {count} plots:", ratios[-1].round(3), flush=True)
        print(f"  mean at {count} plots:", np.mean(ratios, axis=0).round(4))


def with_useless_columns(table: pd.DataFrame, count: int, seed: int) -> list[float]:
    random = np.random.default_rng([seed, count])
    site = pd.factorize(table["site"])[0] if "site" in table else np.arange(len(table))
    order = np.argsort(random.permutation(site.max() + 1)[site], kind="stable")
    known = order[: min(count, 3 * len(table) // 4)]
    unknown = np.flatnonzero(~np.isin(site, site[known]))
    useless = random.normal(size=(len(table), USELESS))
    series = [f"extra_{number}" for number in range(USELESS)]
    unrelated = ["".join(random.choice(list(string.ascii_lowercase), 8)) for _ in series]

    def error(names: list[str], by_groups: bool = True) -> float:
        wide = table.join(pd.DataFrame(useless[:, : len(names)], table.index, names))
        fitted = final_fit(wide.iloc[known], seed=seed, blend=BlendSettings(groups=by_groups))
        rest = wide.iloc[unknown]
        values = {name: rest[name].to_numpy(np.float32) for name in fitted.features}
        return rmse(fitted.predict(values, np.empty((len(rest), 0))), rest)

    plain = error([])
    return [error(series) / plain, error(series, False) / plain, error(unrelated) / plain]


def final_fit(table: pd.DataFrame, **settings) -> Fitted:
    """The model that `train` would keep, without the time that it takes to score it."""
    plots, _ = open_plots(table, PlotSettings(target="target"))
    asked = TrainSettings(features=("*",), group="site" if "site" in table else None, **settings)
    prepared = prepare(plots, None, asked)
    offered = candidates(prepared.settings, None)
    with threadpool_limits(1):
        return run(prepared.data, offered, prepared.settings, [], final=True).fits["blend"]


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
    seeded = {part.__name__: part for part in (default, groups, width)}
    parts = seeded | {part.__name__: part for part in (transforms, intervals, noise)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--seeds", type=int, default=10, metavar="N")
    parser.add_argument("--first-seed", type=int, default=0, metavar="N")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    for asked in given.parts or parts:
        print(inspect.getdoc(parts[asked]))
        parts[asked](seeds) if asked in seeded else parts[asked]()
