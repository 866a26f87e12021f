PYTHON ?= python3
BIN := .venv/bin
APT := $(if $(filter 0,$(shell id -u)),,sudo) apt-get

.PHONY: run test lint app test-shipped qt-libraries

run: .venv/.installed qt-libraries
	$(BIN)/tensorstep $(TARGET)

# The tests start hundreds of processes, each of which would compile the source if bytecode is not being written.
test: .venv/.installed-for-tests qt-libraries
	$(BIN)/python -m compileall -q app
	$(BIN)/python -m pytest -n 2

lint: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

app: qt-libraries
	$(PYTHON) packaging/build.py

test-shipped: .venv/.installed-for-tests app
	$(if $(shell command -v xvfb-run),xvfb-run -a) $(BIN)/python -m pytest packaging/test_shipped.py

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

.venv/.installed-for-tests: .venv/.installed
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[test,lint]'
	touch $@

qt-libraries:
	@missing="$$($(PYTHON) app/tensorstep/desktop/qt_libraries.py)"; \
	if [ -n "$$missing" ]; then \
		echo "Qt needs these system libraries (Debian's names): $$missing"; \
		$(APT) update -qq && DEBIAN_FRONTEND=noninteractive $(APT) install -y -qq $$missing fonts-dejavu-core; \
	fi
