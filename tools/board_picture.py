"""Draw docs/images/board.png: the browser board, in real Chromium, in the middle of a game.

python -m tools.board_picture [PLAYER]
"""

import argparse
from pathlib import Path

from chessexp.errors import exit_on_error
from chessexp.players.loading import load_player
from tests.serving.serving_support import BoardPage, chromium, served

PICTURE = Path(__file__).parent.parent / "docs" / "images" / "board.png"
GAME = "1. e4 c5 2. Nf3 d6 3. d4 cxd4 4. Nxd4 Nf6 5. Nc3 a6 6. Be3 e5 7. Nb3 Be6"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("player", nargs="?", default="pretrained")
    parser.add_argument("--pgn", default=GAME, help="the moves so far, or a FEN")
    parser.add_argument("--output", type=Path, default=PICTURE)
    args = parser.parse_args()
    with load_player(args.player) as player, served(player) as url, chromium() as browser:
        page = browser.new_page(viewport={"width": 1020, "height": 690}, device_scale_factor=1.5)
        tab = BoardPage(page, url)
        tab.start(args.pgn, side="Side to move")
        tab.toggle("Stockfish")
        tab.pieces()  # waits for them to stop moving
        page.screenshot(path=args.output)


if __name__ == "__main__":
    with exit_on_error():
        main()
