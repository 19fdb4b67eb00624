import numpy as np
import pytest
from scipy import stats

from gee_agb.totals.estimator import SurveyDesign

VALUES = np.random.default_rng(0).gamma(3, 40, 60)
ALONE, ONE_STRATUM = np.arange(60), np.zeros(60, int)


def test_a_simple_random_sample_gives_students_interval():
    mean = SurveyDesign(ONE_STRATUM, ALONE, np.array([9.0])).mean(VALUES)
    expected = stats.ttest_1samp(VALUES, 0).confidence_interval()
    assert (mean.value - mean.half_width(), mean.value + mean.half_width()) == pytest.approx(
        expected
    )


def test_strata_count_by_their_areas():
    stratum, shares = np.repeat([0, 1, 2], [10, 20, 30]), np.array([0.6, 0.3, 0.1])
    parts = np.split(VALUES, [10, 30])
    mean = SurveyDesign(stratum, ALONE, 500 * shares).mean(VALUES)
    assert mean.value == pytest.approx(shares @ [part.mean() for part in parts])
    assert mean.standard_error**2 == pytest.approx(shares**2 @ [stats.sem(p) ** 2 for p in parts])


def test_two_strata_have_welchs_degrees_of_freedom():
    few, many = np.split(VALUES, [8])
    mean = SurveyDesign(np.repeat([0, 1], [8, 52]), ALONE, np.array([0.7, 0.3])).mean(VALUES)
    assert mean.freedom == pytest.approx(stats.ttest_ind(0.7 * few, 0.3 * many, equal_var=False).df)


def test_a_large_stratum_with_few_plots_is_covered_as_promised():
    """With the plots less the strata as its degrees of freedom, 89% would be."""
    survey = SurveyDesign(np.repeat([0, 1], [5, 55]), ALONE, np.array([0.8, 0.2]))
    means = map(survey.mean, np.random.default_rng(0).normal(size=(2000, 60)))
    assert 0.935 < np.mean([abs(mean.value) < mean.half_width() for mean in means]) < 0.965


def test_gaps_between_strata_are_no_error_even_with_unequal_clusters():
    stratum, cluster = ALONE // 30, np.sort(np.random.default_rng(0).integers(25, size=60))
    survey = SurveyDesign(stratum, cluster, np.array([1.0, 2.0]))
    shifted = survey.mean(VALUES + 500 * stratum)
    assert shifted.standard_error == pytest.approx(survey.mean(VALUES).standard_error)


def test_a_zone_that_is_a_stratum_has_that_stratums_own_error():
    survey = SurveyDesign(np.repeat([0, 1], [12, 48]), ALONE, np.array([1.0, 2.0]))
    expected = VALUES[:12].mean(), stats.sem(VALUES[:12]), 11
    assert survey.mean(VALUES, np.arange(12)) == pytest.approx(expected)


def test_a_cluster_counts_once_however_many_plots_it_has():
    mean = SurveyDesign(ONE_STRATUM, ALONE // 4, np.array([1.0])).mean(VALUES)
    assert mean.standard_error == pytest.approx(stats.sem(VALUES.reshape(15, 4).mean(axis=1)))
    assert mean.freedom == 14


def test_a_zone_is_estimated_from_its_own_plots():
    mean = SurveyDesign(ONE_STRATUM, ALONE, np.array([1.0])).mean(VALUES, np.arange(12))
    assert mean == pytest.approx((VALUES[:12].mean(), stats.sem(VALUES[:12]), 11))


def test_a_zone_across_unequally_sampled_strata_is_covered_as_promised():
    random, stratum = np.random.default_rng(1), np.repeat([0, 1], [40, 80])
    survey, covered = SurveyDesign(stratum, np.arange(120), np.array([3.0, 1.0])), []
    for _ in range(600):
        mean = survey.mean(
            random.normal(10.0 * stratum, 5), np.flatnonzero(random.random(120) < 0.5)
        )
        covered.append(abs(mean.value - 2.5) < mean.half_width())
    assert 0.92 < np.mean(covered) < 0.98
