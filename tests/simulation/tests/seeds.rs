//! Seeded scripts of traffic, receivers, reloads, losses and restarts.
//!
//! `SEED=n cargo test -p ibmcast-simulation --test seeds -- --nocapture` shows the steps of one;
//! `SEEDS=n` runs more of them.

use std::panic::catch_unwind;

use ibmcast_simulation::{Proof, run_seed};

fn number(variable: &str) -> Option<u64> {
    std::env::var(variable).ok().map(|text| text.parse().expect("a number"))
}

/// Even seeds have no faults, and odd ones do.
fn run(parity: u64) {
    if let Some(seed) = number("SEED") {
        (seed % 2 == parity).then(|| run_seed(seed, true));
        return;
    }
    let (mut proofs, mut failed) = (Vec::new(), Vec::new());
    for seed in (parity..number("SEEDS").unwrap_or(3000)).step_by(2) {
        match catch_unwind(|| run_seed(seed, false)) {
            Ok(proof) => proofs.push(proof),
            Err(_) => {
                println!("seed {seed} failed");
                failed.push(seed);
            }
        }
    }

    assert!(failed.is_empty(), "{} seeds failed: {failed:?}", failed.len());
    let mean = |count: fn(&Proof) -> usize| proofs.iter().map(count).sum::<usize>() / proofs.len();
    let means = [mean(|of| of.delivered), mean(|of| of.dropped), mean(|of| of.created_nothing)];
    println!("packets judged in a seed: {means:?}");
    assert!(means[0] > 50 && means[1] > 10 && means[2] > 10, "the scripts excuse nearly all");
}

#[test]
fn the_rules_and_the_policy_hold_without_faults() {
    run(0);
}

#[test]
fn the_rules_and_the_policy_hold_between_faults() {
    run(1);
}
