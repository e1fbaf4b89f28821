"""Arbiters' results, clocks and tags as clubs and servers write them."""

import io
import json
import random

import chess
import chess.pgn
import pytest

from chessexp.datamodules.loading.game_rows import game_clocks, game_rows, read_prepared_games
from chessexp.datamodules.manifest import read_manifest
from chessexp.notation.clocks import pgn_clocks
from chessexp.startup import show_messages
from tests.datamodules.pgn_support import (
    all_rows,
    pgn_game,
    prepare,
    prepare_text,
    random_game,
    read_text,
)

WHITE_MAY_CASTLE = "1. g3 g6 2. Bg2 Bg7 3. Nf3 Nf6"
BLACK_MAY_CASTLE = f"{WHITE_MAY_CASTLE} 4. d3"
NEXT = pgn_game("1. d4 d5")


def lengths_and_results(tmp_path, text):
    games, skipped = read_text(tmp_path, text)
    assert skipped == {}
    return [(len(game.moves), game.result) for game in games]


@pytest.mark.parametrize(
    "result",
    ["0-0", "0–0", "0:0", "0 - 0", "1/2-0", "0-1/2", "½–0", "0-½", "0.5-0", "1-1", "1F-0F", "-:+"],
)
@pytest.mark.parametrize(("moves", "plies"), [(WHITE_MAY_CASTLE, 6), (BLACK_MAY_CASTLE, 7)])
def test_an_arbiters_result_is_no_move_and_no_outcome(tmp_path, result, moves, plies):
    game = pgn_game(moves, result)
    assert lengths_and_results(tmp_path, game + NEXT + game.rstrip()) == [
        (plies, "*"),
        (2, "1-0"),
        (plies, "*"),
    ]


@pytest.mark.parametrize(
    ("tag", "moves", "plies", "result"),
    [
        ("0-0", f"{WHITE_MAY_CASTLE} 4. 0-0 0-0", 7, "*"),
        ("0-0", f"{WHITE_MAY_CASTLE} 4. 0-0 0-0 0-0", 8, "*"),
        ("0-0", f"{WHITE_MAY_CASTLE} 4. 0-0 0-0 5. d3 0-0", 9, "*"),
        ("0-0", f"{WHITE_MAY_CASTLE} 4. 0-0", 7, "*"),
        ("0-0", f"{WHITE_MAY_CASTLE} 0-0 *", 6, "*"),
        ("0-0", f"{BLACK_MAY_CASTLE} 0-0 (4... d5) 5. e4 0-0", 9, "*"),
        ("0-0", f"{BLACK_MAY_CASTLE} {{both left}} 0-0 {{see the appeal}}", 7, "*"),
        ("0-0", f"{BLACK_MAY_CASTLE} 0-0\n\nRound 2", 7, "*"),
        ("0-0", f"{BLACK_MAY_CASTLE} 1-0", 7, "*"),
        ("*", f"{WHITE_MAY_CASTLE} $1 {{late}} 0-0", 6, "*"),
        (None, f"{WHITE_MAY_CASTLE} 0-0", 6, "*"),
        (None, f"{WHITE_MAY_CASTLE} 4. O-O 0-0", 7, "*"),
        (None, f"{WHITE_MAY_CASTLE} 4. 0-0 0-0", 8, "*"),
        ("1-0", f"{WHITE_MAY_CASTLE} 0-0", 6, "*"),
        ("1-0", f"{WHITE_MAY_CASTLE} 4. 0-0", 7, "1-0"),
        ("1-0", f"{WHITE_MAY_CASTLE} 4. 0-0 1-0", 7, "1-0"),
        ("0-1", f"{WHITE_MAY_CASTLE} 4. O-O 0-0 0-1", 8, "0-1"),
        ("0-1", f"{BLACK_MAY_CASTLE} 0-0", 8, "0-1"),
    ],
)
def test_a_last_0_0_is_castling_only_where_it_is_a_move(tmp_path, tag, moves, plies, result):
    text = pgn_game(moves, "", Result=tag) + NEXT
    assert lengths_and_results(tmp_path, text) == [(plies, result), (2, "1-0")]


def test_random_games_that_castle_with_zeros_keep_their_moves_under_any_result(tmp_path):
    rng, texts, expected = random.Random(5), [], []
    for _ in range(150):
        moves = random_game(rng, 70).move_stack
        words = chess.Board().variation_san(moves).split()
        castled = [index for index, word in enumerate(words) if word.startswith("O-O")]
        words = words[: rng.choice([*castled, len(words)]) + 1]
        line = " ".join(words).replace("O", "0")
        texts.append(pgn_game(line, rng.choice(["0-0", "0-0", "1/2-0", "1-0", "*"])))
        expected.append(moves[: sum(not word.endswith(".") for word in words)])
    games, skipped = read_text(tmp_path, "".join(texts))
    assert ([game.moves for game in games], skipped) == (expected, {})
    assert sum("0-0 0-0" in text for text in texts) > 0


@pytest.mark.parametrize(
    ("ending", "is_whole"),
    [
        *((x, True) for x in ("{0-1}", "{ 0–1 } ", "{White resigns.}", "{lost on time}", "; 0-1")),
        ("3. a3 {[%clk 0:01:00]} {Black wins}", True),
        *((x, False) for x in ("{[%clk 0:01:00]}", "{[%clk 1:0:1]}", "{Black wins a pawn}", "{0-")),
    ],
)
def test_a_last_comment_ends_the_file_only_if_it_ends_the_game(tmp_path, ending, is_whole):
    text = NEXT + pgn_game(f"1. c4 c5 2. g3 g6 {ending}", "", Result="0-1").rstrip("\n")
    games, skipped = read_text(tmp_path, text)
    assert [game.result for game in games] == ["1-0", "0-1"][: 1 + is_whole]
    assert sum(skipped.values()) == (not is_whole)


def timed(control, command, times, **tags):
    moves = ["1. c4", "c5", "2. g3", "g6", "3. a3", "a6"]
    notes = [f"{{[%{command} {time}]}}" if time else "" for time in times]
    line = " ".join(f"{move} {note}" for move, note in zip(moves, notes, strict=False))
    return pgn_game(line, TimeControl=control, **tags)


@pytest.mark.parametrize(
    ("control", "command", "times", "base", "clocks"),
    [
        ("60+30", "clk", ["1:00:25", "0:41:00", "1:00:40"], 3600, [3600, 3600, 3625]),
        ("3+2", "clk", ["0:03:01", "0:03:00", "0:02:50"], 180, [180, 180, 181]),
        ("40/120:60", "clk", ["1:59:00", "1:58:00", "1:50:00"], 7200, [7200, 7200, 7140]),
        ("25+10", "clk", ["25:05", "24:00", "23:00"], 1500, [1500, 1500, 1505]),
        ("60+30", "clk", ["0:01:29", "0:01:30", "0:01:55"], 60, [60, 60, 89]),
        ("15+0", "clk", ["0:00:30", "0:00:15", "0:00:29"], 15, [15, 15, 30]),
        ("60+30", "clk", [None, None, None], 60, []),
        ("120+0", "clk", ["1:59", "1:57,5", "1:40", "1:41"], 120, [120, 120, 119, 117.5]),
        ("5400+30", "clk", ["1:30", "1:29", "1:21"], 5400, [5400, 5400, 5400]),
        ("120+2", "emt", ["0:00:03", "1.5", "0:10", "4", "1"], 120, [120, 120, 119, 120.5, 111]),
        ("120+0", "emt", ["3", "1", None, "4", "1", "1"], 120, [120, 120, 117, 119, None, 115]),
        ("2/900:60", "emt", ["3", "1", "2", "4", "1"], 900, [900, 900, 897, 899, None]),
        ("90+30", "emt", ["0:05:30", "0:10:30", "0:20:00"], 5400, [5400, 5400, 5100]),
        (None, "emt", ["3", "1", "2"], None, []),
    ],
)
def test_clocks_and_the_base_time_however_written(tmp_path, control, command, times, base, clocks):
    text = timed(control, command, times)
    (game,), _ = read_text(tmp_path, text)
    assert (game.base_seconds, game.clocks) == (base, clocks)
    assert game.clocks_after[:-2] == clocks[2:]
    rows = all_rows(prepare_text(tmp_path, text)).to_pydict()
    assert rows["base_seconds"] == [base] * len(times)
    assert rows["clock"] == (clocks or [None] * len(times))


@pytest.mark.parametrize(("wanted", "kept"), [("classical", "Long"), ("bullet", "Short")])
def test_time_controls_choose_by_the_true_base(tmp_path, wanted, kept):
    games = [
        timed("60+1", "clk", ["1:00:00", "0:59:00"], White="Long"),
        timed("60+1", "clk", ["0:01:00", "0:01:00"], White="Short"),
        timed("60+1", "emt", ["0:09:00", "0:09:00"], White="Long"),
        timed("60+1", "clk", [None, None], White="Short"),
    ]
    manifest = prepare_text(tmp_path, "".join(games * 2), time_controls=[wanted])
    assert all_rows(manifest)["player"].drop_null().to_pylist() == [kept] * 4
    assert manifest.skipped == {"time_control": 4}


def test_a_program_is_a_bot_however_it_is_marked(tmp_path):
    marks = [{"WhiteIsComp": "Yes"}, {"blackiscomp": "yes"}, {"BlackType": "Program"}]
    people = [{"WhiteIsComp": "No"}, {"WhiteType": "human", "BlackTitle": "GM"}]
    manifest = prepare_text(tmp_path, "".join(pgn_game(**tags) for tags in marks + people))
    assert (manifest.games_kept, manifest.skipped) == (2, {"bot": 3})


@pytest.mark.parametrize(
    "tail", [" b - - 3 9;", ' b - - bm Kd7; id "7";', "_b_-_-_3_9", " B – –", " b"]
)
def test_a_fen_tag_is_read_like_any_other_fen(tmp_path, tail):
    (game,), _ = read_text(tmp_path, pgn_game("9... Kd7", FEN=f"4k3/8/8/8/8/8/4P3/4K3{tail}"))
    assert game.start.epd() == "4k3/8/8/8/8/8/4P3/4K3 b - -"


@pytest.mark.parametrize("reader", [None, 2])
def test_a_set_of_an_earlier_reader_is_used_with_one_warning(tmp_path, capsys, reader):
    show_messages()
    path = prepare_text(tmp_path, NEXT).folder / "manifest.json"
    prepare(tmp_path / "games.pgn", path.parent)
    assert "earlier version" not in capsys.readouterr().err
    stored = json.loads(path.read_text()) | {"reader": reader}
    path.write_text(json.dumps({key: x for key, x in stored.items() if x is not None}))
    assert prepare(None, path.parent) == read_manifest(path.parent)
    warning = capsys.readouterr().err
    assert "berserks" in warning
    assert "a new data.dir" in warning
    assert ("misread forfeits" in warning) == (reader is None)
    prepare(tmp_path / "games.pgn", path.parent)
    assert not capsys.readouterr().err


def timed_game(control, *times):
    moves = ["1. e4", "c5", "2. Nf3", "d6", "3. d4", "cxd4"]
    movetext = " ".join(f"{x} {{[%clk {time}]}}" for x, time in zip(moves, times, strict=False))
    return pgn_game(movetext, TimeControl=control)


@pytest.mark.parametrize("hours", ["0:", ""])
def test_a_berserker_has_half_the_base_and_no_increment(tmp_path, hours):
    times = ("05:00", "02:30", "05:01", "02:26", "04:54", "02:25")
    text = timed_game("300+3", *(hours + time for time in times))
    (game,), _ = read_text(tmp_path, text)
    manifest = prepare_text(tmp_path, text)
    (split,) = {shard.split for shard in manifest.shards}
    (stored,) = read_prepared_games(manifest.folder, split)
    assert game.clocks == stored.clocks == [300, 150, 300, 150, 301, 146]
    assert game.increment_seconds == stored.increment_seconds == 3
    assert all_rows(manifest)["increment_seconds"].to_pylist() == [3, 0] * 3
    assert game_rows([game])["think_time"][:4].tolist() == [3, 0, 2, 4]
    clocks = pgn_clocks(chess.pgn.read_game(io.StringIO(text)))
    assert clocks[:-1] == game_clocks(game)[:-1]
    assert clocks[3][:4] == (150, 301, 300, 0)


@pytest.mark.parametrize(
    ("control", "expected"),
    [
        ("6000/40+30:3000/20+30:900+30", (6000, 30)),
        ("7200/40:3600", (7200, 0)),
        ("40/20+1", (20, 1)),
        ("15:00+5", (900, 5)),
        ("2:00:00", (7200, 0)),
        ("40/1:40:00+30", (6000, 30)),
        ("1:30+30", (None, None)),
        ("12:30+5", (None, None)),
    ],
)
def test_a_control_is_read_right_or_left_unknown(tmp_path, control, expected):
    (game,), _ = read_text(tmp_path, pgn_game(TimeControl=control))
    assert (game.base_seconds, game.increment_seconds) == expected


def test_a_daily_game_has_no_clocks(tmp_path):
    text = timed_game("1/86400", "0:02:10.5", "1:12:00", "0:00:08", "0:31:02")
    rows = all_rows(prepare_text(tmp_path, text, time_controls=["correspondence"]))
    assert rows["clock"].null_count == len(rows) == 4
    assert pgn_clocks(chess.pgn.read_game(io.StringIO(text)))[2].clock is None


def test_the_computer_of_lichess_is_a_bot(tmp_path):
    manifest = prepare_text(tmp_path, pgn_game(White="lichess AI level 2") + pgn_game(White="AI"))
    assert (manifest.games_kept, manifest.skipped) == (1, {"bot": 1})


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8-sig", "utf-16"])
def test_the_one_accented_name_of_a_large_file_keeps_its_accents(tmp_path, encoding):
    padding = pgn_game("1. d4 {" + "quiet " * 20_000 + "}") * 12
    text = padding + pgn_game(White="Ibáñez, José") + padding
    manifest = prepare_text(tmp_path, text.replace("\n", "\r\n").encode(encoding))
    assert manifest.games_kept == 25
    assert set(all_rows(manifest)["player"].to_pylist()) == {"Ibáñez, José", None}


def test_half_the_base_is_no_berserk_where_first_moves_take_time(tmp_path):
    (game,), _ = read_text(tmp_path, timed_game("300+3", "0:02:30", "0:04:51"))
    assert game.clocks == [300, 300]
