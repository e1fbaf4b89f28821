from collections import Counter
from itertools import islice

import pytest

from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.errors import ChessexpError
from tests.datamodules.loader_support import data_settings, listed, make_games, prepare_games

RATINGS = (1111, 2222)  # tell the two sets' rows apart


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    root, folders = tmp_path_factory.mktemp("mixing"), []
    for rating, count in zip(RATINGS, (40, 10), strict=True):
        games = make_games(count, seed=rating)
        for game in games:
            game.headers.update(WhiteElo=str(rating), BlackElo=str(rating))
        folders.append(prepare_games(games, root / str(rating)))
    return folders


def epoch(sets, seed=0, **settings):
    settings = data_settings(dir=list(map(str, sets)), batch_size=1, **settings)
    data = PositionsDataModule(sets, settings, seed, needs_validation=False)
    return listed(islice(data.train_dataloader(), data.steps_per_epoch))


def sizes(rows):
    counts = Counter(ratings[0] for _, _, ratings, *_ in rows)
    return [counts[rating] for rating in RATINGS]


def test_the_scarcest_set_is_used_whole_and_the_others_in_proportion(sets):
    large, small = (read_manifest(folder).split_positions("train") for folder in sets)
    assert sizes(epoch(sets)) == [large, small]
    assert sizes(epoch(sets, mix=[2, 1])) == [2 * small, small]
    assert sizes(epoch(sets, mix=[0.9, 0.1])) == [large, round(large / 9)]
    assert sizes(epoch(sets, mix=[0, 1])) == [0, small]


def test_the_shares_are_of_what_the_filter_keeps_and_are_drawn_by_the_seed(sets):
    winners = {"filter": {"winner_only": True}}
    kept = epoch(sets, **winners)
    first, again, other = (epoch(sets, seed, mix=[1, 1], **winners) for seed in (0, 0, 1))
    assert sizes(first) == [sizes(kept)[1]] * 2
    assert Counter(first) < Counter(kept)
    assert first == again
    assert Counter(first) != Counter(other)


def test_a_glob_names_the_sets_in_order_and_passes_over_files(sets):
    pattern = f"{sets[0].parent}/*"  # it also matches the two PGN files
    assert ensure_prepared({"dir": pattern, "mix": [1, 2]}) == sets
    assert (
        ensure_prepared({"dir": [f"{sets[0].parent}/2*", f"{sets[0].parent}/[1]*"]}) == sets[::-1]
    )
    for settings, message in [
        ({"dir": pattern, "mix": [1, 2, 3]}, "does not weigh the 2 set"),
        ({"dir": pattern + "x"}, "matches no folder"),
        ({"dir": [pattern, str(sets[0])]}, "repeats a folder"),
    ]:
        with pytest.raises(ChessexpError, match=message):
            ensure_prepared(settings)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mix": [1]}, "does not weigh the 2 set"),
        ({"mix": [0, 0]}, "not all 0"),
        ({"mix": [1, -1]}, "data.mix must be at least 0"),
        ({"mix": [1, 1], "filter": {"min_elo": 2000}}, "gives set 1 of data.dir a share"),
    ],
)
def test_a_mix_that_cannot_be_met_is_refused(sets, settings, message):
    with pytest.raises(ChessexpError, match=message):
        epoch(sets, **settings)
