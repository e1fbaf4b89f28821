"""Running small studies through the command, in this process."""

import json

from chessexp.cli.main import main
from chessexp.studies.sweeping.study_folder import study_status
from tests.support import ROOT

QUICK_JUDGING = [
    *("judge.stages=[move_matching,match]", "judge.max_games=3"),
    *("judge.match_games=2", "judge.opponent=random"),
]


def chessexp(*arguments):
    main([str(argument) for argument in arguments])


def let_jobs_import_tests(monkeypatch, cache):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    monkeypatch.setenv("XDG_CACHE_HOME", str(cache))


def jobs_of(study):
    return {job["name"]: job for job in study_status(study)}


def states_of(study):
    return {name: job["state"] for name, job in jobs_of(study).items()}


def summary_of(job):
    with open(f"{job['folder']}/summary.json") as file:
        return json.load(file)
