"""Which games are kept, and which folder they go to."""

import os
import shutil
import subprocess
import sys

import pytest
import yaml

from chessexp import threads
from chessexp.config.data import DataSettings, PrepareSettings
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing import prepare as preparing
from chessexp.datamodules.preparing.games import read_games
from chessexp.datamodules.preparing.prepare import data_folders, ensure_prepared
from chessexp.errors import ChessexpError
from tests.datamodules.pgn_support import (
    all_rows,
    pgn_game,
    prepare,
    prepare_text,
    sample_pgn,
    snapshot,
)
from tests.support import ROOT, SAMPLE

MIXED = "".join(
    [
        pgn_game(WhiteElo=2000, BlackElo=2000, TimeControl="180+0"),
        pgn_game(WhiteElo=1999, TimeControl="180+0"),
        pgn_game(BlackElo=None, TimeControl="600+0"),
        pgn_game(BlackTitle="BOT", TimeControl="120+2"),
        pgn_game(Termination="Abandoned", TimeControl="120+1"),
        pgn_game(Termination="Rules infraction", TimeControl="-"),
        pgn_game(Termination="Time forfeit", WhiteTitle="GM", TimeControl="600+0"),
    ]
)
EVERYONE = {"min_elo": 0, "keep_bots": True, "keep_abandoned": True}


@pytest.mark.parametrize(
    ("settings", "skipped"),
    [
        (
            {"min_elo": 2000},
            {"below_min_elo": 1, "no_rating": 1, "bot": 1, "abandoned": 1, "rules_infraction": 1},
        ),
        (EVERYONE, {}),
        (EVERYONE | {"time_controls": "Blitz"}, {"time_control": 4}),
        (EVERYONE | {"time_controls": ["600+0", "correspondence"]}, {"time_control": 4}),
        ({"max_games": 1}, {}),
    ],
)
def test_unwanted_games_are_counted_by_reason(tmp_path, settings, skipped):
    manifest = prepare_text(tmp_path, MIXED, **settings)
    assert manifest.skipped == skipped
    assert manifest.games_read == settings.get("max_games", 7)
    assert manifest.positions == 4 * manifest.games_kept == len(all_rows(manifest))


@pytest.mark.parametrize("min_elo", [0, 2000])
def test_an_assumed_rating_fills_only_the_missing_ones(tmp_path, min_elo):
    tags = [(2100, None), ("?", "0"), (2200, 2300)]
    text = "".join(pgn_game(WhiteElo=white, BlackElo=black) for white, black in tags)
    rows = all_rows(prepare_text(tmp_path, text, assumed_elo=2500, min_elo=min_elo)).to_pylist()
    first = [(row["elo"], row["opponent_elo"]) for row in rows if row["ply"] == 0]
    assert first == [(2100, 2500), (2500, 2500), (2200, 2300)]


def test_max_games_takes_the_first_that_qualify(tmp_path):
    games = list(read_games(SAMPLE))
    strong = [i for i, x in enumerate(games) if min(x.white_elo or 0, x.black_elo or 0) >= 2600]
    assert strong[299] > 2000  # in a later block
    manifest = prepare(SAMPLE, tmp_path, min_elo=2600, max_games=3e2)
    assert (manifest.games_kept, manifest.games_read) == (300, strong[299] + 1)
    assert set(all_rows(manifest)["game_id"].to_pylist()) == {
        games[i].game_id for i in strong[:300]
    }


@pytest.mark.parametrize("gap", [b"\n\n", b"\n"], ids=["exported", "no-blank-lines"])
def test_a_sample_is_seeded_and_spans_the_source(tmp_path, gap):
    source = tmp_path / "games.pgn"
    source.write_text("".join(pgn_game(White=number) for number in range(2000)))
    source.write_bytes(source.read_bytes().replace(b"\n\n", gap))

    def sampled(name, seed):
        manifest = prepare(source, tmp_path / name, sample_fraction=0.2, sample_seed=seed)
        assert manifest.skipped == {"not_sampled": 2000 - manifest.games_kept}
        return {int(number) for number in all_rows(manifest)["player"].drop_null().to_pylist()}

    first = sampled("a", 0)
    assert first == sampled("b", 0) != sampled("c", 1)
    assert 150 < sum(n < 1000 for n in first) < 250
    assert 150 < sum(n >= 1000 for n in first) < 250


def test_when_no_game_is_left_the_reason_is_named_and_the_folder_stays_usable(tmp_path):
    unrated = pgn_game(WhiteElo=None, BlackElo=None)
    with pytest.raises(ChessexpError, match=r"1 no_rating.*Set data\.min_elo=0"):
        prepare_text(tmp_path, unrated, min_elo=2000)
    assert prepare_text(tmp_path, unrated, min_elo=0).games_kept == 1


@pytest.mark.parametrize(
    "setting",
    [
        {"min_elo": "high"},
        {"max_games": 0},
        {"sample_fraction": 5},
        {"time_controls": ["fast"]},
        {"keep_bots": "no"},
        {"workers": 0},
        {"month": "2024-13"},
        {"dir": []},
    ],
    ids=str,
)
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ChessexpError, match=f"data.{next(iter(setting))}"):
        data_folders(DataSettings.of(setting))


def test_the_config_and_the_code_have_the_same_defaults():
    config = yaml.safe_load((ROOT / "conf" / "data" / "default.yaml").read_text())
    assert PrepareSettings().to_dict().items() <= config.items()


def test_without_a_dir_the_folder_is_named_by_source_and_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hub = "hf://datasets/Lichess/standard-chess-games"
    choices = [{}, {"max_games": 9}, *({"source": hub, "month": x} for x in ("2024-01", "2024-02"))]
    folders = [data_folders(DataSettings.of(data))[0] for data in choices]
    assert len(set(folders)) == 4
    assert {folder.parent for folder in folders} == {tmp_path / "outputs" / "data"}
    assert not (tmp_path / "outputs").exists()
    assert ensure_prepared({"max_games": 9, "workers": 1, "batch_size": 8}) == [folders[1]]
    assert read_manifest(folders[1]).games_kept == 9


def test_prepared_folders_need_no_source_and_no_settings(tmp_path):
    folders = [prepare(SAMPLE, tmp_path / str(n), max_games=n).folder for n in (1, 2)]
    assert ensure_prepared({"source": None, "dir": folders}) == folders
    with pytest.raises(ChessexpError, match=r"prepared with data\.min_elo=0, not 2400"):
        ensure_prepared({"dir": folders, "min_elo": 2400})
    with pytest.raises(ChessexpError, match="not a prepared set"):
        ensure_prepared({"dir": tmp_path / "mistyped"})


def test_a_finished_set_is_neither_read_again_nor_locked_nor_written(tmp_path, monkeypatch):
    manifest = prepare_text(tmp_path, MIXED)
    before = snapshot(manifest.folder)
    for name in ("locked", "read_blocks", "write_shards"):
        monkeypatch.delattr(preparing, name)
    assert prepare(tmp_path / "games.pgn", manifest.folder) == manifest
    (tmp_path / "games.pgn").unlink()
    assert prepare(tmp_path / "games.pgn", manifest.folder) == manifest
    assert snapshot(manifest.folder) == before


def test_a_copy_of_the_source_is_the_same_source(tmp_path):
    manifest = prepare_text(tmp_path, MIXED)
    assert prepare(shutil.copy(tmp_path / "games.pgn", tmp_path / "b"), manifest.folder) == manifest


@pytest.mark.parametrize(
    ("text", "settings", "message"),
    [
        (MIXED, {"min_elo": 2000}, "prepared with data.min_elo=0, not 2000"),
        (MIXED.replace("Nc6", "Nf6"), {}, "other games"),
        (MIXED + pgn_game(), {}, "other games"),
        ("", {}, "other games"),
    ],
    ids=["settings", "same-size", "longer", "emptied"],
)
def test_other_settings_or_games_leave_a_set_untouched(tmp_path, text, settings, message):
    before = snapshot(prepare_text(tmp_path, MIXED).folder)
    with pytest.raises(ChessexpError, match=message):
        prepare_text(tmp_path, text, **settings)
    assert snapshot(tmp_path / "set") == before


def test_a_file_added_to_a_source_folder_is_noticed(tmp_path):
    (tmp_path / "a.pgn").write_text(MIXED)
    prepare(tmp_path, tmp_path / "set")
    (tmp_path / "b.pgn").write_text(MIXED)
    with pytest.raises(ChessexpError, match="other games"):
        prepare(tmp_path, tmp_path / "set")


@pytest.mark.parametrize("name", ["train-00000.parquet", "manifest.json", "progress.json"])
def test_files_of_another_origin_are_not_overwritten(tmp_path, name):
    (tmp_path / name).write_text("{}")
    with pytest.raises(ChessexpError, match=name):
        prepare(SAMPLE, tmp_path)
    assert (tmp_path / name).read_text() == "{}"


def test_the_number_of_threads_changes_nothing(tmp_path):
    source = tmp_path / "games.pgn"
    source.write_bytes(sample_pgn(4000))
    one, five = (prepare(source, tmp_path / str(n), workers=n, min_elo=2550) for n in (1, 5))
    assert one.shards == five.shards


def test_only_the_granted_cores_are_used(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(16)), raising=False)
    monkeypatch.setattr(threads, "CGROUP_QUOTA", tmp_path / "cpu.max")
    monkeypatch.delenv("SLURM_CPUS_ON_NODE", raising=False)
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "32")
    assert threads.allowed_cores() == 16
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "4")
    assert threads.allowed_cores() == 4
    (tmp_path / "cpu.max").write_text("150000 100000\n")
    assert threads.allowed_cores() == 2


@pytest.mark.slow
def test_preparing_imports_neither_torch_nor_lightning(tmp_path):
    program = (
        "import sys; from chessexp.datamodules.preparing.prepare import ensure_prepared;"
        "ensure_prepared({'max_games': 5}); sys.exit(len({'torch', 'lightning'} & {*sys.modules}))"
    )
    assert subprocess.run([sys.executable, "-c", program], cwd=tmp_path).returncode == 0
