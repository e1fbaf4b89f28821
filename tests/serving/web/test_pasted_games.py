import chess
import chess.pgn
import pytest

from chessexp.datamodules.preparing.games import read_games
from chessexp.errors import ChessexpError
from chessexp.serving.web.pasted_games import list_games, read_pasted
from tests.support import random_boards

ENDING = "8/8/8/8/8/2k5/p7/4K3 b - - 0 40"


@pytest.mark.parametrize(
    "text",
    [
        "1. e4 e5 2. Nf3",
        "e2e4 e7e5 g1f3",
        "1.e4 e5 2.♘f3 1–0 1. d4",
        '\ufeff[Event "A (big) {one}"]\r\n[Site "x"]\r\n\r\n\r\n1. e4 e5\r\n\r\n2. Nf3 *\r\n',
        '[Event "?"]\r\r1. e4 ; (the king\'s pawn\re5 2. Nf3',
        '[White "Jo \\"Rook\\" [2]"] 1. e4 e5 2. Nf3 [Event "the next game"] 1. d4',
        'Club night (round 2)\n-----\n[Event "?"]\n\n1. e4 e5 2. Nf3',
        '1. e4 e5 2. Nf3\n\n[Event "the next game"]\n\n1. d4',
        "1. e4! {[%clk 0:03:00] 1-0\n\n;)} (1. d4 (1. c4 *) d5) 1... e5 $1 += 2. Nf3 ± 1/2-1/2",
        '% a note\n[Variant "Standard"]\n1. e4 e5 2. Nf3',
        f"{chess.STARTING_FEN} moves e2e4 e7e5 g1f3",
        f"{chess.STARTING_FEN} 1. e4 e5 2. Nf3",
        f'"{chess.STARTING_FEN}"\n1.e4 {{good}} e5 ; so far\nNf3 *',
        f"{chess.STARTING_FEN[:-4]} 1. e4 e5 2. Nf3",
        f"position fen {chess.STARTING_FEN[:-4]} e4 e5 Nf3",
    ],
)
def test_every_spelling_gives_the_first_games_main_line(text):
    assert [move.uci() for move in read_pasted(text).board.move_stack] == ["e2e4", "e7e5", "g1f3"]


@pytest.mark.parametrize(
    "text", [ENDING, f'  "{ENDING}"\n', f'[FEN "{ENDING}"]', f'[fen "{ENDING}"] *']
)
def test_a_fen_alone_or_in_a_tag_is_the_start(text):
    assert read_pasted(text).board.fen() == ENDING


@pytest.mark.parametrize("tail", ['bm a1=Q+; id "x";', "bm Kd3", 'c0 "a1=Q wins";', "; a1=Q"])
def test_an_epds_operations_are_not_moves(tail):
    board = read_pasted(f"{ENDING[:-5]} {tail}".replace(" ", "_", 3)).board
    assert (board.epd(), board.move_stack) == (ENDING[:-5], [])


def test_a_file_is_cut_into_games_that_read_as_they_were_written():
    written = []
    for number, board in enumerate(random_boards(600)[3::23]):
        game = chess.pgn.Game.from_board(board)
        game.headers.update(White=f"{number} ]1-0[", Result=["1-0", "*", "1/2-1/2"][number % 3])
        game.end().comments = [f'[Event "{number}"] 0-1']
        written.append(game)
    written = [game for game in written if game.next()]
    listed = list_games("A title\n\n" + "\r\n".join(map(str, written)) + "\nThe end")
    for game, entry in zip(written, listed, strict=True):
        board, record, _ = read_pasted(entry["text"])
        assert (entry["white"], entry["result"]) == (game.headers["White"], game.headers["Result"])
        assert (board, record.comments[-1]) == (game.end().board(), game.end().comments[0])


def test_a_game_of_tags_alone_does_not_swallow_the_next():
    listed = list_games('[Event "a"] [White "A"]\n\n[Event "b"] 1. e4')
    assert [(game["event"], game["white"]) for game in listed] == [("a", "A"), ("b", None)]


def test_a_mate_gives_its_result_where_none_is_written():
    texts = ["f3 e5 g4 Qh4#", "f3 e5 g4", "f3 e5 g4 ½-½"]
    assert [read_pasted(text).record.result for text in texts] == ["0-1", "*", "1/2-1/2"]


def test_too_many_games_are_refused():
    with pytest.raises(ChessexpError, match="over 10,000 games"):
        list_games("1. e4 * " * 10_001)


def test_games_with_neither_tags_nor_results_are_told_apart():
    listed = list_games('[White "A"]\n\n1. d4 d5 2. c4 e6\n\n1. e4 c5 2. Nf3\n')
    assert [len(read_pasted(game["text"]).board.move_stack) for game in listed] == [4, 3]


def test_a_berserker_starts_with_half_the_time():
    text = '[TimeControl "300+3"] 1. d4 {[%clk 0:05:00]} d5 {[%clk 0:02:30]} *'
    assert read_pasted(text).record.clocks == [300, 150, 300, 150]


@pytest.mark.parametrize(
    ("moves", "plies"),
    [
        ("1. e4 d5 2. e4:d5 *", 3),
        ("1. e4 e5 2. Nf3 Nc6 3. Bc4 Bc5 4. Ke1-g1 *", 7),
        ("1. e4 e5 2. Bc4 Nc6 3. Qh5 Nf6 4. Q×f7# 1-0", 7),
        ("1. Nf3 N d5 *", 2),
        ("1. nf3 d5 *", 2),
        ("1. e4 h6 2. e5 f5 3. exf6ep gxf6 *", 6),
        ("1. e4 e5 2. Nf3 Nc6 3. Bc4 Bc5 4. 0-0", 7),
        ("1. e4 e5 2. Nf3 Nc6 3. Bc4 Bc5 0-0", 6),
        ("1. e4 (1. Ke2) e5 1-0", 2),
        ("1. e4 e5 2. Sf3 *", None),
        ("1. e4 -- 2. d4 *", None),
    ],
)
def test_the_board_and_prepare_read_a_game_alike(moves, plies, tmp_path):
    text = f'[White "A"]\n\n{moves}\n'
    (path := tmp_path / "game.pgn").write_text(text, encoding="utf-8")
    if plies is None:
        with pytest.raises(ChessexpError):
            read_pasted(text)
        with pytest.raises(ChessexpError):
            list(read_games(str(path)))
        return
    [prepared], (board, record, tree) = read_games(str(path)), read_pasted(text)
    assert (board.move_stack, record.result) == (prepared.moves, prepared.result)
    assert [row["move"] for row in tree[1:]] == [move.uci() for move in prepared.moves]
    assert len(prepared.moves) == plies


def test_nothing_is_the_usual_start():
    assert read_pasted(" \n").board == chess.Board()


def test_games_that_python_chess_wrote_are_read_back():
    for board in [board for board in random_boards(600)[::7] if board.move_stack]:
        read = read_pasted(str(chess.pgn.Game.from_board(board))).board
        assert (read.fen(), read.move_stack) == (board.fen(), board.move_stack)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("1. e4 e5 2. Sf3", "'Sf3' is not a move"),
        ("1. e4 e5 2. Ke3", "'Ke3' is illegal for White at move 2"),
        ("1. e4 -- 2. d4", "null move"),
        ("1. e4 (1. d4 e5 2. Nf3", "never closed"),
        ("1. e4 {a comment e5", "{ is never closed"),
        ("1200", "'1200' is not a move"),
        ("https://lichess.org/abcdefgh", "Paste the game's PGN"),
        ("My game: www.chess.com/game/live/1", "Paste the game's PGN"),
        ("1-0", "has no moves"),
        ('[Event "?"] [White "A"] *', "tags but no moves"),
        (f"{ENDING} then a1=Q", "'then' is not a move"),
        ("hello", "'hello' is not a move"),
        ('[Variant "Atomic"] 1. e4', "Atomic"),
        ("8/8/8/8/8/8/8/4K3 w - - 0 1", "king is missing"),
        ("rnbqkbnr/pppppppp/8/8/8/8/PPPPPPPP/RNBQKBNR", "incomplete"),
        pytest.param("e4 " * 40_000, "Paste one game", id="too-long"),
    ],
)
def test_what_cannot_be_read_is_named(text, cause):
    with pytest.raises(ChessexpError, match=cause):
        read_pasted(text)
