"""Draw docs/images/board.png: the browser board, in real Chromium, on a game's first lesson.

python -m tools.board_picture [PLAYER]
"""

import argparse
from pathlib import Path

import chess

from chessexp.errors import exit_on_error
from chessexp.notation.games import new_game
from chessexp.players.loading import load_player
from tests.serving.serving_support import BoardPage, chromium, served

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "board.png"
RATINGS = {chess.WHITE: 1300, chess.BLACK: 1200}


def own_game(seed: int) -> str:
    """Return a game between two strengths of `pretrained`."""
    names = {color: f"pretrained@elo={elo}" for color, elo in RATINGS.items()}
    players = {color: load_player(name, seed=seed) for color, name in names.items()}
    board = chess.Board()
    while not board.is_game_over():
        board.push(players[board.turn].move(board))
    tags = {"White": "pretrained", "Black": "pretrained"}
    tags |= {"WhiteElo": str(RATINGS[chess.WHITE]), "BlackElo": str(RATINGS[chess.BLACK])}
    return str(new_game(board, tags))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("player", nargs="?", default="pretrained")
    parser.add_argument("--pgn", help="the game to review (default: one that pretrained plays)")
    parser.add_argument("--seed", type=int, default=0, help="of that game")
    parser.add_argument("--output", type=Path, default=PICTURE)
    args = parser.parse_args()
    with load_player(args.player) as player, served(player) as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 706}, device_scale_factor=1.25)
        page.set_default_timeout(0)  # a long game takes minutes on a slow machine
        tab = BoardPage(page, url)
        tab.review(args.pgn or own_game(args.seed))
        for lesson in page.locator("#lessons button").all()[:1]:
            lesson.click()
            tab.settle()
        tab.pieces()  # waits for them to stop moving
        page.screenshot(path=args.output)


if __name__ == "__main__":
    with exit_on_error():
        main()
