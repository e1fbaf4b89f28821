"""Work on a set is done once, and what is reused gives the batches that computing would."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pyarrow.parquet as pq
import pytest
import torch

from chessexp import caching
from chessexp.config.data import DataSettings
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.loading.game_rows import read_prepared_games
from chessexp.datamodules.loading.selection import training_rows
from chessexp.datamodules.manifest import read_manifest
from chessexp.datamodules.preparing import shards
from tests.datamodules.loader_support import data_settings, make_games, prepare_games
from tests.plugin_support import installed

SPARSE = {"max_duplicates": 2, "min_ply": 1, "subset_size": 64}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(shards, "ROW_GROUP_POSITIONS", 100)
        return prepare_games(make_games(60), tmp_path_factory.mktemp("cached") / "set")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "chessexp" / "selections"


@pytest.fixture
def opened(monkeypatch):
    """The training shards that have been opened."""
    paths, open_file = [], pq.ParquetFile

    def recorded(path, **options):
        paths.extend([path] * path.name.startswith("train"))
        return open_file(path, **options)

    monkeypatch.setattr(pq, "ParquetFile", recorded)
    return paths


def batches(folder, row_filter=SPARSE, seed=0, **options):
    settings = data_settings(filter=row_filter, batch_size=16)
    data = PositionsDataModule([folder], settings, seed, needs_validation=False, **options)
    return [
        torch.as_tensor(field).nan_to_num().tolist()
        for positions, targets, *_ in islice(data.train_dataloader(), 9)
        for field in (
            *positions[:3],
            *positions.columns.values(),
            *targets[:3],
            *targets.columns.values(),
        )
    ]


@pytest.mark.parametrize("options", [{}, {"history": True}, {"target_columns": ["think_time"]}])
def test_a_second_start_on_a_small_subset_opens_no_training_shard(
    folder, opened, tmp_path, monkeypatch, options
):
    first = batches(folder, **options)
    assert opened
    opened.clear()
    assert batches(shutil.copytree(folder, tmp_path / "moved"), **options) == first
    assert not opened
    monkeypatch.setattr("chessexp.datamodules.loading.loader._SPARSE", 10**9)
    assert batches(folder, **options) == first


def test_another_seed_filter_or_set_is_never_given_a_stored_result(folder, cache, tmp_path):
    other = prepare_games(make_games(60, seed=1), tmp_path / "other")
    runs = [
        (folder, SPARSE, 0),
        (folder, SPARSE, 1),
        (other, SPARSE, 0),
        (folder, SPARSE | {"min_ply": 5}, 0),
        (folder, SPARSE | {"winner_only": True}, 0),
        (folder, SPARSE | {"winner_only": True, "keep_draws": True}, 0),
        (folder, SPARSE | {"subset_unit": "games"}, 0),
    ]
    together = [batches(*run) for run in runs]
    assert len(set(map(str, together))) == len(runs)
    for run, found in zip(runs, together, strict=True):
        shutil.rmtree(cache)
        assert batches(*run) == found


def test_starters_at_once_do_the_work_once_and_leave_the_set_as_it_was(folder, cache, opened):
    files = sorted(folder.iterdir())
    alone, reads = batches(folder), len(opened)
    shutil.rmtree(cache)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(batches, [folder] * 3)) == [alone] * 3
    assert len(opened) == 2 * reads
    assert sorted(folder.iterdir()) == files


@pytest.mark.parametrize(
    "damage",
    [lambda x: b"", lambda x: x[:-30], lambda x: x[:90] + bytes(20) + x[110:]],
    ids=["empty", "cut-short", "zeroed"],
)
def test_a_damaged_cache_is_computed_again(folder, cache, damage):
    first = batches(folder)
    for path in cache.glob("*.npz"):
        path.write_bytes(damage(path.read_bytes()))
    assert batches(folder) == first


def test_a_cache_that_cannot_be_written_costs_only_time(folder, tmp_path, monkeypatch, caplog):
    first = batches(folder)
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert batches(folder) == first
    assert caplog.text.count("Set XDG_CACHE_HOME") == 1


def test_the_cache_is_kept_within_its_limit(folder, cache, monkeypatch):
    monkeypatch.setattr(caching, "MOST_ARRAY_BYTES", 0)
    batches(folder)
    assert len(list(cache.glob("*.npz"))) == 1


def test_an_edited_column_is_computed_again_though_it_differs_in_one_game(folder, tmp_path):
    for number, game in enumerate(list(read_prepared_games(folder, "train"))[-2:]):
        source = f"def chosen(rows):\n    return rows['game_id'] == {game.game_id}\n"
        with installed(tmp_path / str(number), "my_columns", source, columns="chosen"):
            data = DataSettings(filter={"where": {"chosen": [True]}})
            assert training_rows([read_manifest(folder)], data, 0).game_ids() == [game.game_id]
