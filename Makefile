# `make demo` and `make test` each set up .venv first. PYTHON= picks the interpreter.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/ready
TEST_TOOLS := beartype hdf5storage hypothesis openpyxl pytest scikit-image

# An environment of another Python than the one asked for is made anew.
ifneq ($(origin PYTHON),file)
ifneq ($(shell $(PYTHON) -V),$(shell $(BIN)/python -V 2>/dev/null))
.PHONY: $(READY)
endif
endif

.PHONY: demo docs test test-all test-lowest lint install

demo: $(READY)
	$(BIN)/sissr demo

test: $(READY)
	$(BIN)/pytest -n 2 --dist loadfile -m "not slow"

test-all: $(READY)
	$(BIN)/pytest -n 2

# The lowest versions that pyproject.toml allows, in an environment that is then thrown away.
test-lowest: $(READY)
	lowest=$$(mktemp -d) && trap 'rm -rf "$$lowest"' EXIT && \
	$(BIN)/uv venv --quiet --python $(BIN)/python "$$lowest" && \
	$(BIN)/uv pip install --quiet --python "$$lowest" --resolution lowest-direct -e . && \
	$(BIN)/uv pip freeze --quiet --python "$$lowest" --exclude-editable >"$$lowest/held.txt" && \
	$(BIN)/uv pip install --quiet --python "$$lowest" -c "$$lowest/held.txt" $(TEST_TOOLS) && \
	"$$lowest/bin/pytest" -m "not slow" tests/test_dependencies.py tests/files tests/measuring \
		tests/optics tests/runs

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(READY)
	$(BIN)/mkdocs build --strict

install: $(READY)

$(READY): requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "sissr needs Python 3.11 or newer: make PYTHON=python3.12")'
	$(PYTHON) -m venv --clear .venv
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps -e .
	touch $@
