"""A million simulated trees to plots, and a wide sample table to and from CSV, against pandas.

The peer for trees is the script that an analyst would write: read, fill heights from one curve,
apply each species' equation, and group. It checks nothing and accounts for no row.
"""

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Row, agree, timed
from pyproj import Transformer

from gee_agb.steps.plots import clean_plots
from gee_agb.tables.read import read_table
from gee_agb.tables.write import write_table

EQUATIONS = {
    "杉木": (5.8777042e-5, 1.9699831, 0.89646157),
    "马尾松": (6.2341803e-5, 1.8551497, 0.95682492),
    "栎类": (5.0479055e-5, 1.9085054, 0.99076507),
    "杨树": (4.1028005e-5, 1.8006303, 1.13059897),
}


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield _tree_list(Path(folder, "trees.csv"))
        yield from _sample_table(Path(folder, "table.csv"))


def simulated_trees(count: int, plots: int) -> pd.DataFrame:
    """Trees in Gauss-Krüger zone 19, a third of them without a height."""
    random = np.random.default_rng(0)
    plot = np.sort(random.integers(0, plots, count))
    dbh = 5 + random.gamma(2, 5, count)
    height = (1.3 + (dbh / (1.4 + 0.2 * dbh)) ** 2) * random.normal(1, 0.1, count)
    return pd.DataFrame(
        {
            "样地号": plot,
            "纵坐标": random.uniform(2.8e6, 3.3e6, plots).round(1)[plot],
            "横坐标": random.uniform(19.3e6, 19.7e6, plots).round(1)[plot],
            "树种": random.choice(list(EQUATIONS), count),
            "胸径": dbh.round(1),
            "树高": np.where(random.random(count) < 1 / 3, np.nan, height.round(1)),
        }
    )


def _tree_list(path: Path) -> Row:
    simulated_trees(1_000_000, 20_000).to_csv(path, index=False, encoding="gbk")
    peer_seconds, theirs = timed(lambda: _with_pandas(path))
    our_seconds, ours = timed(lambda: clean_plots(path, crs="cgcs2000", plot_area="1mu").frame)
    # The two estimate missing heights differently, so the mean is compared and not each plot.
    agreement = agree(ours["volume_m3_ha"].mean(), theirs["volume"].mean(), 0.01)
    work = "1M trees in a GBK file to 20,000 plots"
    return Row(work, "a pandas script", peer_seconds, our_seconds, 2, f"mean {agreement}")


def _with_pandas(path: Path) -> pd.DataFrame:
    trees = pd.read_csv(path, encoding="gbk", dtype={"样地号": str})
    dbh, height = trees["胸径"], trees["树高"]
    curve = np.polyfit(np.log(dbh[height.notna()]), height.dropna(), 2)
    height = height.fillna(pd.Series(np.polyval(curve, np.log(dbh))))
    a, b, c = pd.DataFrame(EQUATIONS).T.loc[trees["树种"]].to_numpy().T
    trees["volume"] = 15 * a * dbh**b * height**c
    plots = trees.groupby("样地号").agg({"纵坐标": "first", "横坐标": "first", "volume": "sum"})
    to_degrees = Transformer.from_crs(4497, 4326, always_xy=True)
    plots["lon"], plots["lat"] = to_degrees.transform(plots["横坐标"], plots["纵坐标"])
    return plots


def _sample_table(path: Path) -> Iterator[Row]:
    values = np.random.default_rng(0).normal(0.2, 0.1, (50_000, 360)).astype(np.float32)
    table = pd.DataFrame(values).add_prefix("feature_")
    work = "a table of 50,000 plots by 360 features"
    peer_seconds, _ = timed(lambda: table.to_csv(path, index=False), repeats=1)
    our_seconds, _ = timed(lambda: write_table(table, path), repeats=1)
    peer_read, theirs = timed(lambda: pd.read_csv(path), repeats=2)
    our_read, ours = timed(lambda: read_table(path), repeats=2)
    written = agree(theirs.astype(np.float32), values)
    yield Row(f"write {work}", "pandas", peer_seconds, our_seconds, 2, written)
    yield Row(f"read {work}", "pandas", peer_read, our_read, 2, agree(ours, theirs))
