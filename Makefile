# docs/lab.md describes the lab and its variables.

SCRIPTS := .ci/run $(wildcard scripts/*) packaging/hooks.sh \
	tests/lab/root/init tests/lab/root/lab/run-command tests/package/root/init
IN_LAB := CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=$(CURDIR)/scripts/lab-run
SCENARIOS := $(IN_LAB) cargo test --release -p ibmcast-lab --test scenarios -- \
	--ignored --test-threads=1
BINARY := target/release/ibmcast
PORTABLE := target/portable/x86_64-unknown-linux-gnu/release/ibmcast
SERVER := $(CURDIR)/target/tmp/lab-systemd

.PHONY: build install portable package test-package test-units test-cargo-install
.PHONY: test lint unit alerts scenarios soak demo bench guest-programs deps
.NOTPARALLEL:

test: lint unit alerts scenarios

lint: deps
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	shellcheck $(SCRIPTS)

unit: deps
	cargo test --workspace

alerts: deps
	"$$(scripts/unpack-debs prometheus)/usr/bin/promtool" test rules monitoring/alerts-test.yml

scenarios: guest-programs
	$(SCENARIOS) --skip soak:: $(ONLY)

soak: guest-programs
	$(SCENARIOS) $(or $(ONLY),soak::)

demo: guest-programs
	$(IN_LAB) cargo run --release -p ibmcast-lab --bin demo

bench: guest-programs
	cargo run --release -p ibmcast-bench --bin bench-native -- $(ONLY)
	$(IN_LAB) cargo run --release -p ibmcast-bench --bin bench-lab -- $(ONLY)

build: target/release/ibmcast

# A rule of its own, so that `sudo make install` after `make build` needs no cargo.
target/release/ibmcast: Cargo.toml Cargo.lock $(shell find crates -type f)
	cargo build --locked --release -p ibmcast
	touch $@

install: $(BINARY)
	DESTDIR="$(DESTDIR)" PREFIX="$(PREFIX)" scripts/install-files $(BINARY)

portable: deps
	scripts/build-portable

package: portable
	scripts/package $(PORTABLE) target/packages

test-package: portable test-units test-cargo-install
	scripts/test-package $(PORTABLE)

# Two releases, to upgrade and downgrade between.
test-units: portable guest-programs
	rm -rf $(SERVER)
	scripts/lab-systemd $(SERVER)
	scripts/package $(PORTABLE) $(SERVER)/packages 1
	scripts/package $(PORTABLE) $(SERVER)/packages 2
	LAB_OVERLAY=$(SERVER) $(IN_LAB) cargo test --release -p ibmcast-lab --test package -- \
		--ignored --test-threads=1 --nocapture $(ONLY)

test-cargo-install: guest-programs
	scripts/test-cargo-install env $(SCENARIOS) first_burst::

guest-programs: deps
	cargo build --release -p ibmcast
	cargo build --release -p ibmcast-lab --bin lab-send

deps:
	@scripts/install-deps
