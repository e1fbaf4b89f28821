"""Link chessexp's declared dependencies, and no others, from this environment into another.

Unpacking torch a second time would take minutes.

python .ci/lend_dependencies.py SITE_PACKAGES
"""

import sys
from importlib.metadata import distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement


def dependencies(root: str) -> set[str]:
    seen: set[tuple[str, str]] = set()
    waiting = [(root, "")]
    while waiting:
        name, extra = waiting.pop()
        for needed in map(Requirement, distribution(name).requires or ()):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                wanted = {(needed.name, each) for each in ("", *needed.extras)}
                waiting += wanted - seen
                seen |= wanted
    return {name for name, _ in seen}


if __name__ == "__main__":
    # pip may upgrade what a new environment comes with, and must not write through a link.
    present = {package.name for package in distributions(path=[sys.argv[1]])}
    for package in map(distribution, dependencies("chessexp") - present):
        for top in {file.parts[0] for file in package.files or ()} - {"..", "__pycache__"}:
            if not (link := Path(sys.argv[1], top)).exists():
                link.symlink_to(str(package.locate_file(top)))
