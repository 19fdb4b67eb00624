"""Weigh the members of a blend, and its narrow half against its wide one."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from scipy.optimize import nnls

from gee_agb.models.arrays import Floats
from gee_agb.models.data import Rows
from gee_agb.models.families.table import FAMILIES
from gee_agb.models.families.tuning import Parameters, Tuned
from gee_agb.models.predictors import Blend, Single

# A blend's prior weights are its families' `blend_share`, give or take this much. A few hundred
# plots cannot tell families far apart, and weights fitted freely to so few predict worse.
WEIGHT_SPREAD = 0.16

# Likewise for the narrow model. The wide one has more, since its groups have earned their place.
NARROW_SHARE, NARROW_SPREAD = 0.3, 0.35
LEAST_SHARE = 0.1  # a model with less is not worth its time in a map

# Fits a member with its parameters to the narrow columns, or else to all.
FitMember = Callable[[str, Parameters, bool], Single]


def weigh_blend(rows: Rows, members: Mapping[str, Tuned]) -> Tuned:
    held_out = np.array([member.held_out for member in members.values()])
    shares = [FAMILIES[name].blend_share for name in members]
    weights = _shrunk_weights(rows, held_out, shares, WEIGHT_SPREAD)
    parameters = {name: member.parameters for name, member in members.items()}
    named = dict(zip(members, weights.tolist(), strict=True))
    return Tuned({"weights": named} | parameters, weights @ held_out)


def narrow_share(rows: Rows, narrow: Floats, wide: Floats) -> float:
    """The narrow model's weight, given the held-out predictions of both."""
    held_out = np.array([narrow, wide])
    share = _shrunk_weights(rows, held_out, [NARROW_SHARE, 1 - NARROW_SHARE], NARROW_SPREAD)[0]
    return float(share if LEAST_SHARE <= share <= 1 - LEAST_SHARE else round(share))


def with_narrow(wide: Tuned, narrow: Tuned, share: float, columns: Sequence[int]) -> Tuned:
    """One blend of both. `columns` are the places of the narrow model's among the wide one's.

    Each forest keeps half of its trees, so that the map is no slower and still fits in a request.
    """

    def halved(blend: Parameters) -> Parameters:
        forests = [name for name in blend["weights"] if "rows_per_tree" in blend[name]]
        return blend | {
            one: blend[one] | {"trees": -(-blend[one]["trees"] // 2)} for one in forests
        }

    own = halved(narrow.parameters) | {"share": share, "columns": list(columns)}
    held_out = share * narrow.held_out + (1 - share) * wide.held_out
    return Tuned(halved(wide.parameters) | {"narrow": own}, held_out)


def assemble_blend(parameters: Parameters, fit: FitMember) -> Blend:
    members = [fit(name, parameters[name], False) for name in parameters["weights"]]
    weights = np.array(list(parameters["weights"].values()))
    if (narrow := parameters.get("narrow")) is None:
        return Blend(members=tuple(members), weights=weights)
    more = [fit(name, narrow[name], True) for name in narrow["weights"]]
    share, own = narrow["share"], np.array(list(narrow["weights"].values()))
    return Blend(
        members=(*members, *more),
        weights=np.append((1 - share) * weights, share * own),
        reads=(None,) * len(members) + (tuple(narrow["columns"]),) * len(more),
    )


def _shrunk_weights(rows: Rows, held_out: Floats, prior: Sequence[float], spread: float) -> Floats:
    """Non-negative weights that sum to 1: those of least held-out error, shrunk to a prior.

    The shrinkage fades as the plots grow in number. Plots that are held out together count as one.
    """
    errors, count = (held_out - rows.y)[:, rows.scored].T, len(prior)
    groups = len(np.unique(rows.group_ids[rows.scored]))
    shares = np.array(prior, float) / sum(prior)
    errors *= np.sqrt(groups) / (np.linalg.norm(errors @ shares) or 1)
    apart = (np.eye(count) - shares[:, None]) / spread
    # With a last row that asks for a sum of 1, NNLS finds the constrained weights up to a factor.
    design = np.vstack([errors, apart, np.ones(count)])
    best = nnls(design, np.append(np.zeros(len(design) - 1), 1))[0]
    return best / best.sum()
