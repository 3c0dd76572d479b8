use super::*;
use crate::fixtures::*;

#[test]
fn the_earliest_wish_is_granted_once() {
    let (mut audit, mut clock) = (Audit::default(), clock());
    for delay in [50, 10, 90] {
        audit.handle_wish([millis(delay); 2], &mut clock);
    }
    let due = clock.now() + millis(10);
    assert_eq!(audit.poll_timeout(), Some(due));
    assert_eq!(
        [clock.now(), due, due].map(|now| audit.poll_start(false, now)),
        [false, true, false]
    );
}

#[test]
fn a_released_group_that_is_in_use_again_waits_for_a_later_audit() {
    let mut audit = Audit::default();
    [1, 2].into_iter().for_each(|number| audit.handle_release(group(number)));
    assert_eq!(audit.take_released(|mgid| *mgid == group(2)), [group(2)]);
    assert_eq!(audit.take_released(|_| true), [group(1)]);
}

#[test]
fn a_busy_port_puts_it_off_once() {
    let (mut audit, mut clock) = (Audit::default(), clock());
    audit.handle_wish([millis(0); 2], &mut clock);
    assert!(!audit.poll_start(true, clock.now()));
    assert!(audit.poll_start(true, clock.now() + PUT_OFF));
    assert_eq!(audit.poll_timeout(), None);
}
