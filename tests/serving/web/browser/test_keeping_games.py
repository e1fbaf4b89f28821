"""Nothing that the user did not ask for changes a game, its result or its settings."""

import chess
import pytest

from tests.serving.serving_support import replay

pytestmark = [pytest.mark.browser, pytest.mark.engine, pytest.mark.slow]

RESIGNED = "1. e4 e5 2. Bc4 Nc6 3. Qh5 Nf6 { White resigns. } 0-1"
ENDING = "7k/7p/8/8/8/8/8/R3K3 w Q - 0 1"


def sans(game):
    return [node.san() for node in game.mainline()]


def test_a_pasted_game_and_its_result_stay_as_pasted(each_tab):
    tab, moves = each_tab, ["e4", "e5", "Bc4", "Nc6", "Qh5", "Nf6"]
    tab.start(RESIGNED, side="Black")
    assert (tab.moves(), tab.text("#status")) == (moves, "Black won, 0-1")
    assert tab.text("#comment") == "White resigns."
    game = tab.download()
    assert (sans(game), game.headers["Result"]) == (moves, "0-1")


def test_a_repetition_that_was_played_on_has_opinions_at_every_ply(each_tab):
    tab, moves = each_tab, ["Nf3", "Nf6", "Ng1", "Ng8"] * 2 + ["e4", "e5"]
    tab.start("1. Nf3 Nf6 2. Ng1 Ng8 3. Nf3 Nf6 4. Ng1 Ng8 5. e4 e5")
    for ply in (9, 8, 7):
        tab.press("Previous position")
        offered = tab.page.locator("#candidates b:visible").all_inner_texts()
        assert len({replay(moves[:ply]).parse_san(san) for san in offered}) == 5
    tab.press("First position")
    assert tab.pieces() == chess.STARTING_BOARD_FEN
    tab.press("Last position")
    assert tab.pieces() == replay(moves).board_fen()


def test_a_move_made_while_looking_back_is_a_side_line_with_a_way_back(each_tab):
    tab = each_tab
    tab.start()
    tab.click("e2e4")
    played = tab.moves()
    tab.key("Home")
    tab.type("B1C3")
    tab.settle()
    side_line = tab.page.locator("#moves .side button").all_inner_texts()
    assert (side_line[0], len(side_line)) == ("Nc3", 2)
    assert tab.pieces() == replay(side_line).board_fen()

    tab.press("Back to the game")
    assert (tab.pieces(), tab.text("#status")) == (replay(played).board_fen(), "Your move")
    tab.page.locator("#moves .side button").last.click()
    tab.press("Make main")
    game = tab.download()
    other = game.variations[1]
    assert (sans(game), [other.san(), *sans(other)]) == (side_line, played)


def test_a_result_stands_and_flipping_only_turns_the_board(each_tab):
    tab = each_tab
    tab.start("6k1/5ppp/8/8/8/8/8/R3K3 w - - 0 1")
    tab.click("a1a8")
    swap = tab.page.get_by_role("button", name="Swap sides")
    assert swap.is_disabled()
    tab.press("Previous position")
    assert swap.is_disabled()
    tab.press("Flip the board")
    assert tab.page.locator("#board.orientation-black").is_visible()
    assert tab.text("#top-player .name") == "You"
    headers = tab.download().headers
    assert (headers["White"], headers["Black"], headers["Result"]) == ("You", "pretrained:1", "1-0")


def test_the_strength_is_kept_and_shown_on_the_page_and_in_the_pgn(each_tab):
    tab, page = each_tab, each_tab.page
    tab.press("New game")
    page.get_by_role("slider", name="Strength").fill("1750")
    page.keyboard.press("ArrowRight")
    page.get_by_role("button", name="Start").click()
    page.get_by_role("button", name="Strength 1800").wait_for()
    tab.reload()
    with page.expect_request("**/api/reply") as request:
        tab.start(side="Black")
    assert request.value.post_data_json["elo"] == 1800
    assert tab.text("#top-player .settings") == "Strength 1800"
    assert tab.download().headers["WhiteElo"] == "1800"

    tab.press("New game")
    page.get_by_label("Rating to imitate").fill("1100")
    page.get_by_label("Temperature").fill("0.5")
    page.get_by_role("button", name="Start").click()
    page.get_by_role("button", name="Rating 1100, temperature 0.5").wait_for()
    tab.settle()
    tags = {k: v for k, v in tab.download().headers.items() if k.startswith("White") and k[5:]}
    assert tags == {"WhiteRatingImitated": "1100", "WhiteTemperature": "0.5"}


def test_a_paste_without_a_game_gets_a_message_and_a_fens_moves_are_played(each_tab):
    tab = each_tab
    tab.start(f"{ENDING} 1. Ra7 Kg8")
    assert tab.moves() == ["Ra7", "Kg8"]
    for text in ["1-0", '[Event "Club night"]\n[White "A"]']:
        tab.start(text)
        assert "no moves" in tab.text("#setup-error")
        tab.press("Cancel")
        assert tab.pieces() == replay(["Ra7", "Kg8"], ENDING).board_fen()


def test_cancel_during_a_slow_start_keeps_the_old_game(each_tab):
    tab, page, held = each_tab, each_tab.page, []
    tab.start(ENDING)
    page.route("**/api/paste", lambda route: held.append(route))
    tab.press("New game")
    with page.expect_request("**/api/paste"):
        page.get_by_role("button", name="Start").click()
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/paste")):
        tab.press("Cancel")
    assert tab.pieces() == chess.Board(ENDING).board_fen()

    tab.click("e1a1")  # the king onto its rook
    assert tab.moves()[0] == "O-O-O"


def test_the_whole_board_and_the_step_buttons_are_in_view_together(each_tab):
    tab, page = each_tab, each_tab.page
    is_phone = page.viewport_size["width"] < 500
    sizes = (
        [(390, 844), (844, 390), (320, 568), (568, 320)] if is_phone else [(1280, 720), (900, 600)]
    )
    for is_reviewing in (False, True):
        if is_reviewing:
            tab.review(f'[White "{"W" * 200}"] [Event "{"E" * 200}"] {RESIGNED}')
        for width, height in sizes:
            page.set_viewport_size({"width": width, "height": height})
            page.evaluate("scrollTo(0, 0)")
            tab.settle()
            assert page.evaluate("document.documentElement.scrollWidth") == width
            for selector in ("cg-board", "#first", "#flip"):
                box = page.locator(selector).bounding_box()
                assert 0 <= box["x"] <= width - box["width"], (selector, width)
                assert 0 <= box["y"] <= height - box["height"], (selector, height)
            assert page.locator("cg-board").bounding_box()["width"] > 0.75 * min(width, height)


def test_a_new_game_from_moves_is_answered_and_only_its_end_is_taken_back(each_tab):
    tab = each_tab
    tab.start("1. e4 e5 2. Nf3", side="White")
    played = tab.moves()
    assert (played[:3], len(played), tab.text("#status")) == (["e4", "e5", "Nf3"], 4, "Your move")
    tab.pick("e5")
    assert tab.page.get_by_role("button", name="Take back").is_disabled()
    tab.type("Nc3")
    tab.settle()
    tab.press("Back to the game")
    tab.press("Take back")
    assert tab.moves()[:3] == ["e4", "e5", "Nc3"]
    tab.press("Take back")  # the variation was not on the board, so it stays
    assert (tab.pieces(), tab.moves()[:3]) == (chess.STARTING_BOARD_FEN, ["e4", "e5", "Nc3"])


def test_resigning_ends_the_game_until_it_is_taken_back(each_tab):
    tab = each_tab
    tab.start(side="Black")
    played = tab.moves()
    tab.press("Resign")
    tab.reload()
    assert tab.text("#status") == "Black resigned. White wins"
    assert tab.download().headers["Result"] == "1-0"
    tab.press("Take back")
    assert (tab.moves(), tab.text("#status")) == (played, "Your move")
    assert tab.download().headers["Result"] == "*"


def test_a_review_or_a_new_game_leaves_a_way_back_to_the_game_in_progress(each_tab):
    tab, page = each_tab, each_tab.page
    tab.start("1. a3 h6")
    tab.review(f'[White "Zoe"] {RESIGNED}')
    tab.reload()
    tab.press("Resume your game")
    assert (tab.moves(), tab.text("#status")) == (["a3", "h6"], "Your move")
    tab.start()
    tab.press("Resume the last game")
    tab.click("b2b3")
    assert (tab.moves()[:3], len(tab.moves())) == (["a3", "h6", "b3"], 4)
    tab.press("Earlier games")
    page.locator("#games button", has_text="Zoe").click()
    tab.wait_for_review()
    assert tab.text("#comment") == "White resigns."


def test_a_game_reviewed_half_way_has_its_own_settings_and_goes_on(each_tab):
    tab, page = each_tab, each_tab.page
    tab.press("New game")
    page.get_by_label("Rating to imitate").fill("1700")
    page.get_by_role("radio", name="White").check()
    page.get_by_role("button", name="Start").click()
    page.get_by_role("button", name="Rating 1700").wait_for()
    tab.click("e2e4")
    tab.press("Review it")
    tab.wait_for_review()
    assert page.get_by_label("Black's rating").input_value() == "1700"
    assert page.get_by_label("White's rating").get_attribute("placeholder") == "1700?"
    assert tab.text("#likelihoods .level >> nth=0") == "1700"

    tab.click("g1f3")
    assert (len(tab.moves()), page.locator("#moves .side").count()) == (4, 0)
    tab.press("Review it")
    tab.wait_for_review()
    assert tab.text("#played-move").startswith(f"2… {tab.moves()[3]}")
    game = tab.download()
    assert (sans(game), game.headers["BlackRatingImitated"]) == (tab.moves(), "1700")


def test_a_typed_promotion_asks_for_its_piece_and_a_link_for_the_pgn(each_tab):
    tab = each_tab
    tab.start("8/P6p/7k/8/8/8/8/K7 w - - 0 1")
    tab.type("a8")
    tab.press("Rook")
    assert tab.moves()[0] == "a8=R"
    tab.start("https://lichess.org/abcdefgh")
    assert "Paste the game's PGN" in tab.text("#setup-error")
