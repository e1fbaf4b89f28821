import math
from collections import Counter

import numpy as np
import pytest

import chessexp
from chessexp.errors import ChessexpError
from chessexp.evaluation import move_matching
from chessexp.evaluation.game_sources import board_at, load_games
from chessexp.evaluation.move_matching import match_moves
from chessexp.evaluation.pgn_export import write_games
from chessexp.notation.arrays import Outcome
from chessexp.notation.games import new_game
from chessexp.notation.moves import encode_move
from chessexp.players.network import NetworkPlayer
from tests.evaluation.evaluation_support import command_json, command_output, game_of
from tests.models.model_support import scrambled
from tests.players.player_support import LikingNetwork, RulePlayer, first_move
from tests.support import SAMPLE, refusal, run_chessexp

SCHOLARS_MATE = "e4 e5 Bc4 Nc6 Qh5 Nf6 Qxf7#"


@pytest.fixture(scope="module")
def games():
    return list(load_games(SAMPLE, max_games=6))


@pytest.mark.slow
def test_batched_figures_equal_a_plain_loops(games, monkeypatch):
    monkeypatch.setattr(move_matching, "GAMES_AT_ONCE", 4)  # so that games are swapped in
    player = NetworkPlayer(scrambled("squares"))
    rows = []
    for game in games:
        for ply in range(10, len(game.moves)):
            board, human = board_at(game, ply), game.moves[ply]
            ratings = (game.white_elo, game.black_elo)[:: 1 if board.turn else -1]
            [policy] = player.policies([board], [ratings])
            ranked = [move for move, _ in Counter(policy).most_common()]
            captures = board.is_capture(ranked[0]), board.is_capture(human)
            rows.append(
                [human == ranked[0], human in ranked[:3], -math.log(policy[human]), *captures]
            )
    matching = match_moves(player, games)
    result = matching.to_json()
    style = result["style"]["captures"]
    assert result["positions"] == len(rows)
    figures = [result["top1"], result["top3"], result["log_loss"], style["player"], style["human"]]
    assert figures == pytest.approx(np.mean(rows, axis=0).tolist(), abs=1e-4)
    assert result["log_loss_low"] < result["log_loss"] < result["log_loss_high"]
    for slices in result["slices"].values():
        assert sum(part["positions"] for part in slices.values()) == len(rows)
    per_game = [(row["game_id"], row["positions"]) for row in matching.per_game()]
    assert per_game == [(game.game_id, len(game.moves) - 10) for game in games]


def test_the_model_sees_history_and_ratings_but_never_the_result():
    seen = {}
    for result in ("1-0", "0-1", "1/2-1/2"):
        network = LikingNetwork()
        game = game_of(SCHOLARS_MATE, result, (1500, 900))
        match_moves(NetworkPlayer(network), [game], skip_plies=3)
        seen[result] = [[t.tolist() for t in (*p[:4], *p.columns.values())] for p in network.seen]
        assert {int(positions.outcome) for positions in network.seen} == {Outcome.UNKNOWN}
    assert seen["1-0"] == seen["0-1"] == seen["1/2-1/2"]
    first = network.seen[0]
    assert first.ratings.tolist() == [[900, 1500]]
    assert first.last_moves[0, :3].tolist() == [encode_move(move) for move in game.moves[2::-1]]


def test_slices_follow_the_mover():
    game = game_of(SCHOLARS_MATE, "1-0", (1500, 900))
    white_only = RulePlayer(lambda b: game.moves[b.ply()] if b.turn else first_move(b))
    matching = match_moves(white_only, [game], skip_plies=0)
    result = matching.to_json()
    scores = {
        name: (part["positions"], part["top1"])
        for slices in result["slices"].values()
        for name, part in slices.items()
    }
    assert scores == {
        "opening": (7, 4 / 7),
        "800-999": (3, 0),
        "1400-1599": (4, 1),
        "won": (4, 1),
        "lost": (3, 0),
    }
    assert result["top3"] is result["log_loss"] is None
    assert result["style"]["checks"]["human"] == 1 / 7
    assert [row["top1"] for row in matching.per_game("won")] == [4]


def test_the_random_player_scores_exactly_chance():
    result = match_moves(chessexp.load("random"), [game_of("e4 e5")], skip_plies=0).to_json()
    expected = (1 / 20, 3 / 20, math.log(20))
    assert (result["top1"], result["top3"], result["log_loss"]) == pytest.approx(expected)


def test_temperature_and_the_repetition_guard_leave_matching_alone():
    game = game_of("Ra2 Kg8 Ra1 Kh8 Ra2", fen="7k/8/8/8/8/8/8/R3K3 w - - 0 1")
    player = NetworkPlayer(LikingNetwork(a1a2=3, a1a3=2), temperature=5)
    assert player.move(board_at(game, 4)) != game.moves[4]
    assert match_moves(player, [game], skip_plies=4).to_json()["top1"] == 1


@pytest.mark.slow
def test_every_readable_game_of_a_file_is_scored(tmp_path, capsys):
    (path := tmp_path / "games.pgn").write_text(
        f'[WhiteElo "700"]\n[BlackElo "650"]\n[WhiteTitle "BOT"]\n\n{SCHOLARS_MATE} 1-0\n\n'
        '[Event "illegal"]\n\n1. e4 e4 *\n\n[Event "unrated"]\n\n1. d4 d5 2. c4 *\n'
    )
    result = command_json(capsys, "evaluate", "stockfish:1", "--games", path, "--skip-plies", 2)
    assert (result["games"], result["positions"], result["top3"]) == (2, 6, None)
    assert sum(result["skipped"].values()) == 1
    assert "Fairy-Stockfish" in result["player"]["engine"]
    flags = ["--games", path, "--skip-plies", 0, "--max-games", 1]
    assert "outcome: won" in command_output(capsys, "evaluate", "random", *flags)
    assert "--skip-plies" in refusal("evaluate", "random", "--games", path)


@pytest.mark.slow
def test_a_prepared_folder_gives_the_figures_of_its_pgn(games, tmp_path):
    records = [new_game(board_at(g, len(g.moves)), g.tags | {"Result": g.result}) for g in games]
    write_games(tmp_path / "games.pgn", records)
    folder = tmp_path / "prepared"
    run_chessexp(
        "prepare", f"data.source={tmp_path}/games.pgn", f"data.dir={folder}", "data.min_elo=0"
    )
    player = NetworkPlayer(scrambled("squares"))
    training = [game for game in games if game.game_id % 100 > 1]
    prepared = match_moves(player, folder, split="train").to_json()
    assert prepared == match_moves(player, training).to_json()


def test_a_file_without_games_is_refused(tmp_path):
    (path := tmp_path / "bad.pgn").write_text("1. e4 e4 *\n")
    with pytest.raises(ChessexpError, match="illegal"):
        match_moves(chessexp.load("random"), path)
    with pytest.raises(ChessexpError, match="holds no game"):
        match_moves(chessexp.load("random"), [])
