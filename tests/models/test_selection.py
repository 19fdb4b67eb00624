from typing import get_args

import numpy as np
import pandas as pd
import pytest

from gee_agb.models.regression import least_squares
from gee_agb.models.selection import after_one_round, not_redundant, screen, select, stepwise
from gee_agb.models.settings import Method, SelectionSettings
from tests.models.simulated import curved_rows, quick, rows_of

METHODS = get_args(Method)[1:]
SETTINGS = SelectionSettings(trees=100)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_keeps_the_signal_and_drops_noise(method):
    kept = select(curved_rows(150, 12), [method], SETTINGS).tolist()
    assert kept[:2] == [0, 1] and len(kept) <= 7


@pytest.mark.parametrize("method", ["rf-backward", "rf-permutation", "xgb-frequency", "svm-rfe"])
def test_ranking_methods_keep_a_stated_number(method):
    settings = SelectionSettings(trees=50, keep=2)
    assert select(curved_rows(150, 6), [method], settings).tolist() == [0, 1]


@pytest.mark.parametrize("method", METHODS)
def test_no_method_finds_skill_in_pure_noise(method):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(208, 353))).add_prefix("noise_")
    table["y"] = random.gamma(4, 25, 208)
    model = quick(table, target="y", features="*", model="linear", select=method)
    assert model.validation.r2 < 0.05 and not model.validation.has_skill


def test_stepwise_equals_refitting_at_every_step():
    random = np.random.default_rng(3)
    x = random.normal(size=(80, 8))
    x[:, 7] = x[:, 0] + x[:, 1] + 0.6 * x[:, 7]  # enters first, and leaves once both are in
    y = x[:, 0] + x[:, 1] + 0.3 * x[:, 2] + random.normal(0, 0.5, 80)
    inside, removed = [], []
    while True:
        p = least_squares(x[:, inside], y).p_values[1:]
        if inside and p.max() > 0.1:
            removed.append(inside.pop(p.argmax()))
            continue
        outside = [column for column in range(8) if column not in inside]
        p = [least_squares(x[:, [*inside, column]], y).p_values[-1] for column in outside]
        if min(p) >= 0.05:
            break
        inside.append(outside[np.argmin(p)])
    assert removed == [7]
    assert stepwise(rows_of(x, y), SETTINGS).tolist() == sorted(inside)


def test_screening_keeps_one_of_two_alike():
    rows = curved_rows()
    echo = rows.x[:, 0] + np.random.default_rng(0).normal(0, 2.5, len(rows))
    kept = screen(rows_of(np.column_stack([echo, rows.x[:, :2]]), rows.y), SETTINGS)
    assert sorted(kept) == [1, 2]


def test_redundancy_sees_a_curved_relation():
    a, b = np.random.default_rng(0).uniform(-1, 1, (2, 300))
    assert not_redundant(np.column_stack([a, b, a**2]), 0.9).tolist() == [0, 1]


def test_split_frequency_takes_the_qilian_studys_steps():
    assert [after_one_round(count) for count in (34, 31, 28, 25, 3)] == [31, 28, 25, 22, 2]


def test_methods_chain_and_frequencies_are_reported():
    model = quick(model="svr,linear", select="stepwise,svm-rfe", linear={"select": "redundancy"})
    assert model.selected["nir"] == 1 and model.selected["red"] < 1
    assert "nir" in model.features and "red" not in model.features
