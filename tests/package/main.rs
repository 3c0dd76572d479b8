//! The packages and their units, under Debian's systemd in the lab. `make test-units` runs these.

mod monitoring;
mod node;
mod openibd;
mod packages;
#[allow(dead_code)]
#[path = "../scenarios/support.rs"]
mod support;
mod units;
