import numpy as np
import pandas as pd
import pytest

from gee_agb.errors import PlotError
from gee_agb.plots.settings import TreeSettings
from gee_agb.plots.tree_lists.allometry import (
    HeightCurve,
    estimate_heights,
    read_allometry,
    sprugel,
)


def value(species, *equation, unit=None, see=None, equations=None, **tree):
    settings = TreeSettings(equation=equation, see=see, equations=equations)
    return read_allometry(settings, unit).choose(species).evaluate({"D": 20.0, "H": 15.0} | tree)


@pytest.mark.parametrize(
    ("names", "volume"),
    [
        (
            [
                "Cunninghamia lanceolata (Lamb.) Hook.",
                "杉木",
                "杉 木",
                "Cupressus funebris",
                "柏木",
            ],
            0.24352,
        ),
        (["PINUS MASSONIANA", "Pinus_massoniana", "马尾松", "马尾松（Pinus massoniana）"], 0.21562),
        (["Quercus sp.", "Quercus acutissima", "栎类", "Cinnamomum camphora", "香樟"], 0.22458),
        (["Populus", "杨树"], 0.19295),
        (["Pinus elliottii", "湿地松"], 0.22593),
    ],
)
def test_hunan_volumes_by_latin_or_chinese_name(names, volume):
    for name in names:
        assert value(name, "hunan") == pytest.approx(volume, abs=5e-6)


@pytest.mark.parametrize(("age", "kg"), [(1, 13.0822), (2, 13.8191), (3, 14.0799)])
def test_bamboo_culm(age, kg):
    assert value("毛竹", "bamboo", D=10.0, A=age) * 1000 == pytest.approx(kg, abs=5e-5)


def test_chave():
    assert value("any", "chave2014", WD=0.6, D=30.0, H=20.0) * 1000 == pytest.approx(
        581.6, abs=0.05
    )


@pytest.mark.parametrize(
    ("species", "b0", "b1"),
    [
        ("Alnus rubra", -2.2094, 2.3867),
        ("Acer rubrum", -1.9123, 2.3651),
        ("Fraxinus americana", -2.4800, 2.4835),
        ("Acer saccharum", -2.0127, 2.4342),
        ("落叶松", -2.0336, 2.2592),
        ("Pseudotsuga menziesii", -2.2304, 2.4435),
        ("Tsuga canadensis", -2.5384, 2.4814),
        ("Pinus taeda", -2.5356, 2.4349),
        ("Picea glauca", -2.0773, 2.3323),
        ("Juniperus osteosperma", -0.7152, 1.7029),
        ("Juniperus occidentalis", -2.0336, 2.2592),
        ("Taxus brevifolia", -2.5384, 2.4814),
        ("Pinus edulis Engelm.", -0.7152, 1.7029),
        ("Quercus emoryi", -0.7152, 1.7029),
        ("Robinia neomexicana", -0.7152, 1.7029),
    ],
)
def test_jenkins(species, b0, b1):
    assert value(species, "jenkins2003") * 1000 == pytest.approx(np.exp(b0) * 20**b1)


def test_sprugel_s_correction_in_either_base():
    assert sprugel(0.3) == pytest.approx(1.046028, abs=5e-7)
    for formula in ("exp(-2 + 2*ln(D))", "ln(W) = -2 + 2*ln(D)", "AGB = exp(-2)*D²"):
        assert value("any", formula, unit="t", see=0.3) == pytest.approx(
            np.exp(-2) * 400 * 1.046028
        )
    for formula in ("lg W = -1 + 2*log10(D)", "10^(-1 + 2*log10(D))"):
        assert value("any", formula, unit="t", see=0.3 / np.log(10)) == pytest.approx(40 * 1.046028)


def test_a_species_borrows_another_s_equation():
    assert value("枫桦", "白桦,枫桦=杨树") == value("Populus")
    assert value("杂木", "*=Quercus") == value("Quercus") != value("杉木", "*=Quercus")
    assert value("Acer", "jenkins", "Acer=soft-maple") == value("Betula", "jenkins")
    assert value("elm", "ash=D*H", "elm=ash", unit="m3") == 300
    assert value("杉木", "hunan", "Cunninghamia lanceolata=D", unit="m3") == 20


def test_a_name_covers_no_more_than_it_says():
    allometry = read_allometry(TreeSettings(equation=("hunan", "麻栎=杉木")), None)
    assert allometry.choose("白栎").name == "hunan:oak"
    assert allometry.choose("Pinus taeda") is None


def test_equations_from_a_file(file):
    path = file("树种;公式;单位;see\n杉木;0.05*D^2;kg;0,3\n*;杉木;;\n")
    assert value("x", equations=str(path)) * 1000 == pytest.approx(20 * 1.046028)
    with pytest.raises(PlotError, match="row 3: 'see' must be a number"):
        value("x", equations=str(file("species,formula,unit,see\na,D,kg,0.2\nb,D,kg,ca. 0.3\n")))


@pytest.mark.parametrize(
    ("equation", "more", "message"),
    [
        ("0.1*D^2", {}, "--unit"),
        ("hunnan", {}, "Did you mean 'hunan'"),
        ("hunan", {"see": 0.3}, "--see"),
    ],
)
def test_mistaken_equations(equation, more, message):
    with pytest.raises(PlotError, match=message):
        value("杉木", equation, **more)


def test_estimated_heights_follow_species_and_plot_without_bias():
    random = np.random.default_rng(0)
    dbh = pd.Series(random.uniform(5, 50, 4000))
    species, plot = pd.Series(random.integers(0, 2, 4000)), pd.Series(np.arange(4000) // 80)
    truth = np.where(species, HeightCurve(1.5, 0.17)(dbh), HeightCurve(1.2, 0.24)(dbh))
    truth *= random.normal(1, 0.1, 50)[plot]
    measured = pd.Series(truth * random.normal(1, 0.1, 4000)).where(random.random(4000) < 0.25)
    error = estimate_heights(dbh, measured, species, plot) / truth - 1
    assert abs(error.mean()) < 0.01
    assert error.std() < 0.035  # a curve that ignored the plots would leave 0.1
