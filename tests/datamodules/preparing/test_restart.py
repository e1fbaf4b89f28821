"""Interrupted at any moment, `prepare` ends with the rows of an undisturbed run."""

import gzip
import json
import random
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.schema import ADDED_COLUMNS
from chessexp.errors import ChessexpError
from tests.datamodules.pgn_support import all_rows, pgn_game, prepare, sample_text, snapshot

pytestmark = pytest.mark.slow

SETTINGS = {"min_elo": 2500, "shard_positions": 20_000}
PROGRAM = """
import json, resource, sys
from chessexp.datamodules.preparing.prepare import ensure_prepared
from chessexp.errors import exit_on_error
from chessexp.startup import show_messages
import pyarrow

pyarrow.array([0])  # the last of the imports
show_messages()
data = json.loads(sys.argv[1])
if limit := data.pop("largest_file", None):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
print("ready", flush=True)
sys.stdin.read()
with exit_on_error():
    ensure_prepared(data)
"""


def launch(source, folder, **settings):
    """Return a process that will start preparing once its input is closed."""
    data = json.dumps({"source": str(source), "dir": str(folder)} | SETTINGS | settings)
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen([sys.executable, "-c", PROGRAM, data], text=True, **pipes)


def start_together(*processes):
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * len(processes)
    for process in processes:
        process.stdin.close()


def finished_shards(folder):
    journal = folder / "progress.jsonl"
    lines = journal.read_text().split("\n")[:-1] if journal.exists() else []
    shards = [shard for line in lines for shard in json.loads(line)["shards"][1]]
    return {shard["file"]: (folder / shard["file"]).stat().st_mtime_ns for shard in shards}


def assert_same_set(manifest, reference):
    assert all_rows(manifest).equals(all_rows(reference))
    for name in ("shards", "fingerprint", "games_read", "skipped", "skipped_examples"):
        assert getattr(manifest, name) == getattr(reference, name)
    assert snapshot(manifest.folder).keys() == snapshot(reference.folder).keys()


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("games")
    (folder / "a.pgn").write_bytes(sample_text())
    (folder / "b.pgn.gz").write_bytes(gzip.compress(sample_text().replace(b"Qh5", b"Qh9") * 2, 1))
    return folder


@pytest.fixture(scope="module")
def reference(source, tmp_path_factory):
    return prepare(source, tmp_path_factory.mktemp("undisturbed"), **SETTINGS)


def test_sigkill_at_random_moments_costs_no_finished_shard_and_no_row(source, reference, tmp_path):
    rng, kept, interruptions = random.Random(0), {}, 0
    for attempt in range(8):
        with launch(source, tmp_path) as process:
            start_together(process)
            # Every other run may first finish a shard, so that the kills move through the source.
            while attempt % 2 and process.poll() is None and finished_shards(tmp_path) == kept:
                time.sleep(0.005)
            time.sleep(rng.uniform(0, 0.08))
            process.send_signal(signal.SIGKILL)
        if (tmp_path / "manifest.json").exists():
            break
        assert finished_shards(tmp_path).items() >= kept.items()
        kept = finished_shards(tmp_path)
        interruptions += bool(kept)
    assert interruptions
    assert_same_set(prepare(source, tmp_path, **SETTINGS), reference)
    assert {name: (tmp_path / name).stat().st_mtime_ns for name in kept} == kept


def test_a_full_disk_is_one_line_and_the_same_command_continues(source, reference, tmp_path):
    sizes = [shard.bytes for shard in reference.shards if shard.split == "train"]
    assert max(sizes) > sizes[0]
    with launch(source, tmp_path, largest_file=max(sizes) - 1) as process:
        start_together(process)
        message = process.stderr.read()
    assert process.returncode == 1
    assert message.startswith("error: ")
    assert message.count("\n") == 1
    assert finished_shards(tmp_path)
    assert not list(tmp_path.glob(".*.partial"))
    assert_same_set(prepare(source, tmp_path, **SETTINGS), reference)


def test_ten_jobs_on_one_folder_prepare_it_once(source, tmp_path):
    processes = [launch(source, tmp_path, max_games=2000) for _ in range(10)]
    start_together(*processes)
    messages = []
    for process in processes:
        with process:
            messages.append(process.stderr.read())
    assert [process.returncode for process in processes] == [0] * 10
    assert sum("Prepared" in message for message in messages) == 1
    assert read_manifest(tmp_path).games_kept == 2000


def test_a_half_made_set_takes_only_the_rest_of_its_own_source(tmp_path):
    whole, source, folder = gzip.compress(sample_text(), 1), tmp_path / "a.gz", tmp_path / "set"
    source.write_bytes(whole[:-100])
    with pytest.raises(ChessexpError, match="cut off"):
        prepare(source, folder, **SETTINGS)
    before = snapshot(folder)
    assert finished_shards(folder)

    source.write_bytes(whole)
    with pytest.raises(ChessexpError, match=r"data\.min_elo=2500, not 0"):
        prepare(source, folder, **SETTINGS | {"min_elo": 0})
    source.write_bytes(sample_text()[:1_500_000] + sample_text()[1_500_000:].replace(b"a4", b"a3"))
    with pytest.raises(ChessexpError, match="other games"):
        prepare(source, folder, **SETTINGS)
    before.pop(".lock")
    assert snapshot(folder).items() >= before.items()

    source.write_bytes(whole)
    assert_same_set(
        prepare(source, folder, **SETTINGS), prepare(source, tmp_path / "b", **SETTINGS)
    )


def write_rounds(folder, count, last=None):
    """Write files of one game each. Sixteen of them fill a shard."""
    folder.mkdir(exist_ok=True)
    for number in range(count):
        (folder / f"{number:03}.pgn").write_text(pgn_game(White=f"Round {number}"))
    if last:
        (folder / f"{count - 1:03}.pgn").write_bytes(last)
    return folder


def test_progress_costs_the_same_for_every_shard_and_survives_half_a_line(tmp_path):
    source = write_rounds(tmp_path / "rounds", 165, last=gzip.compress(b"1. e4 *")[:-4])
    with pytest.raises(ChessexpError, match="cut off"):
        prepare(source, tmp_path / "set", shard_positions=1)
    journal = tmp_path / "set" / "progress.jsonl"
    sizes = [len(line) for line in journal.read_bytes().splitlines()]
    assert len(sizes) == 10
    assert max(sizes) < 1.1 * min(sizes)
    assert not json.loads((tmp_path / "set" / "progress.json").read_text())["shards"]

    journal.write_bytes(journal.read_bytes()[: -sizes[-1] // 2])
    for _ in range(2):
        with pytest.raises(ChessexpError, match="cut off"):
            prepare(source, tmp_path / "set", shard_positions=1)
    write_rounds(source, 165)
    folders = tmp_path / "set", tmp_path / "afresh"
    assert_same_set(*(prepare(source, folder, shard_positions=1) for folder in folders))


def test_a_set_that_an_earlier_release_left_unfinished_is_continued(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("golden") / "unfinished-v1", tmp_path / "set")
    (first_shard,) = folder.glob("*.parquet")
    written = first_shard.stat().st_mtime_ns
    source = write_rounds(tmp_path / "rounds", 20)
    manifest = prepare(source, folder, shard_positions=1)
    afresh = prepare(source, tmp_path / "afresh", shard_positions=1)
    assert all_rows(manifest).equals(all_rows(afresh).drop_columns(list(ADDED_COLUMNS)))
    for name in ("fingerprint", "games_read", "skipped", "skipped_examples"):
        assert getattr(manifest, name) == getattr(afresh, name)
    assert snapshot(folder).keys() == snapshot(afresh.folder).keys()
    assert (manifest.reader, first_shard.stat().st_mtime_ns) == (2, written)
