PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo check test lint programs

demo: .venv/installed
	$(BIN)/chessexp demo

# The quick tier: no engine, no browser and no long run.
check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/pytest --numprocesses 2 --dist loadfile -m "not (slow or engine or browser or slurm)"

test: lint programs
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p chessexp
	$(BIN)/mypy benchmarks
	$(BIN)/lint-imports

# The engines, an independent UCI host and a browser: the tests use the real ones.
programs:
	tools/install-programs.sh stockfish fairy-stockfish polyglot chromium

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "error: $(PYTHON) is not Python 3.11 or later. Run: make PYTHON=python3.11" >&2; exit 1; }
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info >= (3, 15))' || \
		{ echo "error: $(PYTHON) is too new: the pinned packages have no wheels for Python 3.15 or later. Run: make PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing chessexp into .venv; the first time takes a few minutes."
	$(INSTALL) --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing chessexp and its test tools into .venv."
	$(INSTALL) --editable '.[dev]'
	touch $@ .venv/installed
