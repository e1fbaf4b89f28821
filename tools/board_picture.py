"""Draw docs/images/board.png: the browser board, in real Chromium, on a game's first lesson.

python -m tools.board_picture [PLAYER]
"""

import argparse
from pathlib import Path

from chessexp.errors import exit_on_error
from chessexp.players.loading import load_player
from tests.serving.serving_support import BoardPage, chromium, served

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "board.png"
GAME = """[Event "Paris Opera"] [Date "1858.??.??"] [White "Morphy"] [Black "Brunswick and Isouard"]

1. e4 e5 2. Nf3 d6 3. d4 Bg4 4. dxe5 Bxf3 5. Qxf3 dxe5 6. Bc4 Nf6 7. Qb3 Qe7 8. Nc3 c6 9. Bg5 b5
10. Nxb5 cxb5 11. Bxb5+ Nbd7 12. O-O-O Rd8 13. Rxd7 Rxd7 14. Rd1 Qe6 15. Bxd7+ Nxd7 16. Qb8+ Nxb8
17. Rd8# 1-0"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("player", nargs="?", default="pretrained")
    parser.add_argument("--pgn", default=GAME, help="the game to review, or a FEN")
    parser.add_argument("--output", type=Path, default=PICTURE)
    args = parser.parse_args()
    with load_player(args.player) as player, served(player) as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 1280, "height": 690}, device_scale_factor=1.25)
        tab = BoardPage(page, url)
        tab.review(args.pgn)
        for lesson in page.locator("#lessons button").all()[:1]:
            lesson.click()
            tab.settle()
        tab.pieces()  # waits for them to stop moving
        page.screenshot(path=args.output)


if __name__ == "__main__":
    with exit_on_error():
        main()
