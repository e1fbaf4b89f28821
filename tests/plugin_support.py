"""A user's package, installed by putting a folder on the path."""

import sys
import textwrap
from contextlib import contextmanager

import pytest


@contextmanager
def installed(folder, package, source, **groups):
    """Install one module. Each group, such as `columns=`, lists NAME or NAME=MODULE:ATTRIBUTE."""
    about = folder / f"{package}-1.0.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    lines = []
    for group, names in groups.items():
        lines.append(f"[chessexp.{group}]")
        lines += [name if "=" in name else f"{name}={package}:{name}" for name in names.split()]
    (about / "entry_points.txt").write_text("\n".join(lines))
    (folder / f"{package}.py").write_text(textwrap.dedent(source))
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(folder)
        sys.modules.pop(package, None)  # another test's, of the same name
        try:
            yield folder
        finally:
            sys.modules.pop(package, None)
