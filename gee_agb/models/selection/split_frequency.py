"""The Qilian study's elimination of the columns that XGBoost splits on least often."""

import numpy as np

from gee_agb.kernels.trees import LEAF
from gee_agb.models.families import xgboost
from gee_agb.models.families.search import across_folds
from gee_agb.models.rows import Rows
from gee_agb.models.selection.elimination import ranked
from gee_agb.models.settings import SelectionSettings
from gee_agb.models.stored import Indices

PARAMETERS = {"trees": 30, "depth": 3, "learning_rate": 0.15, "min_leaf": 5}
PARAMETERS |= {"row_share": 1, "column_share": 1}  # so that chance adds nothing to a round's error
TOLERANCE = 1.02  # of the least squared error so far; a smaller rise is noise
PATIENCE = 3  # rounds in a row, since one may be worse by chance


def split_frequency(rows: Rows, settings: SelectionSettings) -> Indices:
    """Drop the last tenth, round after round, until the cross-validated error rises."""
    kept = columns = np.arange(rows.width)
    least, worse = np.inf, 0
    while True:
        offered = rows.keep(columns)
        if not settings.keep:
            error = rows.loss(across_folds(offered, xgboost.fit, PARAMETERS).held_out)
            worse = worse + 1 if error > TOLERANCE * least else 0
            least = min(least, error)
        kept = kept if worse else columns
        if worse == PATIENCE or len(columns) <= (settings.keep or 1):
            return kept
        tested = xgboost.fit(offered, PARAMETERS).ensemble.feature
        order = ranked(np.bincount(tested[tested != LEAF], minlength=len(columns)).astype(float))
        columns = np.sort(columns[order[: max(after_one_round(len(columns)), settings.keep or 1)]])


def after_one_round(count: int) -> int:
    """A tenth fewer, rounded half up, which gives the study's 34, 31, 28, 25, 22."""
    return count - max(1, (count + 5) // 10)
