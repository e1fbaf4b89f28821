import json
from collections import Counter

import chess
import pytest

from chessexp.cli.main import main
from chessexp.datamodules.loading import inspection
from chessexp.notation.moves import encode_move
from chessexp.notation.phases import game_phase
from chessexp.notation.tokens import decode_board, encode_board
from tests.datamodules.loader_support import expected_rows, make_games, prepare_games


@pytest.fixture(scope="module")
def prepared(tmp_path_factory):
    games = make_games(120, seed=3)
    folder = prepare_games(games, tmp_path_factory.mktemp("inspect") / "set")
    return folder, games, [row for game in games for row in expected_rows(game)]


def test_the_counts_are_those_of_python_chess(prepared, capsys):
    folder, games, rows = prepared
    main(["inspect", str(folder), "--json", "--rows", "20", "--by", "material,phase"])
    found = json.loads(capsys.readouterr().out)
    assert (found["games_kept"], found["positions"]) == (len(games), len(rows))
    assert +Counter(found["results"]) == Counter(game.headers["Result"] for game in games)
    assert found["duplicate_rate"] == pytest.approx(1 - len({r.tokens for r in rows}) / len(rows))

    ratings = sorted(row.ratings[0] for row in rows if row.ratings[0])
    assert found["ratings"]["median"] == ratings[(len(ratings) - 1) // 2]
    assert found["ratings"]["unknown"] == len(rows) - len(ratings)
    assert found["ratings"]["bands"]["2000-2199"] == sum(2000 <= elo < 2200 for elo in ratings)

    phases = Counter()
    for row in rows:
        board = decode_board(row.tokens)
        board.fullmove_number = row.ply // 2 + 1
        phases[game_phase(board)] += 1
    assert found["phases"] == phases == found["slices"]["phase"]
    by_material = found["slices"]["material"]
    assert by_material["-2 to -1"] == sum(row.material in (-2, -1) for row in rows)
    assert list(by_material)[:3] == ["under -8", "-8 to -5", "-4 to -3"]
    assert sum(by_material.values()) == len(rows)

    assert len(found["rows"]) == 20
    played = {(row.tokens, row.move) for row in rows}
    for row in found["rows"]:
        board = chess.Board(row["fen"])
        assert (encode_board(board), encode_move(board.parse_san(row["san"]))) in played


def test_a_large_sets_duplicate_rate_is_estimated_and_marked(prepared, monkeypatch, capsys):
    exact = inspection.inspect_folder(prepared[0])["duplicate_rate"]
    monkeypatch.setattr(inspection, "HASHES_IN_MEMORY", 1500)
    assert inspection.inspect_folder(prepared[0])["duplicate_rate"] == pytest.approx(
        exact, abs=0.05
    )
    main(["inspect", str(prepared[0])])
    assert "duplicates  about " in capsys.readouterr().out


def test_a_folder_that_is_not_prepared_is_refused(tmp_path):
    with pytest.raises(SystemExit, match="not a prepared set"):
        main(["inspect", str(tmp_path)])
