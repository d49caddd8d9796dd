# Each target first sets up .venv from constraints.txt, if that is not done yet.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: compare test lint docs benchmarks images install

compare: install
	$(BIN)/rodeo compare $(ARGS)

test: install
	$(BIN)/python -m pytest -n 2 $(ARGS)

# The checkers find a package by its folder's name, so the two renamed ones are linked under theirs.
lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	mkdir -p build/typed
	ln -sfn ../../agents build/typed/rodeo_agents
	ln -sfn ../../scripts build/typed/rodeo_scripts
	PYTHONPATH=build/typed:. $(BIN)/lint-imports --no-cache
	MYPYPATH=build/typed $(BIN)/mypy

docs: install
	$(BIN)/mkdocs build --strict

benchmarks: install
	$(BIN)/python -m pip install --quiet -c constraints.txt stormpy
	$(BIN)/python benchmarks/storm.py
	$(BIN)/python benchmarks/envs.py
	$(BIN)/python benchmarks/scoring.py
	$(BIN)/python benchmarks/scale.py docs/images/scale.png

images: install
	rm -rf docs/images/rodeo.gif docs/images/values.png docs/images/answers
	$(BIN)/rodeo watch --record docs/images/rodeo.gif --seed 4
	$(BIN)/rodeo solve --plot docs/images/values.png
	$(BIN)/rodeo answers --plots docs/images/answers > /dev/null
	$(BIN)/python docs/draw_corrals.py

install: $(VENV)/installed

$(VENV)/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -c constraints.txt -e ".[train,duel,cluster,offline,dev]"
	touch $@
