//! Logs as administrators have them.

use ibmcast_core::Severity;
use proptest::prelude::*;

use crate::support::*;

#[test]
fn the_three_layouts_of_1b11_are_one_cause() {
    let masks = "method = SubnAdmSet, scope_state = 0x1, component mask = 0x0000000000010083, expected comp mask = 0x00000000000130c7";
    let summary = read(format!(
        "{MODEL}\n\
         Jul 23 14:28:52 063739 [41401960] 0x01 -> mcmr_rcv_join_mgrp: ERR 1B11: {masks}, MGID: ff12:401b:ffff::101 from port 0x0002c90300001234 (node17 mlx4_0)\r\n\
         > Jul 23 14:29:22 063739 [41401960] -> __osm_mcmr_rcv_join_mgrp: ERR 1B11: {masks}, MGID: 0xff12401bffff0000 : 0x0000000000000101 from port 0x0002c90300001234\n"
    ));
    assert_eq!(codes(&summary), [("sender-cannot-create", Severity::Advice)]);
    let [group] = &summary.causes[0].groups[..] else { panic!("{summary:#?}") };
    let [port] = &group.ports[..] else { panic!("{summary:#?}") };
    assert_eq!(
        (&*port.name, port.occurrences.count, group.per_minute),
        ("node17 mlx4_0", 3, Some(2.0))
    );
    assert_eq!(group.occurrences.last.unwrap().to_string(), "Jul 23 14:29:22");
}

#[test]
fn the_group_decides_between_noise_and_an_outage() {
    for (mgid, code, severity) in [
        ("ff12:401b:ffff::16", "no-router", Severity::Noise),
        ("ff12:601b:ffff::16", "no-router", Severity::Noise),
        ("ff12:601b:ffff::2", "no-router", Severity::Noise),
        ("ff12:601b:ffff::1:ff00:7", "no-neighbour", Severity::Noise),
        ("ff12:401b:8001::ffff:ffff", "no-broadcast-group", Severity::Outage),
        ("ff12:4001:ffff::", "missing-rdma-group", Severity::Warning),
    ] {
        assert_eq!(codes(&read(MODEL.replace("ff12:401b:ffff::101", mgid))), [(code, severity)]);
    }
}

#[test]
fn a_node_description_may_hold_anything() {
    let name = "a) MGID ff12::9 (comp_mask 0x1) ERR 1B19";
    let summary = read(MODEL.replace("node17 mlx4_0", name));
    let group = &summary.causes[0].groups[0];
    assert_eq!((&*group.ports[0].name, &group.text), (name, &read(MODEL).causes[0].groups[0].text));
}

#[test]
fn a_reason_belongs_to_the_next_error_of_its_thread() {
    let refusal = "ERR 1B1A: validate_other_comp_fields failed for MGID: ff12:401b:ffff::";
    let summary = read(format!(
        "[A] -> f: ERR 1B30: Q_Key mismatch: query 0x1 group 0xb1b\n[B] -> f: ERR 1B34: SL mismatch: query 10 group 0\n\
         [A] -> f: {refusal}1 port 0x1 (a), sending\n[B] -> f: {refusal}2 port 0x2 (b), sending\n\
         [C] -> f: ERR 1B33: TClass mismatch: query 8 group 0"
    ));
    let texts: Vec<_> = summary.causes[0].groups.iter().map(|group| group.text.as_str()).collect();
    for (group, reason) in
        [("224.0.0.1", "Q_Key 0x1 "), ("224.0.0.2", "SL 10 "), ("a group", "TClass 8 ")]
    {
        assert!(
            texts.iter().any(|text| text.contains(group) && text.contains(reason)),
            "{texts:#?}"
        );
    }
}

#[test]
fn kernel_lines_are_read_from_dmesg_syslog_and_the_journal() {
    let message = "multicast join failed for ff12:401b:8002:0000:0000:0000:ffff:ffff, status -22";
    for (start, name, time) in [
        ("[   12.345678] ib0: ", "ib0", Some("boot+12.345s")),
        (
            "[Tue Jul  2 14:28:22 2024] mlx4_ib0.8002: sendonly ",
            "mlx4_ib0.8002",
            Some("Jul 02 14:28:22"),
        ),
        (
            "Jul 23 14:28:22 node3 kernel: [ 12.3] ibp65s0: ",
            "node3 ibp65s0",
            Some("Jul 23 14:28:22"),
        ),
        ("2024-07-23T14:28:22.5+0200 node3 kernel: ib0: ", "node3 ib0", Some("Jul 23 14:28:22")),
        ("ib0: ", "ib0", None),
    ] {
        let summary = read(format!("{start}{message}"));
        assert_eq!(codes(&summary), [("broadcast-join-refused", Severity::Outage)]);
        let port = &summary.causes[0].groups[0].ports[0];
        assert_eq!(
            (&*port.name, port.occurrences.first.map(|at| at.to_string()).as_deref()),
            (name, time)
        );
    }
}

#[test]
fn other_known_lines_have_their_causes() {
    for (line, code) in [
        (
            "-W- Suboptimal rate for group. Lowest member rate:40Gbps > group-rate:10Gbps",
            "suboptimal-rate",
        ),
        ("ib0: enabling connected mode will cause multicast packet drops", "connected-mode"),
        ("ib0.8001: P_Key 0x8001 is not found", "not-in-partition"),
        ("-> f: ERR 1B23: __get_new_mlid failed", "mlids-exhausted"),
        (
            "-> f: ERR 1B12: validate_more_comp_fields, validate_port_caps, or JoinState = 0 failed from port 0x2 (b), sending",
            "join-refused",
        ),
        ("-> f: ERR 3113: MAD completed in error", "other-sm-error"),
    ] {
        assert_eq!(read(line).causes[0].code, code);
    }
}

#[test]
fn times_survive_disorder_and_a_new_year() {
    let at = |time| MODEL.replace("Jul 23 14:28:22", time) + "\n";
    let summary = read(["Jan 01 00:00:30", "Dec 31 23:59:30", "Jan 01 00:00:00"].map(at).concat());
    let cause = &summary.causes[0];
    assert_eq!(
        (cause.occurrences.first.unwrap().to_string().as_str(), cause.per_minute),
        ("Dec 31 23:59:30", Some(2.0))
    );
}

#[test]
fn what_cannot_be_read_is_counted() {
    let lines = read(
        [MODEL.as_bytes(), b"\n\xff\xfe caf\xe9\nSUBNET UP\n", &MODEL.as_bytes()[..120]].concat(),
    )
    .lines;
    assert_eq!((lines.total, lines.explained, lines.unrelated, lines.damaged), (4, 1, 2, 1));
}

#[test]
fn a_flood_of_groups_is_counted_whole_and_hides_no_outage() {
    let line = |group: &str| MODEL.replace("::101", group) + "\n";
    let flood: String = (0..8000).map(|group| line(&format!("::f00:{group:x}"))).collect();
    let summary = read(flood + &line("::ffff:ffff"));
    assert_eq!(summary.causes[0].code, "no-broadcast-group");
    assert_eq!((summary.causes[1].occurrences.count, summary.lines.not_itemised), (8000, 3000));
}

proptest! {
    #[test]
    fn damage_never_upsets_the_count(cut in 0..MODEL.len(), length in 0..40_usize, junk: Vec<u8>) {
        let model = MODEL.as_bytes();
        let text = [&model[..cut], &junk, &model[model.len().min(cut + length)..], b"\n"].concat();
        let summary = read(&text);
        prop_assert_eq!(summary.lines.total, text.iter().filter(|&&byte| byte == b'\n').count() as u64);
        prop_assert!(summary.causes.iter().map(|cause| cause.occurrences.count).sum::<u64>() <= summary.lines.explained);
    }
}
