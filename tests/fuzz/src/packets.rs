//! What comes from the fabric and from the kernel.

use std::net::Ipv6Addr;

use ibmcast_net::{Note, groups_left};
use ibmcast_proto::{
    GroupAttributes, JoinState, Lid, MemberFilter, Mgid, PKey, Reply, Request, SwitchQuestion,
    Table, transaction_of,
};

fn requests() -> [Request; 10] {
    let (pkey, state) = (PKey(0xffff), JoinState::Full);
    let (mgid, attributes) = (Mgid::broadcast_of(pkey), GroupAttributes::IPOIB_DEFAULT);
    [
        Request::Group(mgid),
        Request::Membership(mgid),
        Request::Memberships,
        Request::Groups,
        Request::Join { mgid, pkey, state, attributes, mlid: None },
        Request::Leave { mgid, state },
        Request::Capabilities,
        Request::LinkFrom(Lid(2)),
        Request::Switch(Lid(1)),
        Request::SmActivity(Lid(1)),
    ]
}

/// What `fabric` makes of it.
fn is_table_or_smp(mad: &[u8]) -> bool {
    [
        Table::members(MemberFilter::default()).decode(mad).is_ok(),
        Table::nodes().decode(mad).is_ok(),
        Table::links().decode(mad).is_ok(),
        Table::multicast_capacities().decode(mad).is_ok(),
        Table::demands_m_key(Lid(1)).decode(mad).is_ok(),
        SwitchQuestion::Top.decode(mad).is_ok(),
    ]
    .contains(&true)
}

pub(crate) fn sa_answer(mad: &[u8]) -> bool {
    assert!(!is_table_or_smp(mad) || transaction_of(mad).is_some());
    let replies = requests().map(|request| request.decode_reply(mad));
    for reply in replies.iter().flatten() {
        assert!(transaction_of(mad).is_some());
        let records = match reply {
            Reply::Group(record) => std::slice::from_ref(record),
            Reply::Groups(records) => records,
            _ => &[],
        };
        // Whatever the SA says of a group goes through the control socket.
        for record in records {
            let text = serde_json::to_string(record).unwrap();
            assert_eq!(serde_json::from_str(&text).ok(), Some(*record), "{text}");
        }
    }
    replies.iter().any(Result::is_ok)
}

/// Each request, turned into its answer.
pub(crate) fn sa_answers() -> Vec<Vec<u8>> {
    const METHOD: usize = 3;
    const RECORD_WORDS: usize = 45;
    const MGID: usize = 56;
    const MLID: usize = MGID + 36;
    let answer = |request: Request| {
        let mut mad = request.encode(1, "fe80::1".parse().unwrap());
        mad[METHOD] =
            if matches!(request, Request::Join { .. }) { 0x81 } else { mad[METHOD] | 0x80 };
        if matches!(request, Request::Memberships | Request::Groups) {
            mad[MGID] = 0xff;
        }
        (mad[RECORD_WORDS], mad[MLID]) = (7, 0xc0);
        mad.to_vec()
    };
    requests().map(answer).into()
}

pub(crate) fn report(ip: &[u8]) -> bool {
    let groups = groups_left(ip);
    // No record is shorter than eight bytes.
    assert!(groups.len() <= ip.len() / 8);
    !groups.is_empty()
}

/// A leave in each of IGMPv2, IGMPv3, MLDv1 and MLDv2.
pub(crate) fn reports() -> Vec<Vec<u8>> {
    let ipv4 = [&[0x45][..], &[0; 15], &[224, 0, 0, 22]].concat();
    let group = Ipv6Addr::new(0xff05, 0, 0, 0, 0, 0, 0, 9).octets();
    let ipv6 = [&[0x60][..], &[0; 23], &group, &[58, 0, 5, 2, 0, 0, 1, 0]].concat();
    vec![
        [&ipv4[..], &[0x17, 0, 0, 0, 239, 1, 2, 3]].concat(),
        [&ipv4[..], &[0x22, 0, 0, 0, 0, 0, 0, 1, 6, 0, 0, 1, 239, 1, 2, 3, 10, 0, 0, 1]].concat(),
        [&ipv6[..], &[132, 0, 0, 0, 0, 0, 0, 0], &group].concat(),
        [&ipv6[..], &[143, 0, 0, 0, 0, 0, 0, 1, 3, 0, 0, 0], &group].concat(),
    ]
}

pub(crate) fn tap_frame(frame: &[u8]) -> bool {
    let note = Note::from(frame);
    if let Note::Diverted(_, destination, packet) | Note::Passed(_, destination, packet) = &note {
        assert!(destination.address.is_multicast() && frame.ends_with(&packet.bytes));
    }
    note != Note::Stray
}

/// Each kind of note, before each of the reports.
pub(crate) fn tap_frames() -> Vec<Vec<u8>> {
    let header = |kind: u8| [&[1; 12][..], &[0x88, 0xb5, kind], &[0; 9]].concat();
    let frames = |kind| reports().into_iter().map(move |ip| [header(kind), ip].concat());
    (1..=5).flat_map(frames).collect()
}
