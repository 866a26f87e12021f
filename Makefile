PYTHON ?= python3
BIN := .venv/bin
OLDEST := .venv-oldest
OLDEST_TESTS := tests/test_api.py tests/recording tests/drawing tests/targets/onnx/test_running.py \
	tests/targets/pytorch/test_origins.py tests/targets/pytorch/test_backlog.py \
	tests/targets/pytorch/guard tests/targets/pytorch/rescue \
	tests/ui/test_window.py tests/ui/test_side_panels.py tests/ui/test_passes.py \
	-k 'not (minilm or piper or transformers or a_sharded_model)'
# The environment that test-ecosystem runs its scripts in. One that you name is used as it is.
ECOSYSTEM ?= .venv/ecosystem
# The same for test-mindspore.
MINDSPORE ?= .venv/mindspore
APT := $(if $(filter 0,$(shell id -u)),,sudo) apt-get

.PHONY: run test test-long lint app test-shipped test-oldest test-ecosystem test-mindspore qt-libraries

run: .venv/.installed qt-libraries
	$(BIN)/tensorstep $(TARGET)

# The tests start hundreds of processes, each of which would compile the source if bytecode is not being written.
test: MARKS := not long
test-long: MARKS := long
test test-long: .venv/.installed-for-tests qt-libraries
	$(BIN)/python -m compileall -q app
	$(BIN)/python -m pytest -n 2 -m '$(MARKS)'

lint: .venv/.installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Not in CI, as it downloads about 3 GB. PyTorch 2.3 has wheels up to Python 3.12.
test-oldest: qt-libraries
	$(PYTHON) -m venv --clear $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet uv
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST)/bin/python --resolution lowest-direct -e . 'torch>=2.3'
	$(OLDEST)/bin/uv pip install --quiet --python $(OLDEST)/bin/python hypothesis pytest pytest-qt pytest-timeout
	$(OLDEST)/bin/python -m pytest $(OLDEST_TESTS)

app: qt-libraries
	$(PYTHON) packaging/build.py

test-shipped: .venv/.installed-for-tests app
	$(if $(shell command -v xvfb-run),xvfb-run -a) $(BIN)/python -m pytest packaging/test_shipped.py

test-ecosystem: .venv/.installed-for-tests $(if $(filter .venv/ecosystem,$(ECOSYSTEM)),.venv/ecosystem/.installed)
	ECOSYSTEM=$(ECOSYSTEM) $(BIN)/python -m pytest -n 2 tests/ecosystem/test_*.py

test-mindspore: .venv/.installed-for-tests $(if $(filter .venv/mindspore,$(MINDSPORE)),.venv/mindspore/.installed)
	MINDSPORE=$(MINDSPORE) $(BIN)/python -m pytest -n 2 -k mindspore tests/targets/script tests/targets/mindspore_script \
		tests/session/test_conformance.py tests/ui/test_frameworks.py

.venv/ecosystem/.installed: tests/ecosystem/requirements.txt
.venv/mindspore/.installed: tests/targets/mindspore_script/requirements.txt
.venv/ecosystem/.installed .venv/mindspore/.installed:
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet -r $^
	touch $@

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
