PYTHON ?= python3
BIN := .venv/bin
MINIMUM_PYTHON := $(shell sed -n 's/^requires-python = ">=\(.*\)"/\1/p' pyproject.toml)

.PHONY: run test fuzz lint docs library

run: .venv/installed-runtime
	$(BIN)/playprint serve $(ARGS)

test: .venv/installed-dev
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

fuzz: .venv/installed-dev
	$(BIN)/pytest -m hypothesis --hypothesis-profile=deep $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev docs/assets/katex
	$(BIN)/zensical build --strict

docs/assets/katex:
	npm install --silent --no-save --no-audit --no-fund --ignore-scripts --prefix .cache/katex katex@0.19.16
	mkdir -p $@
	cp -R $(addprefix .cache/katex/node_modules/katex/dist/,katex.min.css katex.min.js fonts) $@

library: .venv/installed-dev
	$(BIN)/python -m playprint_app.designs.library_builder $(ARGS)

# A module called statistics would hide the standard library's from the scripts beside it.
bench-statistics: bench-population ;

bench-%: .venv/installed-dev
	$(BIN)/python -m benchmarks.$* $(ARGS)

# Fails unless the interpreter $(1) satisfies requires-python. $(2) is the remedy to print.
define check_python_version
@$(1) -c 'import sys; sys.exit(sys.version_info < tuple(map(int, "$(MINIMUM_PYTHON)".split("."))))' \
	|| { echo "Playprint requires Python $(MINIMUM_PYTHON) or later, but $(1) is" \
		"$$($(1) --version 2>/dev/null || echo missing). $(2)" >&2; exit 1; }
endef

.venv/pyvenv.cfg:
	$(call check_python_version,$(PYTHON),Select another interpreter: make $(MAKECMDGOALS) PYTHON=python$(MINIMUM_PYTHON))
	$(PYTHON) -m venv .venv

.venv/installed-runtime: pyproject.toml | .venv/pyvenv.cfg
	$(call check_python_version,$(BIN)/python,Delete .venv and run make again.)
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml | .venv/pyvenv.cfg
	$(call check_python_version,$(BIN)/python,Delete .venv and run make again.)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch .venv/installed-runtime $@
