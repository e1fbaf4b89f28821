import pytest

from chessexp.studies.sweeping import launchers
from chessexp.studies.sweeping.jobs import Job


@pytest.fixture
def launched(tmp_path, monkeypatch):
    """Runs jobs in this process, which saves importing Lightning, and lists their names."""
    monkeypatch.chdir(tmp_path)
    names = []

    def run_here(jobs, parallel):
        for job in jobs:
            names.append(job.name)
            Job.read(job.folder).run()

    monkeypatch.setattr(launchers, "run_here", run_here)
    return names
