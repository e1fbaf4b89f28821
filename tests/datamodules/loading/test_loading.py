"""Filters, batches and the datamodule, on one set whose rows python-chess worked out."""

import json
import shutil
import threading
from collections import Counter
from itertools import islice
from types import SimpleNamespace

import lightning.pytorch as pl
import pytest
import torch
from hydra import compose, initialize_config_module
from omegaconf import OmegaConf

from chessexp.datamodules.loading import sampling, selection
from chessexp.datamodules.loading.datamodule import PositionsDataModule
from chessexp.datamodules.loading.filters import Filter
from chessexp.datamodules.loading.game_rows import read_prepared_games
from chessexp.datamodules.loading.loader import HeldOutBatches, ShuffledBatches
from chessexp.datamodules.loading.row_groups import list_row_groups, read_row_groups
from chessexp.datamodules.manifest import read_manifest
from chessexp.errors import ChessexpError
from chessexp.notation.arrays import Outcome
from chessexp.notation.moves import NO_MOVE, encode_move
from tests.datamodules.loader_support import (
    count_expected,
    data_settings,
    expected_rows,
    listed,
    make_games,
    prepare_games,
    stored_games,
)
from tests.support import ROOT

FOLDERS = 6  # each brings a row group, so an epoch has several windows


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("loading")
    games = make_games(480)
    folders = [prepare_games(games[i::FOLDERS], root / f"part{i}") for i in range(FOLDERS)]
    rows = {}
    for split in ("train", "validation"):
        stored = set().union(*(stored_games(folder, split) for folder in folders))
        chosen = [g for g in games if tuple(map(encode_move, g.mainline_moves())) in stored]
        rows[split] = [row for game in chosen for row in expected_rows(game)]
    held_out = next(folder for folder in folders if stored_games(folder, "validation"))
    manifests = [read_manifest(folder) for folder in folders]
    return SimpleNamespace(folders=folders, manifests=manifests, held_out=held_out, **rows)


def module(data, seed=0, **settings):
    return PositionsDataModule(data.folders, data_settings(**settings), seed)


def kept_rows(data, seed=0, **settings):
    """Return every row that the filter keeps, as one batch of the real stream."""
    groups = list_row_groups(data.manifests, "train")
    chosen = selection.select(groups, Filter.from_settings(settings), seed)
    batches = ShuffledBatches(chosen, batch_size=len(chosen), window=2000, seed=0)
    return Counter(listed(islice(batches.stream(), 1)))


def speed(row):
    return row.control[0] + 40 * row.control[1] if row.control else -1


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({}, lambda row: True),
        ({"winner_only": True}, lambda row: row.outcome == 1),
        ({"winner_only": True, "keep_draws": True}, lambda row: row.outcome >= 0),
        ({"loser_only": True}, lambda row: row.outcome == -1),
        ({"decisive_only": True}, lambda row: row.outcome != 0),
        ({"min_material": 0}, lambda row: row.material >= 0),
        ({"min_material": -3, "max_material": -1}, lambda row: -3 <= row.material <= -1),
        ({"min_elo": 1500, "max_elo": 2000}, lambda row: 1500 <= row.ratings[0] <= 2000),
        ({"max_elo": 1500}, lambda row: 0 < row.ratings[0] <= 1500),
        ({"min_ply": 10, "max_ply": 12}, lambda row: 10 <= row.ply <= 12),
        ({"max_ply": 0}, lambda row: row.ply == 0),
        ({"min_clock": 30, "min_ply": 2}, lambda row: (row.clock or 0) >= 30),
        ({"player": "MÜLLER, k"}, lambda row: row.player == "Müller, K"),
        ({"player": ["alice", "Bob"]}, lambda row: row.player in ("alice", "Bob")),
        ({"time_control": "Blitz"}, lambda row: 180 <= speed(row) < 480),
        ({"time_control": ["rapid", "120+1"]}, lambda row: row.control in [(600, 5), (120, 1)]),
        (
            {"winner_only": True, "min_ply": 9, "player": "Bob"},
            lambda row: row.outcome == 1 and row.ply >= 9 and row.player == "Bob",
        ),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
@pytest.mark.slow
def test_a_filter_keeps_exactly_its_rows_with_their_real_history(data, settings, wanted):
    assert kept_rows(data, **settings) == count_expected(filter(wanted, data.train))


def test_winner_only_batches_hold_no_losers_move_and_no_draw(data):
    winners = module(data, filter={"winner_only": True})
    batches = list(islice(winners.train_dataloader(), 2 * winners.steps_per_epoch))
    assert winners.train_positions == sum(row.outcome == 1 for row in data.train)
    assert set(listed(batches)) <= set(count_expected(r for r in data.train if r.outcome == 1))
    assert all((batch.positions.outcome == Outcome.UNKNOWN).all() for batch in batches)


@pytest.mark.parametrize("most", [1, 3])
def test_duplicates_are_capped_however_they_are_partitioned(data, monkeypatch, tmp_path, most):
    kept = kept_rows(data, max_duplicates=most, winner_only=True)
    copies = Counter(row.tokens for row in data.train if row.outcome == 1)
    assert max(copies.values()) > most
    assert Counter(row[0] for row in kept.elements()) == {
        tokens: min(count, most) for tokens, count in copies.items()
    }
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(sampling, "ROWS_SORTED_AT_ONCE", 500)
    assert kept_rows(data, max_duplicates=most, winner_only=True) == kept


def test_a_control_is_as_large_as_its_rival_and_mixes_outcomes(data):
    winners = sum(row.outcome == 1 and row.ply >= 4 for row in data.train)
    control = kept_rows(data, same_size_as="winner_only", min_ply=4)
    decisive = kept_rows(data, same_size_as={"winner_only": True}, decisive_only=True, min_ply=4)
    assert control.total() == decisive.total() == winners
    draws = sum(row[4] == Outcome.DRAW for row in control.elements()) / winners
    assert draws == pytest.approx(
        sum(r.outcome == 0 for r in data.train) / len(data.train), abs=0.04
    )
    assert {row[4] for row in decisive} == {Outcome.WIN, Outcome.LOSS}


@pytest.mark.parametrize("unit", ["positions", "games"])
def test_subsets_are_exact_nested_and_follow_the_seed(data, unit):
    small, large = (kept_rows(data, subset_size=n, subset_unit=unit) for n in (777, 3e3))
    assert (small.total(), large.total()) == (777, 3000)
    assert small <= large <= count_expected(data.train)
    assert kept_rows(data, seed=1, subset_size=777, subset_unit=unit) != small
    assert kept_rows(data, seed=1, subset_size=777, subset_unit=unit, subset_seed=0) == small


def test_a_subset_of_games_cuts_at_most_one_game(data):
    kept = kept_rows(data, subset_size=1000, subset_unit="games", min_ply=8)
    found = {}
    for row in data.train:
        if row.ply >= 8:
            found.setdefault(id(row.game), set()).add(count_expected([row]) <= kept)
    assert sum(answers == {True, False} for answers in found.values()) <= 1
    assert sum(answers == {True} for answers in found.values()) > 50


@pytest.mark.parametrize(
    "preset", sorted((ROOT / "conf/data/filter").glob("*.yaml")), ids=lambda path: path.stem
)
def test_every_preset_composes_into_a_filter(preset):
    with initialize_config_module("chessexp.conf", version_base=None):
        config = compose(overrides=["+data=default", f"data/filter={preset.stem}"])
    settings = OmegaConf.to_container(config.data.filter)
    assert settings.keys() == vars(Filter()).keys()
    assert (Filter.from_settings(settings) == Filter()) == (preset.stem == "none")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"filter": {"player": "nobody", "min_ply": 1}}, "leave none .*player=nobody keeps 0"),
        ({"filter": {"subset_size": 10}}, "10 training positions .* data.batch_size=64"),
        ({"filter": {"subset_size": 10**9}}, "asks for 1,000,000,000 positions"),
        ({"filter": {"subset_size": 0.5}}, "whole number"),
        ({"filter": {"same_size_as": "winners"}}, "not a preset.*winner_only"),
        ({"filter": {"winner_only": True, "loser_only": True}}, "contradict"),
        ({"filter": {"winner_only": "no"}}, "true or false"),
        ({"filter": {"min_elo": "high"}}, "must be a number"),
        ({"filter": {"time_control": "fast"}}, "180\\+2"),
        ({"filter": {"winers_only": True}}, "Did you mean data.filter.winner_only"),
        ({"filter": "winner_only"}, "data/filter=winner_only"),
        ({"batch_size": 0}, "data.batch_size must be at least 1"),
    ],
)
def test_unusable_settings_are_refused_by_name(data, settings, message):
    with pytest.raises(ChessexpError, match=message):
        module(data, **settings)


def test_a_set_without_clocks_or_validation_games_says_so(tmp_path):
    folder = prepare_games(make_games(3, clocks=False), tmp_path / "few")
    groups = list_row_groups([read_manifest(folder)], "train")
    with pytest.raises(ChessexpError, match="min_clock=30 needs clocks"):
        selection.select(groups, Filter(min_clock=30), 0)
    with pytest.raises(ChessexpError, match="no validation games"):
        PositionsDataModule([folder], data_settings(), 0)


@pytest.mark.parametrize("window", [1, 4000, 10**6])
def test_an_epoch_gives_each_position_once_in_a_new_order(data, window):
    loader = module(data, shuffle_window=window)
    stream = iter(loader.train_dataloader())
    first, second = (listed(islice(stream, loader.steps_per_epoch)) for _ in range(2))
    everything = count_expected(data.train)
    for epoch in (first, second):
        assert Counter(epoch) <= everything
        assert len(epoch) == len(data.train) // 64 * 64
    assert sum(a == b for a, b in zip(first, second, strict=True)) < len(first) / 100
    assert Counter(first) != Counter(second), "the same rows must not be left out every time"
    other_seed = module(data, seed=1, shuffle_window=window)
    assert listed(islice(other_seed.train_dataloader(), 1)) != first[:64]


def flat(batch):
    return torch.column_stack(
        [field.double() for field in (*batch.positions[:4], *batch.targets[:3])]
    )


@pytest.mark.parametrize("batch_size", [300, 3000])
@pytest.mark.slow
def test_any_rank_seeks_to_its_slice_of_any_batch(data, batch_size):
    batches = module(data, batch_size=batch_size, filter={"min_ply": 3}).batches
    whole = list(map(flat, islice(batches.stream(), 2 * batches.steps_per_epoch + 2)))
    for k in range(len(whole) - 1):
        ranks = [list(islice(batches.stream(k, rank=rank, ranks=2), 2)) for rank in range(2)]
        for later, slices in enumerate(zip(*ranks, strict=True)):
            assert torch.equal(torch.cat([flat(part) for part in slices]), whole[k + later])
    noise = torch.cat(whole)[:, -4:]
    assert noise.mean() == pytest.approx(0.5, abs=0.01)
    assert len(noise.unique(dim=0)) == len(noise)


def test_seeking_far_reads_only_two_windows_and_leaves_no_thread(data, monkeypatch):
    def counted(groups, columns):
        reads.extend(groups)
        return read_row_groups(groups, columns)

    batches, reads = module(data, shuffle_window=1).batches, []
    monkeypatch.setattr(selection, "read_row_groups", counted)
    before = set(threading.enumerate())
    stream = batches.stream(10**9 * batches.steps_per_epoch + 3)
    next(stream)
    stream.close()
    assert len(reads) == 2
    assert set(threading.enumerate()) <= before


def test_a_batch_that_does_not_split_across_ranks_is_refused(data):
    with pytest.raises(ChessexpError, match="multiple of 3, such as 66"):
        next(module(data).batches.stream(ranks=3))


@pytest.mark.parametrize(("batch_size", "ranks"), [(64, 1), (7, 3), (1, 4)])
def test_each_held_out_row_goes_to_one_rank_with_its_legal_moves(data, batch_size, ranks):
    rows = selection.Selection(list_row_groups(data.manifests, "validation"))
    shares = [
        HeldOutBatches(rows, batch_size=batch_size, rank=r, ranks=ranks) for r in range(ranks)
    ]
    batches = [batch for share in shares for batch in share]
    assert len({len(share) for share in shares}) == 1
    assert Counter(listed(batches)) == count_expected(data.validation)
    legal = {row.tokens: row.legal_moves for row in data.validation}
    for batch in batches:
        for tokens, moves in zip(batch.positions.tokens, batch.legal_moves, strict=True):
            assert set(moves.tolist()) - {NO_MOVE} == legal[bytes(tokens.tolist())]
    games = torch.cat([batch.game_ids for batch in batches]).unique()
    assert len(games) == len({id(row.game) for row in data.validation})


def test_runs_share_validation_rows_whatever_their_seed_and_filter(data):
    plain = module(data, max_validation_positions=30)
    other = module(data, seed=5, filter={"winner_only": True}, max_validation_positions=30)
    assert listed(plain.val_dataloader()) == listed(other.val_dataloader())
    assert len(listed(plain.val_dataloader())) == 30
    assert plain.held_out_fingerprint == other.held_out_fingerprint
    assert plain.held_out_fingerprint != module(data).held_out_fingerprint


class Recorder(pl.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.seen = []

    def training_step(self, batch, index):
        self.seen.append(batch)
        return self.weight.sum()

    def validation_step(self, batch, index):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters())


def test_lightning_resumes_on_exactly_the_next_batch(data, tmp_path):
    def fit(steps, **options):
        trainer = pl.Trainer(
            accelerator="cpu",
            max_steps=steps,
            val_check_interval=2,
            check_val_every_n_epoch=None,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        trainer.fit(recorder := Recorder(), datamodule=module(data), **options)
        trainer.save_checkpoint(tmp_path / "last.ckpt")
        return recorder.seen

    seen = fit(5) + fit(9, ckpt_path=tmp_path / "last.ckpt")
    assert listed(seen) == listed(islice(module(data).train_dataloader(), 9))


@pytest.fixture
def shard(data, tmp_path):
    return shutil.copytree(data.held_out, tmp_path / "copy") / "train-00000.parquet"


def first_batch(folder):
    return next(iter(PositionsDataModule([folder], data_settings(), 0).train_dataloader()))


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda data: data[: len(data) // 2], id="cut-short"),
        pytest.param(
            lambda data: data[:2000] + bytes([data[2000] ^ 1]) + data[2001:], id="one-bit"
        ),
        pytest.param(lambda data: bytes(len(data)), id="zeroed"),
    ],
)
def test_a_damaged_shard_is_named(shard, damage):
    shard.write_bytes(damage(shard.read_bytes()))
    with pytest.raises(ChessexpError, match=shard.name):
        first_batch(shard.parent)


def test_a_set_of_a_newer_format_is_refused(shard):
    manifest = shard.with_name("manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 2}))
    with pytest.raises(ChessexpError, match=r"format version 2.*Upgrade"):
        first_batch(shard.parent)


def test_prepared_games_are_the_games_that_were_written(data):
    def described(start, moves, *tags):
        return start.epd(), tuple(moves), *(str(tag or "?") for tag in tags)

    read = [game for folder in data.folders for game in read_prepared_games(folder, "train")]
    written = [row.game for row in data.train if row.ply == 0]
    assert Counter(
        described(game.start, game.moves, game.white_elo, game.black_elo, game.result)
        for game in read
    ) == Counter(
        described(
            g.board(), g.mainline_moves(), *map(g.headers.get, ("WhiteElo", "BlackElo", "Result"))
        )
        for g in written
    )
