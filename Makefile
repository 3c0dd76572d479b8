# docs/lab.md describes the lab and its variables.

SCRIPTS := .ci/run $(wildcard scripts/* tests/lab/root/lab/*) packaging/hooks.sh packaging/openibd-hook \
	tests/lab/root/init tests/package/root/init
RUNNER := CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUNNER=$(CURDIR)/scripts
# With the whole workspace chosen, cargo uses what it compiled for the unit tests.
LAB_TEST := $(RUNNER)/lab-test cargo test --workspace --test
SCENARIOS := $(LAB_TEST) scenarios --
# What depends on how the gate is attached, which is through tcx on Linux 6.12.
TCX_SCENARIOS := gate_faults:: gate_cases:: first_burst::
# Before Linux 5.12 the daemon takes no holds, which most scenarios look for.
HOLDLESS_SCENARIOS := old_drivers:: gate_cases:: held_up::under_policy_0 held_up::a_known first_burst::of_ first_burst::to_a_pinned \
	lifecycle::a_dense lifecycle::other_tc lifecycle::sigterm policy_create::a_full_pin \
	policy_join_existing::neighbour policy_join_existing::two_ policy_join_existing::with_no_ \
	repair::a_group_that repair::an_audit repair::a_receiver_of kills::
BINARY := target/release/ibmcast
PORTABLE := target/portable/x86_64-unknown-linux-gnu/release/ibmcast
ARM := target/portable/aarch64-unknown-linux-gnu/release/ibmcast
SERVER := $(CURDIR)/target/tmp/lab-systemd

.PHONY: build install portable package package-arm test-package test-units test-cargo-install
.PHONY: test lint unit alerts scenarios scenarios-tcx test-kernels soak demo bench fuzz daemon deps
# Cargo and the kernel's build choose their own number of jobs.
unexport MAKEFLAGS MFLAGS

# Two at a time, so that no core idles while a step has work for only one.
test: deps
	$(MAKE) $(MFLAGS) --no-print-directory --jobs=2 --output-sync=target \
		daemon lint unit alerts scenarios scenarios-tcx

lint: deps
	cargo fmt --all --check
	cargo clippy --workspace --all-targets -- -D warnings
	shellcheck $(SCRIPTS)

unit: deps
	cargo test --workspace

alerts: deps
	"$$(scripts/unpack-debs prometheus)/usr/bin/promtool" test rules monitoring/alerts-test.yml

scenarios: daemon
	$(SCENARIOS) --skip soak:: $(ONLY)

scenarios-tcx: daemon
	LAB_KERNEL=6.12 $(SCENARIOS) $(TCX_SCENARIOS)

test-kernels: daemon
	LAB_KERNEL=5.10 $(SCENARIOS) $(HOLDLESS_SCENARIOS)
	for kernel in 6.1 6.12 newest; do LAB_KERNEL=$$kernel $(SCENARIOS) --skip soak:: || exit; done

soak: daemon
	LAB_VERBOSE=1 $(SCENARIOS) $(or $(ONLY),soak::)

demo: daemon
	cargo build -p ibmcast-lab --bins
	$(RUNNER)/lab-run cargo run -p ibmcast-lab --bin demo

bench: daemon
	cargo build --release -p ibmcast-lab --bin lab-send
	cargo run --release -p ibmcast-bench --bin bench-native -- $(ONLY)
	$(RUNNER)/lab-run cargo run --release -p ibmcast-bench --bin bench-lab -- $(ONLY)

fuzz: deps
	scripts/fuzz $(ONLY)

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
	@if rustup target add aarch64-unknown-linux-gnu; then $(MAKE) package-arm; \
		else echo "No packages for aarch64: rustup could not add Rust's library for it"; fi

package-arm: portable
	scripts/build-portable aarch64
	NATIVE=$(PORTABLE) scripts/package $(ARM) target/packages
	scripts/test-arm $(ARM) $(PORTABLE)

test-package: portable test-units test-cargo-install
	scripts/test-package $(PORTABLE)

# Two releases, to upgrade and downgrade between.
test-units: portable daemon
	rm -rf $(SERVER)
	scripts/lab-systemd $(SERVER)
	scripts/package $(PORTABLE) $(SERVER)/packages 1
	scripts/package $(PORTABLE) $(SERVER)/packages 2
	LAB_OVERLAY=$(SERVER) LAB_VERBOSE=1 $(LAB_TEST) package -- $(ONLY)

test-cargo-install: daemon
	scripts/test-cargo-install env $(SCENARIOS) first_burst::

daemon: deps
	cargo build --release -p ibmcast

deps:
	@scripts/install-deps
