"""If one of these fails, seeded training has changed: undo that, or raise the training version."""

import json

import pytest

from chessexp.code_digests import TRAINING_VERSION
from tests.training.reference_runs import CASES, SETS, observe

REFERENCES = SETS.parent / f"training-version-{TRAINING_VERSION}.json"


@pytest.mark.parametrize("case", CASES)
@pytest.mark.slow
def test_a_seeded_run_has_its_reference_batches_and_losses(case, tmp_path):
    expected, found = json.loads(REFERENCES.read_text())[case], observe(case, tmp_path)
    assert found["batches"] == expected["batches"]
    for name, values in expected["losses"].items():
        assert found["losses"][name] == pytest.approx(values, rel=1e-3), name
