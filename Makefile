PYTHON ?= python3
BIN := .venv/bin
# mypy can't follow the editable install's import hook, so it reads the packages through links.
TYPED := .venv/typed

.PHONY: install demo lint test chaos bench

install: .venv/.demo .venv/.kernels

demo: install
	$(BIN)/sidecart demo $(if $(STAY),--stay)

lint: .venv/.dev $(TYPED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=$(TYPED) $(BIN)/mypy -p sidecart.models -p sidecart.streams

test: lint .venv/.kernels
	$(BIN)/pytest --numprocesses 3 --dist worksteal

chaos: .venv/.dev .venv/.kernels
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/.bench .venv/.kernels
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

# numba's cache notices a change to a kernel's own file, but not to the files that it calls into.
.venv/.kernels: $(shell find models -name '*.py') | $(BIN)/uv
	find models -name '*.nb[ic]' -delete
	touch $@

$(TYPED): | $(BIN)/uv
	mkdir -p $@/sidecart
	ln -s ../../../models ../../../streams $@/sidecart/
