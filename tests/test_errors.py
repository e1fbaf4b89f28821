import os
import subprocess

from tests.support import CHESSEXP


def test_a_reader_that_has_gone_gets_no_error_message():
    read, write = os.pipe()
    os.close(read)
    done = subprocess.run([*CHESSEXP, "move", "random"], stdout=write, stderr=subprocess.PIPE)
    os.close(write)
    assert (done.returncode, done.stderr) == (141, b"")
