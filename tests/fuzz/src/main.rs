//! The fuzz targets. `scripts/fuzz` builds this with libFuzzer, and names one in `FUZZ_TARGET`.
//! With none named, it lists them.
#![cfg_attr(feature = "engine", no_main)]

mod daemon;
mod packets;
mod texts;

use std::path::Path;
use std::sync::OnceLock;
use std::{env, fs};

/// One reader of outside bytes.
struct Target {
    name: &'static str,
    /// Panics if the reader does, or if what it returns breaks a promise. True if it took the input.
    read: fn(&[u8]) -> bool,
    seeds: fn() -> Vec<Vec<u8>>,
}

static TARGETS: [Target; 8] = [
    Target { name: "sa-answers", read: packets::sa_answer, seeds: packets::sa_answers },
    Target { name: "tap-frames", read: packets::tap_frame, seeds: packets::tap_frames },
    Target { name: "reports", read: packets::report, seeds: packets::reports },
    Target { name: "control-requests", read: daemon::request, seeds: daemon::requests },
    Target { name: "state-file", read: daemon::state_file, seeds: daemon::state_files },
    Target { name: "logs", read: texts::log, seeds: texts::logs },
    Target { name: "partitions", read: texts::partitions_file, seeds: texts::partitions_files },
    Target { name: "values", read: texts::value, seeds: texts::values },
];

fn chosen() -> &'static Target {
    static CHOSEN: OnceLock<&Target> = OnceLock::new();
    CHOSEN.get_or_init(|| {
        let name = env::var("FUZZ_TARGET").unwrap_or_default();
        let found = TARGETS.iter().find(|target| target.name == name);
        found.unwrap_or_else(|| panic!("FUZZ_TARGET is {name:?}, which is no target"))
    })
}

fn list_targets() {
    TARGETS.iter().for_each(|target| println!("{}", target.name));
}

fn prepare() {
    if env::var_os("FUZZ_TARGET").is_none() {
        list_targets();
        std::process::exit(0);
    }
    let corpus = env::var_os("FUZZ_CORPUS").expect("FUZZ_CORPUS names a directory");
    for (number, seed) in (chosen().seeds)().iter().enumerate() {
        fs::write(Path::new(&corpus).join(format!("seed-{number}")), seed).expect("writing a seed");
    }
}

fn texts(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.as_bytes().to_vec()).collect()
}

libfuzzer_sys::fuzz_target!(init: prepare(), |bytes: &[u8]| {
    (chosen().read)(bytes);
});

/// Without the engine, this lists the targets.
#[cfg(not(feature = "engine"))]
fn main() {
    list_targets();
}

/// A seed that its reader refuses at once would leave the fuzzer outside the door.
#[test]
fn every_seed_is_taken_by_its_reader() {
    for target in &TARGETS {
        for seed in (target.seeds)() {
            assert!((target.read)(&seed), "{}: {}", target.name, seed.escape_ascii());
        }
    }
}
