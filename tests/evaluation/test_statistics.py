import numpy as np
import pytest
from scipy.stats import binomtest

from chessexp.evaluation.metrics import Metric, estimate, tally
from chessexp.evaluation.statistics import UNBOUNDED_ELO, Estimate, clustered_means, elo_difference

RATE = Metric("rate", "rate", "%", interval="wilson")


def match_score(points):
    """Each two games in a row share an opening."""
    return estimate(tally((game // 2, won, 1) for game, won in enumerate(points)), RATE)


@pytest.mark.parametrize(("successes", "trials"), [(0, 10), (3, 10), (10, 10), (450, 1000)])
def test_a_proportion_has_scipys_wilson_interval(successes, trials):
    expected = binomtest(successes, trials).proportion_ci(method="wilson")
    games = tally((trial, trial < successes, 1) for trial in range(trials))
    assert estimate(games, RATE)[1:] == pytest.approx(tuple(expected), abs=1e-6)


def test_the_bootstrap_covers_the_truth_although_games_differ():
    rng = np.random.default_rng(0)
    lengths = rng.integers(20, 120, 80)
    # 400 experiments as columns. Intervals over positions would cover only half the time.
    hits = rng.binomial(lengths[:, None], rng.beta(2, 3, (80, 400)))
    covered = [low <= 0.4 <= high for _, low, high in clustered_means(hits, lengths)]
    assert 0.91 <= np.mean(covered) <= 0.98


@pytest.mark.parametrize("games", [2, 3, 5, 9])
def test_a_few_games_get_an_interval_that_still_covers_the_truth(games):
    rng = np.random.default_rng(games)
    lengths = rng.integers(40, 80, games)
    hits = rng.binomial(lengths[:, None], rng.beta(20, 30, (games, 2000)))
    covered = [low <= 0.4 <= high for _, low, high in clustered_means(hits, lengths)]
    assert 0.93 <= np.mean(covered) <= 0.97


def test_an_interval_holds_only_possible_values():
    games = tally([(1, 0, 10), (2, 10, 10)])
    assert estimate(games, Metric("share", "share", "%")) == (0.5, 0, 1)
    assert estimate(games, Metric("loss", "loss", least=0)).low == 0


def test_too_few_games_give_no_interval():
    assert clustered_means([[3]], [4]) == [Estimate(0.75, None, None)]
    assert clustered_means([[0]], [0]) == [Estimate(None, None, None)]


@pytest.mark.parametrize("strengths", [(0.3, 0.7), (0.7, 0.9), (0.9, 1.0)])
@pytest.mark.parametrize("alike", [False, True], ids=["independent", "pairs-end-alike"])
@pytest.mark.slow
def test_a_match_interval_covers_the_true_score(strengths, alike):
    # A range of strengths, since the coverage of a count swings from one strength to the next.
    truths = np.linspace(*strengths, 4000)
    wins = np.random.default_rng(0).random((4000, 40)) < truths[:, None]
    if alike:
        wins[:, 1::2] = wins[:, ::2]
    _, lows, highs = np.array([match_score(points) for points in wins.astype(float).tolist()]).T
    assert 0.93 <= np.mean((lows <= truths) & (truths <= highs)) <= 0.98


def test_a_clean_sweep_is_bounded_on_one_side_only():
    elo, low, high = elo_difference(match_score([1.0] * 10), 10)
    assert low == pytest.approx(166, abs=1)  # 400 * log10(0.722 / 0.278)
    assert low < elo < high == UNBOUNDED_ELO
    assert elo_difference(match_score([0.0] * 10), 10) == pytest.approx((-elo, -high, -low))
    assert elo_difference(match_score([1.0] * 100), 100).low > low


def test_all_draws_do_not_prove_equality():
    elo, low, high = elo_difference(match_score([0.5] * 10), 10)
    assert low < -100 < elo == 0 < 100 < high


def test_three_points_in_four_are_191_elo():
    assert elo_difference(match_score([1, 0.5] * 10), 20).value == pytest.approx(191, abs=0.5)
