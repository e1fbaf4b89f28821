import errno
import fcntl
import os
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from chessexp import locks
from chessexp.errors import ChessexpError
from chessexp.files import atomic_path
from chessexp.locks import is_locked, locked
from tests.support import break_flock

HOLDER = """
import fcntl, pathlib, socket, sys, time
from chessexp import locks

def flock(descriptor, operation):
    raise OSError(int(sys.argv[3]), "no flock")

if sys.argv[2]:
    socket.gethostname = lambda: sys.argv[2]
fcntl.flock, locks.LEASE_SECONDS = flock, float(sys.argv[4])
with locks.locked(pathlib.Path(sys.argv[1]), "busy"):
    print("held", flush=True)
    time.sleep(600)
"""


@pytest.fixture(autouse=True, params=["flock", "ENOLCK", "ENOSYS", "localflock"])
def file_system(request, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3.0)
    monkeypatch.setattr(locks, "POLL_SECONDS", 0.01)
    if request.param == "localflock":  # it succeeds on every node at once
        monkeypatch.setattr(fcntl, "flock", lambda descriptor, operation: None)
    elif request.param != "flock":
        break_flock(monkeypatch, getattr(errno, request.param))
    return request.param


@pytest.fixture
def holder(tmp_path):
    """Return a function that starts a process which holds the lock without flock."""
    started = []

    def start(node, lease_seconds=3):
        arguments = [tmp_path / ".lock", node, str(errno.ENOSYS), str(lease_seconds)]
        command = [sys.executable, "-c", HOLDER, *arguments]
        started.append(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        assert started[-1].stdout.readline() == "held\n"
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def test_a_lock_refuses_a_second_holder_and_leaves_the_first_ones_files(tmp_path, file_system):
    lock = tmp_path / ".lock"
    with locked(lock, "busy"), atomic_path(tmp_path / "result") as partial:
        partial.write_text("whole")
        assert is_locked(lock) or file_system == "localflock"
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


def test_a_holder_killed_on_this_machine_frees_the_lock_at_once(tmp_path, holder, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3600.0)
    process = holder("", 3600)
    assert is_locked(tmp_path / ".lock")
    process.kill()
    process.wait()
    assert not is_locked(tmp_path / ".lock")
    with locked(tmp_path / ".lock", "busy"):
        pass
    assert os.listdir(tmp_path) == [".lock"]


@pytest.mark.slow
def test_a_holder_on_another_node_counts_until_it_is_killed(tmp_path, holder):
    lock, inside, most = tmp_path / ".lock", [], []
    process = holder("another-node")
    assert is_locked(lock)
    with pytest.raises(ChessexpError, match="busy"), locked(lock, "busy", seconds=0.01):
        pass
    process.kill()

    def write(number):
        with locked(lock, "waiting", seconds=None):
            inside.append(number)
            time.sleep(0.05)
            most.append(len(inside))
            inside.remove(number)

    with ThreadPoolExecutor(6) as contenders:
        list(contenders.map(write, range(6)))
    assert most == [1] * 6
    assert not is_locked(lock)


@pytest.mark.slow
def test_a_holder_that_stalled_and_lost_the_lock_ends(tmp_path, holder):
    process = holder("another-node")
    process.send_signal(signal.SIGSTOP)
    with locked(tmp_path / ".lock", "busy"):
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 1
        assert is_locked(tmp_path / ".lock")


@pytest.mark.parametrize("marker", [".lock", ".lock.lease"])
@pytest.mark.slow
def test_an_old_marker_that_names_no_lease_blocks_nobody(tmp_path, marker):
    (tmp_path / marker).write_text("4711\nanother-node\n")
    os.utime(tmp_path / marker, (0, 0))
    assert not is_locked(tmp_path / ".lock")
    with locked(tmp_path / ".lock", "busy"):
        assert f"pid={os.getpid()}" in (tmp_path / ".lock.lease").read_text()
