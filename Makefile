PYTHON ?= python3
VENV ?= .venv
PYTEST_OPTIONS ?= -n auto
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)

.PHONY: demo test test-quick test-lowest lint benchmark

demo: $(VENV)/with-demo
	$(BIN)/pytest example_flows/
	$(BIN)/klaus history show latest --text
	$(BIN)/pytest example_tests/ --klaus-watch
	$(BIN)/klaus history show latest --text

test: $(VENV)/with-test
	$(BIN)/pytest $(PYTEST_OPTIONS)

test-quick: $(VENV)/with-test
	$(BIN)/pytest $(PYTEST_OPTIONS) -m "not slow"

# In a virtualenv of its own, inside the usual one.
test-lowest: $(VENV)/pyvenv.cfg
	$(BIN)/python .ci/lowest_versions.py >$(VENV)/lowest.txt
	$(MAKE) test VENV=$(VENV)/lowest PIP_OPTIONS="--constraint $(VENV)/lowest.txt"

lint: $(VENV)/with-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: $(VENV)/with-test
	$(BIN)/python -m benchmarks

$(VENV)/with-%: pyproject.toml | $(VENV)/pyvenv.cfg
	$(BIN)/python -m pip install --quiet --disable-pip-version-check $(PIP_OPTIONS) --editable ".[ui,$*]"
	touch $@

$(VENV)/pyvenv.cfg:
	$(PYTHON) -m venv $(VENV)
