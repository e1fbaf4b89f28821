"""Real runs and real uploads against a stand-in for W&B's server."""

import json
import os

import pytest
import wandb

from chessexp.cli.main import main
from chessexp.studies.judging import judge_run
from chessexp.studies.reporting.report_files import report
from chessexp.training.run_folder import RunRecord
from chessexp.training.tracking import records
from chessexp.training.tracking.syncing import unsynced_parts
from tests.training.training_support import callback, curve, run
from tests.wandb_server import wandb_server

pytestmark = pytest.mark.slow

SHORTER = ["logger=wandb", "trainer.max_steps=20"]


@pytest.fixture
def server(tmp_path, monkeypatch):
    wandb.teardown()  # so that it reads the variables afresh
    for name in [name for name in os.environ if name.startswith("WANDB_")]:
        monkeypatch.delenv(name)
    with wandb_server() as serving:
        variables = {
            "HOME": tmp_path,
            "NETRC": tmp_path / "netrc",
            "WANDB_DATA_DIR": tmp_path / "staged",
            "WANDB_CACHE_DIR": tmp_path / "cached",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "WANDB_BASE_URL": serving.url,
            "WANDB_API_KEY": "a" * 40,
            "WANDB_ERROR_REPORTING": "false",
            "WANDB__GRAPHQL_RETRY_MAX": 1,
            "WANDB__GRAPHQL_RETRY_WAIT_MIN_SECONDS": 0.1,
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        yield serving
        wandb.teardown()


def stop_half_way(shards, folder, *more):
    with pytest.raises(SystemExit):
        run(shards, folder, *SHORTER, callback("Signal", step=10, name="SIGTERM"), *more)


def assert_whole(served, folder):
    top1 = list(curve(folder, "val/top1").values())
    assert (served.state, served.summary["steps"]) == ("finished", 20)
    assert served.summary["positions_seen"] == 20 * 16
    assert served.values("val/top1")[-len(top1) :] == top1
    assert unsynced_parts(folder) == []


def test_the_trials_of_a_search_are_uploaded_with_their_study(tmp_path):
    parts = [tmp_path / run / "wandb/offline-run-1_1-a" for run in ("arm", "search/trial")]
    for part in parts:
        part.mkdir(parents=True)
        (part / "run-a.wandb").write_bytes(bytes(100))
    assert unsynced_parts(tmp_path) == parts


def test_a_server_that_goes_silent_costs_nothing(shards, tmp_path, server, monkeypatch, capsys):
    monkeypatch.setattr(records, "SECONDS_TO_FINISH", 1)
    server.falls_silent, folder = True, tmp_path / "run"
    assert run(shards, folder, *SHORTER)["steps"] == 20
    assert (folder / "model.safetensors").exists()
    assert "W&B lacks some of the run (no answer within 1 s)" in capsys.readouterr().err
    (served,) = server.runs.values()
    assert served.state == "running"

    server.silent = server.falls_silent = False
    main(["sync", str(folder)])
    assert_whole(served, folder)


def test_an_upload_that_fails_at_once_is_never_taken_as_done(shards, tmp_path, server):
    server.stream, folder = lambda name, body: (403, {}), tmp_path / "run"
    run(shards, folder, *SHORTER)
    with pytest.raises(SystemExit, match="1 of 1 records were not uploaded"):
        main(["sync", str(folder)])
    assert len(unsynced_parts(folder)) == 1


@pytest.mark.parametrize("catches_up", [True, False])
def test_an_offline_part_never_covers_a_later_online_one(
    shards, tmp_path, server, monkeypatch, catches_up
):
    folder = tmp_path / "run"
    stop_half_way(shards, folder, "logger.mode=offline")
    if not catches_up:
        monkeypatch.setattr(records, "SECONDS_TO_CATCH_UP", 0.01)
    run(shards, folder, *SHORTER)
    assert len(unsynced_parts(folder)) == (0 if catches_up else 2)
    main(["sync", str(folder)])
    (served,) = server.runs.values()
    assert_whole(served, folder)
    assert not catches_up or served.values("positions_seen") == sorted(
        served.values("positions_seen")
    )


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_a_preempted_run_shows_so_and_outlives_its_deletion(shards, tmp_path, server, mode):
    folder = tmp_path / "run"
    stop_half_way(shards, folder)
    first = RunRecord.read(folder).wandb_id
    assert server.runs[first].state == "preempted"
    server.delete(first)
    run(shards, folder, *SHORTER, f"logger.mode={mode}")
    main(["sync", str(folder)])
    assert server.runs[f"{first}-2"].summary["steps"] == 20
    assert unsynced_parts(folder) == []


def test_the_agents_run_is_stored_and_resumed_without_the_agent(shards, tmp_path, server):
    folder = tmp_path / "run"
    with pytest.MonkeyPatch.context() as agent:
        for name, value in {"SWEEP_ID": "s1", "RUN_ID": "chosen", "PROJECT": "search"}.items():
            agent.setenv(f"WANDB_{name}", value)
        stop_half_way(shards, folder)
        wandb.teardown()
    assert json.loads((folder / "run.json").read_text())["wandb_id"] == "chosen"
    run(shards, folder, *SHORTER)
    assert {name: served.project for name, served in server.runs.items()} == {"chosen": "search"}
    assert_whole(server.runs["chosen"], folder)


def test_training_goes_on_when_wandb_fails(shards, tmp_path, server, monkeypatch, capsys):
    def fail(*arguments, **keywords):
        raise BrokenPipeError("its service is gone")

    monkeypatch.setattr(wandb.Run, "log", fail)
    assert run(shards, tmp_path / "run", *SHORTER)["steps"] == 20
    assert capsys.readouterr().err.count("W&B failed, and training goes on") == 1


@pytest.mark.parametrize("mode", ["online", "offline"])
def test_later_results_join_the_run_on_the_server(shards, tmp_path, server, monkeypatch, mode):
    monkeypatch.setenv("WANDB_MODE", mode)
    study = tmp_path / "study"
    run(shards, study / "run", *SHORTER)
    judge_run(study / "run", {"stages": ["move_matching"], "max_games": 4})
    top1 = report(study)["runs"][0]["metrics"]["top1"]
    assert len(unsynced_parts(study)) == (0 if mode == "online" else 3)
    wandb.teardown()  # as a new process would
    main(["sync", str(study)])
    served = server.runs.pop(RunRecord.read(study / "run").wandb_id)
    assert_whole(served, study / "run")
    assert served.values("test/top1") == [served.summary["test/top1"]] == [top1]
    assert served.summary["val/top1"] == served.values("val/top1")[-1]
    assert served.summary["test/slices"]["_type"] == "table-file"
    [of_study] = server.runs.values()
    assert of_study.summary["figures/val-top1"]["_type"] == "image-file"
    assert unsynced_parts(study) == []
    assert len(server.artifacts) == 2  # the slices and the configurations
