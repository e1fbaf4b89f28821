import io

import chess
import chess.pgn
import pytest

from chessexp.errors import ChessexpError
from chessexp.evaluation.matches import playing
from chessexp.evaluation.matches.playing import play_match
from chessexp.evaluation.matches.starts import read_starts
from chessexp.notation.time_controls import TimeControl, parse_time_control
from chessexp.players.base import Player
from tests.evaluation.evaluation_support import command_json
from tests.players.player_support import RulePlayer, first_move

FRENCH = "rnbqkbnr/pppp1ppp/4p3/8/4P3/8/PPPP1PPP/RNBQKBNR w KQkq -"
RETI = "rnbqkbnr/pppppppp/8/8/8/5N2/PPPPPPPP/RNBQKB1R b KQkq -"


def written(folder, text, name="openings.txt"):
    (path := folder / name).write_text(text, encoding="utf-8")
    return path


def read_pgn(text):
    file = io.StringIO(text)
    return list(iter(lambda: chess.pgn.read_game(file), None))


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(f'{FRENCH} id "French; main";\n{RETI} 1 1;\n', id="epd"),
        pytest.param(f"\ufeff# mine\r\n\r\n  {FRENCH} 0 2\r\n{RETI} 1 1", id="fen-from-windows"),
        pytest.param('[Event "?"]\n\n1. e4 e6 *\n\n[Event "?"]\n\n1. Nf3 *\n', id="pgn"),
        pytest.param(f"name;FEN\nFrench;{FRENCH}\nRéti;{RETI}\n", id="table"),
        pytest.param("1. e4 e6\n1. Nf3\n", id="bare-lines"),
        pytest.param(f'[FEN "{FRENCH} 0 2"]\n\n*\n\n[FEN "{RETI};"]\n\n*\n', id="fen-tags"),
    ],
)
def test_openings_are_read_in_any_form(tmp_path, text):
    assert [board.epd() for board in read_starts(written(tmp_path, text))] == [FRENCH, RETI]


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("", "no opening|empty"),
        (f"{FRENCH}\n8/8/8/8/8/8/8/8 w - -\n", "line 2: .* not a legal position"),
        (f"{FRENCH}\n7k/5Q2/6K1/8/8/8/8/8 b - -\n", "line 2: The game is already over"),
        ("1. e4 *\n\n1. e4 e4 *\n", "line 3: .*illegal move"),
        ("1. f3 e5 2. g4 Qh4# 0-1\n", "line 1: .* --opening-plies"),
    ],
)
def test_a_bad_opening_is_refused_with_its_line(tmp_path, text, reason):
    with pytest.raises(ChessexpError, match=reason):
        read_starts(written(tmp_path, text))


def test_whole_games_give_their_first_plies(tmp_path):
    [board] = read_starts(written(tmp_path, "1. f3 e5 2. g4 Qh4# 0-1\n"), plies=2)
    assert [move.uci() for move in board.move_stack] == ["f2f3", "e7e5"]


def test_each_opening_is_played_with_both_colours(tmp_path, capsys):
    openings, pgn = written(tmp_path, f"{FRENCH} 0 300\n{RETI}\n"), tmp_path / "match.pgn"
    flags = ["--openings", openings, "--pgn", pgn, "--time-control", "600+2"]
    result = command_json(capsys, "match", "minimax:1", "random", *flags)
    games = read_pgn(pgn.read_text())
    assert (result["games"], result["time_control"]) == (4, "600+2")
    assert [(game.board().epd(), game.headers["White"]) for game in games] == [
        (epd, white) for epd in (FRENCH, RETI) for white in ("minimax:1", "random")
    ]
    for game in games:
        assert game.headers["TimeControl"] == "600+2"
        assert 601 < game.next().clock() <= 602
        assert len(list(game.mainline())) > 1, "the limit counts moves played, not the FEN's number"


def test_two_settings_of_one_network_are_told_apart(tmp_path, capsys):
    sides = ["pretrained@rating=1400", "pretrained@rating=2000"]
    openings = written(tmp_path, "7k/8/8/8/8/8/R7/K7 w - - 96 90")
    flags = ["--openings", openings, "--pgn", tmp_path / "match.pgn"]
    result = command_json(capsys, "match", *sides, *flags)
    assert [result[side]["rating"] for side in ("player", "opponent")] == [1400, 2000]
    games = read_pgn((tmp_path / "match.pgn").read_text())
    assert [game.headers["White"] for game in games] == sides


def test_games_that_repeat_do_not_narrow_the_interval():
    players, starts = [RulePlayer(first_move)] * 2, [chess.Board(f"{FRENCH} 0 2")]
    two, twenty = (play_match(*players, n, starts=starts, max_plies=6).to_json() for n in (2, 20))
    assert (twenty["games"], twenty["distinct_games"]) == (20, 2)
    assert twenty["score_low"] == two["score_low"]


class Thinker(Player):
    """Takes that many seconds a move, on a clock that only it advances."""

    now = 0.0

    def __init__(self, seconds):
        self.name, self.seconds, self.told = f"{seconds} s", seconds, []

    def moves(self, boards, ratings=None, clocks=None):
        Thinker.now += self.seconds
        self.told += clocks
        return [first_move(board) for board in boards]


@pytest.mark.parametrize(
    ("fen", "result"),
    [("4k3/7p/8/8/8/8/P7/4K3 w - - 0 1", "0-1"), ("4k3/8/8/8/8/8/P7/4K3 w - - 0 1", "1/2-1/2")],
)
def test_a_player_pays_for_its_time_and_can_run_out(fen, result, monkeypatch):
    monkeypatch.setattr(playing.time, "perf_counter", lambda: Thinker.now)
    slow, quick = Thinker(5), Thinker(0.5)
    match = play_match(slow, quick, 1, starts=[chess.Board(fen)], time_control=TimeControl(10, 1))
    assert slow.told == [
        (10, 10, 10, 1, []),
        (6, 10.5, 10, 1, [10, 10]),
        (2, 11, 10, 1, [10, 10, 6, 10.5]),
    ]
    [game] = read_pgn(str(match.pgn_games()[0]))
    assert [node.clock() for node in game.mainline()] == [6, 10.5, 2, 11]
    assert (game.headers["Result"], game.headers["Ending"]) == (result, "time forfeit")


@pytest.mark.parametrize("text", ["", "0+1", "blitz", "-5", "3|2", "nan"])
def test_a_bad_time_control_is_refused(text):
    with pytest.raises(ChessexpError, match="not a time control"):
        parse_time_control(text)
