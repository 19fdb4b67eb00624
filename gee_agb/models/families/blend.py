"""Weights for a blend, from its members' held-out predictions."""

from collections.abc import Mapping

import numpy as np
from scipy.optimize import nnls

from gee_agb.models.families.base import Tuned
from gee_agb.models.rows import Rows

MEMBERS = ("rf", "extratrees", "lightgbm", "ridge", "gam", "gp")

# Before any plot is seen, members have a share each, give or take the spread. A few hundred plots
# cannot tell them far apart, and weights fitted freely to so few predict worse.
SHARES = {"rf": 2}  # where the signal is weak, no other family is as seldom far wrong
WEIGHT_SPREAD = 0.16


def weigh(rows: Rows, members: Mapping[str, Tuned]) -> Tuned:
    """Non-negative weights that sum to 1: those of least held-out error, drawn to the shares.

    The pull fades as the plots grow in number. Plots that are held out together count as one.
    """
    held_out, count = np.array([member.held_out for member in members.values()]), len(members)
    errors = (held_out - rows.y)[:, rows.scored].T
    units = len(np.unique(rows.units[rows.scored]))
    shares = np.array([SHARES.get(name, 1) for name in members], float)
    shares /= shares.sum()
    errors *= np.sqrt(units) / (np.linalg.norm(errors @ shares) or 1)
    apart = (np.eye(count) - shares[:, None]) / WEIGHT_SPREAD
    # Least squares against a row of ones has the constrained answer, but for its scale.
    design = np.vstack([errors, apart, np.ones(count)])
    best = nnls(design, np.append(np.zeros(len(design) - 1), 1))[0]
    weights = best / best.sum()
    parameters = {name: member.parameters for name, member in members.items()}
    named = dict(zip(members, weights.tolist(), strict=True))
    return Tuned({"weights": named} | parameters, weights @ held_out)
