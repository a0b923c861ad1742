PYTHON ?= python3
VENV ?= .venv
EXTRAS ?= test,lint
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: install demo demo-lowest test test-slow lint

install: $(VENV)/.installed

demo: $(VENV)/.installed
	$(BIN)/cellarbor demo

# In an environment of its own, with the lowest version of each dependency that pyproject.toml admits.
demo-lowest:
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(PYTHON) -m venv "$$scratch" && \
	"$$scratch/bin/python" -m pip install --quiet --disable-pip-version-check -c constraints.txt uv && \
	"$$scratch/bin/uv" pip install --quiet --python "$$scratch/bin/python" \
		--resolution lowest-direct --only-binary :all: -r pyproject.toml && \
	"$$scratch/bin/uv" pip install --quiet --python "$$scratch/bin/python" --no-deps . && \
	"$$scratch/bin/cellarbor" demo -o "$$scratch/demo"

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -n 2 --dist loadgroup -m "not slow"

test-slow: $(VENV)/.installed-test
	$(BIN)/python -m pytest -n 2 --dist loadgroup -m slow

lint: $(VENV)/.installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

$(VENV)/.installed-test: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e ".[$(EXTRAS)]"
	touch $@ $(VENV)/.installed
