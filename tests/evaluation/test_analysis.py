import chess
import chess.pgn
import pytest
from chess.engine import Cp, Mate, MateGiven

from chessexp.cli.main import main
from chessexp.errors import ChessexpError
from chessexp.evaluation.analysis import accuracy, given_material
from chessexp.evaluation.analysis.analyst import Analyst
from chessexp.evaluation.analysis.game_analysis import analyse_game
from chessexp.evaluation.analysis.given_material import material_given_away, settled_material
from chessexp.players.engines import find_engine
from chessexp.players.material import material_balance
from tests.evaluation.evaluation_support import command_json, command_output, game_of
from tests.support import random_boards

OPERA_GAME = (
    "e4 e5 Nf3 d6 d4 Bg4 dxe5 Bxf3 Qxf3 dxe5 Bc4 Nf6 Qb3 Qe7 Nc3 c6 Bg5 b5 Nxb5 cxb5 Bxb5+ Nbd7 "
    "O-O-O Rd8 Rxd7 Rxd7 Rd1 Qe6 Bxd7+ Nxd7 Qb8+ Nxb8 Rd8#"
)
TWO_PIECES_DOWN = "r1bqkb1r/pppp1ppp/2n2n2/4p3/4P3/3P4/PPP2PPP/R1BQKB1R w KQkq - 0 1"


@pytest.fixture(scope="module")
def analyst():
    with Analyst(10_000) as analyst:
        yield analyst


def test_win_percent_follows_lichess():
    scores = [Cp(0), Cp(100), Cp(-300), Cp(5000), Mate(3), Mate(-1), MateGiven]
    expected = [50, 59.10, 24.89, 97.54, 97.54, 2.46, 97.54]
    assert list(map(accuracy.win_percent, scores)) == pytest.approx(expected, abs=0.01)


def test_game_accuracy_averages_the_weighted_and_harmonic_means():
    assert accuracy.mean_accuracy([100, 50], [1, 3]) == pytest.approx((62.5 + 200 / 3) / 2)
    assert accuracy.move_weights([50, 50, 56, 6]) == [0.5, 3, 12]
    # Thirty moves have windows of three, of which the first serves two moves.
    weights = accuracy.move_weights([50, 50, 56] + [56] * 28)
    assert weights[:4] == pytest.approx([8**0.5, 8**0.5, 8**0.5, 0.5])


@pytest.mark.parametrize(
    ("before", "after", "judgement"),
    [
        (Cp(0), Cp(-50), None),
        (Cp(0), Cp(-60), "inaccuracy"),
        (Cp(0), Cp(-120), "mistake"),
        (Cp(0), Cp(-170), "blunder"),
        (Cp(-500), Cp(-1400), "mistake"),
        (Cp(-600), Mate(-3), "blunder"),
        (Cp(-800), Mate(-3), "mistake"),
        (Cp(-1000), Mate(-3), "inaccuracy"),
        (Mate(2), Cp(700), "blunder"),
        (Mate(2), Cp(800), "mistake"),
        (Mate(2), Cp(1000), "inaccuracy"),
        (Mate(2), Mate(-1), "blunder"),
        (Mate(2), Mate(5), None),
        (Mate(-5), Mate(-1), None),
        (Mate(1), MateGiven, None),
        (Cp(300), Mate(4), None),
    ],
)
def test_moves_are_judged_as_on_lichess(before, after, judgement):
    assert accuracy.judge_move(before, after) == judgement


@pytest.mark.slow
def test_the_pruned_capture_search_equals_an_exhaustive_one(monkeypatch):
    def exhaustive(board, plies):
        values = []
        for move in board.legal_moves if plies else []:
            if board.is_check() or board.is_capture(move) or move.promotion:
                board.push(move)
                values.append(-exhaustive(board, plies - 1))
                board.pop()
        if not (board.is_check() and values):
            values.append(material_balance(board, board.turn))
        return max(values)

    monkeypatch.setattr(given_material, "EXCHANGE_PLIES", 4)
    for board in random_boards(900)[::6]:
        move = next(iter(board.legal_moves))
        settled = settled_material(board, move)
        board.push(move)
        assert settled == -exhaustive(board, 4)


@pytest.mark.parametrize(
    ("move", "best", "after", "given"),
    [
        pytest.param("Qd5", "Qe2+", -900, 9, id="hung-queen"),
        pytest.param("Qxd8+", "Qe2+", -300, 0, id="trade"),
        pytest.param("Qd4", "Qxd8+", -900, 9, id="no-credit-for-the-best-moves-trade"),
        pytest.param("Qd5", "Qe2+", 50, 0, id="sound-sacrifice"),
    ],
)
def test_material_given_away(move, best, after, given):
    board = chess.Board("3qk3/8/8/8/8/8/8/3QK3 w - - 0 1")
    move, best = board.parse_san(move), board.parse_san(best)
    assert material_given_away(board, move, best, before=Cp(0), after=Cp(after)) == given


@pytest.mark.engine
def test_a_queen_hung_in_a_lost_position_is_seen_although_it_is_no_blunder(analyst):
    result = analyse_game(game_of("Qh5 Nxh5", fen=TWO_PIECES_DOWN), analyst).to_json()
    assert (result["white"]["blunders"], result["white"]["material_given_away"]) == (0, 9)
    assert result["black"]["material_given_away"] == 0


@pytest.mark.engine
def test_a_queen_left_hanging_is_given_away_once(analyst):
    game = game_of("Qh5 a6 a3 a5 a4 Nxh5", fen=TWO_PIECES_DOWN)
    assert analyse_game(game, analyst).to_json()["white"]["material_given_away"] == 9


@pytest.mark.engine
def test_morphys_sacrifices_are_no_gifts(analyst):
    result = analyse_game(game_of(OPERA_GAME, "1-0"), analyst).to_json()
    assert result["white"]["material_given_away"] == result["white"]["blunders"] == 0
    assert 100 >= result["white"]["accuracy"] > result["black"]["accuracy"] + 5
    assert result["turning_point"]["color"] == "black"
    assert result["white"]["accuracy_by_phase"]["middlegame"] is not None


@pytest.mark.engine
def test_the_game_turns_where_the_loser_last_let_go(analyst):
    # Black hangs a queen and gets away with it; the game is lost later, over f7.
    game = game_of("e4 e5 Nf3 Qh4 Nc3 Qd8 Bc4 Nc6 Ng5 a6 Qh5 Nf6 Qxf7#", "1-0")
    analysis = analyse_game(game, analyst)
    assert analysis.moves[3].judgement == "blunder"
    assert analysis.turning_point.label == "5... a6"
    assert [move.material for move in analysis.moves[-2:]] == [0, 1]


@pytest.mark.engine
def test_a_verdict_does_not_depend_on_what_was_searched_before(analyst):
    boards = random_boards(60)[::10]
    with Analyst(10_000) as other:
        backwards = [other.judge(board) for board in reversed(boards)]
    assert [analyst.judge(board) for board in boards] == backwards[::-1]


@pytest.mark.engine
def test_only_official_stockfish_analyses(monkeypatch):
    monkeypatch.setenv("CHESSEXP_STOCKFISH", find_engine("fairy-stockfish"))
    with pytest.raises(ChessexpError, match="official Stockfish"):
        Analyst(1000)


@pytest.mark.slow
def test_the_command_annotates_and_plots(tmp_path, capsys):
    source, annotated, plot = (tmp_path / name for name in ("in.pgn", "out.pgn", "plot.svg"))
    source.write_text(
        '[White "$\\\\frac{ \\"Müller\\""]\n[Result "1-0"]\n\n'
        "1. e4 e5 2. Bc4 Nc6 3. Qh5 Nf6 4. Qxf7# 1-0\n\n"
        '[Event "one move"]\n\n1. d4 *\n'
    )
    flags = ["--nodes", 5000, "--pgn", annotated, "--plot", plot]
    mate, one_move = command_json(capsys, "analyse", source, *flags)["games"]
    assert (mate["white"]["blunders"], mate["black"]["blunders"]) == (0, 1)
    assert mate["turning_point"]["move"] == "3... Nf6"
    assert one_move["black"]["accuracy"] is one_move["turning_point"] is None
    with annotated.open() as text:
        game = chess.pgn.read_game(text)
    blunder = game.end().parent
    assert game.headers["White"] == mate["white"]["name"] == '$\\frac{ "Müller"'
    assert (blunder.nags, blunder.eval().white()) == ({chess.pgn.NAG_BLUNDER}, Mate(1))
    assert len(blunder.parent.variations) == 2
    assert "turned: 3... Nf6" in plot.read_text()
    assert "turned at 3... Nf6" in command_output(capsys, "analyse", source, *flags)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("club --pgn club/2024.pgn --overwrite", "is an input"),
        ("club/*.pgn --pgn club/2024.pgn", "is an input"),
        ("club/2024.pgn --pgn club/../club/2024.pgn", "is an input"),
        ("club --plot photo.png", "add --overwrite"),
        ("club --plot plot.txt", "End its name in .png"),
    ],
)
def test_the_command_replaces_no_file_of_the_users(tmp_path, monkeypatch, words, reason):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "club").mkdir()
    files = {tmp_path / "club/2024.pgn": "1. e4 {my note} e5 *", tmp_path / "photo.png": "mine"}
    for path, text in files.items():
        path.write_text(text)
    with pytest.raises(SystemExit, match=reason):
        main(["analyse", *words.split(), "--nodes", "100"])
    assert {path: path.read_text() for path in files} == files
