import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import zstandard

from chessexp.datamodules.preparing import download
from chessexp.errors import ChessexpError
from tests.datamodules.pgn_support import prepare, prepare_text, sample_pgn, sample_text

GAMES = sample_pgn(200)


class Handler(BaseHTTPRequestHandler):
    """Follows the server's script: each request takes a status, or a number of bytes to send."""

    def do_GET(self):
        server = self.server
        asked = int(self.headers.get("Range", "bytes=0-")[6:-1])
        server.asked.append(asked)
        step = server.script.pop(0) if server.script else {}
        if "status" in step:
            self.send_error(step["status"])
            return
        start, size = asked if server.honours_range else 0, len(server.body)
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
        self.send_header("Content-Length", str(size - start))
        self.send_header("ETag", step.get("etag", '"first"'))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write(server.body[start : step.get("until")])
            server.replies_completed += "until" not in step

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(download, "FIRST_WAITS", (0, 0))
    monkeypatch.setattr(download, "LATER_WAITS", (0, 0, 0))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.body, server.honours_range = zstandard.compress(GAMES), True
        server.script, server.asked, server.replies_completed = [], [], 0
        server.url = f"http://127.0.0.1:{server.server_port}/games.pgn.zst"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("honours_range", [True, False])
def test_a_broken_download_goes_on_from_where_it_broke(server, tmp_path, honours_range):
    server.honours_range = honours_range
    server.script = [{"until": 1000}, {"status": 503}, *({"until": n} for n in (1001, 9000, 20000))]
    manifest = prepare(server.url, tmp_path / "from-url")
    assert server.asked == [0, 1000, 1000, 1001, 9000, 20000]
    assert manifest.fingerprint == prepare_text(tmp_path, GAMES).fingerprint


def test_a_finished_set_needs_no_network_and_stores_no_secret(server, tmp_path):
    url = server.url.replace("//", "//ann:hunter2@") + "?token=hunter2"
    assert prepare(url, tmp_path).games_kept == prepare(url, tmp_path).games_kept == 200
    assert server.asked == [0]
    assert "hunter2" not in (tmp_path / "manifest.json").read_text()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ([{"status": 404}], "answered HTTP 404"),
        ([{"until": 500}, *[{"status": 503}] * 3], r"past byte 500 \(HTTP 503"),
        ([{"until": 500}, {"etag": '"second"'}], "changed during the download"),
    ],
)
def test_a_failed_download_is_reported_and_can_be_repeated(server, tmp_path, script, message):
    server.script = script
    with pytest.raises(ChessexpError, match=message):
        prepare(server.url, tmp_path)
    assert prepare(server.url, tmp_path).games_kept == 200


def test_max_games_stops_the_download(server, tmp_path):
    server.body = sample_text() * 20
    assert prepare(server.url, tmp_path, max_games=100).games_kept == 100
    assert server.replies_completed == 0
