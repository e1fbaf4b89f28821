"""The README and docs: their commands and Python run, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys

import pytest
import zstandard

from chessexp.cli.main import COMMANDS, main
from tests.datamodules.loader_support import make_games
from tests.serving.serving_support import page_before_ctrl_c
from tests.support import ROOT, code_blocks, run_chessexp

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
QUICK_START = ROOT / "docs/quickstart.md"
RUN_ELSEWHERE = [QUICK_START, ROOT / "docs/new-architecture.md"]
PUZZLES = "FEN,Moves,Rating\n6k1/8/6K1/8/8/8/8/RR6 b - - 0 1,g8h8 a1a8,600\n"

SMALL_RUN = "budget.positions=512 data.batch_size=64 size.width=16 size.layers=1 size.heads=2"
SMALLER = {
    "train": SMALL_RUN,
    "sweep": f"{SMALL_RUN} seed=1 logger=csv judge.stages=[move_matching] judge.skip_plies=0",
    "evaluate": "--max-games 5",
    "openings": "--lines 1 --positions 5",
    "match": "--games 2",
    "ladder": "--games 2 --last 1",
    "analyse": "--nodes 200 --max-games 1",
    "rating": "--max-games 2",
    "personalise": "--max-games 20 --passes 1",
    "collapse": "--max-games 10 --positions 2 --nodes 200",
}
MEASURES = ("move", "evaluate", "openings", "match", "ladder", "analyse", "collapse", "puzzles")


def commands(page):
    lines = "".join(code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("chessexp ")]


def printed(*names):
    """Return the commands of these names from all pages, as test parameters."""
    return [
        pytest.param(words, id=f"{page.stem}: {' '.join(words)}")
        for page in PAGES
        if page not in RUN_ELSEWHERE
        for words in commands(page)
        if words[0] in names
    ]


def smaller(words):
    return [*words, *SMALLER.get(words[0], "").split()]


@pytest.fixture(scope="module")
def games():
    return "\n\n".join(map(str, make_games(400)))


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch, games):
    """An empty folder, but for the files that the manual expects a user to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    (tmp_path / "games.pgn").write_text(games, encoding="utf-8")
    (tmp_path / "lichess_db_puzzle.csv.zst").write_bytes(zstandard.compress(PUZZLES.encode()))
    return tmp_path


@pytest.mark.slow
def test_the_quick_start_leads_from_a_pgn_to_a_report(home):
    for words in commands(QUICK_START):
        if words[0] != "play":
            run_chessexp(*smaller(words))
    assert (home / "my-run/model.safetensors").is_file()
    assert (home / "match.pgn").read_text().count("[Result ") == 2
    assert "winner_only" in (home / "outputs/winner_only/report/report.html").read_text()


@pytest.mark.slow
def test_the_quick_starts_board_is_served_until_ctrl_c():
    (words,) = (words for words in commands(QUICK_START) if words[0] == "play")
    assert "pretrained" in page_before_ctrl_c(*words, "--no-browser")


@pytest.mark.parametrize("words", printed(*MEASURES, "measure", "personalise", "rating"))
@pytest.mark.slow
def test_a_printed_measure_runs(words, home, capsys):
    if words[0] == "analyse":
        (home / words[1]).write_text("1. f3 e5 2. g4 Qh4# 0-1")
    main(smaller(words))
    assert re.search(r"\d", capsys.readouterr().out)


@pytest.mark.parametrize("words", printed("prepare", "train"))
@pytest.mark.slow
def test_a_printed_job_has_only_settings_that_exist(words, capsys):
    if "-m" in words:  # its first job
        words = [word.split(",")[0] for word in words if word != "-m"]
    main([*words, "--cfg", "job"])
    assert "min_elo:" in capsys.readouterr().out


@pytest.mark.parametrize("words", printed("sweep"))
@pytest.mark.slow
def test_a_printed_sweep_lists_its_jobs(words, capsys):
    here = [word for word in words if not word.startswith(("data.", "judge.games", "hydra"))]
    main([*(word for word in here if word != "--detach"), "--dry-run"])
    assert "pending" in capsys.readouterr().out


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=page.stem)
        for page in PAGES
        if page not in RUN_ELSEWHERE
        for code in code_blocks(page, "python")
    ],
)
@pytest.mark.slow
def test_a_printed_program_runs(code):
    if "load_dataset" in code:
        main(["prepare", "data.source=games.pgn", "data.dir=shards", "data.min_elo=0"])
    code = code.replace("max_steps=100", 'max_steps=2", "data.max_validation_positions=100')
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_a_file_and_a_heading(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.slow
def test_help_gives_an_example_without_importing_anything_slow(command):
    arguments = [sys.executable, "-X", "importtime", "-m", "chessexp", command, "--help"]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    assert f"example: chessexp {command}" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "chessexp.cli.main" in imported
    assert not imported & {"torch", "lightning", "wandb", "datasets", "scipy", "matplotlib"}
