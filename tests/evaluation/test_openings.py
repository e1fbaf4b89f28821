import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import chess
import chess.polyglot
import pytest

from chessexp.errors import ChessexpError
from chessexp.evaluation.openings import books
from chessexp.evaluation.openings.books import GameBook, position_key
from chessexp.evaluation.openings.explorer import ExplorerBook
from chessexp.evaluation.openings.ranks import rank_openings
from chessexp.notation.parsing import play_moves
from tests.evaluation.evaluation_support import command_json, command_output, game_of
from tests.players.player_support import RulePlayer, first_move
from tests.support import random_boards

NAJDORF = "1. e4 c5 2. Nf3 d6 3. d4 cxd4 4. Nxd4 Nf6 5. Nc3 a6 6. Be3 e5 7. Nb3 Be6 8. f3"
WITH_BE7 = f"{NAJDORF} Be7 9. Qd2 O-O 10. O-O-O Nbd7 11. g4"


def following(line):
    """Return a player that plays the line's move wherever that is legal."""
    moves = game_of(line).moves

    def rule(board):
        planned = moves[board.ply() : board.ply() + 1]
        return planned[0] if planned and board.is_legal(planned[0]) else first_move(board)

    return RulePlayer(rule)


def najdorf_book(h5, be7):
    return GameBook([game_of(f"{NAJDORF} h5 9. Nd5")] * h5 + [game_of(f"{WITH_BE7} b5")] * be7)


def blacks_main_line(book):
    result = rank_openings(following(f"{WITH_BE7} Qc8"), book, lines=0, positions=5).to_json()
    return next(line for line in result["lines"] if line["color"] == "black")


def test_the_najdorf_ranks_as_counted_by_hand():
    line = blacks_main_line(najdorf_book(97, 80))
    assert line["ranks"] == [1, 1, 1, 1, 1, 1, 1, 2, 1, 1]
    assert line["moves"] == f"{WITH_BE7} Qc8"
    assert (line["ended_by"], line["answers"][-1]["rank"]) == ("player", None)
    assert (line["answers"][7]["games"], line["answers"][7]["most_popular"]) == (80, "h5")


def test_equally_popular_moves_share_a_rank():
    assert blacks_main_line(najdorf_book(2, 2))["ranks"] == [1] * 10


def test_transpositions_merge_and_a_repetition_votes_once():
    lines = ["d4 Nf6 c4 e6", "c4 Nf6 d4 e6", "d4 Nf6 c4 g6", "Nf3 Nf6 Ng1 Ng8 Nf3"]
    book = GameBook(map(game_of, lines))
    counts = book.moves(play_moves(chess.Board(), "c4 Nf6 d4"))
    assert [(move.uci(), games) for move, games in counts.items()] == [("e7e6", 2), ("g7g6", 1)]
    assert book.moves(chess.Board())[chess.Move.from_uci("g1f3")] == 1


def test_keys_tell_apart_what_zobrist_hashes_do():
    boards = random_boards(2000)
    pairs = {(position_key(board), chess.polyglot.zobrist_hash(board)) for board in boards}
    assert len(pairs) == len(dict(pairs)) == len({zobrist for _, zobrist in pairs}) < len(boards)


def test_leaving_the_book_early_does_not_help_on_the_fixed_positions():
    book = najdorf_book(3, 2)
    loyal = rank_openings(following(f"{WITH_BE7} b5"), book, lines=0)
    quitter = rank_openings(following("e4 c5 a3 a6"), book, lines=0)
    assert loyal.fixed_positions.keys() == quitter.fixed_positions.keys()
    loyal, quitter = loyal.to_json(), quitter.to_json()
    assert quitter["mean_rank"] == 1 < loyal["mean_rank"]
    assert quitter["book_depth"] == 1 < loyal["book_depth"]
    assert quitter["book_top1_high"] < loyal["book_top1_low"]


def test_the_command_plays_the_most_popular_lines_with_both_colours(tmp_path, capsys):
    lines = ["d4 d5 c4 e6 Nc3 Nf6"] * 2 + ["e4 e5 Nf3 Nc6 Bb5 a6"] * 3 + ["c4 c5 g3 g6 Bg2 Bg7"]
    (path := tmp_path / "book.pgn").write_text("".join(f'[Event ""]\n\n{x} *\n\n' for x in lines))
    result = command_json(capsys, "openings", "minimax:1", "--book", path, "--lines", 2)
    assert [(line["opening"], line["color"]) for line in result["lines"]] == [
        (opening, color)
        for opening in ("", "1. e4 e5 2. Nf3 Nc6", "1. d4 d5 2. c4 e6")
        for color in ("white", "black")
    ]
    assert result["book_positions"] == 1 + 3 * 5
    assert "Nxe5(out)" in command_output(capsys, "openings", "minimax:1", "--book", path)


@pytest.fixture
def explorer(tmp_path, monkeypatch):
    """A loopback explorer over the Najdorf book. `statuses` are answered before any moves."""
    source = najdorf_book(97, 80)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            query = dict(parse_qsl(urlsplit(self.path).query))
            server.queries.append(query)
            board = chess.Board(query["fen"])
            moves = [
                {"uci": board.uci(move, chess960=True), "san": board.san(move), "game": None}
                | {"white": 50 * games, "draws": 30 * games, "black": 20 * games}
                for move, games in source.moves(board).items()
            ]
            status = 200 if self.headers["Authorization"] == "Bearer made-up" else 401
            self.send_response(server.statuses.pop(0) if server.statuses else status)
            self.end_headers()
            self.wfile.write(server.body or json.dumps({"moves": moves, "topGames": []}).encode())

        def log_message(self, *arguments):
            pass

    monkeypatch.setenv("LICHESS_TOKEN", "made-up")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.queries, server.statuses, server.waits, server.body = [], [], [], None
        url = f"http://127.0.0.1:{server.server_port}"
        server.book = lambda *database, **options: ExplorerBook(
            *database, url=url, cache=tmp_path, sleep=server.waits.append, **options
        )
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_the_explorer_ranks_alike_and_is_asked_once(explorer, monkeypatch, tmp_path):
    line = blacks_main_line(explorer.book())
    assert line["ranks"] == [1, 1, 1, 1, 1, 1, 1, 2, 1, 1]  # the 9th is castling, sent as e8h8
    assert line["answers"][7]["games"] == 8000
    asked = len(explorer.queries)
    assert asked == len({query["fen"] for query in explorer.queries})
    assert explorer.waits == [2.5] * asked  # no minute holds more than 25
    assert all("made-up" not in file.read_text() for file in tmp_path.iterdir())

    explorer.book(ratings=[1600]).moves(chess.Board())
    assert explorer.queries[asked]["ratings"] == "1600"
    monkeypatch.delenv("LICHESS_TOKEN")
    assert blacks_main_line(explorer.book()) == line
    assert len(explorer.queries) == asked + 1


def test_jobs_that_share_the_cache_take_turns_and_ask_once(explorer):
    boards = [play_moves(chess.Board(), moves) for moves in ("", "e4", "e4 c5")]
    with ThreadPoolExecutor(4) as jobs:
        answers = list(jobs.map(lambda _: [*map(explorer.book().moves, boards)], range(4)))
    assert answers == [answers[0]] * 4
    assert (len(explorer.queries), explorer.waits) == (3, [2.5] * 3)


@pytest.mark.slow
def test_the_callback_outlasts_the_explorers_pace(explorer, shards, tmp_path, monkeypatch):
    from tests.training.training_support import curve, run

    clock = time.monotonic  # each pause passes as if for 50 requests, as against a full book
    monkeypatch.setattr(time, "monotonic", lambda: clock() + 50 * sum(explorer.waits))
    monkeypatch.setattr(books, "ExplorerBook", explorer.book)
    settings = ["callbacks=opening_rank", "callbacks.opening_rank.explorer=lichess"]
    run(shards, tmp_path / "run", *settings, "trainer.max_steps=2")
    assert 50 * len(explorer.queries) >= 1000
    assert list(curve(tmp_path / "run", "openings/book_top1")) == [2]


def test_a_429_means_a_minutes_wait_and_a_slower_pace(explorer):
    explorer.statuses = [429]
    book = explorer.book()
    assert book.moves(chess.Board()) == {chess.Move.from_uci("e2e4"): 17700}
    book.moves(play_moves(chess.Board(), "e4"))
    assert explorer.waits == [2.5, 60, 5.0]


@pytest.mark.parametrize(
    ("token", "statuses", "body", "advice"),
    [
        ("", [], None, "needs a token"),
        ("expired", [], None, "refused the token"),
        ("made-up", [429] * 3, None, "again later"),
        ("made-up", [500], None, "500"),
        ("made-up", [], b"<html>", "Cannot read"),
        ("made-up", [], b'{"moves": [{"uci": "a1a8"}]}', "did not answer with moves"),
    ],
)
def test_explorer_trouble_is_explained_and_never_cached(
    explorer, monkeypatch, tmp_path, token, statuses, body, advice
):
    monkeypatch.setenv("LICHESS_TOKEN", token)
    explorer.statuses, explorer.body = list(statuses), body
    with pytest.raises(ChessexpError, match=advice):
        explorer.book().moves(chess.Board())
    assert not list(tmp_path.iterdir())
