PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo docs test test-deep test-install

demo: .venv/demo.installed
	$(BIN)/python examples/demo_pictures.py demo
	$(BIN)/covdesc train demo/labelled -o demo/surfaces.covdesc
	$(BIN)/covdesc predict demo/surfaces.covdesc demo/new
	$(BIN)/covdesc map demo/surfaces.covdesc demo/mixed.png -o demo/map.png
	$(BIN)/covdesc train demo/parts/train/good -o demo/parts.covdesc
	$(BIN)/covdesc map demo/parts.covdesc demo/parts/test -o demo/heat

docs: .venv/docs.installed
	$(BIN)/sphinx-build --quiet --fail-on-warning docs build/docs

test: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/pytest -q

# The same, with PyTorch installed so that the tests of the recipe deep run too.
test-deep: .venv/deep.installed test

test-install: .venv/dev.installed
	$(BIN)/python -m tests.install_check $(PYTHONS)

.venv/%.installed: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
