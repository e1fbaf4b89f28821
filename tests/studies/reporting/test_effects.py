import numpy as np
import pytest
from scipy import stats

from chessexp.studies.reporting.effects import Score, paired_effect

GAMES = 40
TRIALS = 600


def score(totals, counts):
    return Score.from_games({str(i): t for i, t in enumerate(zip(totals, counts, strict=True))})


def made_up_study(rng, effect, seeds, seed_spread, game_spread):
    """Move matching of two configurations. Some games suit one of them, under every seed."""
    lengths = rng.integers(20, 120, GAMES)
    difficulty = rng.normal(0, 0.05, GAMES)
    rates = [0.45 + gain + difficulty + rng.normal(0, game_spread, GAMES) for gain in (effect, 0)]

    def run(rate):
        rate = np.clip(rate + rng.normal(0, seed_spread), 0, 1)
        return score(rng.binomial(lengths, rate).tolist(), lengths.tolist())

    return [[(run(rates[0]), run(rates[1]))] for _ in range(seeds)]


@pytest.mark.parametrize(
    ("effect", "seeds", "seed_spread", "game_spread"),
    [
        pytest.param(0.0, 3, 0.04, 0.0, id="no-effect-seeds-vary"),
        pytest.param(0.03, 3, 0.04, 0.0, id="effect-seeds-vary"),
        pytest.param(0.0, 5, 0.0, 0.1, id="no-effect-games-vary"),
        pytest.param(0.03, 5, 0.02, 0.05, id="effect-both-vary"),
        pytest.param(0.03, 3, 0.02, 0.05, id="three-seeds-both-vary"),
        pytest.param(0.0, 2, 0.04, 0.02, id="two-seeds"),
        pytest.param(0.03, 1, 0.0, 0.05, id="one-seed-that-does-not-matter"),
    ],
)
@pytest.mark.slow
def test_intervals_cover_the_truth_at_about_their_stated_rate(
    effect, seeds, seed_spread, game_spread
):
    rng = np.random.default_rng(0)
    studies = (made_up_study(rng, effect, seeds, seed_spread, game_spread) for _ in range(TRIALS))
    effects = [paired_effect(study) for study in studies]
    coverage = np.mean([found.low <= effect <= found.high for found in effects])
    print(f"coverage {coverage:.3f}")
    assert 0.93 <= coverage <= 0.99
    assert np.mean([found.difference for found in effects]) == pytest.approx(effect, abs=0.005)


def test_an_effect_of_the_detectable_size_is_found_about_four_times_in_five():
    rng = np.random.default_rng(1)
    nulls = [paired_effect(made_up_study(rng, 0, 3, 0.02, 0.02)) for _ in range(200)]
    size = np.mean([found.detectable for found in nulls])
    found = [paired_effect(made_up_study(rng, size, 3, 0.02, 0.02)).detected for _ in range(300)]
    assert 0.65 <= np.mean(found) <= 0.9


def test_without_games_it_is_the_paired_t_interval():
    first, second = [0.41, 0.44, 0.42], [0.40, 0.41, 0.415]
    found = paired_effect([[(Score(a), Score(b))] for a, b in zip(first, second, strict=True)])
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_rel(first, second).confidence_interval()
    )
    assert (found.seeds, found.games) == (3, 0)


def test_with_one_seed_it_is_the_paired_t_interval_over_games():
    first, second = [1, 0.5, 1, 0, 1, 0.5], [0, 0.5, 0.5, 0, 1, 0]
    found = paired_effect([[(score(first, [1] * 6), score(second, [1] * 6))]])
    assert (found.low, found.high) == pytest.approx(
        stats.ttest_rel(first, second).confidence_interval()
    )


def test_positions_count_equally_whatever_the_length_of_their_game():
    found = paired_effect([[(score([9, 0], [9, 1]), score([0, 1], [9, 1]))]])
    assert found.difference == pytest.approx(0.9 - 0.1)


def test_one_number_each_gives_no_interval():
    found = paired_effect([[(Score(0.5), Score(0.3))]])
    assert (found.low, found.high, found.detected) == (None, None, False)


def test_two_players_that_lose_every_game_are_not_declared_equal():
    lost = score([0] * 20, [2] * 20)
    found = paired_effect([[(lost, lost)]] * 3, is_fraction=True)
    assert (found.low, found.high) == pytest.approx((-0.15, 0.15))


def test_an_interval_stays_within_what_two_fractions_can_differ_by():
    found = paired_effect([[(score([2, 0], [2, 2]), score([0, 0], [2, 2]))]], is_fraction=True)
    assert (found.low, found.difference, found.high) == (-1, 0.5, 1)


def test_seeds_that_tie_exactly_prove_nothing():
    assert not paired_effect([[(Score(0.31), Score(0.30))]] * 2).detected
    assert paired_effect([[(Score(0.3), Score(0.3))]] * 2).detectable is None
