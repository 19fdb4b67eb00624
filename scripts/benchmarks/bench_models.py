"""Prediction by SVR against scikit-learn, and training against a plain scikit-learn script."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from harness import Row, agree, simulated_fields, timed
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR
from sklearn.tree import DecisionTreeRegressor

from gee_agb.models.data import standard
from gee_agb.models.regression import least_squares
from gee_agb.steps.models import train


def run() -> Iterator[Row]:
    yield svr_prediction()
    yield hunan_comparison()


def simulated_plots(count: int, width: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Bands that share five hidden causes, and a skewed volume of which about 55% is explained."""
    random = np.random.default_rng(0)
    causes = random.normal(size=(count, 5))
    bands = causes @ random.normal(size=(5, width)) + 0.4 * random.normal(size=(count, width))
    level = 4 - 0.7 * causes[:, 0] + 0.5 * np.tanh(causes[:, 1]) + random.normal(0, 0.6, count)
    table = pd.DataFrame(bands.astype(np.float32), dtype=float).add_prefix("band_")
    return table, level.clip(0.5) ** 3.3


def svr_prediction() -> Row:
    x, y = simulated_plots(321, 8)
    fixed = {"cost": 8, "gamma": 0.125, "epsilon": 0.05}
    model = train(x.assign(y=y), target="y", features="*", model="svr", svr=fixed)
    centre, scale = standard(x.to_numpy())
    peer = SVR(C=8, gamma=0.125, epsilon=0.05)
    peer.fit((x.to_numpy() - centre) * scale, (y - y.mean()) / y.std())
    pixels = 2 * simulated_fields(8, 512, 512).reshape(8, -1)

    def theirs() -> np.ndarray:
        return (y.mean() + y.std() * peer.predict((pixels.T - centre) * scale)).clip(0)

    peer_seconds, expected = timed(theirs, 2)
    our_seconds, ours = timed(lambda: model.predict_pixels(pixels))
    work = f"SVR, {len(peer.support_)} vectors x 8 features, 262k pixels"
    return Row(work, "scikit-learn", peer_seconds, our_seconds, 10, agree(ours, expected, 1e-6))


def hunan_comparison() -> Row:
    x, y = simulated_plots(459, 24)

    def ours() -> dict[str, float]:
        settings = {"model": "rf,svr,linear", "select": "vsurf", "linear": {"select": "redundancy"}}
        table = x.assign(y=y)
        model = train(table, target="y", features="*", transform="boxcox", threads=1, **settings)
        return {one.model: one.scores.r2 for one in model.comparison}

    train(x[:99].assign(y=y[:99]), target="y", features="*", model="rf,svr")  # compiles
    our_seconds, our_r2 = timed(ours, 1)
    peer_seconds, peer_r2 = timed(lambda: the_papers_steps(x.to_numpy(np.float32), y), 1)
    scores = f"best R² {max(our_r2.values()):.2f}, the script's {peer_r2:.2f} on its own split"
    work = "Hunan comparison, 459 plots x 24: ours nested in 5 folds, theirs once"
    return Row(work, "scikit-learn script", peer_seconds, our_seconds, 1, scores)


def the_papers_steps(x: np.ndarray, y: np.ndarray) -> float:
    """VSURF, a forest tuned over mtry, the SVR grid and a regression, on one 70:30 split."""
    x, x_test, y, y_test = train_test_split(x, y, test_size=0.3, random_state=0)
    kept = plain_vsurf(x, y)
    forests = [forest(x[:, kept], y, 500, 0, tries) for tries in range(1, len(kept) + 1)]
    scores = [max(forests, key=lambda one: one.oob_score_).score(x_test[:, kept], y_test)]

    scaler = StandardScaler().fit(x[:, kept])
    grid = {"C": 2.0 ** np.arange(2, 10), "epsilon": np.linspace(0, 1, 101)}
    search = GridSearchCV(SVR(gamma="auto"), grid, cv=10)
    search.fit(scaler.transform(x[:, kept]), (y - y.mean()) / y.std())
    scores.append(search.score(scaler.transform(x_test[:, kept]), (y_test - y.mean()) / y.std()))

    terms = list(range(x.shape[1]))
    while (fitted := least_squares(x[:, terms], y**0.3)).vif.max() > 10:
        terms.pop(fitted.vif.argmax())
    while (p := least_squares(x[:, terms], y**0.3).p_values[1:]).max() > 0.05:
        terms.pop(p.argmax())
    line = LinearRegression().fit(x[:, terms], y**0.3).predict(x_test[:, terms]) ** (1 / 0.3)
    return max(*scores, 1 - np.mean((line - y_test) ** 2) / y_test.var())


def forest(x: np.ndarray, y: np.ndarray, trees: int, seed: int, tries: float = 1 / 3):
    options = {"max_features": tries, "min_samples_leaf": 5, "oob_score": True}
    return RandomForestRegressor(trees, random_state=seed, **options).fit(x, y)


def plain_vsurf(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """With scikit-learn's own importance, which spares the script VSURF's permutations."""

    def errors(columns: np.ndarray) -> list[float]:
        return [1 - forest(x[:, columns], y, 100, seed).oob_score_ for seed in range(10)]

    importance = np.array([forest(x, y, 500, seed).feature_importances_ for seed in range(20)])
    order = np.argsort(-importance.mean(axis=0))
    rank = np.arange(len(order))[:, None]
    noise = DecisionTreeRegressor(max_depth=3).fit(rank, importance.std(axis=0)[order])
    order = order[importance.mean(axis=0)[order] >= noise.predict(rank).min()]
    nested = np.array([errors(order[: count + 1]) for count in range(len(order))])
    means = nested.mean(axis=1)
    chosen = np.argmax(means <= means.min() + nested[means.argmin()].std())
    if chosen == len(order) - 1:
        return order
    kept, error, jump = order[:1], means[0], np.abs(np.diff(means[chosen:])).mean()
    for column in order[1 : chosen + 1]:
        if error - (lower := np.mean(errors(np.append(kept, column)))) > jump:
            kept, error = np.append(kept, column), lower
    return kept
