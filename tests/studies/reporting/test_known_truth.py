"""The limits allow for the luck of so few trials. docs/reports.md has a larger run."""

import numpy as np
import pytest
from scipy import optimize, stats

from chessexp.studies.reporting.effects import Family, Score, paired_effect, seeds_to_settle
from chessexp.studies.reporting.scaling import fit_power_law
from tests.studies import known_truth

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("configurations", "noise"), [(2, {"by_seed": 0, "by_game": 0.03}), (6, {"by_seed": 0.02})]
)
def test_among_equals_one_is_seldom_declared_better(configurations, noise):
    false_winner, any_beaten, _ = known_truth.winners(150, [0] * configurations, **noise)
    assert false_winner <= any_beaten <= 0.07


def test_a_real_winner_is_named():
    assert known_truth.winners(30, [0, 0.05, 0])[2] >= 0.85


def test_an_interaction_is_seldom_declared_where_effects_add_up_and_found_where_they_cross():
    assert known_truth.interactions(120, known_truth.ADDITIVE, by_game=0.02) <= 0.07
    assert known_truth.interactions(20, [[0, 0], [0.05, -0.061]]) >= 0.9


@pytest.mark.parametrize("options", [{"sizes": 3}, {"sizes": 5, "floor": 0, "by_game": 0.02}])
def test_a_scaling_exponent_is_recovered_within_its_interval(options):
    held, width = known_truth.exponents(120, **options)
    assert held >= 0.92
    assert width < 0.15


def test_the_scaling_fit_is_that_of_least_squares():
    amounts, rng = np.geomspace(1e4, 1e7, 6), np.random.default_rng(0)
    losses = 1.2 + 9 * amounts**-0.25 + rng.normal(0, 0.005, 6)
    law = fit_power_law(amounts.tolist(), [[Score(loss)] for loss in losses])
    expected, _ = optimize.curve_fit(lambda x, e, a, b: e + a * x**-b, amounts, losses, (1, 9, 0.2))
    assert [law["floor"], law["scale"], law["exponent"]] == pytest.approx(expected, rel=0.02)
    rising = fit_power_law(amounts.tolist(), [[Score(loss)] for loss in losses[::-1]])
    assert rising["exponent"] is None


def test_the_pooled_noise_is_the_residual_of_a_two_way_analysis_of_variance():
    table = np.random.default_rng(0).normal(size=(4, 3))
    residuals = table - table.mean(0) - table.mean(1, keepdims=True) + table.mean()
    family = Family.of([dict(enumerate(row)) for row in table], 0.05, 6)
    assert (family.run_variance, family.freedom) == pytest.approx(((residuals**2).sum() / 6, 6))


def test_the_seeds_needed_are_those_of_a_paired_t_test_with_a_power_of_four_in_five():
    gaps = [0.0, 0.01, 0.02]  # their mean is one standard deviation
    pairs = [[(Score(0.3 + gap), Score(0.3))] for gap in gaps]
    family = Family.of([dict(enumerate(gaps)), dict.fromkeys(range(3), 0.0)], 0.05, 1)
    assert not paired_effect(pairs, family=family).detected

    def power(n):
        return stats.nct.sf(stats.t.ppf(0.975, n - 1), n - 1, n**0.5)

    assert seeds_to_settle(pairs, family) == next(n for n in range(3, 50) if power(n) >= 0.8)
