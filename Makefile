PYTHON ?= python3
BIN := .venv/bin
VENV := .venv/installed
BENCH_VENV := .venv/installed-for-bench
DIST_VENV := .venv-dist/installed
TARGET := $(or $(CARGO_TARGET_DIR),target)

# `exec`, so that a signal to make reaches the sandbox itself.
run-sandbox = PYTHONPATH=sandbox exec $(BIN)/python -m joiner_sandbox $(1) --stop-with-parent \
	$(if $(PRICES),--prices "$(PRICES)") $(addprefix --parameter ,$(PARAMETERS))

run-quick = JOINER_BINARIES="$(TARGET)/quick" PYTHONPATH=sandbox:tests exec $(BIN)/python -m

bench-options = --binaries "$(TARGET)/quick" $(addprefix --only ,$(ONLY)) \
	$(if $(WORKLOADS),--workloads "$(WORKLOADS)") $(if $(PRICES),--prices "$(PRICES)") \
	$(if $(CHART),--chart "$(CHART)")

compare-options = $(bench-options) --karpenter "$(TARGET)/karpenter" $(if $(SAVED),--saved "$(SAVED)")

ifeq ($(filter sandbox,$(MAKECMDGOALS))$(DIR),sandbox)
$(error Usage: make sandbox DIR=folder [EMPTY=1] [PRICES=file.csv] [PARAMETERS="Name=value ..."])
endif

ifeq ($(filter prices,$(MAKECMDGOALS))$(REGION),prices)
$(error Usage: make prices REGION=eu-west-1 [FILE=prices.csv])
endif

ifneq ($(filter upgrade-check upgrade-fixtures,$(MAKECMDGOALS)),)
ifeq ($(FROM),)
$(error Usage: make upgrade-check|upgrade-fixtures FROM=folder, which has an earlier release's binaries)
endif
endif

ifneq ($(filter deploy mode repair,$(MAKECMDGOALS)),)
ifeq ($(CLUSTER),)
$(error Usage: make deploy|mode|repair CLUSTER=name [MODE=observe|active] [PARAMETERS="Name=value ..."] [REGION=name] [STACK=name])
endif
endif

.PHONY: dist deploy mode repair prices scheduler-check faults scenarios soak upgrade-check upgrade-fixtures simulate guards fuzz demo sandbox bench compare compare-day check test lint build build-quick build-karpenter

demo: build $(VENV)
	@$(call run-sandbox,demo)

sandbox: build $(VENV)
	@$(call run-sandbox,serve "$(DIR)" $(if $(EMPTY),--empty))

dist: $(DIST_VENV)
	@PATH="$(CURDIR)/.venv-dist/bin:$$PATH" $(PYTHON) scripts/make_dist.py $(ARCHITECTURES)

# These and `prices` call AWS, with your credentials. Make puts its command line's variables in the environment,
# where the shell takes them as text.
stack-options = --cluster="$$CLUSTER" $(if $(REGION),--region="$$REGION") $(if $(STACK),--stack="$$STACK")

deploy: dist
	@set -f; dist/joiner install $(stack-options) $(if $(MODE),--mode="$$MODE") $$([ -t 0 ] || echo --yes) \
		$(if $(PARAMETERS),--parameter $$PARAMETERS)

# The emergency stop must not wait for a build.
joiner = $(if $(wildcard dist/joiner),dist/joiner,cargo run --quiet --bin joiner --)

mode:
	@$(joiner) mode "$$MODE" $(stack-options)

repair:
	@$(joiner) repair $(stack-options)

prices: $(VENV)
	@$(BIN)/python scripts/make_prices.py "$(REGION)" "$(or $(FILE),prices-$(REGION).csv)"

bench: build-quick $(BENCH_VENV)
	@PYTHONPATH=sandbox:benchmarks exec $(BIN)/python -m joiner_bench $(bench-options) \
		$(addprefix --kubernetes ,$(KUBERNETES))

compare: build-quick build-karpenter $(VENV)
	@PYTHONPATH=sandbox:benchmarks exec $(BIN)/python -m joiner_bench.compare $(compare-options)

compare-day: build-quick build-karpenter $(BENCH_VENV)
	@PYTHONPATH=sandbox:benchmarks exec $(BIN)/python -m joiner_bench.day $(compare-options) \
		$(addprefix --seed ,$(SEED)) $(addprefix --hour ,$(HOUR))

check: lint
	cargo test
	cargo test -p joiner-sim --profile sim
	$(BIN)/pytest --quiet tests/test_docs.py

# The tests mostly wait, so two sandboxes run side by side.
test: check build
	$(BIN)/pytest --numprocesses 2 --dist loadgroup --no-loadscope-reorder

scheduler-check: build $(VENV)
	@PYTHONPATH=sandbox:tests exec $(BIN)/python -m scheduler $(or $(SEEDS),1-1000)

# pytest collects files with these names only when it is given them.
.PHONY: conformance real-node user-data-check
conformance: build $(VENV)
	@PYTHONPATH=sandbox:tests exec $(BIN)/python -m judges.conformance --only "$$ONLY"

real-node: build $(VENV)
	@exec $(BIN)/pytest tests/judges/real_node/check_*.py -k "$$ONLY" --verbose --capture=no --tb=short

user-data-check: build $(VENV)
	@exec $(BIN)/pytest tests/judges/user_data/check_*.py -k "$$ONLY" --quiet --capture=no --tb=short

scenarios: build-quick $(VENV)
	@$(run-quick) pytest tests/faults --ignore tests/faults/test_faults.py -m slow -k "$$ONLY"

faults: build $(VENV)
	@exec $(BIN)/pytest tests/faults/test_faults.py -m slow -k "$$ONLY" --verbose \
		--numprocesses $(or $(JOBS),2) --maxschedchunk 1

soak: build-quick $(VENV)
	@$(run-quick) faults.soak $(addprefix --minutes ,$(MINUTES)) $(addprefix --seed ,$(SEED))

upgrade-check upgrade-fixtures: build-quick $(VENV)
	@$(run-quick) upgrade $(@:upgrade-%=%) "$$FROM"

simulate:
	@cargo run --quiet -p joiner-sim --profile sim -- $(or $(SEEDS),1-500)

guards: $(VENV)
	@exec $(BIN)/python tests/guards.py $(SEEDS)

fuzz:
	FUZZ_SEED=$(or $(SEED),2) FUZZ_TIMES=$(or $(TIMES),100) cargo test -p joiner-controllers fuzz

.PHONY: emulator-check iam-check dist-check beside-karpenter dashboard-check alerts-check

# After `make dist`. FROM is a folder with an earlier release's binaries and its template.yaml.
dist-check: $(VENV)
	@JOINER_RELEASE="$(CURDIR)/dist" exec $(BIN)/pytest tests/judges/release/check_*.py -k "$$ONLY" --verbose --capture=no

# Needs Go.
beside-karpenter: build $(VENV)
	@exec $(BIN)/pytest tests/judges/beside_karpenter/check_*.py --verbose

# Needs Go.
emulator-check: build $(VENV)
	@exec $(BIN)/pytest tests/judges/emulator/check_*.py -k "$$ONLY" --verbose

# DASHBOARDS is a folder with Karpenter's Grafana dashboards.
dashboard-check: build $(VENV)
	@JOINER_DASHBOARDS="$(DASHBOARDS)" exec $(BIN)/pytest tests/judges/dashboards/check_queries.py --capture=no

# Needs promtool.
alerts-check: $(VENV)
	@exec $(BIN)/pytest tests/judges/dashboards/check_alerts.py

# Needs Node.js.
iam-check: $(if $(REPLAY),,build) $(VENV)
	@PYTHONPATH=sandbox:tests exec $(BIN)/python -m judges.iam "$(TARGET)/iam-check" $(if $(REPLAY),--replay)

lint: $(VENV)
	cargo fmt --all --check
	cargo clippy --all-targets -- -D warnings
	cargo clippy -p joiner-sim --all-targets -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/cfn-lint template.yaml

# Always the default members: another set of features would compile the EC2 SDK again.
build:
	cargo build

build-quick:
	cargo build --profile quick

# The only target that needs Go.
build-karpenter:
	GOTOOLCHAIN=auto CGO_ENABLED=0 go build -C benchmarks/karpenter -o "$(abspath $(TARGET))/karpenter"

$(VENV): requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed; set PYTHON")'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement requirements.txt
	@touch $@

$(BENCH_VENV): benchmarks/requirements.txt $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@

$(DIST_VENV): deploy/requirements.txt
	$(PYTHON) -m venv .venv-dist
	.venv-dist/bin/pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
