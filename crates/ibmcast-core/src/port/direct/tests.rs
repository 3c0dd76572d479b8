use super::*;
use crate::fixtures::*;

fn own() -> Mgid {
    "ff12:a01c:ffff::77".parse().unwrap()
}

fn wanted(state: JoinState) -> Option<Wanted> {
    let (chosen, inherited) = (ChosenAttributes::default(), Some(GroupAttributes::IPOIB_DEFAULT));
    Some(Wanted { state, pkey: PKey(0xffff), chosen, inherited })
}

/// A full pin, after these answers to its requests.
fn after(replies: &[Reply], clock: &mut Clock) -> DirectPin {
    let mut pin = DirectPin::new(own());
    pin.handle_wanted(wanted(JoinState::Full), clock);
    for reply in replies {
        pin.handle_reply(pin.request().unwrap(), reply, clock);
    }
    pin
}

const LEAVE: fn() -> Request = || Request::Leave { mgid: own(), state: JoinState::Full };

#[test]
fn a_join_is_saved_before_it_is_sent_and_until_its_leave_is_answered() {
    let mut clock = clock();
    let mut pin = after(&[MISSING], &mut clock);
    assert_eq!((pin.joined(), pin.poll_output()), (Some(JoinState::Full), Some(Output::Save)));
    pin.handle_reply(pin.request().unwrap(), &found(own(), 5), &mut clock);

    pin.handle_wanted(None, &clock);
    assert_eq!((pin.request(), pin.joined()), (Some(LEAVE()), Some(JoinState::Full)));
    pin.handle_reply(LEAVE(), &Reply::Left, &mut clock);
    assert!(pin.is_idle());
}

#[test]
fn a_membership_that_was_there_before_is_never_left() {
    let mut clock = clock();
    let mut pin = after(&[found(own(), 5), found(own(), 5), found(own(), 5)], &mut clock);
    assert_eq!(pin.held(), Some((JoinState::Full, mlid(5))));
    pin.handle_wanted(None, &clock);
    assert!(pin.is_idle());
}

#[test]
fn another_kind_of_pin_leaves_the_old_bit_first() {
    let mut clock = clock();
    let mut pin = after(&[MISSING, found(own(), 5)], &mut clock);
    pin.handle_wanted(wanted(JoinState::SendOnly), &clock);
    assert_eq!(pin.request(), Some(LEAVE()));
}

#[test]
fn an_inherited_join_waits_for_its_pin_and_is_then_left() {
    let mut clock = clock();
    let mut pin = DirectPin::inherited(own(), JoinState::Full, clock.now());
    pin.handle_wanted(None, &clock);
    assert_eq!(pin.request(), None);
    clock.set(pin.poll_timeout().unwrap());
    pin.handle_wanted(None, &clock);
    assert_eq!(pin.request(), Some(LEAVE()));
}

#[test]
fn a_refusal_backs_off_and_a_lost_record_is_joined_again() {
    let mut clock = clock();
    let refused = after(&[MISSING, Reply::Refused(SaStatus::INVALID)], &mut clock);
    assert_eq!(
        (refused.fault(), refused.joined()),
        (Some(&Cause::PinRefused(SaStatus::INVALID)), None)
    );
    assert!(refused.poll_timeout().is_some());

    let mut pin = after(&[MISSING, found(own(), 5)], &mut clock);
    pin.handle_audit(None);
    pin.handle_reply(Request::Membership(own()), &MISSING, &mut clock);
    pin.handle_wanted(wanted(JoinState::Full), &clock);
    assert_eq!(pin.request(), Some(Request::Group(own())));
}
