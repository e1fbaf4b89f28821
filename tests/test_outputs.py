"""No command loses a user's file."""

import pytest

from chessexp.errors import ChessexpError
from chessexp.outputs import Outputs
from tests.support import SAMPLE


def test_only_the_commands_own_unchanged_output_is_replaced(tmp_path):
    path = tmp_path / "games.pgn"
    for text in ("first", "second"):
        Outputs("match").write_text(path, text)
    with pytest.raises(ChessexpError, match=r"did not write it.*--overwrite"):
        Outputs("analyse").write_text(path, "third")
    assert path.read_text() == "second"
    path.write_text("edited")
    with pytest.raises(ChessexpError, match="changed since"):
        Outputs("match").write_text(path, "third", recognised=True)
    Outputs("match", overwrite=True).write_text(path, "third")
    assert path.read_text() == "third"


@pytest.mark.parametrize("source", ["club", "club/2024.pgn", "club/*.pgn", "link.pgn", "links"])
def test_an_input_is_never_replaced(tmp_path, source):
    for folder in ("club", "links"):
        (tmp_path / folder).mkdir()
    (games := tmp_path / "club/2024.pgn").write_text("1. e4")
    for link in ("link.pgn", "links/a.pgn"):
        (tmp_path / link).symlink_to(games)
    with pytest.raises(ChessexpError, match="is an input"):
        Outputs("analyse", [tmp_path / source, None], overwrite=True).check(games)


def test_the_installation_is_never_written():
    for path in (SAMPLE, SAMPLE.with_name("new.pgn")):
        with pytest.raises(ChessexpError, match="installation"):
            Outputs("match", overwrite=True).check(path)


def test_a_failure_leaves_the_old_file_and_the_next_write_clears_a_killed_ones_litter(tmp_path):
    path, outputs = tmp_path / "moves[1].csv", Outputs("predict")
    outputs.write_text(path, "old")
    (tmp_path / ".moves[1].csv.0123abcd.partial").write_text("half")
    with pytest.raises(ZeroDivisionError), outputs.writing(path) as partial:
        partial.write_text("new" * (1 // 0))
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(path.name, "old")]
