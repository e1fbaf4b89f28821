import io
from functools import partial

import chess
import chess.pgn
import pytest

import chessexp
from chessexp.errors import ChessexpError
from chessexp.evaluation.matches.playing import MAX_GAMES, play_match
from chessexp.evaluation.matches.starts import choose_openings
from chessexp.evaluation.pgn_export import replay_page, write_games
from chessexp.notation.games import new_game
from chessexp.notation.parsing import play_moves
from chessexp.players.engines import EngineFailure
from tests.evaluation.evaluation_support import command_json, command_output
from tests.players.player_support import RulePlayer, faulty_engine, first_move, living_engines


def read_pgn(path):
    text = io.StringIO(path.read_text())
    return list(iter(lambda: chess.pgn.read_game(text), None))


@pytest.mark.slow
def test_the_score_is_what_the_pgn_shows(tmp_path, capsys):
    path = tmp_path / "new folder" / "match.pgn"
    result = command_json(capsys, "match", "random", "minimax:1", "--games", 7, "--pgn", path)
    games, points = read_pgn(path), []
    for number, game in enumerate(games):
        assert not game.errors
        assert game.headers["Black" if number % 2 else "White"] == "random"
        if game.headers["Ending"] != "move limit":
            assert game.headers["Result"] == game.end().board().result(claim_draw=True)
        white = {"1-0": 1, "0-1": 0, "1/2-1/2": 0.5}[game.headers["Result"]]
        points.append(1 - white if number % 2 else white)
    assert len(games) == 7
    assert [result["wins"], result["draws"], result["losses"]] == [*map(points.count, (1, 0.5, 0))]
    assert result["score"] == pytest.approx(sum(points) / 7)
    assert result["elo_low"] < result["elo"] < min(0, result["elo_high"])


def test_a_deterministic_player_against_itself_plays_varied_games_for_a_level_score():
    player, opponent = RulePlayer(first_move), RulePlayer(first_move)
    match = play_match(player, opponent, 20)
    lines = [tuple(game.board.move_stack) for game in match.games]
    assert lines[::2] == lines[1::2]
    assert len(set(lines)) == 10
    assert [game.color for game in match.games] == [chess.WHITE, chess.BLACK] * 10
    assert max(player.batches) == 20
    result = match.to_json()
    assert result["elo_low"] < result["elo"] == 0 < result["elo_high"]
    assert "threefold repetition" in result["endings"]


@pytest.mark.parametrize("count", [10, MAX_GAMES // 2])
@pytest.mark.slow
def test_openings_are_distinct_and_follow_the_seed(count):
    openings, positions = choose_openings(count, seed=0), set()
    for opening in openings:
        board = chess.Board()
        for move in opening:
            board.push(move)
        positions.add(board.epd())
    assert len(positions) == count
    assert choose_openings(count, seed=0) == openings != choose_openings(count, seed=1)


@pytest.mark.parametrize(
    ("stronger", "weaker", "games"),
    [("stockfish:5", "stockfish:1", 8), ("minimax:3", "minimax:1", 4)],
)
@pytest.mark.engine
@pytest.mark.slow
def test_the_stronger_player_wins(stronger, weaker, games):
    with chessexp.load(stronger) as player, chessexp.load(weaker) as opponent:
        assert play_match(player, opponent, games).to_json()["score"] >= 0.75


def test_an_endless_game_is_drawn_at_the_limit():
    match = play_match(chessexp.load("random"), chessexp.load("random", seed=1), 2, max_plies=11)
    rows = [(row["points"], row["ending"], row["plies"]) for row in match.per_game()]
    assert rows == [(0.5, "move limit", 11)] * 2


@pytest.mark.parametrize("fault", ["die", "hang"])
@pytest.mark.slow
def test_a_failing_engine_gives_no_score_but_keeps_the_games(fault, tmp_path):
    engine = chessexp.load(faulty_engine(tmp_path, fault, good_moves=6), engine_timeout=4)
    with pytest.raises(EngineFailure, match="0 of 2 games and has no score"):
        play_match(
            chessexp.load("random"),
            engine,
            2,
            save_games=partial(write_games, tmp_path / "match.pgn"),
        )
    games = read_pgn(tmp_path / "match.pgn")
    assert [game.headers["Result"] for game in games] == ["*", "*"]
    assert games[0].headers["BlackEngine"] == "Faulty 1.0"
    assert games[0].end().ply() > 6
    assert not living_engines(tmp_path)


def test_an_illegal_move_stops_the_match():
    with pytest.raises(ChessexpError, match="illegal"):
        play_match(RulePlayer(lambda board: chess.Move.null()), chessexp.load("random"), 1)


def test_a_players_name_stays_text(tmp_path):
    player = RulePlayer(first_move)
    player.name = 'a"]\n[Result "1-0"] <script>alert(1)</script>\\'
    play_match(
        player,
        chessexp.load("random"),
        1,
        max_plies=8,
        save_games=partial(write_games, tmp_path / "match.pgn"),
    )
    [game] = read_pgn(tmp_path / "match.pgn")
    assert game.headers["White"] == player.name.replace("\n", " ")
    assert game.headers["Result"] == "1/2-1/2"
    assert "<script>alert" not in replay_page(game)


@pytest.mark.browser
def test_a_replay_steps_through_the_game_in_a_browser():
    from tests.serving.serving_support import chromium  # which loads the board's server

    game = new_game(play_moves(chess.Board(), "e4 d5 exd5"), {})
    with chromium() as browser:
        page = browser.new_page()
        page.set_content(replay_page(game))
        for button in ["#forward"] * 4 + ["#back"]:  # the fourth click is past the end
            page.click(button)
        assert page.inner_text("#move") == "1... d5"
        shown = page.eval_on_selector_all("#board div", "all => all.map(s => !!s.firstChild)")
    board = game.end().parent.board()
    assert shown == [symbol != "." for symbol in str(board).split()]


@pytest.mark.engine
def test_the_ladder_stops_at_the_first_level_that_is_not_beaten(tmp_path, capsys):
    flags = ["--games", 2, "--first", 4, "--pgn", tmp_path / "ladder.pgn"]
    result = command_json(capsys, "ladder", "random", *flags)
    assert (result["stopped_at"], result["highest_beaten"], len(result["levels"])) == (4, None, 1)
    assert len(read_pgn(tmp_path / "ladder.pgn")) == 2


@pytest.mark.engine
@pytest.mark.slow
def test_the_ladder_climbs_while_it_wins(capsys):
    flags = ["--games", 2, "--last", 2, "--engine-seconds", 0.02]
    printed = command_output(capsys, "ladder", "uci:stockfish", *flags)
    assert "against stockfish:2 (Fairy-Stockfish" in printed
    assert "Beat every level" in printed
    assert "beyond doubt: none" in printed  # two games prove nothing
