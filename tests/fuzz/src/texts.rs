//! What people give to `explain` and `partitions`.

use ibmcast_core::Severity;
use ibmcast_diag::log::{LogReader, Summary};
use ibmcast_diag::partitions::{self, Changes, Members, NewMember};
use ibmcast_diag::value;
use ibmcast_proto::{ChosenAttributes, PKey, Rate};

fn summary<'a>(blocks: impl Iterator<Item = &'a [u8]>) -> Summary {
    let mut reader = LogReader::default();
    blocks.for_each(|block| reader.read(block));
    reader.finish()
}

pub(crate) fn log(text: &[u8]) -> bool {
    let lines = || text.split_inclusive(|&byte| byte == b'\n');
    let whole = summary([text].into_iter());
    assert_eq!(whole.lines.total, lines().count() as u64);
    // Where a block ends must not matter.
    let json = |summary| serde_json::to_string(summary).unwrap();
    assert_eq!(json(&whole), json(&summary(lines())));
    whole.lines.explained > 0
}

pub(crate) fn logs() -> Vec<Vec<u8>> {
    let sm = |text| format!("Jul 23 14:28:22 063739 [ACCF6700] 0x01 -> a_function: {text}\n");
    let join = "ib0: sendonly multicast join failed for ff12:401b:ffff:0000:0000:0000:0000:0016, status -22";
    let rule = "-".repeat(15);
    let seeds = [
        sm("ERR 1B11: Port 0x0002c90300001234 (n1 mlx4_0) failed to join non-existing\n> multicast group with MGID ff12:401b:ff\n> ff::101, insufficient (comp_mask 0x10083)"),
        sm("ERR 1B11: component mask = 0x10083, MGID: 0xff12401bffff0000 : 0x0000000000000101 from port 0x1 (a)"),
        sm("ERR 1B30: Q_Key mismatch: query 0x1 group 0xb1b") + &sm("ERR 1B1A: MGID: ff12::1 port 0x2 (b), sending"),
        sm("Port's RATE 2 is less than 3") + &sm("ERR 1B25: MGID: ff12:601b:ffff::2 for PortGID: fe80::1"),
        sm("ERR 0A06: Unable to route MLID 0xC000 for port 0x1") + &sm("ERR 0512: PKey 0x8001 for node 0x1 port 1 (a)"),
        sm("PARSE ERROR: line 7: bad PortGUID") + &sm("Partition configuration in error; retrying with default config"),
        sm("IP MC group (ff12:401b::1) specified with invalid rate (7): partition pkey = 0x7fff"),
        format!("n1: [ 1.5] {join}\n2024-07-23T14:28:22.5 n1 last message repeated 3 times\n"),
        format!("{rule}\nn[1-2] (2)\n{rule}\n[Tue Jul  2 14:28:22 2024] \x1b[1m{join}\x1b[m\u{a0}\n"),
        format!(r#"{{"MESSAGE":"{join}","_HOSTNAME":"n1","SYSLOG_IDENTIFIER":"kernel","__REALTIME_TIMESTAMP":"17"}}"#),
        "ib0: couldn't attach QP to multicast group ff:12:40:1b:ff:ff:00:00:00:00:00:00:ff:ff:ff:ff\nib0: P_Key 0x8000 is not found".into(),
        "ib0: mtu > 2044 will cause multicast packet drops.\nib0: packet len 4100 (> 2048) too long to send".into(),
        "-W- Port n1/P1 guid=0x1 can not join due to rate:10Gbps < group:40Gbps\n-W- Suboptimal rate for group. Lowest member rate:40Gbps > group-rate:10Gbps".into(),
        "fm0_sm[1]: sa_McMemberRecord_Set: MGID 0xff12401b80010000:0x0000000000000016 does not exist; request from n1 Port 1, PortGUID 0x1, LID 0x1".into(),
    ];
    seeds.map(String::into_bytes).into()
}

fn changes() -> [Changes; 3] {
    let rate = ChosenAttributes { rate: Some(Rate::from_code(6)), ..ChosenAttributes::default() };
    let member = NewMember { pkey: PKey(1), port: Members::OneHost(1), full: true };
    [
        Changes {
            ip_groups: ["ff12:401b:ffff::101".parse().unwrap()].into(),
            ..Changes::default()
        },
        Changes { broadcasts: vec![(PKey(0x7fff), rate)], ..Changes::default() },
        Changes {
            members: vec![member],
            broadcasts: vec![(PKey(1), ChosenAttributes::default())],
            ..Changes::default()
        },
    ]
}

pub(crate) fn partitions_file(file: &[u8]) -> bool {
    let lines = file.split_inclusive(|&byte| byte == b'\n').count();
    let old = partitions::check(file, true);
    assert!(old.findings.iter().all(|finding| finding.line.unwrap_or(0) <= lines));
    let has_outage = |checked: &partitions::Checked| {
        checked.findings.iter().any(|finding| finding.explanation.severity == Severity::Outage)
    };
    let suggestions = changes().map(|changes| partitions::suggest(file, &changes));
    for (number, suggestion) in suggestions.iter().enumerate() {
        let Ok(suggestion) = suggestion else { continue };
        let new = partitions::check(&suggestion.file, true);
        assert!(old.groups.iter().all(|old| new.groups.iter().any(|new| new.mgid == old.mgid)));
        assert!(has_outage(&old) || !has_outage(&new), "change {number} brought an outage");
    }
    suggestions.iter().any(Result::is_ok)
}

pub(crate) fn partitions_files() -> Vec<Vec<u8>> {
    crate::texts(&[
        "# nothing\n",
        "Default=0x7fff, ipoib, rate=7, mtu=5, sl=3, Q_Key=0x12, TClass=8, FlowLabel=5 : ALL, SELF=full ;",
        "Default : ALL_CAS=both, ALL_SWITCHES ;\nDefault, ipoib, rate=3 mtu=4 scope=2 :\n\tmgid=ff12:401b::101 # NTP\n\tmgid=ff15::1, scope=5, qkey=1\n\tNONE ;\n",
        "a=0x8001, indx0, defmember=full : 0x1,\n 010=limited,\n mgid=ff12:601b:8001::16, sl=2\n 0x2 ; b, ipoib : ALL_ROUTERS",
    ])
}

pub(crate) fn value(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    let decoded = [value::decode(&text), value::groups_in(&text)];
    for decoded in decoded.iter().flatten() {
        serde_json::to_string(decoded).unwrap();
    }
    decoded.iter().any(Option::is_some) || partitions::parse_flags(text.split(',')).is_ok()
}

pub(crate) fn values() -> Vec<Vec<u8>> {
    crate::texts(&[
        "ERR 1B11:",
        "status -22",
        "(comp_mask 0x10083)",
        "0xc000",
        "Q_Key=0xb1b",
        "[no-listener]",
        "224.0.1.1",
        "MGID....ff12:601b:8001::1:ff00:7\nMlid....0xC001",
        "0xff12401bffff0000 : 0x0000000000000101",
        "brd 00:ff:ff:ff:ff:12:40:1b:80:05:00:00:00:00:00:00:ff:ff:ff:ff",
        "rate=7,mtu=5,sl=3",
    ])
}
