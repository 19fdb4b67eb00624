"""Find values that fill a raster's gaps without being declared as no data.

They are only ever asked about, because 0 is also a true tree cover or height.
"""

import numpy as np
from numpy.typing import NDArray

from gee_agb.geo.bands import HUGE, TERMS, BandFile
from gee_agb.geo.headers import is_usual_fill, read_header

LEAST_SHARE = 0.003  # of the pixels; a rarer value changes no result by much
FEW_VALUES = 12  # so few different values may be classes, which lie far apart by nature


def suspect_values(stored: NDArray[np.floating], zero_is_true: bool = False) -> list[float]:
    """The values that many of these pixels have, and that lie far from all the rest."""
    values, counts = np.unique(stored[~np.isnan(stored)], return_counts=True)
    is_common = counts >= max(LEAST_SHARE * counts.sum(), 2)
    is_code = np.isin(values, TERMS["codes"]["doubtful"]) & ~(zero_is_true & (values == 0))
    if len(values) > 1:
        # Any whole number may be a fill value, but it must then stand out far more clearly.
        is_peak = (counts >= 0.05 * counts.sum()) & (counts >= 5 * np.sort(counts)[-2])
        is_common &= is_code | (is_peak & (values % 1 == 0) & (values != 0))
    found: list[float] = []
    # Codes come in runs, such as 254 and 255, so each end is cut as deep as it stands apart.
    for order in (slice(None), slice(None, None, -1)):
        run = int(np.argmin([*is_common[order], False]))
        for depth in range(min(run, len(values) - 1), 0, -1):
            rest = ~np.isin(values, [*values[order][:depth], *found])
            edge, is_known = values[order][depth - 1], is_code[order][:depth].all()
            if rest.any() and _stands_apart(edge, values[rest], counts[rest], is_known):
                found += values[order][:depth].tolist()
                break
    return sorted(found)


def repeats_zero(stored: NDArray[np.floating]) -> bool:
    """In decibels or an index, 0 lies among the other values. But no measured fraction repeats."""
    others, counts = np.unique(stored[stored != 0], return_counts=True)
    is_signed = len(others) > 100 and others[0] < 0 < others[-1]
    is_measured = is_signed and (others % 1).any() and len(others) > counts.sum() / 10
    return bool(is_measured and np.sum(stored == 0) > max(10 * counts.max(), len(stored) / 100))


def _stands_apart(
    value: float, rest: NDArray[np.floating], counts: NDArray[np.intp], is_code: bool
) -> bool:
    distances = np.abs(rest - value)
    gap, spread = distances.min(), np.ptp(rest)
    if is_code and value < 0 <= rest.min() and len(rest) > 1 and spread > 2:
        return True  # the only negative value of an amount
    if len(rest) <= FEW_VALUES:
        # Beside classes or a constant, 0 is a class too, unless the rest lie very close together.
        return is_code and bool(gap > 10 * spread > 0 if value == 0 else gap > max(spread, 20))
    if not is_code:
        return bool(gap > spread)
    low, high = np.quantile(rest, [0.25, 0.75], weights=counts, method="inverted_cdf")
    step = np.diff(np.sort(distances)[:FEW_VALUES]).mean()
    return bool(gap > max((high - low) / 4, 4 * step))


def as_stored(band: BandFile, values: np.ndarray) -> np.ndarray:
    """Values as they are in the file. Whole numbers come back whole, in spite of rounding."""
    stored = (values - band.offset) / band.scale
    return np.where(
        np.isclose(stored, stored.round(), rtol=3e-7, atol=1e-4 * (band.offset != 0)),
        stored.round(),
        stored,
    )


def at_risk_from_none(band: BandFile) -> list[float]:
    """A declared nodata value that the answer "none" would take back, so that advice keeps it."""
    declared = read_header(band.path).declared[band.index - 1]
    is_at_risk = declared is not None and abs(declared) < HUGE and not is_usual_fill(declared)
    return [declared] if declared is not None and is_at_risk else []
