PYTHON ?= python3
BIN := .venv/bin
# mypy can't follow the editable install's import hook, so it reads the packages through links.
TYPED := .venv/typed

.PHONY: install demo lint test chaos bench

install: .venv/.demo

demo: install
	$(BIN)/sidecart demo $(if $(STAY),--stay)

lint: .venv/.dev $(TYPED)/sidecart/__init__.py
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=$(TYPED) $(BIN)/mypy -p sidecart

# More processes than cores, since a test on Kafka waits for about half of its time. tests/conftest.py sets the order.
test: lint
	$(BIN)/pytest --numprocesses 4 --dist loadgroup --no-loadscope-reorder

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/.bench
	$(BIN)/python -m bench.streaming $(ARGS)

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.demo: EXTRAS = demo
.venv/.dev: EXTRAS = demo,plot,dev
.venv/.bench: EXTRAS = demo,plot,dev,bench
.venv/.demo .venv/.dev .venv/.bench: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --python $(BIN)/python --compile-bytecode --editable '.[$(EXTRAS)]'
	$(BIN)/python -m compileall -q models streams
	touch $@

$(TYPED)/sidecart/__init__.py: | $(BIN)/uv
	mkdir -p $(@D)
	ln -sf ../../../models ../../../streams ../../../streams/toplevel/__init__.py $(@D)/
