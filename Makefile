# Each target first sets up .venv from constraints.txt, if that is not done yet.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: compare test lint docs benchmarks baselines images install

compare: install
	$(BIN)/rodeo compare $(ARGS)

test: install
	$(BIN)/python -m pytest -n 2 --dist worksteal $(ARGS)

lint: install build/typed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	PYTHONPATH=build/typed:. $(BIN)/lint-imports --no-cache
	MYPYPATH=build/typed $(BIN)/mypy

docs: install
	$(BIN)/python docs/site/pages.py build/pages
	$(BIN)/sphinx-build --fail-on-warning --fresh-env --quiet --conf-dir docs/site build/pages build/site

# Tools that read the source find a package by its folder's name, so the two renamed ones are linked under theirs.
build/typed:
	mkdir -p $@
	ln -s ../../agents $@/rodeo_agents
	ln -s ../../scripts $@/rodeo_scripts

benchmarks: install
	$(BIN)/python -m pip install --quiet -c constraints.txt stormpy
	$(BIN)/python benchmarks/storm.py
	$(BIN)/python benchmarks/slow_games.py
	$(BIN)/python benchmarks/envs.py
	$(BIN)/python benchmarks/scoring.py
	$(BIN)/python benchmarks/scale.py docs/images/scale.png
	$(PYTHON) -m venv build/rejax
	build/rejax/bin/python -m pip install --quiet rejax -e ".[jax]"
	build/rejax/bin/python benchmarks/in_jax.py

baselines: install
	$(BIN)/python benchmarks/baselines.py
	$(BIN)/python docs/draw_results.py

images: install
	rm -rf docs/images/rodeo.gif docs/images/values.png docs/images/answers
	$(BIN)/rodeo watch --record docs/images/rodeo.gif --seed 4
	$(BIN)/rodeo solve --plot docs/images/values.png
	$(BIN)/rodeo answers --plots docs/images/answers > /dev/null
	$(BIN)/python docs/draw_corrals.py
	$(BIN)/python docs/draw_results.py
	$(BIN)/python docs/run_notebooks.py

install: $(VENV)/installed

$(VENV)/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -c constraints.txt -e ".[train,duel,cluster,offline,notebooks,jax,dev]"
	touch $@
