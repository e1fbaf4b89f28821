import pytest

from tests.support import run_chessexp

pytestmark = pytest.mark.slow


def test_the_demo_trains_offline_and_shows_its_model(tmp_path):
    smaller = ["budget.positions=1024", "size.width=16", "size.layers=1", "data.max_games=400"]
    done = run_chessexp("demo", *smaller, cwd=tmp_path)
    for part in (
        "top-1",
        "Replies to 1. e4",
        "Openings",
        "stockfish:1",
        "chessexp play pretrained",
    ):
        assert part in done.stdout
    (run,) = (tmp_path / "outputs/demo").iterdir()
    assert (run / "games/demo.pgn").read_text().count("[Result ") == 6
    assert list(run.glob("wandb/offline-run-*"))
