"""Blocks, skimming and the export format only save time: `split_games` alone is the reference."""

import random
from collections import Counter

import pytest

from chessexp.config.data import PrepareSettings
from chessexp.datamodules.preparing import blocks
from chessexp.datamodules.preparing.sifting import _reason_to_skip, sift_block
from chessexp.datamodules.preparing.skimming import Outline
from chessexp.notation.games import Place
from chessexp.notation.pgn import split_games
from tests.datamodules.pgn_support import pgn_game

QUOTED_GAME = '{ 1-0\n\n[Event "Quoted"]\n[WhiteElo "900"]\n\n1. a3 0-1\n\n[Site "?"] }'
MOVES = [
    *["1. e4 e5 2. Nf3", "1. d4 { [%clk 0:01:00] } 1... d5 $1\n2. c4?!"] * 4,
    f"1. c4 {QUOTED_GAME} c5",
    "1. b3 ; {\nb6",
    "1. g3 g6\n1. h3 h6",
    "1. f4 f5 0-1\n\n1. a4 a5",
    "1. Nf3 (1. e4) Nf6 {é}",
    "",
]


def mixed_pgn(seed, games=400):
    rng, texts = random.Random(seed), []
    for _ in range(games):
        text = pgn_game(
            rng.choice(MOVES),
            rng.choice(["1-0", "0-1", "1/2-1/2", "*", "½-½", ""]),
            Event=rng.choice(["Open", "Open", "Open", "Café {", "}"]),
            WhiteElo=rng.choice([800, 1999, 2000, 2400, 2400, "?", "0000", "1500?", 19999, None]),
            BlackElo=rng.choice([1999, 2000, 2400, 2400, 2400]),
            WhiteEloDiff=rng.choice([100, None]),
            TimeControl=rng.choice(["60+0", "600+5", "600+5", "-", "40/900+30", None]),
        )
        texts.append(text.rstrip() + rng.choice(["\n\n"] * 6 + ["\n", "\n\n\n"]))
    return "".join(texts)


def essence(game):
    return game.tags, game.moves.split(), game.marker


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("time_controls", [None, ["rapid"]])
def test_short_cuts_keep_and_skip_the_same_games(monkeypatch, seed, time_controls):
    monkeypatch.setattr(blocks, "MAX_GAME_BYTES", 1500)
    settings, text = PrepareSettings(min_elo=2000, time_controls=time_controls), mixed_pgn(seed)
    if seed % 2:  # no boundary is plain
        text = text.replace("\n\n[", "\n[")
    expected, expected_skips = [], Counter()
    for game in split_games(text):
        line = text.count("\n", 0, game.start) + 1
        if fault := _reason_to_skip(game.tags, settings) or game.fault:
            expected_skips[line, fault.reason] += 1
        else:
            expected.append((line, essence(game)))

    data = text.replace("\n", "\r\n").encode()
    chunks = [data[start : start + 997] for start in range(0, len(data), 997)]
    found, skips, cuts = [], Counter(), 0
    for line, block in blocks.cut_into_blocks(chunks, "mixed"):
        candidates, skipped = sift_block(block, Place(0, cuts, line, "mixed"), settings)
        found += [(place.line, essence(game)) for place, game in candidates]
        skips.update((line, skip.reason) for skip in skipped for line in skip.lines)
        cuts += 1
    assert (found, skips) == (expected, expected_skips)
    assert cuts > 20
    assert len(found) > 20


def test_skimming_reads_the_export_format_by_itself():
    games = [pgn_game(WhiteElo=elo, TimeControl="60+0") for elo in (1850, 950, "?", 2000, 2000)]
    outline = Outline("".join(games).encode())
    assert outline.ratings("WhiteElo").tolist()[:4] == [1850, 950, 0, 2000]
    values, indices = outline.short_values("TimeControl")
    assert [values[index] for index in indices[:4]] == ["60+0"] * 4


@pytest.mark.parametrize("moves", ["1.e4 e5 2.Nf3", *MOVES[:2]])
def test_ordinary_games_take_the_short_cut(moves):
    candidates, _ = sift_block(pgn_game(moves).encode() * 3, Place(0, 0, 1, ""), PrepareSettings())
    assert [game.is_exported for _, game in candidates] == [True] * 3
