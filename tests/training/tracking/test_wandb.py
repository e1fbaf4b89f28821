import json
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chessexp.cli.main import main
from tests.support import refusal, run_chessexp
from tests.training.training_support import callback, curve, environment, overrides, run
from tests.wandb_support import read_offline_runs

pytestmark = pytest.mark.slow

LOGGED = ["logger=wandb", "logger.tags=[trial]", "logger.log_model=true", "run.study=my study"]


@pytest.fixture(scope="module")
def resumed(shards, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "run"
    with pytest.MonkeyPatch.context() as patch:
        for variable in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR"):
            patch.setenv(variable, str(tmp_path_factory.mktemp("wandb")))
        with pytest.raises(RuntimeError, match="on purpose"):
            run(shards, folder, *LOGGED, callback("Crash", step=21))
        first = next(folder.glob("wandb/offline-run-*"))
        first.rename(first.with_name("offline-run-0"))  # both parts may start within one second
        run(shards, folder, *LOGGED)
    return folder


def test_a_resumed_run_is_one_wandb_run_with_the_csvs_curve(resumed):
    first, second = read_offline_runs(resumed)
    assert (first.id, first.exit_code, second.exit_code) == (second.id, 1, 0)
    logged = {
        row["positions_seen"] // 16: row["val/top1"]
        for row in first.history + second.history
        if "val/top1" in row
    }
    assert logged == curve(resumed, "val/top1")


def test_the_run_can_be_grouped_filtered_and_plotted_by_positions(resumed):
    part = read_offline_runs(resumed)[-1]
    assert (part.project, part.group, part.name) == ("chessexp", "my study", "decoder")
    assert (part.config["model"]["width"], part.tags) == (16, ["trial"])
    assert part.x_axes["*"] == "positions_seen"
    assert all(row["positions_seen"] == 16 * row["trainer/global_step"] for row in part.history)
    assert part.summary["resumed_from_step"] == 20
    assert part.artifacts == [("model", ["model.safetensors"])]


def test_sync_lists_every_part_not_yet_uploaded(resumed, capsys):
    def listed():
        main(["sync", str(resumed.parent), "--dry-run", "--json"])
        return json.loads(capsys.readouterr().out)["records"]

    first, second = sorted(resumed.glob("wandb/offline-run-*/*.wandb"))
    assert listed() == [str(first.parent), str(second.parent)]
    first.with_name(first.name + ".synced").touch()
    assert listed() == [str(second.parent)]


class Answers(BaseHTTPRequestHandler):
    """A server that is up, and knows no account."""

    def do_HEAD(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_error(401)


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Answers) as listening:
        threading.Thread(target=listening.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{listening.server_port}"
        listening.shutdown()


@pytest.fixture
def dead_server():
    with socket.socket() as bound:  # held, so that nothing else can answer there
        bound.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{bound.getsockname()[1]}"


def account(home, url, logged_in):
    """Return an environment whose only W&B server and credentials are the test's own."""
    netrc = home / ".netrc"
    host = url.removeprefix("http://")
    netrc.write_text(f"machine {host} login user password {'a' * 40}\n" if logged_in else "")
    variables = {k: v for k, v in environment().items() if not k.startswith("WANDB_")}
    return variables | {
        "HOME": str(home),
        "NETRC": str(netrc),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "WANDB_BASE_URL": url,
        "WANDB_ERROR_REPORTING": "false",
    }


@pytest.mark.parametrize(
    ("logged_in", "reachable", "mode"),
    [(True, True, "online"), (True, False, "offline"), (False, True, "offline")],
)
def test_online_needs_a_login_and_a_server(
    tmp_path, server, dead_server, logged_in, reachable, mode
):
    code = "from chessexp.training.tracking.syncing import choose_mode; print(choose_mode('auto'))"
    variables = account(tmp_path, server if reachable else dead_server, logged_in)
    printed = subprocess.check_output([sys.executable, "-c", code], env=variables, cwd=tmp_path)
    assert printed.decode().strip() == mode


def test_the_login_check_leaves_no_request_for_the_exit_to_wait_on(tmp_path, server, monkeypatch):
    posts = []
    answer = Answers.do_POST
    monkeypatch.setattr(Answers, "do_POST", lambda self: (posts.append(self.path), answer(self)))
    code = "from chessexp.training.tracking.syncing import online_obstacle\n"
    code += "assert not online_obstacle()"
    variables = account(tmp_path, server, logged_in=True)
    subprocess.run([sys.executable, "-c", code], env=variables, cwd=tmp_path, check=True)
    assert posts == []


def test_a_run_that_the_server_refuses_is_recorded_offline(shards, tmp_path, server):
    typed = overrides(shards, tmp_path / "run", "logger=wandb", "trainer.max_steps=2")
    variables = account(tmp_path, server, logged_in=True)
    done = run_chessexp("train", *typed, env=variables, cwd=tmp_path)
    assert "W&B refused the run" in done.stderr
    (part,) = read_offline_runs(tmp_path / "run")
    assert part.values("val/top1")


@pytest.mark.parametrize("setting", ["base_url", "mode"])
def test_a_mistyped_wandb_variable_is_named(shards, tmp_path, dead_server, setting):
    variables = account(tmp_path, dead_server, logged_in=False)
    variables[f"WANDB_{setting.upper()}"] = "ofline"
    typed = overrides(shards, tmp_path / "run", "logger=wandb")
    error = refusal("train", *typed, env=variables, cwd=tmp_path)
    assert setting in error
    assert "ofline" in error


def test_sync_says_why_it_cannot_upload(resumed, tmp_path, dead_server):
    variables = account(tmp_path, dead_server, logged_in=True)
    assert "cannot be reached" in refusal("sync", resumed, env=variables, cwd=tmp_path)
