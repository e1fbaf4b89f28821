import json
import os
import subprocess
import sys
import time
from functools import partial

import pytest

from chessexp.config.compose import load_config
from chessexp.errors import ChessexpError
from chessexp.training.doctor.checks import Check, Finding, run_checks
from chessexp.training.doctor.trials import Trials, flops_per_position
from tests.training.training_support import environment
from tests.wandb_server import wandb_server

pytestmark = pytest.mark.slow

WITH_AN_OLD_DRIVER = """
from chessexp.cli.main import main
from tests.cuda_support import show_unusable_card
show_unusable_card(setattr, "driver")
main()
"""


def test_each_broken_part_gets_one_line_and_the_rest_still_run(tmp_path):
    with wandb_server() as server:
        server.graphql = lambda query, variables: (401, {"errors": [{"message": "unknown key"}]})
        variables = {k: v for k, v in environment().items() if not k.startswith("WANDB_")} | {
            "HOME": str(tmp_path),
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
            "WANDB_BASE_URL": server.url,
            "WANDB_API_KEY": "a" * 40,
            "WANDB_ERROR_REPORTING": "false",
            "CHESSEXP_STOCKFISH": "/bin/false",
            "CHESSEXP_FAIRY_STOCKFISH": "/no/such/engine",
        }
        kinds = [f"--only={kind}" for kind in ("versions", "engines", "wandb", "resume", "ranks")]
        command = [sys.executable, "-c", WITH_AN_OLD_DRIVER, "doctor", "--json", "--seconds=550"]
        done = subprocess.run(
            [*command, *kinds], env=variables, cwd=tmp_path, capture_output=True, text=True
        )
    checks = {check["name"]: check for check in json.loads(done.stdout)["checks"]}
    remedies = {
        "device": "update the driver",
        "wandb": "wandb login",
        "stockfish": "Run it by hand",
        "fairy-stockfish": "Correct or unset",
    }
    passed = ["versions", "prepare", "train encoder", "resume", "ranks"]
    states = dict.fromkeys(remedies, "failed") | dict.fromkeys(passed, "ok")
    assert {name: check["state"] for name, check in checks.items()} == states, done.stderr
    assert all(remedy in checks[name]["detail"] for name, remedy in remedies.items())
    assert "the same weights" in checks["resume"]["detail"]
    assert (done.returncode, len(done.stderr.splitlines())) == (1, len(checks) + 1)


def test_a_check_that_crashes_raises_or_hangs_fails_alone():
    checks = [
        Check("dies", partial(os._exit, 3), "Mend."),
        Check("raises", partial(int, "x"), "Mend."),
        Check("hangs", partial(time.sleep, 500), "Mend.", timeout=0.1),
        Check("passes", partial(Finding, "fine"), "Mend."),
    ]
    found = dict(run_checks(checks, at_once=2, deadline=time.monotonic() + 400))
    hung = found.pop("hangs")
    assert (hung.state, hung.detail[:24]) == ("failed", "It gave no answer within")
    assert found == {
        "dies": Finding("Its process died with status 3. Mend.", "failed"),
        "raises": Finding(
            "ValueError: invalid literal for int() with base 10: 'x'. Mend.", "failed"
        ),
        "passes": Finding("fine"),
    }


def test_checks_that_the_time_does_not_reach_are_skipped_and_not_passed():
    checks = [Check(name, partial(time.sleep, 500), "") for name in ("begun", "waiting")]
    found = dict(run_checks(checks, at_once=1, deadline=time.monotonic() + 0.3))
    assert [finding.state for finding in found.values()] == ["skipped", "skipped"]


def test_a_compiler_that_computes_wrongly_is_caught(tmp_path, monkeypatch):
    def negate_the_loss(network):
        loss = network.loss
        network.loss = lambda *batch: -loss(*batch)

    trials = Trials(tmp_path, ("size.width=16",), None)
    trials.prepare()
    trials.train_eagerly("encoder")
    monkeypatch.setattr("chessexp.training.fitting.compile_network", negate_the_loss)
    with pytest.raises(ChessexpError, match=r"runs differ .* Leave trainer.compile=false"):
        trials.train_compiled("encoder")


def test_a_layer_costs_the_flops_of_its_matrices_and_its_attention(shards):
    def flops(layers):
        typed = ["model=encoder", "size.width=32", f"size.layers={layers}", f"data.dir={shards}"]
        return flops_per_position(load_config(typed))

    tokens, width = 76, 32
    forward = 2 * tokens * 8 * width**2 + 2 * 2 * tokens**2 * width
    assert flops(2) - flops(1) == 3 * forward


def test_the_flops_of_a_network_that_reads_whole_games_are_counted(shards):
    assert flops_per_position(load_config(["model=sequence", f"data.dir={shards}"])) > 0
