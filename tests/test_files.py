import threading

import pytest

from chessexp.errors import ChessexpError
from chessexp.files import atomic_path, is_locked, locked


def test_a_lock_refuses_a_second_holder_and_leaves_the_first_ones_files(tmp_path):
    lock = tmp_path / ".lock"
    with locked(lock, "busy"), atomic_path(tmp_path / "result") as partial:
        partial.write_text("whole")
        assert is_locked(lock)
        with pytest.raises(ChessexpError, match="busy"), locked(lock, "busy", seconds=0.01):
            pass
    assert not is_locked(lock)
    assert (tmp_path / "result").read_text() == "whole"


def test_a_lock_without_a_time_limit_waits_its_turn(tmp_path):
    order = []

    def second():
        with locked(tmp_path / ".lock", "waiting", seconds=None):
            order.append("second")

    with locked(tmp_path / ".lock", "busy"):
        (thread := threading.Thread(target=second)).start()
        order.append("first")
    thread.join()
    assert order == ["first", "second"]


@pytest.mark.parametrize("sole_writer", [True, False])
def test_a_sole_writer_clears_what_a_killed_one_left(tmp_path, sole_writer):
    litter, kept = tmp_path / ".run.json.0a1b2c3d.partial", tmp_path / "run.json"
    litter.touch()
    kept.touch()
    with locked(tmp_path / ".lock", "busy", sole_writer=sole_writer):
        assert (litter.exists(), kept.exists()) == (not sole_writer, True)
