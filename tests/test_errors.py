import os
import subprocess
import sys

from tests.support import CHESSEXP


def test_a_reader_that_has_gone_gets_no_error_message():
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([*CHESSEXP, "move", "random"], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, b"")


def test_any_other_broken_pipe_is_an_error():
    program = """
import os
from chessexp.errors import exit_on_error

read, write = os.pipe()
os.close(read)
with exit_on_error():
    os.write(write, b"uci")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith("error: a process")
    assert done.stderr.count("\n") == 1
