"""A game's variations, comments, marks and tags are shown, kept and given back."""

import io
import json

import chess.pgn
import pytest

from tests.serving.serving_support import outline, replay

pytestmark = [pytest.mark.browser, pytest.mark.engine, pytest.mark.slow]

LESSON = """[Event "Club <b>ladder</b>"]
[White "Wilhelmina"]
[Black "Bartholomew"]
[Result "0-1"]
[TimeControl "300+3"]
[Board "<i>4</i>"]

{From the Budapest.} 1. d4 {[%eval 0.2] [%clk 0:05:00]} Nf6 {[%clk 0:02:30]}
2. c4 $16 {[%cal Gc4d5] [%csl Re5] Takes <u>space</u>. [%clk 0:04:51]}
({Quieter is} 2. Nf3!? d5 (2... e5? {drops a pawn} 3. Nxe5 (3. dxe5 $250)) 3. e3)
2... e5 {[%clk 0:02:27]} 0-1
"""
LISTED = ["d4", "Nf6", "c4 ±", "Nf3!?", "d5", "e5?", "Nxe5", "dxe5 $250", "e3", "e5"]


def test_all_of_a_pgn_is_shown_kept_over_a_reload_and_downloaded(each_tab):
    tab, page = each_tab, each_tab.page
    tab.review(LESSON)
    tab.reload()
    assert tab.moves() == LISTED
    for words in [
        "From the Budapest.",
        "+0.2",
        "Takes <u>space</u>.",
        "Quieter is",
        "drops a pawn",
    ]:
        assert words in tab.text("#moves")
    tab.pick("c4 ±")
    assert tab.text("#marks") == "In the PGN: ± White is better"
    assert (tab.arrows("paleGreen"), page.locator(".cg-shapes circle").count()) == (["c4d5"], 1)
    tab.key("Home")
    assert page.locator(".clock").all_inner_texts() == ["2:30", "5:00"]  # Black went berserk
    page.get_by_text("Tags (6)").click()
    assert page.locator("#tag-list > *").all_inner_texts()[-2:] == ["Board", "<i>4</i>"]
    assert page.locator("#moves u, #tags i, #game-title b").count() == 0
    page.get_by_text("Tags (6)").click()
    assert outline(tab.download()) == outline(chess.pgn.read_game(io.StringIO(LESSON)))


def test_any_variation_is_judged_reviewed_and_made_the_main_line(each_tab):
    tab, page, line = each_tab, each_tab.page, ["d4", "Nf6", "Nf3", "e5", "dxe5"]
    tab.review(LESSON)
    tab.pick("dxe5 $250")
    assert tab.pieces() == replay(line).board_fen()
    page.locator("#verdict").wait_for()
    assert page.get_by_role("button", name="Take back").is_hidden()  # it would lose a pasted move
    tab.press("Review line")
    tab.wait_for_review()
    assert "in this line" in tab.text("#graph-title")
    page.locator("#lessons button", has_text="2… e5").click()
    tab.settle()
    assert tab.pieces() == replay(line[:4]).board_fen()

    tab.press("Make main")
    expected = chess.pgn.read_game(io.StringIO(LESSON))
    node = expected
    for move in replay(line).move_stack:
        node.promote_to_main(move)
        node = node.variation(move)
    assert outline(tab.download()) == outline(chess.pgn.read_game(io.StringIO(str(expected))))


def test_results_that_disagree_get_a_note(each_tab):
    each_tab.review('[Result "1-0"] 1. e4 e5 0-1')
    assert each_tab.text("#status") == "Result unclear"
    assert "tag says 1-0, the moves end in 0-1" in each_tab.text("#notes")


@pytest.mark.parametrize("size", [(740, 360), (667, 375), (390, 844), (375, 667), (320, 568)])
def test_on_a_phone_a_tapped_move_has_board_verdict_names_and_clocks_in_view(phone_tab, size):
    tab, page = phone_tab, phone_tab.page
    if tab.moves() != LISTED:
        tab.review(LESSON)
    page.set_viewport_size({"width": size[0], "height": size[1]})
    tab.pick("c4 ±")
    page.locator("#verdict").wait_for()
    is_seen = """part => {
        const { left, top, right, bottom } = part.getBoundingClientRect();
        const covers = document.elementFromPoint((left + right) / 2, bottom - 2);
        const isWhole = top >= -1 && bottom <= innerHeight + 1 && right <= innerWidth;
        return isWhole && part.contains(covers) && part.scrollWidth <= part.clientWidth + 1;
    }"""
    parts = page.locator("#board, #verdict, .name, .clock").all()
    assert [part.evaluate(is_seen) for part in parts] == [True] * 6


def test_a_review_stored_as_lines_is_opened_with_all_it_had(tab):
    def line(*sans):
        history = [{"san": san} for san in sans]
        moves = [move.uci() for move in replay(sans).move_stack]
        return {"moves": moves, "human": None, "history": history}

    record = {"tags": {"White": "Ann"}, "result": "1-0", "white_rating": 1200}
    record |= {"clocks": [60, 60, 59.5, 58], "comments": ["", "Best by test", ""]}
    game = {"start": None, "record": record, "lines": [line("e4", "e5"), line("e4", "c5", "Nf3")]}
    game |= {"current": 1, "shown": 2, "opponent": {}, "orientation": "black", "invited": None}
    stored = json.dumps({"game": game, "checked": [True, False, False]})
    tab.page.evaluate("stored => sessionStorage.setItem('chessexp-game-1', stored)", stored)
    tab.reload()
    assert (tab.moves(), tab.pieces()) == (
        ["e4", "e5", "c5", "Nf3"],
        replay(["e4", "c5"]).board_fen(),
    )
    written = tab.download()
    first = written.next()
    assert (written.headers["White"], written.headers["Result"]) == ("Ann", "1-0")
    assert (first.comments[0], first.clock(), first.next().clock()) == ("Best by test", 59.5, 58)
    assert [node.san() for node in first.variations] == ["e5", "c5"]
