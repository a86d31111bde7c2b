# Needs Python 3.11 or later, git and make. Everything else is installed into .venv.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: demo test test-kills lint bench test-live docs

demo: $(INSTALLED)
	$(BIN)/ccb demo

test: $(INSTALLED)
	$(BIN)/pytest -n auto --dist=worksteal

test-kills: $(INSTALLED)
	CCB_TEST_KILLS=200 $(BIN)/pytest -n auto tests/control/test_kills.py

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	for system in linux darwin win32; do $(BIN)/mypy --platform $$system --cache-dir .mypy_cache/$$system || exit; done
	$(BIN)/lint-imports

# pip reads dependency groups since 25.1.
$(INSTALLED): pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet 'pip>=25.1'
	$(BIN)/python -m pip install --quiet --editable . --group dev
	touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("ccb needs Python 3.11 or later. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

bench: $(INSTALLED)
	$(BIN)/python -m bench

test-live: $(INSTALLED)
	$(BIN)/python scripts/live_smoke.py

docs: $(INSTALLED)
	$(BIN)/python scripts/reference.py > docs/commands.md
	$(BIN)/python scripts/picture.py > docs/demo.svg
