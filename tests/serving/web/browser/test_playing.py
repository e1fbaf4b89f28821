"""The board in real Chromium, moved by mouse, finger and keyboard."""

import json
from urllib.parse import urlsplit

import chess
import pytest

from chessexp.players.loading import load_player
from tests.serving.serving_support import BoardPage, replay, save_untrained_model, served

pytestmark = [pytest.mark.browser, pytest.mark.engine, pytest.mark.slow]

# Black has only its h-pawn and a far king, so nothing that it plays can spoil White's plans.
CASTLE_AND_PROMOTE = "7k/1P5p/8/8/8/8/8/R3K3 w Q - 0 1"


@pytest.fixture(scope="module")
def player(model_path):
    return load_player(model_path)


def test_a_game_with_castling_promotion_take_back_and_download(window, url, player):
    tab = BoardPage(window(reduced_motion="no-preference").new_page(), url)
    tab.start(CASTLE_AND_PROMOTE)
    tab.drag("e1c1")
    board = replay(["O-O-O"], CASTLE_AND_PROMOTE)
    assert tab.moves() == ["O-O-O", board.san_and_push(player.move(board))]
    assert tab.pieces() == board.board_fen()

    tab.click("b7b8")
    tab.page.keyboard.press("Escape")
    tab.settle()
    assert tab.pieces() == board.board_fen()

    tab.click("b7b8")
    tab.press("Queen")
    assert tab.moves()[2].startswith("b8=Q")
    tab.press("Take back")
    assert tab.pieces() == board.board_fen()
    tab.drag("b7b8")
    tab.press("Knight")
    assert tab.moves()[2:3] == ["b8=N"]

    game = tab.download()
    assert (game.errors, game.headers["White"]) == ([], "You")
    assert game.board().fen() == CASTLE_AND_PROMOTE
    assert [node.san() for node in game.mainline()] == tab.moves()
    assert game.end().board().board_fen() == tab.pieces()


def test_as_black_the_model_opens_and_illegal_moves_do_nothing(tab, player):
    tab.start(side="Black")
    opening = chess.Board().san(player.move(chess.Board()))
    assert tab.moves() == [opening]
    assert tab.page.get_by_role("button", name="Take back").is_disabled()
    tab.drag("e7e4")
    assert tab.pieces() == replay([opening]).board_fen()
    tab.click("g8f6")
    assert tab.moves()[1] == "Nf6"
    assert tab.pieces() == replay(tab.moves()).board_fen()
    tab.press("Swap sides")
    assert (len(tab.moves()), tab.text("#status")[-9:]) == (4, "Your move")


def test_a_pasted_pgn_can_be_walked_through_and_played_to_mate(tab):
    tab.start('[Event "?"]\n\n1. e4 e5 2. Bc4 Nc6 3. Qh5 Nf6 *')
    tab.press("Bc4")
    tab.page.keyboard.press("ArrowLeft")
    tab.settle()
    assert tab.pieces() == replay(["e4", "e5"]).board_fen()
    tab.press("Nf6")
    field = tab.page.get_by_label("Type a move")
    field.fill("Qxf8")
    field.press("Enter")
    tab.page.get_by_text("'Qxf8' is illegal").wait_for()
    field.fill("qxf7")
    field.press("Enter")
    tab.page.get_by_text("Checkmate. White wins").wait_for()
    tab.press("Take back")
    assert (tab.moves()[-1], tab.text("#status")) == ("Nf6", "Your move")


def test_en_passant_removes_the_pawn(tab):
    tab.start("1. e4 a6 2. e5 d5")
    tab.drag("e5d6")
    assert tab.moves()[4] == "exd6"
    assert tab.pieces() == replay(tab.moves()).board_fen()


def test_the_models_candidates_stockfish_and_tokens_are_shown(tab, player):
    board = chess.Board("6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1")
    tab.start(board.fen())
    policy = player.policy(board)
    likeliest = sorted(policy, key=policy.get, reverse=True)[:5]
    rows = [text.split() for text in tab.page.locator("#candidates li").all_inner_texts()]
    assert rows == [[board.san(move), f"{policy[move]:.0%}"] for move in likeliest]
    arrows = tab.page.locator(".cg-shapes line")
    model_arrows = sum(policy[move] >= 0.03 for move in likeliest)
    assert arrows.count() == model_arrows > 0

    tab.toggle("Stockfish")
    assert tab.text("#stockfish-choice b") == "Ra8#"
    assert arrows.count() == model_arrows + 1
    tab.toggle("Model")
    assert arrows.count() == 1
    assert tab.page.locator("#candidates").is_hidden()

    tab.toggle("Tokens")
    tokens = "[BOS] k g8 p f7 p g7 p h7 R a1 K e1 [SEP] w-move [SEP] [SEP] [EOS]"
    assert tab.text("#token-list").split() == tokens.split()
    for name in ("Model", "Stockfish", "Tokens"):  # back as they were, for the next test
        tab.toggle(name)


def test_two_tabs_keep_their_own_games_through_a_reload(window, url):
    context = window()
    first = BoardPage(context.new_page(), url)
    first.click("e2e4")
    first.toggle("Tokens")
    second = BoardPage(context.new_page(), url)
    assert second.moves() == []
    second.click("d2d4")
    for tab, opening in [(first, "e4"), (second, "d4")]:
        before = tab.moves()
        tab.page.bring_to_front()
        tab.page.reload()
        tab.settle()
        assert tab.moves() == before == [opening, before[1]]
        assert tab.pieces() == replay(before).board_fen()
        assert tab.page.locator("#tokens").is_visible() == (tab is first)


def test_a_game_outlives_its_server(window):
    with served(load_player("random")) as url:
        tab = BoardPage(window().new_page(), url)
    tab.click("e2e4")
    assert f"`chessexp play random --port {urlsplit(url).port}`" in tab.text("#error")
    with served(load_player("minimax:1"), urlsplit(url).port):
        tab.press("Try again")
        assert (tab.moves()[0], len(tab.moves())) == ("e4", 2)
        assert tab.page.locator("#error").is_hidden()


def test_pasted_markup_stays_text_and_the_game_is_kept(tab):
    tab.start()
    tab.click("e2e4")
    before = tab.moves()
    tab.start("1. e4 <b>bold</b>")
    assert "<b>bold</b>" in tab.text("#setup-error")
    assert tab.page.locator("#setup-error b").count() == 0
    tab.press("Cancel")
    assert tab.moves() == before


def test_a_phone_shows_the_whole_board_and_plays_by_touch(window, url):
    phone = window(viewport={"width": 320, "height": 640}, has_touch=True, is_mobile=True)
    tab = BoardPage(phone.new_page(), url)
    tab.tap("g1f3")
    tab.toggle("Tokens")
    assert (tab.moves()[0], len(tab.moves())) == ("Nf3", 2)
    assert tab.page.evaluate("document.documentElement.scrollWidth") == 320
    assert tab.page.locator("cg-board").bounding_box()["width"] >= 290


def test_the_opponent_can_take_a_persons_time(window, tmp_path):
    path = save_untrained_model(tmp_path / "timed.safetensors", clock=True, think_weight=0.5)
    timed = load_player(path)
    drawn = timed.think_seconds
    timed.think_seconds = lambda board: 3600 + drawn(board)  # longer than any machine is slow
    with served(timed) as url:
        page = window().new_page()
        page.clock.install()
        tab = BoardPage(page, url)
        tab.page.get_by_role("switch").check()
        tab.reload()
        with page.expect_response("**/api/reply") as reply:
            tab.type("e4")
        assert 3600 <= reply.value.json()["think_seconds"] < 3700
        page.clock.fast_forward("30:00")
        assert (tab.moves(), tab.text("#status")) == (["e4"], "Thinking…")
        page.clock.fast_forward("32:00")
        tab.settle()
        assert len(tab.moves()) == 2


def test_a_game_stored_without_side_lines_is_opened(tab):
    game = {"start": None, "moves": ["e2e4"], "human": "black", "rating": 900, "temperature": 1}
    stored = json.dumps({"game": game, "checked": [True, False, False]})
    tab.page.evaluate("stored => sessionStorage.setItem('chessexp-game-1', stored)", stored)
    tab.reload()
    assert (tab.moves(), tab.text("#status")) == (["e4"], "Your move")
    assert tab.text("#top-player .settings") == "Rating 900, temperature 1"
    assert tab.page.get_by_role("switch").is_hidden()  # this model has no thinking-time head
