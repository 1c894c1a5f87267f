PYTHON ?= python3
UV := .tools/bin/uv
RUN := $(UV) run --locked --all-extras

.PHONY: demo test lint bench-setup

demo: $(UV)
	$(RUN) phasewatch demo

test: $(UV)
	$(RUN) pytest --numprocesses auto --maxprocesses 4 --dist loadfile $(TESTS)

lint: $(UV)
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) mypy
	$(RUN) lint-imports

bench-setup: $(UV)
	$(UV) sync --locked --all-extras --group bench

$(UV):
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv
