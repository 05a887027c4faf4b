PYTHON ?= python3
BIN := .venv/bin
# Compiling every dependency takes over a minute. Python caches the few modules that are used, as it loads them.
INSTALL := $(BIN)/pip install -q --no-compile -c constraints.txt
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-live test-long test-nodes lint format benchmark benchmark-live oracle soak crds rbac

# Exit 1 means that some pods wait, which is what the example shows.
demo: .venv/installed
	$(BIN)/berth plan -f examples/attach-limits || [ $$? -eq 1 ]

test: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist worksteal -m 'not live' --ignore tests/live

# The tests of a file share a control plane, so a file stays on one worker. Much of their time is spent waiting.
test-live: .venv/installed-dev
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder -m 'live and not long'

# Here too a file stays on one worker: some tests go on from the state that the one before them left.
test-long: .venv/installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile -m long

# Needs root, and starts its kubelets in a user namespace: see docs/real-nodes.md. ARGS go to pytest.
test-nodes: .venv/installed-dev
	$(BIN)/python -m tests.nodes.run $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

benchmark: .venv/installed
	$(BIN)/python -m benchmarks.placement
	$(BIN)/python -m benchmarks.loading
	$(BIN)/python -m benchmarks.upgrade
	$(BIN)/python -m benchmarks.upgrade_copies
	$(BIN)/python -m benchmarks.check
	$(BIN)/python -m benchmarks.fleet
	$(BIN)/python -m benchmarks.node_mix
	$(BIN)/python -m benchmarks.mid_size_mix
	$(BIN)/python -m benchmarks.cost
	$(BIN)/python -m benchmarks.karpenter
	$(BIN)/python -m benchmarks.growth --against ceba1de
	$(BIN)/python -m benchmarks.what_if
	$(BIN)/python -m benchmarks.capacity
	$(BIN)/python -m benchmarks.refusals
	$(BIN)/python -m benchmarks.tenants

benchmark-live: .venv/installed-dev
	$(BIN)/python -m benchmarks.live.scheduling
	$(BIN)/python -m benchmarks.live.guard
	$(BIN)/python -m benchmarks.live.autoscalers --scenes burst

oracle: .venv/installed-dev
	$(BIN)/python -m tests.oracle.differential
	$(BIN)/python -m tests.oracle.devices

soak: .venv/installed-dev
	$(BIN)/python -m tests.soak.run --minutes 20 --seed 1

crds: .venv/installed
	$(BIN)/berth crds > charts/berth/crds/berth.yaml

rbac: .venv/installed
	$(BIN)/python -m hack.rbac

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) -e '.[dev]'
	touch $@ .venv/installed
