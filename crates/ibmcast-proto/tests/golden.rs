//! MADs exchanged with OpenSM 3.3.23 by the port fe80::10:5, and tables and topology records built
//! from their layouts.

use ibmcast_proto::*;

const BROADCAST_REPLY: &str = "
    01030281 00000000 00010000 00000001 00380000 00000000 00000000 00000000
    00000000 00000000 00000000 00070000 00000000 00000001 ff12401b ffff0000
    00000000 ffffffff 00000000 00000000 00000000 00000000 00000b1b c0008400
    ffff8392 00000000 20000000 00000000";

fn bytes(hex: &str) -> Vec<u8> {
    let words = hex.split_whitespace();
    words.flat_map(|word| u32::from_str_radix(word, 16).unwrap().to_be_bytes()).collect()
}

fn assert_encodes(request: Request, hex: &str) {
    let mut expected = bytes(hex);
    expected.resize(MAD_LEN, 0);
    assert_eq!(request.encode(1, "fe80::10:5".parse().unwrap())[..], expected);
}

/// A successful reply to `request` with this payload.
fn reply(request: Request, method: u8, payload: &[u8]) -> Vec<u8> {
    let mut mad = request.encode(1, Gid::from_octets([0; 16]))[..56].to_vec();
    mad[3] = method;
    mad[45] = 7;
    mad.extend(payload);
    mad
}

fn ntp() -> Mgid {
    "ff12:401b:ffff::101".parse().unwrap()
}

fn broadcast() -> Mgid {
    "ff12:401b:ffff::ffff:ffff".parse().unwrap()
}

fn record(mgid: Mgid, mlid: u16) -> GroupRecord {
    GroupRecord {
        mgid,
        mlid: Mlid::new(mlid).unwrap(),
        pkey: PKey(0xffff),
        attributes: GroupAttributes::IPOIB_DEFAULT,
    }
}

fn join(mlid: Option<Mlid>) -> Request {
    Request::Join {
        mgid: ntp(),
        pkey: PKey(0x7fff),
        state: JoinState::SendOnly,
        attributes: GroupAttributes::IPOIB_DEFAULT,
        mlid,
    }
}

#[test]
fn get_the_broadcast_group() {
    let request = Request::Group(broadcast());
    assert_encodes(
        request,
        "01030201 00000000 00000000 00000001 00380000 00000000 00000000 00000000
         00000000 00000000 00000000 00000000 00000000 00000001 ff12401b ffff0000
         00000000 ffffffff",
    );
    let mad = bytes(BROADCAST_REPLY);
    assert_eq!(transaction_of(&mad), Some(1));
    assert_eq!(request.decode_reply(&mad), Ok(Reply::Group(record(broadcast(), 0xc000))));
}

#[test]
fn create_as_a_sender() {
    assert_encodes(
        join(None),
        "01030202 00000000 00000000 00000001 00380000 00000000 00000000 00000000
         00000000 00000000 00000000 00000000 00000000 000173f7 ff12401b ffff0000
         00000000 00000101 fe800000 00000000 00000000 00100005 00000b1b 00008400
         ffff8300 00000000 08000000",
    );
    let mad = bytes(
        "01030281 00000000 00010000 00000001 00380000 00000000 00000000 00000000
         00000000 00000000 00000000 00070000 00000000 000173f7 ff12401b ffff0000
         00000000 00000101 fe800000 00000000 00000000 00100005 00000b1b c0048400
         ffff8380 00000000 08000000 00000000",
    );
    assert_eq!(join(None).decode_reply(&mad), Ok(Reply::Group(record(ntp(), 0xc004))));
}

#[test]
fn a_join_can_ask_for_an_mlid() {
    assert_encodes(
        join(Mlid::new(0xc004)),
        "01030202 00000000 00000000 00000001 00380000 00000000 00000000 00000000
         00000000 00000000 00000000 00000000 00000000 000173ff ff12401b ffff0000
         00000000 00000101 fe800000 00000000 00000000 00100005 00000b1b c0048400
         ffff8300 00000000 08000000",
    );
}

#[test]
fn the_refusal_behind_err_1b11() {
    let mad = bytes(
        "01030281 06000000 00010000 00000001 00380000 00000000 00000000 00000000
         00000000 00000000 00000000 00000000 00000000 00010083 ff12401b ffff0000
         00000000 00000101 fe800000 00000000 00000000 00100005 00000000 00000000
         ffff0000 00000000 01000000 00000000",
    );
    let refused = Reply::Refused(SaStatus::INSUFFICIENT_COMPONENTS);
    assert_eq!(join(None).decode_reply(&mad), Ok(refused));
}

#[test]
fn leave_as_a_sender() {
    let request = Request::Leave { mgid: ntp(), state: JoinState::SendOnly };
    assert_encodes(
        request,
        "01030215 00000000 00000000 00000001 00380000 00000000 00000000 00000000
         00000000 00000000 00000000 00000000 00000000 00010003 ff12401b ffff0000
         00000000 00000101 fe800000 00000000 00000000 00100005 00000000 00000000
         00000000 00000000 08000000",
    );
    let mad = bytes(
        "01030295 00000000 00010000 00000001 00380000 00000000 00000000 00000000
         00000000 00000000 00000000 00070000 00000000 00010003 ff12401b ffff0000
         00000000 00000101 fe800000 00000000 00000000 00100005 00000000 00008000
         00008080 00000000 00000000 00000000",
    );
    assert_eq!(request.decode_reply(&mad), Ok(Reply::Left));
}

#[test]
fn opensm_supports_send_only_full_members() {
    let request = Request::Capabilities;
    assert_encodes(request, "01030201 00000000 00000000 00000001 00010000");
    let mut mad = bytes(
        "01030281 00000000 00010000 00000001 00010000 00000000 00000000 00000000
         00000000 00000000 00000000 00000000 00000000 00000000 01022602 0016bd10",
    );
    let capable =
        |send_only_full_member| Ok(Reply::Capabilities { send_only_full_member, omni_path: false });
    assert_eq!(request.decode_reply(&mad), capable(true));
    mad[61] &= !0x02;
    assert_eq!(request.decode_reply(&mad), capable(false));
}

#[test]
fn membership_questions_name_our_port() {
    assert_encodes(
        Request::Membership(ntp()),
        "01030201 00000000 00000000 00000001 00380000 00000000 00000000 00000000
         00000000 00000000 00000000 00000000 00000000 00000003 ff12401b ffff0000
         00000000 00000101 fe800000 00000000 00000000 00100005",
    );
    assert_encodes(
        Request::Memberships,
        "01030212 00000000 00000000 00000001 00380000 00000000 00000000 00000000
         00000000 00000000 00000000 00000000 00000000 00000002 00000000 00000000
         00000000 00000000 fe800000 00000000 00000000 00100005",
    );
}

#[test]
fn tables_of_any_length_are_read_whole_or_not_at_all() {
    let decode = |payload: &[u8]| {
        Request::Memberships.decode_reply(&reply(Request::Memberships, 0x92, payload))
    };
    let row = &bytes(BROADCAST_REPLY)[56..];
    let groups = |count| Ok(Reply::Groups(vec![record(broadcast(), 0xc000); count]));
    for count in [0, 1, 4, 1000] {
        assert_eq!(decode(&row.repeat(count)), groups(count));
    }
    assert_eq!(decode(&[row, &[0; 144]].concat()), groups(1));
    assert_eq!(decode(&row.repeat(4)[..200]), Err(MalformedReply::Short));
}

#[test]
fn the_table_size_is_two_questions_away() {
    let link = Request::LinkFrom(Lid(5));
    assert_encodes(
        link,
        "01030201 00000000 00000000 00000001 00200000 00000000 00000000 00000000
         00000000 00000000 00000000 00000000 00000000 00000001 00050000",
    );
    let mad = reply(link, 0x81, &bytes("00050103 00020000"));
    assert_eq!(link.decode_reply(&mad), Ok(Reply::Link { to: Lid(2) }));
    assert_eq!(Request::LinkFrom(Lid(6)).decode_reply(&mad), Err(MalformedReply::Subject));

    let switch = Request::Switch(Lid(2));
    let mad = reply(switch, 0x81, &bytes("00020000 c0000000 04000009"));
    assert_eq!(mad[16..18], [0x00, 0x14]);
    assert_eq!(switch.decode_reply(&mad), Ok(Reply::Switch { multicast_capacity: 1024 }));
    assert_eq!(Request::Switch(Lid(3)).decode_reply(&mad), Err(MalformedReply::Subject));
}

#[test]
fn the_sms_activity_count_is_asked_for_by_its_lid() {
    let request = Request::SmActivity(Lid(1));
    assert_encodes(
        request,
        "01030201 00000000 00000000 00000001 00180000 00000000 00000000 00000000
         00000000 00000000 00000000 00000000 00000000 00000001 00010000",
    );
    let mad = reply(
        request,
        0x81,
        &bytes("00010000 02000000 00000200 00000000 00000000 0001056a 03000000"),
    );
    assert_eq!(request.decode_reply(&mad), Ok(Reply::SmActivity { count: 0x1056a }));
    assert_eq!(Request::SmActivity(Lid(2)).decode_reply(&mad), Err(MalformedReply::Subject));
}

#[test]
fn a_mad_that_answers_something_else_is_rejected() {
    let request = Request::Group(broadcast());
    for (at, byte, error) in [
        (1, 0x04, MalformedReply::Class(0x04)),
        (3, 0x01, MalformedReply::Method(0x01)),
        (3, 0x95, MalformedReply::Method(0x95)),
        (17, 0x35, MalformedReply::Attribute(0x35)),
        (71, 0x01, MalformedReply::Subject),
        (92, 0x00, MalformedReply::NotMulticast),
    ] {
        let mut mad = bytes(BROADCAST_REPLY);
        mad[at] = byte;
        assert_eq!(request.decode_reply(&mad), Err(error));
    }
    for length in 0..108 {
        let mad = &bytes(BROADCAST_REPLY)[..length];
        assert_eq!(request.decode_reply(mad), Err(MalformedReply::Short));
    }
}

#[test]
fn a_lost_get_is_tried_as_a_table_until_one_has_passed() {
    let (mut dialect, request) = (Dialect::default(), Request::Group(broadcast()));
    let method = |phrasing: Phrasing| phrasing.encode(1, Gid::from_octets([0; 16]))[3];
    let get = dialect.phrase(request, [].into_iter());
    let table = dialect.phrase(request, [get].into_iter());
    let third = dialect.phrase(request, [get, table].into_iter());
    assert_eq!([get, table, third].map(method), [0x01, 0x12, 0x01]);

    let missing = Heard::Reply(Reply::Refused(SaStatus::NO_RECORDS));
    assert_eq!(dialect.hear(table, &reply(request, 0x92, &[])), Ok(missing));
    assert_eq!(dialect.phrase(request, [].into_iter()), get, "one loss proves nothing");
    let row = &bytes(BROADCAST_REPLY)[56..];
    let found = dialect.hear(table, &reply(request, 0x92, row));
    assert_eq!(dialect.phrase(request, [].into_iter()), table);

    assert_eq!(dialect.hear(get, &bytes(BROADCAST_REPLY)), found);
    assert_eq!(dialect.phrase(request, [get].into_iter()), get);
}

#[test]
fn a_switch_is_asked_for_its_top_and_for_blocks_of_its_table() {
    let (mlid, port) = (Mlid::new(0xc041).unwrap(), 36);
    let block = SwitchQuestion::Block(MftBlock::of(mlid, port));
    assert_eq!(
        block.encode()[..24],
        bytes("01010101 00000000 00000000 00000000 001b0000 20000002")
    );
    let answer = |question: SwitchQuestion, data: &str| {
        let (mut mad, data) = (question.encode(), bytes(data));
        mad[3] = 0x81;
        mad[64..][..data.len()].copy_from_slice(&data);
        question.decode(&mad).unwrap()
    };

    let SwitchAnswer::Block(masks) = answer(block, "ffff0010") else { panic!("no block") };
    assert_eq!((32..48).filter(|&port| masks.forwards(mlid, port)).collect::<Vec<_>>(), [port]);
    let with_top = "c0000000 40000009 00000000 00000000 0000c03f";
    assert_eq!(answer(SwitchQuestion::Top, with_top), SwitchAnswer::Top(0xc03f));
    assert_eq!(answer(SwitchQuestion::Top, "c0000000 40000009"), SwitchAnswer::Top(0xffff));
}
