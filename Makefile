PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: run test lint

run: .venv/run.done
	$(BIN)/cuilink serve $(ARGS)

test: .venv/dev.done
	$(BIN)/python -m pytest $(ARGS)

lint: .venv/dev.done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# A stamp is written last, so a setup that fails runs again.
.venv/run.done: pyproject.toml
	$(PYTHON) -m venv .venv
	$(if $(TORCH),$(BIN)/pip install '$(TORCH)')
	$(BIN)/pip install --editable .
	touch $@

.venv/dev.done: .venv/run.done
	$(BIN)/pip install --editable '.[dev]'
	touch $@
