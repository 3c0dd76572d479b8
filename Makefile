# docs/lab.md describes the lab and its variables.

SCRIPTS := .ci/run $(wildcard scripts/*) tests/lab/root/init
IN_LAB := CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=$(CURDIR)/scripts/lab-run
SCENARIOS := $(IN_LAB) cargo test --release -p ibmcast-lab --test scenarios -- \
	--ignored --test-threads=1

.PHONY: test lint unit scenarios soak demo guest-programs deps
.NOTPARALLEL:

test: lint unit scenarios

lint: deps
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	shellcheck $(SCRIPTS)

unit: deps
	cargo test --workspace

scenarios: guest-programs
	$(SCENARIOS) --skip soak:: $(ONLY)

soak: guest-programs
	$(SCENARIOS) $(or $(ONLY),soak::)

demo: guest-programs
	$(IN_LAB) cargo run --release -p ibmcast-lab --bin demo

guest-programs: deps
	cargo build --release -p ibmcast
	cargo build --release -p ibmcast-lab --bin lab-send

deps:
	@scripts/install-deps
