"""Columns against python-chess: in shards, in games, in batches and in play."""

import math
import pickle
from collections import Counter
from itertools import islice
from types import SimpleNamespace

import chess
import numpy as np
import pytest
import torch
from lightning.fabric.utilities import move_data_to_device

from chessexp.config.data import FilterSettings
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.loading.game_rows import game_clocks, game_rows, read_prepared_games
from chessexp.datamodules.loading.row_groups import group_rows, list_row_groups, read_row_groups
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing.games import read_games
from chessexp.errors import ChessexpError
from chessexp.models.interface import check_columns
from chessexp.notation.batches import Positions
from chessexp.notation.clocks import pgn_clocks
from chessexp.notation.columns import COLUMNS
from chessexp.notation.probing import column_functions
from chessexp.notation.slices import slice_labels, sort_labels
from chessexp.players.network import NetworkPlayer
from tests.datamodules.loader_support import data_settings, expected_rows, make_games, prepare_games
from tests.encoding_support import encode_positions
from tests.plugin_support import installed

SOURCE = """
    import numpy as np

    def hurry(rows):
        return rows["clock"] / rows["base_seconds"]

    def earlier(rows, name, plies):
        return np.where(rows["ply"] >= plies, np.roll(rows[name], plies), np.nan)

    def last_think(rows):
        return earlier(rows, "think_time", 2)

    def just_captured(rows):
        return earlier(rows, "pieces", 1) > rows["pieces"]

    def last_square(rows):
        return earlier(rows, "move", 1) % 64 + earlier(rows, "elo", 1)

    def sized_by_move(rows):
        return np.ones(len(rows["move"]))

    won = lambda rows: rows["outcome"] > 0
    through_won = lambda rows: rows["won"] + rows["pieces"]
    promotes = lambda rows: rows["move"] >= 4096
    castles = lambda rows: rows["move"] == 64 * 60 + 58
    captures = lambda rows: np.diff(rows["pieces"], append=0) == -1
    length = lambda rows: np.array([(rows["game_id"] == game).sum() for game in rows["game_id"]])
    slow = lambda rows: rows["think_time"] > 10
    centred = lambda rows: rows["pieces"] - rows["pieces"][0]
    scaled = lambda rows: rows["pieces"] / rows["pieces"].max()
    lucky = lambda rows: np.random.random(len(rows))
    only_in_real_games = lambda rows: (rows["base_seconds"] == 120) & (rows["outcome"] > 0)
    short = lambda rows: rows["ply"][1:]
    wide = lambda rows: rows["tokens"]
    circle = lambda rows: rows["circle"]
    failing = lambda rows: 1 / 0
    misspelt = lambda rows: rows["clok"]
    wordy = lambda rows: np.where(rows["ply"] > 3, "late", "early")

    def overwriting(rows):
        rows["clock"][0] = 1
"""
HONEST = "hurry last_think just_captured last_square sized_by_move"
REFUSED = {
    "won": "the game's result",
    "through_won": "the game's result",
    "promotes": "the move that was played",
    "castles": "the move that was played",
    "captures": "later rows",
    "length": "later rows",
    "slow": "later rows",
    "centred": "other games",
    "scaled": "other games",
    "lucky": "other values each time",
    "short": r"shape \(\d+,\) for",
    "wide": r"shape \(\d+, 76\)",
    "circle": "circle -> circle",
    "failing": "ZeroDivisionError",
    "wordy": "gives text",
    "overwriting": "read-only",
}
INPUTS = (
    *("ply", "elo", "opponent_elo", "clock", "opponent_clock", "base_seconds"),
    *("increment_seconds", "phase", "pieces", "material", "time_control", *HONEST.split()),
)


@pytest.fixture(scope="module", autouse=True)
def package(tmp_path_factory):
    names = " ".join([HONEST, *REFUSED, "misspelt only_in_real_games"])
    with installed(tmp_path_factory.mktemp("site"), "my_columns", SOURCE, columns=names):
        yield


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    games = make_games(220, seed=1)
    folder = prepare_games(games, tmp_path_factory.mktemp("columns") / "set")
    by_moves = {tuple(game.mainline_moves()): game for game in games}
    train = list(read_prepared_games(folder, "train"))
    expected = [row for game in train for row in oracle(by_moves[tuple(game.moves)])]
    return SimpleNamespace(folder=folder, games=train, expected=expected, pgn=by_moves)


def oracle(game):
    """Yield each row's columns, from python-chess and the PGN's own clock comments."""
    base, increment = (None, None)
    if (control := game.headers["TimeControl"]) != "-":
        base, increment = map(int, control.split("+"))
    clocks = dict.fromkeys(chess.COLORS, None if "FEN" in game.headers else base)
    board, nodes, before_last = game.board(), list(game.mainline()), None
    for row, node in zip(expected_rows(game), nodes, strict=True):
        officers = sum(
            p.piece_type not in (chess.KING, chess.PAWN) for p in board.piece_map().values()
        )
        early = "opening" if officers > 10 and row.ply < 24 else "middlegame"
        clock, think = clocks[board.turn], None
        if clock is not None and row.ply + 2 < len(nodes):
            think = clock + increment - node.clock()
            think = None if think < -1 else max(think, 0)
        speeds = {60: "bullet", 120: "bullet", 180: "blitz", 300: "blitz", 600: "rapid", None: ""}
        yield {
            "ply": row.ply,
            "move": row.move,
            "elo": row.ratings[0] or None,
            "opponent_elo": row.ratings[1] or None,
            "player": row.player.replace("?", ""),
            "outcome": row.outcome,
            "base_seconds": base,
            "increment_seconds": increment,
            "clock": clock,
            # The reading after the last move but one is in no row.
            "opponent_clock": clocks[not board.turn] if node.variations else before_last,
            "think_time": think,
            "pieces": len(board.piece_map()),
            "material": row.material,
            "phase": "endgame" if officers <= 6 else early,
            "time_control": speeds[base],
        }
        before_last, clocks[board.turn] = clock, node.clock()
        board.push(node.move)


def plain(values):
    return [None if value != value else value for value in values.tolist()]


def stored_rows(folder):
    [group] = list_row_groups([read_manifest(folder)], "train")
    return group_rows(group, *read_row_groups([group], ["ply"]))


def module(data, inputs=(), targets=(), **settings):
    return PositionsDataModule(
        [data.folder], data_settings(**settings), 0, input_columns=inputs, target_columns=targets
    )


@pytest.mark.slow
def test_built_in_columns_are_those_of_python_chess(data):
    assert len(data.expected) > 4000
    assert {row["phase"] for row in data.expected} == {"opening", "middlegame", "endgame"}
    by_id = {game.game_id: game for game in read_games(data.folder.with_suffix(".pgn"))}
    stored = stored_rows(data.folder)
    for name in data.expected[0]:
        assert plain(stored[name]) == [row[name] for row in data.expected], name
    for games in (data.games, [by_id[game.game_id] for game in data.games]):
        rows = game_rows(games)
        for name in COLUMNS.built_in:
            assert plain(rows[name]) == plain(stored[name]), name
            assert rows[name].dtype == stored[name].dtype


def test_a_measure_reads_the_clocks_that_training_sees(data):
    for game in data.games[:60]:
        assert pgn_clocks(data.pgn[tuple(game.moves)])[:-1] == game_clocks(game)[:-1]


@pytest.mark.parametrize(
    ("fen", "pieces", "material"),
    [
        ("k7/8/8/8/8/8/8/K7 b - - 0 1", 2, 0),
        ("k7/8/8/8/QQQQQQQQ/QQQQQQQQ/QQQQQQQQ/KQQQQQQ1 b - - 0 1", 32, -270),
        ("kqqqqqq1/qqqqqqqq/qqqqqqqq/qqqqqqqq/8/8/8/K7 b - - 0 1", 32, 270),
    ],
)
def test_the_most_and_the_least_material_are_counted(fen, pieces, material):
    positions = encode_positions([chess.Board(fen)], columns=["pieces", "material"])
    assert [values.item() for values in positions.columns.values()] == [pieces, material]


class Watcher(torch.nn.Linear):
    input_columns = INPUTS

    def __init__(self):
        super().__init__(1, 1)
        self.seen = []

    def log_probs(self, positions, legal_moves):
        self.seen.append(positions)
        return torch.zeros(legal_moves.shape)


def described(batches):
    return Counter(
        (bytes(tokens), *values)
        for positions in batches
        for tokens, *values in zip(
            positions.tokens.tolist(), *(plain(positions.columns[n]) for n in INPUTS), strict=True
        )
    )


@pytest.mark.slow
def test_a_network_gets_the_same_inputs_in_training_and_in_play(data):
    check_columns(network := Watcher())
    trained = next(iter(module(data, INPUTS, batch_size=len(data.expected)).train_dataloader()))
    boards, ratings, clocks = [], [], []
    for game in data.games:
        board, clocks = game.start.copy(), clocks + game_clocks(game)
        for move in game.moves:
            boards.append(board.copy())
            ratings.append((game.white_elo, game.black_elo)[:: 1 if board.turn else -1])
            board.push(move)
    NetworkPlayer(network).policies(boards, ratings, clocks)
    assert described(network.seen) == described([trained.positions])
    for name, values in trained.positions.columns.items():
        assert values.dtype == network.seen[0].columns[name].dtype
        assert len(set(plain(values))) > 1 or name == "sized_by_move"


def test_targets_follow_their_rows_through_a_filter_and_into_validation(data):
    loader = module(data, ["phase"], ["think_time", "move"], filter={"winner_only": True})
    known = {(row["move"], row["think_time"], row["phase"]) for row in data.expected}
    for batch in islice(loader.train_dataloader(), 10):
        phases = np.array(["opening", "middlegame", "endgame"])[batch.positions.columns["phase"]]
        think = plain(batch.targets.columns["think_time"])
        assert set(zip(batch.targets.move.tolist(), think, phases, strict=True)) <= known
        assert "think_time" not in batch.positions.columns
    for batch in loader.val_dataloader():
        assert batch.targets.columns["move"].tolist() == batch.targets.move.tolist()


def test_columns_survive_a_move_to_a_device_and_are_empty_unless_asked_for(data):
    batch = next(iter(module(data, ["hurry"], ["think_time"]).train_dataloader()))
    moved = move_data_to_device(pickle.loads(pickle.dumps(batch)), "meta")
    assert isinstance(moved.positions, Positions)
    assert moved.positions._replace(outcome=None).columns["hurry"].is_meta
    assert moved.targets.columns["think_time"].is_meta

    positions, targets, *_ = next(iter(module(data).train_dataloader()))
    assert positions.columns == targets.columns == {}


@pytest.mark.parametrize(("name", "cause"), [*REFUSED.items(), ("think_time", "later rows")])
def test_an_input_that_a_player_could_not_compute_is_refused_by_name(name, cause):
    with pytest.raises(ChessexpError, match=f"column '{name}' of the package .*{cause}"):
        check_columns(SimpleNamespace(input_columns=("hurry", name)))


def test_a_leak_is_a_fine_target_and_a_rare_one_is_found_in_the_real_games(data):
    check_columns(SimpleNamespace(target_columns=("through_won", "captures")))
    with pytest.raises(ChessexpError, match=r"'only_in_real_games'.*result"):
        module(data, ["only_in_real_games"])
    with pytest.raises(ChessexpError, match="Did you mean clock"):
        check_columns(SimpleNamespace(target_columns="misspelt"))


def test_the_functions_behind_a_column_include_those_that_it_reads():
    functions = column_functions(["last_think", "elo"])
    assert [function.__name__ for function in functions] == ["last_think", "think_time"]


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        (
            {"where": {"pieces": {"max": 20}, "phase": ["endgame", "middlegame"]}},
            lambda row: row["pieces"] <= 20 and row["phase"] != "opening",
        ),
        (
            {"where": {"hurry": {"max": 0.1}}, "winner_only": True},
            lambda row: (
                (row["clock"] or math.inf) * 10 <= (row["base_seconds"] or 0)
                and row["outcome"] == 1
            ),
        ),
        ({"where": {"think_time": {"min": 0}}}, lambda row: row["think_time"] is not None),
        ({"where": {"outcome": 0, "ply": None}}, lambda row: row["outcome"] == 0),
        ({"where": {"won": [True]}}, lambda row: row["outcome"] == 1),
    ],
)
def test_where_keeps_exactly_its_rows_and_a_control_is_as_large(data, settings, wanted):
    expected = [wanted(row) for row in data.expected]
    assert module(data, filter=settings).batches.selection.kept(0).tolist() == expected
    control = module(data, filter={"same_size_as": settings}).batches.selection
    assert len(control) == sum(expected)
    assert control.kept(0).tolist() != expected


def test_a_condition_on_both_arms_also_narrows_the_rival(data):
    settings = {
        "where": {"pieces": {"min": 12}},
        "same_size_as": {"where": {"pieces": {"max": 20}}},
    }
    size = sum(12 <= row["pieces"] <= 20 for row in data.expected)
    assert module(data, filter=settings).train_positions == size
    both = FilterSettings(min_material=0, where={"hurry": 1}, same_size_as="endgame_only")
    assert both.columns() == ["hurry", "material", "phase"]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"peices": {"max": 3}}, "Did you mean pieces"),
        ({"pieces": {"most": 3}}, r"where\.pieces\.most is not a setting"),
        ({"pieces": {"max": "few"}}, r"where\.pieces\.max must be a number"),
        ({"pieces": {"min": 9, "max": 3}}, "Swap them"),
        ({"pieces": ["few"]}, "holds numbers"),
        ({"pieces": []}, "Give bounds"),
        ({"phase": "ending"}, "never 'ending'"),
        ({"phase": {"min": 1}}, "is text"),
        ({"tokens": [1]}, "many values"),
        ({"pieces": {"max": 1}}, r"where\.pieces\.max=1 keeps 0"),
        ("phase=endgame", "not a mapping"),
    ],
)
def test_an_unusable_condition_is_refused_by_name(data, where, message):
    with pytest.raises(ChessexpError, match=message):
        module(data, filter={"where": where})


@pytest.mark.parametrize(
    ("name", "values", "labels"),
    [
        ("elo", [999, 1000, math.nan], ["800 to 999", "1000 to 1199", "unknown"]),
        (
            "hurry",
            np.float32([-3, 0.02, 0.5]),
            ["-5 to under -2", "0.02 to under 0.05", "0.5 to under 1"],
        ),
        ("length", [-40, -1, 7, 40], ["-49 to -33", "-1", "7", "33 to 49"]),
        ("won", [False, True], ["false", "true"]),
        ("time_control", ["bullet", "blitz", ""], ["bullet", "blitz", "unknown"]),
    ],
)
def test_slices_have_fixed_labels_in_rising_order(name, values, labels):
    assert slice_labels(name, np.array(values)).tolist() == labels
    assert sort_labels(name, reversed(labels)) == labels
