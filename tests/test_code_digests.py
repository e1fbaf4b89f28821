import ast
import importlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from chessexp import code_digests as digests
from chessexp import migrations
from chessexp.code_digests import Source, code_digests, sources_behind
from chessexp.errors import ChessexpError
from tests.support import ROOT

pytestmark = pytest.mark.usefixtures("as_released")

TWO_PLUGINS = "[chessexp.architectures]\na = nets:A\nb = nets:B\n"
# Python 3.12 added fields to classes and functions, and parses and prints f-strings differently.
SAMPLE = """
class A(dict, metaclass=type):
    async def f(self, x: int = 0, *rest, key=None) -> str:
        return f"{x!r:>{key}} {rest[0]:.2f} {self['a']}" "é" f"{x=}{x:}" + u"\\N{SNOWMAN}"
"""


@pytest.fixture
def site(tmp_path, monkeypatch):
    """Return a function that writes files into a folder on `sys.path`, as after a restart."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        for name in [name for name in sys.modules if name.startswith(("nets", "shelf"))]:
            del sys.modules[name]
        importlib.invalidate_caches()

    yield write
    write({})


def distribution(name, **files):
    files = {"METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n"} | files
    return {f"{name}-1.dist-info/{file.replace('__', '.')}": text for file, text in files.items()}


def code_of(name="A", module="nets"):
    return code_digests([getattr(importlib.import_module(module), name)])


def test_the_table_of_released_digests_is_current():
    released = json.loads(digests.RELEASED_DIGESTS.read_text())
    assert released == digests.installed_digests(), "see tools/release_digests.py"


@pytest.mark.parametrize(
    ("plugins", "files"),
    [
        pytest.param(TWO_PLUGINS, {"nets.py": "class A: k = 1\nclass B(A): ..."}, id="subclass"),
        pytest.param(
            TWO_PLUGINS,
            {"nets.py": "k = 1\nclass A: x = k\nclass B: y = k, A"},
            id="shared-constant",
        ),
        pytest.param(
            TWO_PLUGINS,
            {
                "nets.py": "from shelf import make\nk = 1\nA = make(k)\nclass B(A): ...",
                "shelf.py": "def make(k):\n class Made: x = k\n return Made",
            },
            id="factory",
        ),
        *(
            pytest.param(
                "[chessexp.architectures]\na = nets:A\n[chessexp.measures]\nm = nets.more:m",
                {"nets/__init__.py": use, "nets/more.py": "k = 1\ndef m(): return k"},
                id=use.partition("\n")[0],
            )
            for use in (
                "from .more import k\nclass A: x = k",
                "from .more import *\nclass A: x = k",
                "import nets.more\nclass A: x = nets.more.k",
                "from . import more\nclass A: x = getattr(more, 'k')",
                "import importlib\nclass A: x = importlib.import_module('nets.more').k",
            )
        ),
        pytest.param(
            TWO_PLUGINS,
            {
                "nets.py": "import shelf.inner\nclass A: x = shelf.k",
                "shelf/__init__.py": "k = 1",
                "shelf/inner.py": "",
            },
            id="parent-package",
        ),
    ],
)
def test_an_edit_counts_whatever_else_uses_that_code(site, plugins, files):
    site(files | distribution("mine", entry_points__txt=plugins))
    before = code_of()
    site({name: text.replace("k = 1", "k = 2") for name, text in files.items()})
    assert code_of() != before


def test_an_edit_to_a_subclass_does_not_count_for_its_base(site):
    site({"nets.py": "class A: k = 1\nclass B(A): j = 1"})
    site(distribution("mine", entry_points__txt=TWO_PLUGINS))
    before = code_of("A"), code_of("B")
    site({"nets.py": "class A: k = 1\nclass B(A): j = 2"})
    assert (code_of("A") == before[0], code_of("B") == before[1]) == (True, False)


def test_the_empty_digest_that_the_second_release_stored_vouches_for_nothing(site):
    site({"nets.py": "class A: k = 1\nclass B(A): ..."})
    site(distribution("mine", entry_points__txt=TWO_PLUGINS))
    sources, today = sources_behind([importlib.import_module("nets").A]), code_of()
    stored = {"nets": "e3b0c44298fc1c14"}
    trees = lambda name: sources[name].wider_trees()  # noqa: E731
    assert migrations.upgrade_code(stored, today, trees, digests.is_library) != today


def test_an_edit_between_the_import_and_the_first_run_is_refused(site, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    site({"nets.py": "class A: k = 1"})
    module = importlib.import_module("nets")
    (tmp_path / "nets.py").write_text("class A: k = 20")
    with pytest.raises(ChessexpError, match="changed after Python imported it"):
        digests.require_imported_as_stored(sources_behind([module.A]))
    digests.require_imported_as_stored(sources_behind([importlib.reload(module).A]))


RECORD = "shelf/__init__.py,,\nshelf/inner.py,,\n"
FROM_FOLDER = json.dumps({"url": "file:///build/shelf", "dir_info": {}})


@pytest.mark.parametrize(
    ("metadata", "counts"),
    [
        pytest.param({"RECORD": RECORD}, False, id="pip --target, or PYTHONPATH"),
        pytest.param(
            {"RECORD": RECORD, "INSTALLER": "conda\n", "direct_url__json": FROM_FOLDER},
            False,
            id="conda",
        ),
        pytest.param({"RECORD": RECORD, "direct_url__json": FROM_FOLDER}, True, id="pip install ."),
        pytest.param({"top_level__txt": "shelf\n"}, True, id="a source tree"),
        pytest.param(
            {"RECORD": RECORD, "entry_points__txt": "[chessexp.columns]\nc = shelf:c"},
            True,
            id="a plugin from an index",
        ),
    ],
)
def test_a_library_never_counts_and_a_users_package_does(site, metadata, counts):
    site({"nets.py": "import shelf\nclass A: ...", "shelf/inner.py": "class Layer: ..."})
    site({"shelf/__init__.py": "from .inner import Layer"} | distribution("shelf", **metadata))
    assert ("shelf.inner" in code_of()) == counts
    assert ("shelf.inner" in code_of("Layer", "shelf")) == counts  # as a `_target_`


def test_a_digest_is_the_same_on_every_python():
    assert Source(SAMPLE.encode(), "").digest == "8e45c3a7b4dc9057"
    assert Source(ast.unparse(ast.parse(SAMPLE)).encode(), "").digest == "8e45c3a7b4dc9057"
    assert Source(SAMPLE.replace(".2f", ".3f").encode(), "").digest != "8e45c3a7b4dc9057"


IN_A_CHECKOUT = """
import json, sys
from pathlib import Path
from chessexp import code_digests as digests
digests.RELEASED_DIGESTS.write_text(json.dumps(digests.installed_digests()))
from chessexp.models.squares.network import __name__ as network

def code():
    return digests.code_digests([sys.modules[network]])

found = [code()]
for name, line in json.loads(sys.argv[1]):
    with Path("chessexp", name).open("a") as file:
        file.write(line)
    found.append(code())
print(json.dumps(found))
"""


@pytest.mark.slow
def test_a_checkout_counts_by_its_version_until_code_behind_the_weights_is_edited(tmp_path):
    skipped = shutil.ignore_patterns("weights", "sample", "static", "__pycache__")
    shutil.copytree(ROOT / "chessexp", tmp_path / "chessexp", ignore=skipped)
    edits = [
        ("models/blocks.py", "# a comment\n"),
        ("cli/main.py", "k = 1\n"),
        ("models/sequence.py", "k = 1\n"),  # another architecture
        ("models/blocks.py", "k = 1\n"),
    ]
    command = [sys.executable, "-c", IN_A_CHECKOUT, json.dumps(edits)]
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output(command, cwd=tmp_path, env=environment)
    *unedited, edited = json.loads(printed)
    assert unedited == [{"chessexp": str(digests.TRAINING_VERSION)}] * 4
    assert list(edited) == ["chessexp", "chessexp.models.blocks"]
