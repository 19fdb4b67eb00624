"""A made-up image whose every value is known, for the checks of the live service."""

import numpy as np

from gee_agb.errors import ServiceError
from gee_agb.features import layers as p
from gee_agb.features.stack import Stack
from gee_agb.features.terrain import Terrain
from gee_agb.geo.grid import Grid
from gee_agb.kernels.basis_sum import BASES
from gee_agb.kernels.trees import LEAF, TreeEnsemble

# Forest on Mount Yuelu in Hunan, on a grid that is off every source's own.
GRID = Grid(
    crs="EPSG:32649",
    west=689_012.5,
    north=3_119_512.5,
    pixel_width=25,
    pixel_height=25,
    width=16,
    height=12,
)
STACK = Stack(engine="earthengine", features=(), grid=GRID)


def made_up_layers() -> dict[str, list[p.Layer]]:
    x, y = p.Position("x"), p.Position("y")
    waves = p.apply("sin", x * y / 3) + p.apply("cos", x)
    holed = waves.only_where(p.apply("sin", x * 7 + y * 3) < 0.8)
    grey = p.apply("floor", holed * 2.3 + 5.1)
    stripes = p.apply("floor", x / 8).clip(0, 3).only_where((y < 6) | (x < 3) | y.equals(9.5))
    terrain = Terrain(waves * 20, GRID)
    return {
        "pixel positions": [x, y],
        "masks": [holed, p.Filled(holed, x), holed.has_data(), p.where(holed > 0, x, y)],
        "arithmetic": [
            waves**1.5,
            (x > 3) / 2,
            p.apply("bitwise_and", x * 2, 6),
            p.apply("exp", waves),
        ],
        "undefined results": [y / (x - 4.5), p.apply("log", x - 4.5), p.apply("sqrt", waves)],
        "window means": [p.FocalMean(holed, 3), p.FocalMean(holed, 7)],
        "slope and aspect": [terrain.slope, terrain.northness, terrain.aspect],
        "textures": [p.Glcm(grey, 10, w, measure) for w in (3, 7) for measure in p.GLCM_MEASURES],
        "flat and sparse textures": [p.Glcm(stripes, 4, 3, measure) for measure in p.GLCM_MEASURES],
        "look-up curves": [p.Curve(holed, (-1.0, 0.0, 1.5), (3.0, 4.0, -2.0))],
        "pushed trees": [p.Trees(_two_trees(), (x / 10, holed))],
        "kernels and networks": [_terms(basis, (x / 10, holed)) for basis in BASES],
    }


def _terms(basis: str, features: tuple[p.Layer, ...]) -> p.Layer:
    """More terms than one image of the graph holds."""
    random = np.random.default_rng(0)
    directions, (offsets, weights) = random.normal(size=(70, 2)), random.normal(size=(2, 70))
    centre, scale = np.array([0.8, 0.1]), np.array([1.5, 0.7])
    return p.Terms(features, centre, scale, directions, offsets, weights, basis)


def _two_trees() -> TreeEnsemble:
    """Some pixels lie exactly on the first threshold, and the second tree is a single leaf."""
    return TreeEnsemble(
        roots=np.array([0, 5], np.int32),
        feature=np.array([0, LEAF, 1, LEAF, LEAF, LEAF], np.int32),
        threshold=np.array([0.35, 0, -1e-5, 0, 0, 0], np.float32),
        left=np.array([1, LEAF, 3, LEAF, LEAF, LEAF], np.int32),
        right=np.array([2, LEAF, 4, LEAF, LEAF, LEAF], np.int32),
        value=np.array([0, 12.5, 0, -3.25, 140.125, 7e-5]),
        intercept=50.0,
        n_features=2,
    )


def compare(found: np.ndarray, expected: np.ndarray, what: str) -> None:
    wrong = ~np.isclose(found, expected, rtol=1e-5, atol=1e-5, equal_nan=True)
    if wrong.any():
        first = tuple(np.argwhere(wrong)[0].tolist())
        raise ServiceError(
            f"{wrong.sum()} of the {what}'s {wrong.size} values differ; "
            f"at {first} it has {found[first]:.7g}, not {expected[first]:.7g}"
        )


def expect(holds: object, found: str) -> str:
    if not holds:
        raise ServiceError(found)
    return found
