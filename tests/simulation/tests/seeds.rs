//! Seeded scripts of traffic, receivers, reloads, losses and restarts.
//!
//! `SEED=n cargo test -p ibmcast-simulation --test seeds -- --nocapture` shows the steps of one;
//! `SEEDS=n` runs more of them.

use std::panic::catch_unwind;

use ibmcast_simulation::run_seed;

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

#[test]
fn the_five_rules_hold_and_the_records_converge() {
    let seeds = number("SEED").map_or(0..number("SEEDS").unwrap_or(3000), |seed| seed..seed + 1);
    let show = seeds.end - seeds.start == 1;
    let outcomes: Vec<_> =
        seeds.map(|seed| (seed, catch_unwind(|| run_seed(seed, show)).ok())).collect();

    let failed: Vec<_> =
        outcomes.iter().filter(|(_, proven)| proven.is_none()).map(|(seed, _)| seed).collect();
    assert!(failed.is_empty(), "{} seeds failed: {failed:?}", failed.len());
    let proven: usize = outcomes.iter().filter_map(|(_, proven)| *proven).sum();
    println!("{proven} packets were owed to a receiver, and arrived");
    assert!(show || proven > 50 * outcomes.len(), "the scripts excuse nearly every packet");
}
