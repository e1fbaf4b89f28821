"""Files as people have them give the same games as clean ones, or are skipped with a reason."""

import random
import re

import chess
import pytest

from chessexp.datamodules.preparing.blocks import MAX_GAME_BYTES
from chessexp.errors import ChessexpError
from tests.datamodules.pgn_support import pgn_game, prepare_text, random_game, read_text

LINE = "1. e4 Nf6 2. e5 d5 3. exd6 e6 4. dxc7 Be7 5. cxb8=N O-O 6. Nf3 Rxb8"
MOVES = "e2e4 g8f6 e4e5 d7d5 e5d6 e7e6 d6c7 f8e7 c7b8n e8g8 g1f3 a8b8"
GAME = pgn_game(LINE, "1/2-1/2", White="Ann")
GOOD = pgn_game("1. d4 {fine} d5")


def uci(game):
    return " ".join(move.uci() for move in game.moves)


def replacing(old, new):
    assert old in GAME
    return pytest.param(lambda text: text.replace(old, new), id=ascii(new)[:50])


SAME_GAMES = [
    *(replacing("\n", end) for end in ("\r\n", "\r", "\r\r\n", "\n\n", " \n", "\n\t", " ")),
    *(replacing("\n\n", gap) for gap in ("\n", "\n\n\n\n", "\n \n", "\n\n; note 1-0 {\n")),
    *(replacing("[Event", f"{x}[Event") for x in ("\ufeff", "% escaped {\n", "{1. e4 1-0}\n")),
    replacing("[Event", "Round 2 (Sunday): Ann - Bo 1-0\n-----\n\n[Event"),
    replacing("[Event", "1. Bundesliga [group A]\n[Results]\n[Event"),
    replacing("[Event", '[Round 2]\n\n[Round "2"]\n[Event'),
    replacing("[White ", "; the hosts\n[White "),
    replacing("[White ", "the hosts\n[White "),
    replacing('[WhiteElo "2100"]', '[ whiteelo  "2100?" ]'),
    replacing('[WhiteElo "2100"]', "[WhiteElo 2100]"),
    replacing('[WhiteElo "2100"]', "[WHITEELO “2100”]"),
    replacing('[WhiteElo "2100"]', '[WhiteElo "900"]\n[WhiteElo "2100"]'),
    *(replacing('"Test"', x) for x in (r'"A \"B\" [c]"', '"A "B" c"', '"C:\\"', '"a { b; (c"')),
    *(replacing("1/2-1/2", x) for x in ("½-½", "½–½", "1/2", "0.5-0.5", "½ : ½", "1/2 - 1/2")),
    replacing(" 1/2-1/2\n", "\n"),
    replacing(" 1/2-1/2\n", " *\n"),
    replacing(" 1/2-1/2\n", " 1/2-1/2 {agreed} 1/2-1/2\n"),
    replacing('[Result "1/2-1/2"]\n', ""),
    *(replacing("O-O", x) for x in ("0-0", "o-o", "O–O", "OO", "00", "Ke8-g8", "e8g8")),
    *(replacing("cxb8=N", x) for x in ("cxb8N", "cb8=n", "c7xb8(N)", "cxb8/N", "c7b8n", "c:b8=♘")),
    *(replacing("exd6", x) for x in ("exd6 e.p.", "exd6e.p.", "exd6ep", "ed6 (ep)", "e5×d6")),
    *(replacing("Nf3", x) for x in ("Ng1-f3", "Ng1f3", "g1f3", "♘f3", "Nf3!?", "Nf3 $14", "Nf3 N")),
    *(replacing("Nf3", f"Nf3 {x}") for x in ("+=", "±", "+-", "-+", "+/-", "=", "∞", "!")),
    *(replacing("Nf3 ", f"Nf3 {x}") for x in ("6...", "6. ... ", "6…", "6 ... ")),
    *(replacing("6. ", x) for x in ("6.", "6 ", "", "\n\n6.\u00a0", "6 . ")),
    replacing("1. e4 Nf6", "1. e4\n1. ... Nf6"),
    replacing("1. e4 Nf6", "{Before}\n1. e4\n1. Nf6"),
    replacing("1. e4", "1. e4 (\n1. d4 -- (1... Nf9 {)}) 0-1)"),
    replacing("Nf3", 'Nf3 {As in 1. d4 d5 1-0\n\n[Event "Cup"]\n[Site "?"]\n\n1. c4 0-1 ( ; }'),
    replacing("Nf3", "Nf3 {\n[%clk 0:01:00]} {a { b}"),
    replacing("Nf3", "Nf3 ; Qh5 { ( 1-0\n"),
    replacing("Nf3", "Nf3\n% Qh5 }\n"),
]


@pytest.mark.parametrize("change", SAME_GAMES)
def test_an_ordinary_difference_changes_nothing(tmp_path, change):
    games, skipped = read_text(tmp_path, change(GAME * 3))
    found = [(uci(x), x.result, x.white_elo, x.black_elo, x.tags["White"]) for x in games]
    assert (found, skipped) == ([(MOVES, "1/2-1/2", 2100, 2200, "Ann")] * 3, {})


def test_a_windows_code_page_keeps_its_accents_and_dashes(tmp_path):
    text = GAME.replace("Ann", "Müller").replace("1/2-1/2", "½–½").replace("Rxb8", "6…Rxb8")
    games, _ = read_text(tmp_path, (text + GOOD.replace("1-0", "1–0")).encode("cp1252"))
    assert (uci(games[0]), games[0].tags["White"]) == (MOVES, "Müller")
    assert [game.result for game in games] == ["1/2-1/2", "1-0"]


@pytest.mark.parametrize("between", [" 1-0\n\n", " * ", "\n\n", "\n", " 0-1\nGame 2: "])
def test_games_need_no_tags(tmp_path, between):
    games, skipped = read_text(tmp_path, f"{LINE}{between}1. d4 d5 2. c4 1-0\n")
    assert ([uci(game) for game in games], skipped) == ([MOVES, "d2d4 d7d5 c2c4"], {})


def test_results_that_disagree_leave_the_outcome_unknown(tmp_path):
    games, _ = read_text(tmp_path, pgn_game(result="1-0", Result="0-1"))
    assert games[0].result == "*"


@pytest.mark.parametrize(
    ("game", "reason"),
    [
        *((pgn_game(f"1. e4 e5 2. {x}"), "illegal_move") for x in ("Nf4", "e5", "O-O", "Ke2 Ke6")),
        (pgn_game("1. Nf3 a6 2. d3 a5 3. Nd2"), "illegal_move"),
        *(
            (pgn_game(f"1. e4 e5 2. {x}"), "unreadable_move")
            for x in (
                "Sf3",
                "Cf3",
                "?f3",
                "\ufffdf3",
                "Bg9",
                "h h 3. d4",
                "4",
                "d4 [sic] d5",
            )
        ),
        *((pgn_game(f"1. e4 e5 2. {x} {x} 3. d4"), "null_move") for x in ("--", "Z0", "0000")),
        *(
            (pgn_game(f"1. e4 {x}"), "unbalanced_brackets")
            for x in ("{open e5", "(1. d4 e5", ") e5", "} e5", "{open e5 2. d4 {shut} d5")
        ),
        (pgn_game(""), "no_moves"),
        (pgn_game("{Did not come}"), "no_moves"),
        ('[Event "Alone"]\n[Site "?"]\n\n', "no_moves"),
        ('[Event "Alone"]\n[Variant "Standard"]\n', "no_moves"),
        *((pgn_game(Variant=x), "variant") for x in ("Chess960", "Three-check", "atomic")),
        (pgn_game("1. e4", FEN="bbqnnrkr/pppppppp/8/8/8/8/PPPPPPPP/BBQNNRKR w KQkq -"), "variant"),
        (pgn_game("1. e4", FEN="8/8/8/8/8/8/4P3/4K3 w - -"), "bad_fen"),
        (pgn_game("1. e4", FEN="start"), "bad_fen"),
        (pgn_game().replace("[Result", '[Variant "Atomic\n[Result'), "bad_tag"),
        ("2. Nf3 Nf6 3. d4 1-0\n\n", "cut_off"),
        pytest.param(pgn_game("1. " + "Nf3 Nf6 Ng1 Ng8 " * 2501), "too_long", id="too-long"),
    ],
)
def test_a_bad_game_is_skipped_whole_and_costs_no_other(tmp_path, game, reason):
    games, skipped = read_text(tmp_path, GOOD + game + GAME + GOOD)
    assert [uci(game) for game in games] == ["d2d4 d7d5", MOVES, "d2d4 d7d5"]
    assert skipped == {reason: 1}


def test_a_file_cut_anywhere_never_gives_part_of_a_game(tmp_path):
    for length in range(len('[Event "'), GAME.index("Rxb8") + 3):
        games, skipped = read_text(tmp_path, GOOD + GAME[:length])
        assert (len(games), sum(skipped.values())) == (1, 1), GAME[:length]


@pytest.mark.parametrize(
    "fen",
    ["4k3/8/8/8/8/8/4P3/4K2R w K -", "4k3/8/8/8/8/8/4P3/4K2R  w KQkq e6 300 0"],
    ids=["four-fields", "rights-it-cannot-have"],
)
def test_a_game_may_start_from_a_fen(tmp_path, fen):
    games, _ = read_text(tmp_path, pgn_game("1. O-O Kd7", fen=fen, Variant="From Position"))
    assert (games[0].start.epd(), uci(games[0])) == ("4k3/8/8/8/8/8/4P3/4K2R w K -", "e1g1 e8d7")


def test_random_games_survive_random_annotation(tmp_path):
    rng, texts, expected = random.Random(2), [], []
    notes = ["{1-0}", "(1. e4 {(} (1. d4) *)", "$3", "; x }\n", "\n\n", "+-", '{\n\n[A "b"]}', "\n"]
    for _ in range(60):
        moves, board, words = random_game(rng).move_stack, chess.Board(), []
        for move in moves:
            words.append(
                rng.choice([f"{board.fullmove_number}." * (board.turn == chess.WHITE), ""])
            )
            words.append(rng.choice([board.san, board.san, board.lan, board.uci])(move))
            words.append(rng.choice(notes) if rng.random() < 0.2 else "")
            board.push(move)
        texts.append(pgn_game(" ".join(words)).rstrip() + rng.choice([" ", "\n", "\n\n"]))
        expected.append(moves)
    games, skipped = read_text(tmp_path, "".join(texts))
    assert ([game.moves for game in games], skipped) == (expected, {})


def test_a_skipped_game_is_placed_by_file_and_line(tmp_path):
    text = GOOD * 15_000 + pgn_game("1. e4 e5 2. Ke3")
    manifest = prepare_text(tmp_path, text.replace("\n", "\r\n"))
    line = GOOD.count("\n") * 15_000 + 1
    assert manifest.skipped_examples == {
        "illegal_move": [f"{tmp_path / 'games.pgn'}, line {line}: '2. Ke3'"]
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (pgn_game("1. e4 e5 2. Sf3"), r"No usable game in .*games.pgn.*'Sf3'.*English"),
        ("", "holds no games"),
        ("<html>Not found</html>\n", "holds no games"),
    ],
    ids=["german", "empty", "html"],
)
def test_a_file_with_no_usable_game_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(ChessexpError, match=message):
        read_text(tmp_path, content)


@pytest.mark.parametrize("times_the_limit", [1.1, 20])
def test_a_game_past_the_size_limit_is_refused(tmp_path, times_the_limit):
    huge = pgn_game("1. e4 {" + "x" * int(times_the_limit * MAX_GAME_BYTES) + "} e5")
    with pytest.raises(ChessexpError, match=re.escape("line 8: no game ends within 1 MiB")):
        read_text(tmp_path, GOOD + huge + GOOD)
