use super::*;
use crate::fixtures::*;
use Output::{Ask, Report, Surveyed};

fn surveyed() -> Subnet {
    let mut subnet = Subnet::default();
    subnet.handle_interest(Lid(3));
    subnet.handle_interest(Lid(3));
    assert!(subnet.is_being_surveyed());
    assert_eq!(
        drain(|| subnet.poll_output()),
        [Ask(Request::Capabilities), Ask(Request::LinkFrom(Lid(3)))]
    );
    subnet
}

#[test]
fn a_new_sm_is_asked_for_its_abilities_but_not_for_the_same_switch() {
    let mut subnet = surveyed();
    subnet.handle_reply(Request::LinkFrom(Lid(3)), Some(&Reply::Link { to: Lid(2) }));
    subnet.handle_reply(Request::Switch(Lid(2)), Some(&Reply::Switch { multicast_capacity: 1024 }));
    subnet.handle_reset(true);
    subnet.handle_interest(Lid(3));
    assert_eq!(
        drain(|| subnet.poll_output()),
        [Ask(Request::Switch(Lid(2))), Ask(Request::Capabilities)]
    );
    assert_eq!(subnet.table_size(), Some(1024));
}

#[test]
fn no_answer_is_not_a_no() {
    let mut subnet = surveyed();
    subnet.handle_reply(Request::Capabilities, None);
    subnet.handle_reply(Request::LinkFrom(Lid(3)), None);
    assert_eq!(drain(|| subnet.poll_output()), [Surveyed, Report(Cause::TableSizeUnknown)]);
    assert!(!subnet.lacks_sendonly() && !subnet.is_being_surveyed());

    subnet.handle_reply(Request::Capabilities, None);
    subnet.handle_reply(Request::LinkFrom(Lid(3)), None);
    assert_eq!(subnet.poll_output(), None, "those were someone else's questions");
}

#[test]
fn omni_path_is_reported_once_and_not_asked_again_about_its_switches() {
    let mut subnet = surveyed();
    let answer = Reply::Capabilities { send_only_full_member: true, omni_path: true };
    subnet.handle_reply(Request::Capabilities, Some(&answer));
    subnet.handle_reply(Request::LinkFrom(Lid(3)), None);
    assert_eq!(drain(|| subnet.poll_output()), [Report(Cause::OmniPath), Surveyed]);

    subnet.handle_reset(true);
    subnet.handle_interest(Lid(3));
    subnet.handle_reply(Request::Capabilities, Some(&answer));
    assert_eq!(drain(|| subnet.poll_output()), [Ask(Request::Capabilities), Surveyed]);
}
