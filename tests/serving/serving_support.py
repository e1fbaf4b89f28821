"""An untrained model, a UCI host that sends raw lines, and a served board in Chromium."""

import queue
import re
import shutil
import signal
import subprocess
import threading
import urllib.request
from contextlib import contextmanager

import chess
import chess.pgn
from playwright.sync_api import expect, sync_playwright

from chessexp.players.loading import load_player
from chessexp.players.network import NetworkPlayer
from chessexp.players.strength import Level, Rung
from chessexp.serving.uci.engine import UciEngine
from chessexp.serving.uci.options import UciOptions
from chessexp.serving.web.app import address, board_server, listen
from tests.support import CHESSEXP

PATIENCE = 120  # seconds; only reached when something hangs
CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def save_untrained_model(path, seed=0, **settings):
    """Save a very small network whose random weights all matter."""
    import torch

    from chessexp.models.model_file import save_model
    from chessexp.models.registry import build_model

    settings = {"name": "squares", "width": 16, "layers": 1, "heads": 2} | settings
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        network = build_model(settings)
        for parameter in network.parameters():  # some start at zero, which would hide inputs
            parameter.data += 0.2 * torch.randn_like(parameter)
    save_model(path, network, settings)
    return path


def calibrated_player():
    """Return a real model with a table of strengths that is made up, and never searches."""
    rungs = [Rung(1000, Level(800, 1, 1)), Rung(2200, Level(2400, 0, 1))]
    backend = load_player("pretrained:1").backend
    return NetworkPlayer(backend, "pretrained:1", strengths=lambda: rungs)


def replay(sans, fen=chess.STARTING_FEN):
    board = chess.Board(fen)
    for san in sans:
        board.push_san(san)
    return board


def outline(game):
    """Return the tags, then all that each node holds, in the order of the tree."""
    rows, waiting = [dict(game.headers)], [game]
    while waiting:
        node = waiting.pop()
        before = (node.starting_comments, node.starting_nags) if node.parent else None
        rows.append((node.move, before, node.comments, node.nags, len(node.variations)))
        waiting += node.variations
    return rows


class Host:
    """Talks to an engine that runs in a thread of this process."""

    def __init__(self, spec):
        self._sent, self._received = queue.SimpleQueue(), queue.SimpleQueue()
        engine = UciEngine(UciOptions(str(spec)), self._received.put)
        self._thread = threading.Thread(target=engine.run, args=[iter(self._sent.get, None)])
        self._thread.start()

    def send(self, *lines):
        for line in lines:
            self._sent.put(line + "\n")

    def read_until(self, word):
        lines = [self._received.get(timeout=PATIENCE)]
        while not lines[-1].startswith(word):
            lines.append(self._received.get(timeout=PATIENCE))
        return lines

    def output_of(self, *lines):
        """Return all that the lines make the engine say before it answers an `isready`."""
        self.send(*lines, "isready")
        return self.read_until("readyok")[:-1]

    def best_move(self, *lines):
        self.send(*lines)
        return self.read_until("bestmove")[-1].removeprefix("bestmove ")

    def close(self):
        """End the input, and return what was still unread when the engine stopped."""
        self._sent.put(None)
        self._thread.join(PATIENCE)
        assert not self._thread.is_alive()
        return [self._received.get() for _ in range(self._received.qsize())]


@contextmanager
def served(player, port=0):
    """Yield the address of a board that plays `player`."""
    with listen(port) as listener, board_server(player, listener) as server:
        thread = threading.Thread(target=server.serve_forever, args=[0.05])
        thread.start()
        try:
            yield address(server)
        finally:
            server.shutdown()
            thread.join()


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    assert path, "Chromium is not on PATH. Run `sudo apt-get install chromium`."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=CHROMIUM_FLAGS)


class BoardPage:
    """One tab, used as a person would use it."""

    def __init__(self, page, url):
        self.page = page
        page.goto(url)
        self.settle()

    def settle(self):
        """Wait until the model has replied and every panel is filled."""
        # Chessground reports a move from a timer and draws on the next frame.
        frames = "() => new Promise(r => requestAnimationFrame(() => requestAnimationFrame(r)))"
        self.page.evaluate(frames)
        self.page.wait_for_selector("main[aria-busy=false]")
        self.page.evaluate(frames)

    def point(self, name):
        self.page.evaluate("scrollTo(0, 0)")
        box = self.page.locator("cg-board").bounding_box()
        square = chess.parse_square(name)
        if self.page.locator(".orientation-black").count():
            square = 63 - square
        side = box["width"] / 8
        x, y = chess.square_file(square) + 0.5, 7.5 - chess.square_rank(square)
        return box["x"] + side * x, box["y"] + side * y

    def click(self, move):
        for name in (move[:2], move[2:]):
            self.page.mouse.click(*self.point(name))
        self.settle()

    def tap(self, move):
        for name in (move[:2], move[2:]):
            self.page.touchscreen.tap(*self.point(name))
        self.settle()

    def drag(self, move):
        self.page.mouse.move(*self.point(move[:2]))
        self.page.mouse.down()
        self.page.mouse.move(*self.point(move[2:]), steps=3)
        self.page.mouse.up()
        self.settle()

    def press(self, name):
        self.page.get_by_role("button", name=name, exact=True).click()
        self.settle()

    def toggle(self, name):
        self.page.get_by_role("checkbox", name=name).click()
        self.settle()

    def start(self, text="", side="White"):
        self.press("New game")
        self.page.get_by_role("radio", name=side).check()
        self.page.get_by_label("Start from a FEN or PGN").fill(text)
        self.page.get_by_role("button", name="Start").click()
        self.page.wait_for_selector("dialog:not([open]), #setup-error:visible", state="attached")
        self.settle()

    def review(self, text):
        self.press("Review a game")
        self.page.get_by_label("Paste a PGN").fill(text)
        self.page.get_by_role("button", name="Review", exact=True).click()
        self.wait_for_review()

    def wait_for_review(self):
        self.page.wait_for_selector("dialog:not([open])", state="attached")
        self.settle()
        self.page.wait_for_selector("#overview[aria-busy=false]")

    def key(self, name):
        self.page.keyboard.press(name)
        self.settle()

    def type(self, move):
        """Returns once the move has been sent: the model may still be thinking."""
        field = self.page.get_by_label("Type a move")
        field.fill(move)
        field.press("Enter")
        expect(field).to_have_value("", timeout=1000 * PATIENCE)

    def reload(self):
        self.page.reload()
        self.settle()

    def download(self):
        with self.page.expect_download() as download:
            self.press("Download PGN")
        assert download.value.suggested_filename.endswith(".pgn")
        with open(download.value.path(), encoding="utf-8") as file:
            return chess.pgn.read_game(file)

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def moves(self):
        return self.page.locator("#moves button > span").all_inner_texts()

    def pick(self, move):
        self.page.locator("#moves").get_by_text(move, exact=True).click()
        self.settle()

    def arrows(self, brush):
        """Return the squares of each arrow in one colour, from chessground's own note of them."""
        shapes = self.page.locator(".cg-shapes > g > g").evaluate_all(
            "shapes => shapes.map(shape => shape.getAttribute('cgHash'))"
        )
        found = (re.search(rf"([a-h][1-8]),([a-h][1-8]),{brush}\b", shape) for shape in shapes)
        return [arrow[1] + arrow[2] for arrow in found if arrow]

    @contextmanager
    def reviewed_moves(self):
        """Yield a list that ends up with what the server said of each move meanwhile."""
        responses, moves = [], []

        def note(response):
            if response.url.endswith("/api/review"):
                responses.append(response)

        self.page.on("response", note)
        yield moves
        self.page.remove_listener("response", note)
        moves += [move for response in responses for move in response.json()["moves"]]

    def pieces(self):
        """Return the placement that is drawn, read from where the pieces are on the screen."""
        self.page.wait_for_selector("cg-board piece.anim", state="detached")
        drawn = self.page.locator("cg-board piece:not(.fading)").evaluate_all(
            """pieces => pieces.map(piece => {
                const at = piece.getBoundingClientRect();
                const board = piece.parentNode.getBoundingClientRect();
                const file = Math.round((at.x - board.x) / at.width);
                return [piece.className, file, 7 - Math.round((at.y - board.y) / at.height)];
            })"""
        )
        flipped = self.page.locator(".orientation-black").count()
        board = chess.BaseBoard.empty()
        for classes, file, rank in drawn:
            color, role = classes.split()[:2]
            square = chess.square(file, rank)
            piece = chess.Piece(chess.PIECE_NAMES.index(role), color == "white")
            board.set_piece_at(63 - square if flipped else square, piece)
        return board.board_fen()


def page_before_ctrl_c(*arguments):
    """Return the page that the real command serves. Ctrl-C must then end it in silence."""
    with subprocess.Popen(
        [*CHESSEXP, *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        # A test run started in the background would pass on an ignored SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            url = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
            direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
            with direct.open(url, timeout=PATIENCE) as response:
                page = response.read().decode()
        finally:
            process.send_signal(signal.SIGINT)
        assert process.communicate(timeout=PATIENCE) == ("", "")
        assert process.returncode == 0
    return page
