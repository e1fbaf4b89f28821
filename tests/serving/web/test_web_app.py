"""The board's routes and its command, without a browser."""

import gzip
import io
import json
import re
from contextlib import closing
from pathlib import Path

import chess
import chess.pgn
import pytest

from chessexp import serving
from chessexp.players.loading import load_player
from chessexp.serving.web import app as web_app
from chessexp.serving.web.app import create_app
from chessexp.serving.web.second_opinion import SecondOpinion
from tests.serving.serving_support import calibrated_player, page_before_ctrl_c
from tests.support import ROOT, refusal

FOOLS_MATE = ["f2f3", "e7e5", "g2g4", "d8h4"]


@pytest.fixture
def stockfish():
    with closing(SecondOpinion()) as second_opinion:
        yield second_opinion


@pytest.fixture
def client(model_path, stockfish):
    return create_app(load_player(model_path), stockfish).test_client()


def ask(client, endpoint, status=200, **sent):
    response = client.post(f"/api/{endpoint}", json=sent)
    assert response.status_code == status, response.text
    return response.json


def test_the_opinion_is_the_models_at_the_games_rating(client, model_path):
    board = chess.Board()
    board.push_uci("e2e4")
    player = load_player(model_path, rating=900)
    policy, [[black_loses, draw, black_wins]] = player.policy(board), player.outcomes([board])
    opinion = ask(client, "opinion", moves=["e2e4", "e7e5"], shown=1, rating=900)
    shown = [(row["san"], row["probability"]) for row in opinion["candidates"]]
    likeliest = sorted(policy, key=policy.get, reverse=True)[:5]
    assert shown == [(board.san(move), pytest.approx(policy[move])) for move in likeliest]
    chances = {"white": black_loses, "draw": draw, "black": black_wins}
    assert opinion["forecast"] == pytest.approx(chances)
    assert ask(client, "opinion", moves=["e2e4"])["policy"] != opinion["policy"]


def test_one_games_sampling_does_not_depend_on_anothers(client):
    def replies():
        return [ask(client, "reply", temperature=10, seed=seed)["move"] for seed in range(8)]

    first = replies()
    ask(client, "reply", temperature=1, seed=99, rating=2500)
    assert replies() == first
    assert len(set(first)) > 1


@pytest.mark.parametrize(
    ("game", "ending", "result"),
    [
        ({"moves": FOOLS_MATE}, "Checkmate. Black wins", "0-1"),
        ({"moves": ["g1f3", "g8f6", "f3g1", "f6g8"] * 2}, "Draw by repetition", "1/2-1/2"),
        ({"start": "7k/5Q2/6K1/8/8/8/8/8 b - - 0 1"}, "Draw by stalemate", "1/2-1/2"),
        ({"start": "7k/8/6K1/8/8/8/8/8 b - - 0 1"}, "Draw by insufficient material", "1/2-1/2"),
        ({"start": "7k/8/6K1/8/8/8/8/R7 b - - 100 90"}, "Draw by the fifty-move rule", "1/2-1/2"),
        ({"moves": FOOLS_MATE[:3]}, None, "*"),
    ],
)
def test_the_page_and_the_pgn_agree_on_the_ending(client, game, ending, result):
    position = ask(client, "position", **game)
    assert position["ending"] == ending
    assert bool(position["legal_moves"]) == (ending is None)
    written = chess.pgn.read_game(io.StringIO(ask(client, "pgn", **game)["pgn"]))
    assert (written.headers["Result"], written.end().board().fen()) == (result, position["fen"])


def test_a_draw_that_was_not_claimed_ends_nothing(client):
    moves = ["g1f3", "g8f6", "f3g1", "f6g8"] * 2
    for game in [{"moves": [*moves, "e2e4"], "shown": 8}, {"moves": moves, "record": {}}]:
        position = ask(client, "position", **game)
        assert (position["ending"], len(position["legal_moves"])) == (None, 20)


@pytest.mark.parametrize("changes", [{}, {"tree": None}])
def test_a_reviewed_game_is_written_as_read_with_side_lines_as_variations(client, changes):
    text = '[White "A"] [ECO "C20"] {Intro} 1. e4 {[%clk 0:01:00] Good} e5 0-1'
    side_lines = [["d2d4"], ["e2e4", "e7e5", "g1f3"]]
    pasted = ask(client, "paste", text=text) | changes
    pgn = ask(client, "pgn", **pasted, side_lines=side_lines)["pgn"]
    game = chess.pgn.read_game(io.StringIO(pgn))
    assert [game.headers[name] for name in ("White", "ECO", "Result")] == ["A", "C20", "0-1"]
    assert [node.san() for node in game.mainline()] == ["e4", "e5"]
    assert (game.comments, game.next().clock()) == (["Intro"], 60)
    assert "Good" in game.next().comments[0]
    assert (game.variations[1].san(), game.next().variations[1].next().san()) == ("d4", "Nf3")


def test_a_strength_stands_in_for_rating_and_temperature_and_leaves_no_trace(stockfish):
    player, board = calibrated_player(), chess.Board()
    client = create_app(player.at_elo(1400), stockfish).test_client()
    facts = json.loads(re.search("data-facts='(.*)'", client.get("/").text)[1])
    assert facts["settings"] == {"by_strength": True, "elo": 1400, "rating": None, "temperature": 0}
    for sent, alike in [
        ({"elo": 2200, "rating": 900}, player.at_elo(2200)),
        ({"rating": 900}, load_player("pretrained:1", rating=900)),
    ]:
        expected = {move.uci(): share for move, share in alike.policy(board).items()}
        assert ask(client, "opinion", **sent)["policy"] == pytest.approx(expected)
    assert len({ask(client, "reply", elo=1000, seed=seed)["move"] for seed in range(12)}) > 1
    assert "1000 to 2200" in ask(client, "reply", status=400, elo=3000)["error"]


def test_a_name_does_not_claim_settings_that_a_game_has_changed(stockfish):
    player = load_player("pretrained:1@rating=900,seed=3")
    pgn = ask(create_app(player, stockfish).test_client(), "pgn", rating=2000)["pgn"]
    headers = chess.pgn.read_headers(io.StringIO(pgn))
    assert (headers["Black"], headers["BlackRatingImitated"]) == ("pretrained:1@seed=3", "2000")


def test_a_model_without_strengths_is_credited_with_none(client):
    assert "Elo" not in ask(client, "pgn", elo=1400)["pgn"]
    assert ask(client, "reply", elo=1400, human_pace=True)["think_seconds"] is None


def test_a_players_name_stays_text_in_the_page_and_the_pgn(stockfish):
    player = load_player("random")
    player.name = '<b>"x"]\n[Result "1-0'
    client = create_app(player, stockfish).test_client()
    assert "<b>" not in client.get("/").text
    headers = chess.pgn.read_headers(io.StringIO(ask(client, "pgn", human="black")["pgn"]))
    assert (headers["White"], headers["Result"]) == ('<b>"x"] [Result "1-0', "*")


@pytest.mark.engine
def test_stockfish_is_reported_while_missing_and_found_later(client, monkeypatch, tmp_path):
    with monkeypatch.context() as patch:
        patch.setenv("CHESSEXP_STOCKFISH", str(tmp_path / "absent"))
        assert "CHESSEXP_STOCKFISH" in ask(client, "stockfish", status=400)["error"]
    choice = ask(client, "stockfish", moves=FOOLS_MATE[:3])
    assert (choice["san"], choice["score"]) == ("Qh4#", "#-1")


@pytest.mark.parametrize(
    ("endpoint", "sent", "cause"),
    [
        ("position", {"moves": ["e2e5"]}, "illegal move"),
        ("position", {"moves": ["0000"]}, "illegal move"),
        ("position", {"moves": "e2e4"}, "wrong type"),
        ("position", {"moves": ["e2e4"] * 2001}, "2000 plies"),
        ("position", {"shown": 1}, "shown"),
        ("position", {"start": "8/8/8/8/8/8/8/8 w - -"}, "empty"),
        ("reply", {"temperature": -1}, "temperature"),
        ("reply", {"rating": 10**6}, "rating"),
        ("reply", {"moves": FOOLS_MATE}, "over by checkmate"),
        ("stockfish", {"moves": FOOLS_MATE}, "over by checkmate"),
        ("review", {"moves": FOOLS_MATE}, "no record"),
        ("review", {"record": {}, "count": 1000}, "count"),
        ("opinion", {"record": {"clocks": ["1:00"]}}, "wrong type"),
        ("pgn", {"side_lines": [["e2e5"]]}, "illegal move"),
        ("pgn", {"tree": [{}, {"parent": 1, "move": "e2e4"}]}, "no parent"),
        ("pgn", {"tree": [{}, {"parent": 0, "move": "e2e5"}]}, "illegal move"),
        ("pgn", {"tree": [{"comments": [1]}]}, "wrong type"),
        ("pgn", {"moves": ["e2e4"], "record": {"clocks": [1, 1, 1e300]}}, "out of range"),
        ("paste", {"text": ["e4"]}, "wrong type"),
        ("typed", {"text": "a8"}, "'a8' is illegal for White at move 1."),
        ("typed", {"text": "https://lich"}, "Paste the game's PGN"),
        ("typed", {"text": "e4 e5"}, "one move"),
        ("paste", {"text": "Nf3 Nf6 Ng1 Ng8 " * 501}, "2000 plies"),
    ],
)
def test_a_bad_request_gets_its_cause(client, endpoint, sent, cause):
    assert cause in ask(client, endpoint, status=400, **sent)["error"]


@pytest.mark.parametrize("depth", [500, 100_000])
def test_deeply_nested_json_is_refused(client, depth):
    nested = "[" * depth + "]" * depth
    for route, name in [("paste", "text"), ("position", "moves"), ("pgn", "tree")]:
        sent = f'{{"{name}": {nested}}}'
        response = client.post(f"/api/{route}", data=sent, content_type="application/json")
        assert response.status_code == 400
        assert re.search("nested too deeply|wrong type", response.json["error"])


@pytest.mark.parametrize("encoding", ["latin-1", "utf-8", "utf-8-sig", "utf-16"])
def test_a_files_names_keep_their_accents(client, encoding):
    data = '[White "Sjöberg, Åsa"]\r\n\r\n1. d4 {très bien} *\r\n'.encode(encoding)
    response = client.post("/api/games", data=data, content_type="application/octet-stream")
    [game] = response.json["games"]
    record = ask(client, "paste", text=game["text"])["record"]
    assert (game["white"], record["comments"]) == ("Sjöberg, Åsa", ["", "très bien"])


@pytest.mark.parametrize("data", [gzip.compress(b"1. e4 *", mtime=0), "1. e4".encode("utf-16-le")])
def test_a_file_that_is_not_text_is_named(client, data):
    response = client.post("/api/games", data=data, content_type="application/octet-stream")
    assert response.status_code == 400
    assert "not plain text" in response.json["error"]


@pytest.mark.parametrize("text", ["a8", "a8+", "a7a8", "a8="])
def test_a_typed_promotion_without_its_piece_asks_for_one(client, text):
    answer = ask(client, "typed", start="7k/P7/8/8/8/8/8/K7 w - - 0 1", text=text)
    assert answer == {"move": None, "promoting": "a7a8"}


def test_a_resignation_ends_the_game_with_its_result(client):
    game = {"moves": ["e2e4", "e7e5"], "resigned": "white"}
    position = ask(client, "position", **game)
    assert (position["ending"], position["legal_moves"]) == ("White resigned. Black wins", [])
    assert ask(client, "position", **game, shown=1)["ending"] is None
    written = chess.pgn.read_game(io.StringIO(ask(client, "pgn", **game)["pgn"]))
    assert (written.headers["Result"], written.end().comments) == ("0-1", ["White resigns."])


def test_a_download_is_reviewed_at_the_rating_that_the_model_imitated(client):
    pgn = ask(client, "pgn", moves=["e2e4"], rating=1700)["pgn"]
    assert ask(client, "paste", text=pgn)["record"]["black_rating"] == 1700


def test_only_small_json_requests_to_this_machines_names_are_served(client):
    assert "too long" in ask(client, "paste", status=413, text="x" * 2_000_000)["error"]
    assert len(ask(client, "games", text=f"1. e4 {{{'x' * 2_000_000}}} *")["games"]) == 1
    assert client.post("/api/reply", data="{}", content_type="text/plain").status_code == 415
    assert client.post("/api/reply", json=[]).status_code == 400
    assert client.get("/", headers={"Host": "other.test"}).status_code == 400


def test_the_vendored_chessground_is_the_pinned_one_with_its_licence():
    pins = json.loads((ROOT / "tools/chessground/package.json").read_text())["dependencies"]
    vendored = Path(serving.__file__).parent / "web/static/vendor/chessground"
    [(name, version)] = pins.items()
    assert (vendored / "NOTICE").read_text().startswith(f"{name} {version},")
    assert "GNU GENERAL PUBLIC LICENSE" in (vendored / "LICENSE").read_text()


def test_a_busy_port_is_refused_if_asked_for_and_left_otherwise(monkeypatch):
    with web_app.listen(0) as busy:
        port = busy.getsockname()[1]
        assert f"port {port}: it is in use" in refusal("play", "random", "--port", port)
        monkeypatch.setattr(web_app, "USUAL_PORT", port)
        with web_app.listen(None) as other:
            assert other.getsockname()[0] == "127.0.0.1"
            assert other.getsockname()[1] != port


def test_the_command_prints_its_address_serves_and_stops_on_ctrl_c():
    assert "minimax:1" in page_before_ctrl_c("play", "minimax:1", "--port", "0")
