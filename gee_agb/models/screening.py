"""Find which groups of features earn a place in the blend, with a quick model on inner folds."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from gee_agb.models.arrays import Floats
from gee_agb.models.blending import narrow_share
from gee_agb.models.data import Rows, standardised
from gee_agb.models.families.forests import OutOfBagForest
from gee_agb.models.families.table import FAMILIES
from gee_agb.models.feature_groups import OPTICAL
from gee_agb.models.settings import TrainSettings

MOST_ROWS = 3000
TREES = 200

# Many useless columns gain a little by luck in about one table of ten, and cost much. So a group of
# more than a few must also correlate with the target beyond chance, unless its gain is clear.
FEW_COLUMNS = 8
CLEAR_GAIN = 0.05
SHUFFLES, CHANCE = 200, 0.05


class Verdict(NamedTuple):
    group: str
    gain: float  # the share by which RMSE fell, from the groups kept before it or else the mean
    kept: bool


class Screening(NamedTuple):
    verdicts: list[Verdict]  # in the order that the groups were tried
    narrow_share: float  # the weight that the first group alone deserves beside all those kept


def screen(rows: Rows, groups: Sequence[str], settings: TrainSettings) -> Screening:
    """Judge the groups, of which `groups` names one for each column.

    The first is the narrow model's, and always kept: optical, or else the best on its own. Each
    other is then added, the most promising first, and stays if the error falls.
    """
    rows = rows.at_most(MOST_ROWS)
    forest, names = OutOfBagForest(rows), list(dict.fromkeys(groups))

    @cache
    def held_out(*chosen: str) -> Floats:
        columns = np.flatnonzero(np.isin(groups, chosen))
        tries = max(1, 2 * len(columns) // 3)
        trees = forest.grow(TREES, columns, tries=tries, min_leaf=3, extra=True).held_out
        line = FAMILIES["ridge"].tune(rows.keep(columns), settings).held_out
        return (trees + line) / 2

    def error(*chosen: str) -> float:
        return float(np.sqrt(rows.loss(held_out(*chosen))))

    first = OPTICAL if OPTICAL in names else min(names, key=error)
    kept, spread = [first], float(rows.y[rows.scored].std())
    verdicts = [Verdict(first, _gain(spread, error(first)), True)]
    for name in sorted((one for one in names if one != first), key=lambda one: error(first, one)):
        gain, own = _gain(error(*kept), error(*kept, name)), np.isin(groups, name)
        is_credible = own.sum() <= FEW_COLUMNS or gain > CLEAR_GAIN or _correlates(rows, own)
        verdicts.append(Verdict(name, gain, bool(gain > 0 and is_credible)))
        kept += [name] * verdicts[-1].kept
    return Screening(verdicts, narrow_share(rows, held_out(first), held_out(*kept)))


def _gain(before: float, after: float) -> float:
    return 1 - after / before if before else 0.0


def _correlates(rows: Rows, columns: np.ndarray) -> bool:
    """A permutation test of the sum of these columns' squared correlations with the target."""
    x, y = standardised(rows.x[:, columns]), rows.y - rows.y.mean()
    shuffled = np.random.default_rng(rows.seed).permuted(np.tile(y, (SHUFFLES, 1)), axis=1)
    return bool(np.mean(((shuffled @ x) ** 2).sum(axis=1) >= ((y @ x) ** 2).sum()) < CHANCE)
