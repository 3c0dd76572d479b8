use super::*;
use crate::fixtures::*;

#[test]
fn a_port_is_crowded_near_the_common_cap_until_it_has_passed_it() {
    let (mut crowding, now) = (Crowding::default(), Instant::now());
    let mut crowded_at = |count| {
        (0..count).for_each(|number| crowding.handle_membership(group(number), true, now));
        (crowding.is_crowded(now), crowding.poll_crowded(now))
    };
    let seen = [112, 113, 128, 129].map(&mut crowded_at);
    assert_eq!(seen, [(false, false), (true, true), (true, false), (false, false)]);
}

#[test]
fn a_refusal_is_remembered_for_a_while() {
    let (mut crowding, now) = (Crowding::default(), Instant::now());
    crowding.handle_refusal(now);
    assert!(crowding.is_crowded(now) && !crowding.is_crowded(now + MEMORY));
}
