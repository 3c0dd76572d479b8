//! The fixes that `partitions check` gives.
//!
//! `«old|new»` marks what a fix replaces, and a `?` in `new` is the text that it gives to paste.

use ibmcast_lab::*;

use super::daemon::{HOST_1, WITHOUT_IPOIB};
use super::site::PARTITION;
use super::trial::Subject::{Group, IpGroups, Member, Partition};
use super::trial::{Trial, check};
use crate::support::*;

fn added(code: &'static str, lines: &str) -> Trial {
    let lines = lines.replace("HOST_1", "0x0200000000000201").replace("BLANKS", &" ".repeat(4053));
    Trial::new(code, check, move |site| site.define(&lines))
}

/// OpenSM takes none of the file, so the fix brings back all that the site had.
fn rejected(code: &'static str, lines: &str) -> Trial {
    added(code, lines).restoring().changing(Partition(PARTITION))
}

/// The mistake is in the partition's values.
fn misvalued(code: &'static str, flags: &str) -> Trial {
    added(code, &format!("tenant=0x5, ipoib, {flags} : SELF=full, HOST_1=full ;"))
        .changing(IpGroups(PARTITION))
}

/// The mistake is on a line of the partition's definition.
fn within(code: &'static str, line: &str) -> Trial {
    added(code, &format!("tenant=0x5, ipoib : SELF=full, HOST_1=full,\n    {line}\n    NONE ;"))
}

pub(super) fn trials() -> Vec<Trial> {
    let ntp = Group(mgid_in(PARTITION, NTP));
    let rdma = |text: &str| Group(text.parse().unwrap());
    vec![
        added("no-broadcast-group", WITHOUT_IPOIB).changing(Group(broadcast_mgid(PARTITION))).common(),
        added("unjoinable", "tenant=0x5, ipoib, rate=7 : SELF=full, HOST_1=full ;\ntenant=0x5 :\n    mgid=ff12:401b::101, sl=0\n    mgid=ff12:1234::5, Q_Key=0x5\n    NONE ;")
            .changing(ntp),
        added("group-without-broadcast", "tenant=0x5, rate=7 : SELF=full, HOST_1=full,\n    mgid=ff12:401b::101, sl=0\n    NONE ;")
            .changing(IpGroups(PARTITION)),
        within("rate-or-mtu-differs", "mgid=ff12:401b::101, rate=7").changing(ntp),
        within("foreign-pkey", "«mgid=ff12:401b:ffff::101», sl=0").changing(ntp),
        within("bad-mgid", "mgid=«224.0.1.1|ff12:401b::101», sl=0").changing(ntp),
        within("invalid-mgid", "mgid=«ff32|ff12»:1234::5, sl=0").changing(rdma("ff12:1234::5")),
        within("scope-replaced", "«mgid=ff15:1234::5», sl=0"),
        within("stray-flag", "mgid=ff12:1234::5«|?» #sl=4").changing(rdma("ff12:1234::5")),
        within("member-after-mgid", "mgid=ff12:1234::5, sl=0,« |\n»0x0200000000000202=full")
            .changing(Member { adapter: 2, pkey: PARTITION }),
        within("redefined", "mgid=ff12:1234::5, sl=1\n    mgid=ff12:1234::5, «sl=2|sl=1»"),
        misvalued("flags-need-commas", "«rate=7 mtu=5»"),
        misvalued("unknown-flag", "«qkey»=0x55"),
        misvalued("unknown-flag", "rate=7«, colour=red|»"),
        misvalued("bad-value", "FlowLabel=«0x100000|5»"),
        misvalued("invalid-rate-or-mtu", "mtu=«4096|5»"),
        misvalued("rate-is-a-code", "rate=«20|6»"),
        added("sl-needs-qos", "tenant=0x5, ipoib«, sl=3|» : ALL=full ;").only(0),
        misvalued("sl-needs-qos", "sl=3").only(1),
        added("octal-number", "tenant=«011», ipoib : ALL=full ;"),
        added("generated-pkey", "tenant«|?», ipoib : ALL=full ;"),
        added("header-scope", "tenant=0x5, ipoib«, scope=5 : ALL=full,\n    mgid=ff15:1234::5| : ALL=full,\n    mgid=ff15:1234::5, scope=5», sl=0\n    NONE ;"),
        added("unknown-membership", "tenant=0x5, ipoib : SELF=full, HOST_1=«Full|full» ;").changing(HOST_1),
        added("no-members", "tenant=0x5, ipoib : «NONE|SELF=full, HOST_1=full» ;").changing(Partition(PARTITION)),
        added("no-full-member", "tenant=0x5, ipoib : ALL_CAS, SELF=full ;").changing(HOST_1),
        Trial::new("sm-limited", check, |site| site.define("Default=0x7fff : ALL=limited ;"))
            .restoring()
            .followed_by("no-full-member")
            .changing(Member { adapter: 2, pkey: 0x7fff })
            .changing(Member { adapter: 3, pkey: 0x7fff }),
        rejected("no-colon", "tenant=0x5, ipoib«\n| » : ALL=full ;"),
        rejected("bad-pkey", "tenant=0x5« |, »ipoib : ALL=full ;"),
        rejected("bad-member", "tenant=0x5, ipoib : SELF=full, «node1|HOST_1»=full ;"),
        rejected("missing-semicolon", "tenant=0x5, ipoib : ALL=full«|?»\ntenant=0x5 : SELF=full ;"),
        rejected("carriage-return", "tenant=0x5, ipoib : ALL=full ;\rtenant=0x5 : SELF=full ;\r"),
        rejected("leftover-read", "tenant=0x5, ipoib :\n    ALL=full\n«;»"),
        rejected("long-line", "tenant=0x5, ipoib : SELF=full,«BLANKS|\n»HOST_1=full ;"),
        Trial::new("byte-order-mark", check, |site| site.install(&format!("«\u{feff}|»# the site\n{}", site.start.file())))
            .restoring(),
    ]
}
