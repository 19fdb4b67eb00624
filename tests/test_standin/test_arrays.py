"""Array images, and the graphs that users write for themselves."""

import ee
import numpy as np
import pytest

from .helpers import MASKED, fetch, refused, row, upload, upload_scenes

INPUTS = np.array([[0.5, -1.0, 2.0], [1.5, 0.25, -0.5]])
WEIGHTS = np.array([[0.1, 0.2], [-0.3, 0.4], [0.5, 0.6]])


@pytest.fixture
def vector(service):
    bands = [upload(service, [*x, MASKED], name=f"x{n}") for n, x in enumerate(INPUTS)]
    return ee.Image.cat(bands).toDouble().toArray()


def constant(values):
    return ee.Image(ee.Array(np.asarray(values).tolist()))


def test_a_layer_of_a_network(vector):
    hidden = constant(WEIGHTS).matrixMultiply(vector.toArray(1)).add(constant([[1], [0], [2]]))
    output = hidden.tanh().max(0).arrayProject([0]).arrayDotProduct(constant([1, 2, 3]))
    expected = [1, 2, 3] @ np.tanh(WEIGHTS @ INPUTS + [[1], [0], [2]]).clip(0)
    assert row(output, 4) == pytest.approx([*expected, MASKED])


def test_a_radial_kernel(vector):
    gaps = vector.arrayRepeat(1, 3).matrixTranspose().subtract(constant(WEIGHTS))
    kernel = gaps.pow(2).arrayReduce(ee.Reducer.sum(), [1]).multiply(-0.5).exp()
    table = fetch(kernel.arrayFlatten([list("abc"), ["k"]]), 3)
    expected = np.exp(-0.5 * ((INPUTS.T - WEIGHTS[1]) ** 2).sum(axis=1))
    np.testing.assert_allclose(table["b_k"][0], expected)


def test_shapes_must_fit(vector):
    with refused("must be 2-D"):
        row(constant(WEIGHTS).matrixMultiply(vector))
    with refused("same lengths"):
        row(vector.add(constant([1])).arrayGet(0))
    with refused("out of bounds"):
        row(vector.arrayGet(2))
    with refused("Flatten them"):
        fetch(vector, 1)


def test_a_collections_array_leaves_out_masked_views(service):
    views = upload_scenes(service, [[3, MASKED, MASKED], [1, 4, MASKED], [2, 0, MASKED]]).toArray()
    assert row(views.arrayLength(0), 3) == [3, 2, MASKED]
    assert row(views.arraySort().arraySlice(0, -1).arrayGet([0, 0]), 3) == [3, 4, MASKED]


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2.5 * (x - b('b')) / (x + 1e1)", -0.625),
        ("b(0) / 20", 0),
        ("b(0) / 20.0", 0.5),
        ("y = x > 5 && !(x == 7) ? sqrt(x + 3) ** 2 : -1", 9),
        ("max(x.constant, 8) % 5", 3),
    ],
)
def test_expressions(service, text, value):
    assert row(upload(service, [10], "int16").expression(text, {"x": 6})) == [value]


def test_a_users_own_image_survives_serialising(service):
    scenes = upload_scenes(service, [[3, -1], [7, -1]])
    index = scenes.map(lambda x: x.addBands(ee.Image(1)).normalizedDifference()).median()
    image = index.unitScale(0, 0.5).expression("b(0) * 2")
    again = ee.Image(ee.deserializer.fromJSON(image.serialize()))
    assert row(again, 2) == row(image, 2) == [2.5, MASKED]
