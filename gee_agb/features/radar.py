"""PALSAR backscatter from the yearly mosaics' digital numbers."""

import math

from gee_agb.features.layers import FocalMean, Layer, apply

CALIBRATION_DB = -83.0
LAND = 255  # in the quality band; the rest is water, layover, shadow or no data


def palsar_db(dn: Layer, quality: Layer | None, window: int, looks: float) -> Layer:
    """Gamma-nought in decibels, despeckled unless the window is one pixel."""
    power = (dn * dn).only_where(dn > 0 if quality is None else (dn > 0) & quality.equals(LAND))
    if window > 1:
        power = enhanced_lee(power, window, looks)
    return 10 * apply("log10", power) + CALIBRATION_DB


def enhanced_lee(power: Layer, window: int, looks: float, damping: float = 1.0) -> Layer:
    """The window's mean on even ground, the pixel itself on edges, and a blend between.

    After Lopes, Touzi and Nezry (1990).
    """
    mean = FocalMean(power, window)
    variance = apply("maximum", FocalMean(power * power, window) - mean * mean, 0)
    speckle, edge = 1 / math.sqrt(looks), math.sqrt(1 + 2 / looks)
    # Held inside the two limits, the blend's weight runs from exactly 1 to 0.
    variation = (variance**0.5 / mean).clip(speckle, edge - 1e-9)
    weight = apply("exp", -damping * (variation - speckle) / (edge - variation))
    return mean * weight + power * (1 - weight)
