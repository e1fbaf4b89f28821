"""Review on the board, with a real model and real Stockfish."""

import re
from itertools import pairwise

import chess
import pytest

from tests.serving.serving_support import PATIENCE, BoardPage, calibrated_player, replay, served

pytestmark = [pytest.mark.browser, pytest.mark.engine, pytest.mark.slow]

MATE = 2.5  # White's Win% when it is being mated
MOVES = ["e4", "e5", "Bc4", "Nc6", "Qh5", "Nf6", "Qxf7#"]
SCHOLARS_MATE = """[Event "<i>Club</i> night"] [White "<b>Ann</b>"] [Black "Bo"] [Result "1-0"]
[WhiteElo "1250"] [BlackElo "1100"] [TimeControl "180+2"]

1. e4 {[%clk 0:03:00]} e5 {[%clk 0:02:59]} 2. Bc4 {[%clk 0:02:55]} Nc6 {[%clk 0:02:40]}
3. Qh5 {[%clk 0:02:50]} Nf6 {<img src=x> oops [%clk 0:01:05]} 4. Qxf7# {[%clk 0:02:49]} 1-0
"""


def test_a_game_is_reviewed_at_its_players_ratings(each_tab):
    tab, page = each_tab, each_tab.page
    tab.review(SCHOLARS_MATE)
    assert page.locator("#graph i[data-judgement=blunder]").count() == 1
    assert page.locator("#moves [data-mark='??']").all_inner_texts() == ["Nf6"]
    page.locator("#lessons button", has_text="3… Nf6??").click()
    tab.settle()
    assert (tab.pieces(), tab.text("#verdict")) == (replay(MOVES[:6]).board_fen(), "Blunder")
    assert page.locator(".clock").all_inner_texts() == ["1:05", "2:50"]

    board, ratings = replay(MOVES[:5]), range(1100, 2000, 200)
    policies = calibrated_player().policies([board] * 5, [(own, own + 150) for own in ratings])
    columns = [text.split() for text in page.locator("#likelihoods li").all_inner_texts()]
    assert [int(rating) for _, rating in columns] == list(ratings)
    for (shown, _), policy in zip(columns, policies, strict=True):
        assert abs(float(shown.rstrip("%")) - 100 * policy[board.parse_san("Nf6")]) < 0.51

    assert tab.text("#comment") == "<img src=x> oops"
    assert tab.text("#bottom-player .name") == "<b>Ann</b>"
    assert page.locator("img, .name b, #game-title i").count() == 0

    better = page.locator("#alternatives button").last
    san = better.inner_text()
    better.click()
    tab.settle()
    assert tab.pieces() == replay([*MOVES[:5], san]).board_fen()  # and the model has not replied
    tab.key("Escape")
    page.locator("#graph").click(position={"x": 2, "y": 40})
    tab.settle()
    assert tab.pieces() == chess.STARTING_BOARD_FEN


def test_a_review_fills_in_and_is_played_on_only_when_asked(each_tab):
    tab, page, held = each_tab, each_tab.page, []

    def hold_the_opening(route):
        held.append(route) if route.request.post_data_json["shown"] == 0 else route.continue_()

    page.route("**/api/review", hold_the_opening)
    tab.start(SCHOLARS_MATE)
    page.get_by_text("42% done").wait_for()
    tab.key("ArrowLeft")
    assert tab.text("#verdict") == "Blunder"
    for _ in range(100 * PATIENCE):
        if held:
            break
        page.wait_for_timeout(10)
    held[0].continue_()
    tab.wait_for_review()

    tab.key("ArrowLeft")
    tab.press("Play from here")
    tab.click("g7g6")
    own_game = tab.download()
    assert (own_game.headers["Black"], own_game.end().ply()) == ("You", 7)
    tab.press("Back to the game")
    game = tab.download()
    assert ([node.san() for node in game.mainline()], game.headers["Black"]) == (MOVES, "Bo")


def test_a_file_of_many_games_offers_a_choice(each_tab):
    tab, page = each_tab, each_tab.page
    games = [f'[White "<u>Rival {n}</u>"] [Black "Bo"] 1. d4 d5 1/2-1/2' for n in range(150)]
    text = "\n\n".join([*games, '[White "Broken"] [Black "Bo"] 1. e5 *', SCHOLARS_MATE])
    tab.press("Review a game")
    file = {"name": "games.pgn", "mimeType": "text/plain", "buffer": text.encode("utf-8-sig")}
    page.get_by_label("PGN file").set_input_files(file)
    page.get_by_text("100 of 152 games").wait_for()
    assert page.locator("#games u").count() == 0
    page.locator("#more-games").click()
    page.locator("#games button", has_text="Broken").click()
    page.get_by_text("'e5' is illegal").wait_for()
    page.get_by_label("Search the games").fill("ann 1-0")
    page.keyboard.press("Enter")
    tab.wait_for_review()
    assert (tab.moves(), tab.text("#bottom-player .name")) == (MOVES, "Bo")

    tab.press("Other games")
    page.locator("#games button").first.click()
    tab.wait_for_review()
    assert (tab.moves(), tab.text("#likelihoods .level >> nth=0")) == (["d4", "d5"], "1500")
    page.get_by_label("Black's rating").fill("900")
    page.keyboard.press("Enter")
    page.get_by_text("Likeliest at 1300").wait_for()


def test_ones_own_game_is_reviewed_without_stockfish(window, monkeypatch, tmp_path):
    monkeypatch.setenv("CHESSEXP_STOCKFISH", str(tmp_path / "absent"))
    with served(calibrated_player()) as url:
        tab = BoardPage(window().new_page(), url)
        tab.click("e2e4")
        tab.press("Review it")
        tab.wait_for_review()
        assert "Stockfish cannot judge the moves. CHESSEXP_STOCKFISH" in tab.text("#missing")
        assert tab.page.locator("#likelihoods li").count() == 5
        assert "forecast" in tab.text("#graph-title")
        assert tab.page.locator("#graph .white").get_attribute("d")


def test_a_files_games_are_found_by_any_tag_after_a_reload(each_tab):
    tab, page = each_tab, each_tab.page
    text = (
        '[White "?"] [Black "?"] [WhiteElo "1610"] [BlackElo "1575"] [ECO "B20"] 1. e4 c5 *\n\n'
        '[White "Sjöberg, Åsa"] [Opening "Grünfeld Defence"] 1. d4 Nf6 *\n'
    )
    tab.press("Review a game")
    file = {"name": "club.pgn", "mimeType": "text/plain", "buffer": text.encode("latin-1")}
    page.get_by_label("PGN file").set_input_files(file)
    page.get_by_text("2 of 2 games").wait_for()
    tab.reload()
    tab.press("Other games")
    page.get_by_text("2 of 2 games").wait_for()
    for words, title in [
        ("b20", "Unknown (1610) – Unknown (1575)"),
        ("grunfeld", "Sjöberg, Åsa – Unknown"),
    ]:
        page.get_by_label("Search the games").fill(words)
        assert page.locator("#games b").all_inner_texts() == [title]
    page.keyboard.press("Enter")
    tab.wait_for_review()
    assert "Sjöberg, Åsa" in page.locator(".name").all_inner_texts()


def test_the_costliest_mistake_is_listed_and_each_lesson_agrees_with_its_figures_and_arrow(
    each_tab,
):
    tab, page = each_tab, each_tab.page
    game = "e4 f6 a4 h5 Ba6 Rh6 Qxh5+ Rxh5 Nf3 Nxa6 Ne5 fxe5 g4 Rh4"
    with tab.reviewed_moves() as reviewed:
        tab.review(game)
    mistakes = [move for move in reviewed if move["verdict"]["judgement"]]
    costliest = max(mistakes, key=lambda move: move["verdict"]["win_percent_lost"])
    lessons = page.locator("#lessons button").all()
    assert len(mistakes) >= len(lessons) == 5
    assert str(costliest["ply"]) in [lesson.get_attribute("value") for lesson in lessons]
    for lesson in lessons:
        claim, *figures = re.split("[:→]", lesson.locator(".claim").inner_text())
        own, stronger = (float(figure.strip(" <%")) for figure in figures)
        assert ("avoid" not in claim) or stronger < own - 0.5
        assert ("miss" not in claim) or stronger > 0.65 * own or stronger >= 50
        lesson.click()
        tab.settle()
        board = replay(game.split()[: int(lesson.get_attribute("value")) - 1])
        named = board.parse_san(lesson.locator(".better").inner_text().removeprefix("better "))
        assert tab.arrows("better") == [named.uci()[:4]]


@pytest.mark.parametrize(
    ("chances", "listed"),
    [
        # Wild swings, and then White falls from 40 to 25 and never recovers.
        ([50, 10, 90, 20, 80, 15, 40, 40, 40, 25, 25], [9, 2, 3, 5, 4]),
        ([50, 10, 90, 20, 80, 15, 40, 25, 25, MATE, MATE], [9, 7, 2, 3, 5]),
        ([50, 10, 90, 20, 80, 15, 40, 5, 5, MATE, MATE], [7, 2, 3, 5, 4]),  # lost long before
        ([50, 10, 90, 20, 80, 15, 40, 40, 40, 40, 40], [2, 3, 5, 4, 1]),
    ],
)
def test_the_decisive_mistakes_come_first_and_the_others_by_cost(tab, chances, listed):
    moves = [
        {
            "ply": ply,
            "verdict": {
                "judgement": "blunder" if before != after else None,
                "score": "#-1" if after == MATE else "-1.00",
                "win_percent": after,
                "win_percent_lost": abs(after - before),
            },
        }
        for ply, (before, after) in enumerate(pairwise(chances), 1)
    ]
    rank = """async moves => {
        const { rankMistakes } = await import("./static/review/ranking.js");
        const colorOf = ({ ply }) => (ply % 2 ? "white" : "black");
        return rankMistakes(moves, colorOf, "", true).map(({ ply }) => ply);
    }"""
    assert tab.page.evaluate(rank, moves) == listed
