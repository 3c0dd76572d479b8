//! Lines that are easily taken for something else.

use ibmcast_core::Severity::{Advice, Noise, Outage, Warning};

use crate::support::*;

const SM: &str = "Jul 23 14:28:22 063739 [ACCF6700] 0x01 -> ";

fn failed(kind: &str, mgid: &str) -> String {
    format!("[ 5.25] ib0: {kind}multicast join failed for {mgid}, status -22\n")
}

#[test]
fn the_kernels_side_of_a_missing_router_is_noise_too() {
    for (kind, mgid, expected) in [
        ("sendonly ", "ff12:401b:ffff:0000:0000:0000:0000:0016", ("no-router", Noise)),
        ("", "ff12:401b:ffff:0000:0000:0000:0000:0002", ("no-router", Noise)),
        ("", "ff12:601b:ffff:0000:0000:0000:0000:0016", ("no-router", Noise)),
        ("sendonly ", "ff12:601b:ffff:0000:0000:0001:ff00:0007", ("no-neighbour", Noise)),
        ("", "ff12:601b:ffff:0000:0000:0001:ff00:0007", ("kernel-join-refused", Outage)),
        ("sendonly ", "ff12:401b:ffff:0000:0000:0000:0000:0101", ("sender-join-refused", Warning)),
        ("", "ff12:401b:8000:0000:0000:0000:ffff:ffff", ("pkey-unset", Outage)),
        ("", "ff:12:40:1b:80:02:00:00:00:00:00:00:ff:ff:ff:ff", ("broadcast-join-refused", Outage)),
    ] {
        assert_eq!(codes(&read(failed(kind, mgid))), [expected], "{kind}{mgid}");
    }
}

#[test]
fn a_join_that_fails_at_the_adapter_is_not_laid_at_the_sas_door() {
    let mgid = "ff12:401b:ffff:0000:0000:0000:ffff:ffff";
    let attach = format!(
        "[ 5.1] ib0: failed to attach to multicast group, ret = -12\n[ 5.2] ib0: couldn't attach QP to multicast group {mgid}\n"
    );
    let summary = read(attach.clone() + &failed("", mgid));
    assert_eq!(
        (codes(&summary), summary.causes[0].groups.len()),
        (vec![("attach-failed", Outage)], 1)
    );

    let elsewhere = read(attach + &failed("", mgid).replace("ib0", "ib1"));
    assert!(codes(&elsewhere).contains(&("broadcast-join-refused", Outage)));
}

#[test]
fn the_sms_other_errors_say_what_they_mean_for_multicast() {
    for (line, code, severity, phrase) in [
        (
            "parse_part_conf: PARSE ERROR: line 12: no partition definition found",
            "partitions-rejected",
            Outage,
            "line 12",
        ),
        (
            "osm_prtn_make_partitions: Partition configuration in error; retrying with default config",
            "partitions-rejected",
            Warning,
            "empty",
        ),
        (
            "ip_mgroup_rate_ok: IP MC group (ff12:401b::101) specified with invalid rate (7): partition pkey = 0x0002 (a) [Partition broadcast group rate = 3]",
            "group-skipped",
            Warning,
            "(NTP) on partition 0x0002, which partitions.conf defines: its rate",
        ),
        (
            "ip_mgroup_mtu_ok: IP MC group (ff12:401b::101) specified with invalid mtu (5): partition pkey = 0x7fff (a)",
            "group-skipped",
            Warning,
            "its MTU",
        ),
        (
            "ip_mgroup_pkey_ok: IP MC group (ff12:401b:8003::101) specified with invalid pkey 0x8003 for partition pkey = 0x0002 (a)",
            "group-skipped",
            Warning,
            "its P_Key",
        ),
        (
            "f: ERR 0A06: Unable to route MLID 0xC01F for port 0x2c90300001234",
            "mlid-unrouted",
            Outage,
            "MLID 0xc01f",
        ),
        (
            "f: ERR 0A08: Unable to locate a suitable switch for group 0xC002",
            "mlid-unrouted",
            Outage,
            "MLID 0xc002",
        ),
        (
            "f: ERR 0A15: Insufficient memory to build multicast tree",
            "mlid-unrouted",
            Outage,
            "a group",
        ),
        (
            "f: ERR 0505: Failed to set PKey 0x8002 in block 0 idx 2 for node 0x0002c90300001234 port 1 (n1)",
            "pkey-not-delivered",
            Outage,
            "P_Key 0x8002",
        ),
        (
            "f: ERR 0512: Failed to set PKey 0x8002 because Pkey table is full for node 0x0002c90300001234 port 1 (n1)",
            "pkey-not-delivered",
            Outage,
            "table is full",
        ),
        (
            "f: ERR 5703: Failure initiating PKeyTable set request to VPort 0x0002c90300001234",
            "pkey-not-delivered",
            Outage,
            "a P_Key",
        ),
    ] {
        let summary = read(format!("{SM}{line}"));
        assert_eq!(codes(&summary), [(code, severity)], "{line}");
        assert!(summary.causes[0].groups[0].text.contains(phrase), "{summary:#?}");
    }
}

#[test]
fn a_rejected_file_is_one_outage() {
    let summary = read(format!(
        "{SM}f: PARSE ERROR: line 2: bad PortGUID\n{SM}f: Partition configuration in error; retrying with default config\n"
    ));
    assert_eq!(
        (codes(&summary), summary.lines.explained),
        (vec![("partitions-rejected", Outage)], 2)
    );
}

#[test]
fn a_port_that_ibdiagnet_finds_too_slow_is_an_outage_and_no_higher_rate_is_advised() {
    for (reason, phrase) in [
        ("rate:20Gbps < group:40Gbps", "runs at 20Gb/s and the group needs 40Gb/s"),
        ("MTU:2048Byte < group:4096Byte", "is 2048 bytes and the group needs 4096"),
    ] {
        let summary = read(format!(
            "-W- Port n7/U1/P1 lid=0x0007 guid=0x0002c90300001234 dev=4099 can not\n    join due to {reason}\n\
             -W- Suboptimal rate for group. Lowest member rate:56Gbps > group-rate:40Gbps\n"
        ));
        assert_eq!(codes(&summary), [("join-refused", Outage), ("suboptimal-rate", Advice)]);
        let group = &summary.causes[0].groups[0];
        assert!(group.text.contains(phrase) && &*group.ports[0].name == "n7/U1/P1", "{group:#?}");
        assert_eq!(summary.causes[1].groups[0].fix, None);
    }
}

#[test]
fn other_stacks_lines_are_read_and_get_no_advice_about_opensm() {
    let fm = "Jul 23 14:28:22 head fm0_sm[4321]: ERROR[sa]: SA: sa_McMemberRecord_Set: ";
    let from = "request from n7 hfi1_0 Port 1, PortGUID 0x0011750101234567, LID 0x00000007, returning status 0x0200";
    let missing = |low| {
        format!("{fm}MGID 0xff12401b80010000:0x00000000{low} does not exist; Failing JOIN {from}")
    };
    for (line, code) in [
        (missing("00000016"), "no-router"),
        (missing("00000101"), "sender-cannot-create"),
        (missing("ffffffff"), "no-broadcast-group"),
        (format!("{fm}No multicast LIDs available for CREATE {from}"), "mlids-exhausted"),
        (
            format!(
                "{fm}QKey of 0x1 does not match group QKey of 0x0 for group 0xff12401b80010000:0000000000000101 in {from}"
            ),
            "values-differ",
        ),
        (format!("{fm}Join state of 0 for {from}"), "other-multicast-error"),
    ] {
        let summary = read(&line);
        let group = &summary.causes[0].groups[0];
        assert_eq!((summary.causes[0].code.as_str(), &*group.ports[0].name), (code, "n7 hfi1_0"));
        assert!(!group.fix.clone().unwrap_or_default().contains("OpenSM"), "{group:#?}");
    }
    assert_eq!(codes(&read("ib0.8002: P_Key 0x8002 not found")), [("not-in-partition", Outage)]);
    assert_eq!(codes(&read("ib0: P_Key 0x8000 is Invalid")), [("pkey-unset", Outage)]);
}

#[test]
fn other_programs_errors_are_not_opensms() {
    for line in [
        "Jul 23 14:28:22 n1 cache[12]: ERR face not recognised",
        "Jul 23 14:28:22 n1 backup_job: ERR 1B11: tape full",
        "Jul 23 14:28:22 n1 proxy[12]: a -> b: ERR 0404: no such page",
        "Jul 23 14:28:22 n1 shell[12]: PARSE ERROR: line 3: unexpected token",
        "ERR 2002 cannot connect",
    ] {
        let lines = read(line).lines;
        assert_eq!((lines.explained, lines.damaged), (0, 0), "{line}");
    }
    for line in [
        "Jul 23 14:28:22 head OpenSM[12]: mcmr_rcv_create_new_mgrp: ERR 1B19: get_new_mlid failed",
        "mcmr_rcv_create_new_mgrp: ERR 1B19: get_new_mlid failed",
        "ERR 1B19: get_new_mlid failed",
    ] {
        assert_eq!(codes(&read(line)), [("mlids-exhausted", Outage)], "{line}");
    }
}

#[test]
fn only_a_log_of_a_known_kind_is_understood_to_have_no_fault() {
    for (text, understood) in [
        (format!("{SM}SUBNET UP\n"), true),
        ("[    0.000000] Linux version 6.1.0\n".into(), true),
        (String::new(), false),
        ("Jul 23 14:28:22 n1 cron[12]: started\n".into(), false),
        (format!("{SM}SUBNET UP\n{}", &MODEL[..150]), false),
    ] {
        assert_eq!(read(&text).understood, understood, "{text}");
    }
}
