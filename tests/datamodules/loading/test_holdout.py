"""Splits by date and by player, and equal rating bands, against what the games' own tags say."""

import hashlib
import io
import random
from collections import Counter
from itertools import islice

import chess.pgn
import numpy as np
import pytest

from chessexp.config.data import DataSettings, Holdout
from chessexp.config.judging import TrainingData
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.loading.game_rows import (
    game_rows,
    read_prepared_games,
    read_selected_games,
)
from chessexp.datamodules.loading.selection import forecast_rows, holdout_test_rows, training_rows
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.games import read_games
from chessexp.errors import ChessexpError
from chessexp.evaluation.judging import sample_split
from chessexp.notation.probing import check_inputs
from tests.datamodules.loader_support import data_settings, make_games, prepare_games
from tests.training.reference_runs import SETS
from tests.training.training_support import callback, run

pytestmark = pytest.mark.slow

SPELLINGS = ("Surname{0}, Given", "given SURNAME{0}", "Surname{0},Given.")
# Each tag, with the first and the last day that it may mean.
DATES = {
    **{f"2024.0{m}.{d}": (f"2024-0{m}-{d}",) * 2 for m in range(4, 9) for d in ("01", "15", "30")},
    "2024.06.??": ("2024-06-01", "2024-06-30"),
    "2024.??.??": ("2024-01-01", "2024-12-31"),
    "2023.??.??": ("2023-01-01", "2023-12-31"),
    "2025.??.??": ("2025-01-01", "2025-12-31"),
    "????.??.??": ("0000-01-01", "9999-12-31"),
}
FIRST_RATING = 1000  # both players of game n are rated this plus n, so a row names its game


@pytest.fixture(scope="module")
def sets(tmp_path_factory):
    """Return two prepared sets, and each game's possible days and people."""
    rng, games, truth = random.Random(0), make_games(600, clocks=False), []
    for number, game in enumerate(games):
        people = [None if rng.random() < 0.03 else rng.randrange(40) for _ in range(2)]
        for side, person in zip(("White", "Black"), people, strict=True):
            game.headers[side] = "?" if person is None else rng.choice(SPELLINGS).format(person)
            game.headers[f"{side}Elo"] = str(FIRST_RATING + number)
        game.headers[rng.choice(["Date", "UTCDate"])] = date = rng.choice(list(DATES))
        if number % 20 == 0:  # only one side moves
            game.next().variations.clear()
        truth.append((DATES[date], people))
    root = tmp_path_factory.mktemp("holdout")
    return [prepare_games(games[i::2], root / f"part{i}") for i in range(2)], truth


def expected(truth, after=None, players=None):
    """Return the numbers of the games that are safe to learn from, and of each test's."""

    def is_held(person):
        digest = hashlib.blake2b(f"given surname{person}".encode(), digest_size=8).digest()
        return person is not None and int.from_bytes(digest, "little") / 2**64 < players

    safe, tests = set(range(len(truth))), {}
    if after:
        tests["later"] = {n for n, (days, _) in enumerate(truth) if days[0] > after}
        safe -= {n for n, (days, _) in enumerate(truth) if days[1] > after}
    if players:
        held = {n for n, (_, people) in enumerate(truth) if any(map(is_held, people))}
        tests["unseen_players"] = held
        safe -= held | {n for n, (_, people) in enumerate(truth) if None in people}
    return safe, tests


def numbers_in(batches):
    return {n - FIRST_RATING for batch in batches for n in batch.positions.ratings[:, 0].tolist()}


def numbers_of(games):
    return {game.white_elo - FIRST_RATING for game in games}


def split_games(folders, split):
    return [game for folder in folders for game in read_prepared_games(folder, split)]


@pytest.mark.parametrize("seed", range(12))
def test_no_held_out_game_or_player_reaches_any_rank_before_or_after_resuming(sets, seed):
    (folders, truth), rng = sets, random.Random(seed)
    holdout = {
        "after": rng.choice(["2024-06-30", "2024-06-15", "2024-05-01"]) if seed % 3 else None,
        "players": rng.uniform(0.05, 0.3) if seed % 3 != 1 else None,
    }
    other = [
        {},
        {"filter": {"max_duplicates": 1}, "balance": "elo"},
        {"filter": {"same_size_as": "winner_only"}},
        {"dir": ["a", "b"], "mix": [1, 2]},
    ][seed % 4]
    settings = data_settings(holdout=holdout, batch_size=48, shuffle_window=500, **other)
    safe, tests = expected(truth, **holdout)

    def start():
        return PositionsDataModule(
            folders, settings, seed, history=seed > 7, needs_validation=False
        )

    data, ranks, seen = start(), rng.choice([1, 2, 4]), set()
    stop = rng.randrange(1, data.steps_per_epoch)
    for rank in range(ranks):
        seen |= numbers_in(islice(data.batches.stream(rank=rank, ranks=ranks), stop))
        resumed = start().batches.stream(stop, rank=rank, ranks=ranks)
        seen |= numbers_in(islice(resumed, 2 * data.steps_per_epoch))
    assert len(seen) > 50
    assert seen <= safe
    if not other and seed <= 7:
        assert seen == safe & numbers_of(split_games(folders, "train"))
    assert numbers_in(data.val_dataloader()) <= safe
    for name, numbers in tests.items():
        rows = holdout_test_rows(list(map(read_manifest, folders)), data.holdout, name)
        assert numbers_of(read_selected_games(rows)) == numbers != set()


def test_a_real_run_on_two_ranks_sees_none_before_or_after_a_crash(sets, tmp_path):
    (folders, truth), glob = sets, sets[0][0].parent / "part*"
    typed = ["data.holdout.after=2024-06-30", "data.holdout.players=0.1", "data.mix=[1,2]"]
    typed += ["trainer.devices=2", "trainer.limit_val_batches=0", "checkpoint.monitor=null"]
    with pytest.raises(ChessexpError):
        run(glob, tmp_path, *typed, callback("NoteRatings", step=17))
    summary = run(glob, tmp_path, *typed, callback("NoteRatings", step=0))
    assert (summary["resumed_from_step"], summary["data_dirs"]) == (15, list(map(str, folders)))
    for rank in range(2):
        seen = [int(n) - FIRST_RATING for n in (tmp_path / f"ratings-{rank}").read_text().split()]
        assert len(seen) == 8 * (17 + 25)
        assert set(seen) <= expected(truth, "2024-06-30", 0.1)[0]


def test_whatever_reads_validation_games_leaves_the_held_out_ones_out(sets, caplog):
    (folders, truth), holdout = sets, Holdout(after="2024.6.15")
    every = split_games(folders, "validation")
    safe = expected(truth, "2024-06-15")[0] & numbers_of(every)
    assert set() < safe < numbers_of(every)
    data = PositionsDataModule(folders, data_settings(holdout=holdout), 0)
    assert numbers_in(data.val_dataloader()) == safe
    watched = sample_split([TrainingData(dir=folders, holdout=holdout)], "validation", None)
    assert numbers_of(watched.games) == safe  # those of a measuring callback
    ids = {game.game_id for game in every if numbers_of([game]) <= safe}
    assert set(forecast_rows(folders, None, 10**6, 0, holdout).game_ids().tolist()) == ids

    training = numbers_of(split_games(folders, "train"))
    doubtful = sum(truth[n][0][0] <= "2024-06-15" < truth[n][0][1] for n in training)
    caplog.clear()
    PositionsDataModule(folders, data_settings(holdout=holdout), 0)  # now from the cache
    assert f"; {doubtful} whose date is too uncertain" in caplog.text


def test_a_selection_names_the_games_that_it_keeps_a_row_of(sets):
    (folders, truth), holdout = sets, Holdout(after="2024-06-30")
    data = DataSettings(holdout=holdout, filter={"min_ply": 20})
    safe = expected(truth, "2024-06-30")[0]
    long = [
        g for g in split_games(folders, "train") if len(g.moves) > 20 and numbers_of([g]) <= safe
    ]
    ids = training_rows(list(map(read_manifest, folders)), data, 0).game_ids()
    assert ids.tolist() == sorted(game.game_id for game in long)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"holdout": {"after": "2024-06-31"}}, "data.holdout.after .* such as 2024-06-30"),
        ({"holdout": {"after": 2024}}, "data.holdout.after .* such as 2024-06-30"),
        ({"holdout": {"players": 5}}, "data.holdout.players"),
        ({"holdout": {"after": "1900-01-01"}}, "played after 1900-01-01.* None is left"),
        ({"balance": "rating"}, "data.balance"),
        ({"balance": "elo", "mix": [1]}, "both decide"),
    ],
)
def test_a_split_that_cannot_be_made_is_refused(sets, settings, message):
    with pytest.raises(ChessexpError, match=message):
        PositionsDataModule(sets[0], data_settings(**settings), 0, needs_validation=False)


def test_an_earlier_set_has_the_new_columns_unknown_and_cannot_be_split_by_them():
    rows = game_rows(read_prepared_games(SETS / "first", "train"))
    assert np.isnan([rows["date"], rows["eval"], rows["centipawn_loss"]]).all()
    for settings, message in [
        ({"holdout": {"after": "2024-06-30"}}, "Prepare its source again"),
        ({"holdout": {"players": 0.1}}, "Prepare its source again"),
        ({"filter": {"where": {"opponent": ["alice"]}}}, "needs values of opponent"),
    ]:
        with pytest.raises(ChessexpError, match=message):
            PositionsDataModule([SETS / "first"], data_settings(**settings), 0)


def test_the_new_columns_count_as_other_data_only_where_they_are_read(tmp_path):
    games, manifests = make_games(5), []
    for year in ("2020", "2021"):
        games[0].headers["Date"] = f"{year}.01.01"
        manifests.append(read_manifest(prepare_games(games, tmp_path / year)))
    assert len({manifest.fingerprint_for(["elo"]) for manifest in manifests}) == 1
    assert len({manifest.fingerprint_for(["elo", "date"]) for manifest in manifests}) == 2


ANALYSED = """[White "a"]
[Black "b"]
[Date "2024.03.??"]
[Result "0-1"]

1. e4 { [%eval 0.3] [%clk 0:01:00] } e5 { [%eval 0.25,22] } 2. Qh5 { [%eval -0.5] }
( 2. Nf3 { [%eval 7] } ) Nc6 { [%eval -0.6] } 3. Ke2 { [%eval #-4] } a6 { [%eval #12] }
4. a3 { good, or not } h6 { [%eval 15.5] } 5. h3 { [%eval 12] } b5 0-1
"""


def test_evals_are_the_movers_before_the_move_and_no_input_may_use_them(tmp_path):
    game = chess.pgn.read_game(io.StringIO(ANALYSED))
    folder = prepare_games([game], tmp_path / "set")
    stored = [g for split in ("train", "validation", "test") for g in split_games([folder], split)]
    nan = np.nan
    for games in (stored, read_games(str(tmp_path / "set.pgn"))):
        rows = game_rows(games)
        evals = [nan, -0.3, 0.25, 0.5, -0.6, 100, 100, nan, 15.5, -12]
        np.testing.assert_allclose(rows["eval"], evals, rtol=1e-6)
        np.testing.assert_equal(
            rows["centipawn_loss"], [nan, 0, 75, 0, 940, 2000, nan, nan, 0, nan]
        )
        assert rows["opponent"].tolist() == ["b", "a"] * 5
        assert set(rows["date"]) == {20240300}
    for name in ("eval", "centipawn_loss", "date"):
        with pytest.raises(ChessexpError, match="cannot be an input"):
            check_inputs([name])


def test_rating_bands_get_equal_shares_and_a_thin_one_joins_its_neighbour(tmp_path, caplog):
    games = make_games(150, clocks=False)
    ratings = [2900, "?", *[1250] * 20, *[1500] * 98, *[2010] * 30]
    for game, rating in zip(games, ratings, strict=True):
        game.headers.update(WhiteElo=str(rating), BlackElo=str(rating))
    folder = prepare_games(games, tmp_path / "set")

    def counted(**settings):
        settings = data_settings(batch_size=1, **settings)
        data = PositionsDataModule([folder], settings, 0, needs_validation=False)
        batches = islice(data.train_dataloader(), data.steps_per_epoch)
        return Counter(min(int(batch.positions.ratings[0, 0]), 2010) for batch in batches)

    assert counted(balance="elo") == dict.fromkeys((1250, 1500, 2010), counted()[1250])
    assert "begin at 0, 1400, 2000. It leaves out" in caplog.text
    subset = counted(balance="elo", filter={"subset_size": 600})
    assert list(subset.values()) == pytest.approx([200] * 3, abs=35)
