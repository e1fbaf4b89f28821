"""The dashboard against a stand-in for W&B on loopback. No real server has been tried."""

import gzip
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from chessexp.cli.main import main
from chessexp.training.tracking import group_name, workspace
from tests.support import run_json
from tests.training.training_support import run
from tests.wandb_support import read_offline_runs

pytestmark = pytest.mark.slow

STUDY = 'Müller\'s "lr=1 < 2" study'


class FakeWandb(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        self.end_headers()

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        request = json.loads(gzip.decompress(body) if self.headers["Content-Encoding"] else body)
        data = {"viewer": {"id": "1", "entity": "team", "username": "me", "teams": {"edges": []}}}
        if "upsertView" in request["query"]:
            self.server.views.append(view := request["variables"])
            data = {"upsertView": {"view": {"id": "7", "name": view["name"]}, "inserted": True}}
        self.do_HEAD()
        self.wfile.write(json.dumps({"data": data}).encode())

    def log_message(self, *arguments):
        pass


def test_the_saved_view_shows_the_studys_runs_by_configuration(tmp_path):
    (tmp_path / "study/run").mkdir(parents=True)
    config = {"run": {"study": STUDY}, "logger": {"project": "chess", "entity": None}}
    (tmp_path / "study/run/config.yaml").write_text(json.dumps(config))
    with ThreadingHTTPServer(("127.0.0.1", 0), FakeWandb) as server:
        server.views, url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        account = {"WANDB_BASE_URL": url, "WANDB_API_KEY": "0" * 40, "WANDB_MODE": "online"}
        try:
            environment = os.environ | account | {"HOME": str(tmp_path)}
            printed = run_json("dashboard", "study", cwd=tmp_path, env=environment, timeout=120)
        finally:
            server.shutdown()
    [view] = server.views
    assert (view["entityName"], view["projectName"]) == ("team", "chess")
    assert printed["url"].startswith(f"{url}/team/chess")
    section = json.loads(view["spec"])["section"]
    [runs] = section["runSets"]
    wanted = {"key": {"section": "run", "name": "group"}, "op": "=", "value": STUDY}
    assert wanted.items() <= runs["filters"]["filters"][0].items()
    assert runs["filters"]["filters"][1]["value"] == "train"  # not the report's own record
    assert runs["grouping"] == [{"section": "config", "name": "run.value.configuration"}]
    bars = section["panelBankConfig"]["sections"][0]["panels"]
    assert (bars[0]["viewType"], bars[0]["config"]["metrics"]) == ("Bar Chart", ["test/top1"])
    curves = section["panelBankConfig"]["sections"][1]["panels"]
    assert {panel["config"]["xAxis"] for panel in curves} == {"positions_seen"}


def test_a_long_studys_runs_and_its_view_share_a_group_that_fits(shards, tmp_path):
    study = "x" * 200
    run(shards, tmp_path, "logger=wandb", f"run.study={study}", "trainer.max_steps=1")
    [logged] = read_offline_runs(tmp_path)
    assert len(logged.group) == 128
    view = workspace.build_workspace(study, {}, project="chess", entity="team")
    assert f"'{logged.group}'" in str(view.runset_settings.filters)
    assert group_name(study + "x") != logged.group
    assert group_name("x" * 128) == "x" * 128


def test_without_an_account_it_says_so_and_a_dry_run_still_works(monkeypatch, capsys):
    monkeypatch.setattr(workspace, "online_obstacle", lambda: "you are not logged in")
    with pytest.raises(SystemExit, match=r"not logged in.*needs no account"):
        main(["dashboard", "winner_only"])
    main(["dashboard", "sweeps/winner_only.yaml", "--dry-run", "--json"])
    printed = json.loads(capsys.readouterr().out)
    assert (printed["study"], printed["url"]) == ("winner_only", None)
    assert "val/top1" in printed["sections"]["Validation"]
