"""Record chessexp's training code as released: `python tools/release_digests.py`.

If an edit changed tests/training/test_reference_runs.py's results, raise `TRAINING_VERSION` first.
"""

from chessexp.code_digests import RELEASED_DIGESTS, installed_digests
from chessexp.files import write_json

if __name__ == "__main__":
    write_json(RELEASED_DIGESTS, installed_digests())
