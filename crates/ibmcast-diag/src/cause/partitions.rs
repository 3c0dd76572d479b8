//! Where OpenSM reads partitions.conf otherwise than its writer meant.

use std::fmt::Display;

use ibmcast_core::Severity::{self, Advice, Outage, Warning};
use ibmcast_core::cause::fixes::Activation::{Reread, Restart};
use ibmcast_core::cause::fixes::rewrite_this_file;
use ibmcast_core::cause::words::{contrast, partition_name};
use ibmcast_core::status::Explanation;
use ibmcast_proto::{Difference, Mgid, PKey, Rate};

/// A mistake in partitions.conf. [`Lint::explain`] says what each one means.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Lint {
    // The whole file is rejected
    NoColon(String),
    BadPKey(String),
    BadMember(String),
    MissingSemicolon,
    CarriageReturn,
    ByteOrderMark,
    LeftoverRead(String),
    // The file
    Empty,
    LongLine(usize),
    // Flags and members
    SpaceSeparated { flag: String, value: String, loss: Loss },
    UnknownFlag { flag: String, meant: Option<&'static str>, loss: Loss },
    BadValue { flag: &'static str, value: String, valid: &'static str },
    Octal { written: String, read: u64 },
    RateIsACode(Rate),
    StrayFlag(String),
    UnknownMembership(String),
    MemberAfterMgid(String),
    SlNeedsQos,
    HeaderScope,
    // Groups
    BadMgid(String),
    ForeignPKey { mgid: Mgid, pkey: PKey },
    RateOrMtuDiffers(Mgid),
    InvalidRateOrMtu(Mgid),
    ReservedMgid(Mgid),
    ScopeReplaced { written: Mgid, created: Mgid },
    GroupWithoutBroadcast(Mgid),
    Unjoinable(Mgid, Vec<Difference>),
    Redefined(Mgid, Vec<Difference>),
    // Partitions
    GeneratedPKey(PKey),
    NoMembers(PKey),
    NoFullMember(PKey),
    OnlySmFull { pkey: PKey, ip_works_elsewhere: bool },
    SmLimited,
    NoIpoib(PKey),
}

/// What is lost with a flag that OpenSM ignores.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Loss {
    /// The value is in force anyway.
    Nothing,
    Value,
    /// A header's TClass, which its `mgid=` lines would not inherit.
    HeaderTClass,
}

impl Loss {
    fn rank(self) -> Severity {
        if self == Self::Nothing { Advice } else { Warning }
    }

    fn remark(self) -> &'static str {
        if self == Self::Nothing { "; the same values apply anyway" } else { "" }
    }

    fn precaution(self) -> &'static str {
        match self {
            Self::HeaderTClass => {
                "; give the partition's mgid= lines that TClass too, since they do not inherit it"
            }
            Self::Nothing | Self::Value => "",
        }
    }
}

impl Lint {
    /// The mistake's stable code, and the mistake and its fix in words.
    pub(crate) fn explain(&self) -> Explanation {
        match self {
            Self::NoColon(text) => rejected("no-colon", format!("`{text}` starts a definition and has no colon on its line"), "keep the name, the flags and the colon on one line, and write the semicolon only after the last member"),
            Self::BadPKey(text) => rejected("bad-pkey", format!("`{text}` is not a P_Key"), "write the name, =, a number from 1 to 0x7fff, and a comma before each flag"),
            Self::BadMember(text) => rejected("bad-member", format!("`{text}` is not a port GUID or a keyword"), "write the port's GUID, or ALL, ALL_CAS, ALL_SWITCHES, ALL_ROUTERS or SELF, with commas between"),
            Self::MissingSemicolon => rejected("missing-semicolon", "the definition before this one has no semicolon", "write `;` after its last member"),
            Self::CarriageReturn => rejected("carriage-return", "lines end in a carriage return, as on Windows", "`sed -i 's/\\r$//; s/\\r/\\n/g' FILE`"),
            Self::ByteOrderMark => rejected("byte-order-mark", "the file starts with a byte-order mark", "save it as plain ASCII"),
            Self::LeftoverRead(text) => rejected("leftover-read", format!("after this semicolon OpenSM reads on into `{text}`, left from a comment or an earlier line"), "in place of the semicolon, write `NONE ;` on a line of its own"),
            Self::Empty => Advice.says("no-definitions", "the file defines nothing, so every port is a full member of the default partition, with IPoIB"),
            Self::LongLine(limit) => Warning
                .says("long-line", format!("OpenSM cuts a line after {limit} bytes, even within a GUID, and takes the rest for a new line"))
                .fixed_by("break the line after a comma"),
            Self::SpaceSeparated { flag, value, loss } => loss
                .rank()
                .says("flags-need-commas", format!("in `{flag}={value}` at most the first flag takes effect{}", loss.remark()))
                .fixed_by(format!("write `{flag}={}`{}", value.split_whitespace().collect::<Vec<_>>().join(", "), loss.precaution())),
            Self::UnknownFlag { flag, meant, loss } => loss.rank().says("unknown-flag", format!("`{flag}` is ignored{}", loss.remark())).fixed_by(match meant {
                Some(meant) => format!("write `{meant}`: case and spelling matter{}", loss.precaution()),
                None => "remove it; the flags are ipoib, indx0, defmember, rate, mtu, sl, scope, Q_Key, TClass and FlowLabel, with commas between".into(),
            }),
            Self::BadValue { flag, value, valid } => Warning.says("bad-value", format!("`{flag}={value}` is not taken as written")).fixed_by(format!("write {valid}")),
            Self::Octal { written, read } => Warning
                .says("octal-number", format!("`{written}` is read as octal, which makes it {read}"))
                .fixed_by(format!("write `{read:#x}`, which keeps that value")),
            Self::RateIsACode(rate) => Advice
                .says("rate-is-a-code", format!("rate={0} means {rate}, not {0}Gb/s; slower ports cannot join", rate.code()))
                .fixed_by("10Gb/s is rate=3, 14Gb/s is rate=11 and 20Gb/s is rate=6"),
            Self::StrayFlag(text) => Warning
                .says("stray-flag", format!("the group takes `{text}` from a comment or an earlier line, since OpenSM reads on when an MGID has no flag"))
                .fixed_by("write a flag after the MGID, if only `, TClass=0`"),
            Self::UnknownMembership(word) => Warning
                .says("unknown-membership", format!("`{word}` is not a membership, and counts as limited"))
                .fixed_by("write full, limited or both, in lower case, and a comma before the next member"),
            Self::MemberAfterMgid(text) => Warning
                .says("member-after-mgid", format!("`{text}` is ignored, since mgid= takes the rest of its line as flags"))
                .fixed_by("move it to a line of its own"),
            Self::SlNeedsQos => Warning
                .says("sl-needs-qos", "sl= becomes 0 unless QoS is on")
                .fixed_by("remove sl=, which changes nothing\nor, to switch QoS on for the whole fabric, write `qos TRUE` in opensm.conf, restart OpenSM, and give this command --qos"),
            Self::HeaderScope => Warning
                .says("header-scope", "scope= here applies to the mgid= lines only; the broadcast group stays link-local")
                .fixed_by("move it from the header to those lines"),
            Self::BadMgid(text) => Warning
                .says("bad-mgid", format!("`{text}` is not an MGID, so no group is created"))
                .fixed_by("write an MGID, such as ff12:401b::101 for 224.0.1.1, and a comma before each flag"),
            Self::ForeignPKey { mgid, pkey } => Warning
                .says("foreign-pkey", format!("{mgid} is skipped: its P_Key field is neither 0 nor {}", pkey.full()))
                .fixed_by(format!("write `mgid={}`", mgid.with_pkey(PKey(0)))),
            Self::RateOrMtuDiffers(mgid) => Warning
                .says("rate-or-mtu-differs", format!("{mgid} is skipped: an IP group must have the rate and MTU of its definition's header"))
                .fixed_by(rewrite_this_file(format!("--group {}", mgid.with_scope(Mgid::LINK_LOCAL)), Reread)),
            Self::InvalidRateOrMtu(mgid) => Outage
                .says("invalid-rate-or-mtu", format!("{mgid} is not created (ERR 1B26), since its rate or MTU is not a valid code"))
                .fixed_by("write codes, such as rate=7 for 40Gb/s and mtu=4 for 2048 bytes"),
            Self::ReservedMgid(mgid) => Warning
                .says("invalid-mgid", format!("{mgid} is not created: it has reserved flags, or is a link-local a01b group"))
                .fixed_by("start it with ff12, and use another signature than a01b"),
            Self::ScopeReplaced { written, created } => Warning
                .says("scope-replaced", format!("{written} becomes {created}: only scope= sets a group's scope"))
                .fixed_by(format!("write `mgid={created}`, which changes nothing")),
            Self::GroupWithoutBroadcast(mgid) => Outage
                .says("group-without-broadcast", format!("{mgid} is not created (ERR 1B1B): by this line its partition has no broadcast group of that scope"))
                .fixed_by(rewrite_this_file(format!("--ipoib {} --group {}", mgid.pkey().base(), mgid.with_scope(Mgid::LINK_LOCAL)), Reread)),
            Self::Unjoinable(mgid, differences) => Outage
                .says("unjoinable", format!("Linux cannot join {mgid}, since it differs from the broadcast group: {}", contrast(differences)))
                .fixed_by(rewrite_this_file(format!("--group {mgid}"), Restart)),
            Self::Redefined(mgid, differences) => Warning
                .says("redefined", format!("{mgid} keeps the values of its first definition: {}", contrast(differences)))
                .fixed_by("give this definition the first one's flags"),
            Self::GeneratedPKey(pkey) => Advice
                .says("generated-pkey", format!("with no P_Key the partition gets {pkey}, which changes with the order of the file"))
                .fixed_by(format!("write `={pkey}` after its name")),
            Self::NoMembers(pkey) => Warning
                .says("no-members", format!("{} has no member, so OpenSM deletes it and its groups", partition_name(*pkey)))
                .fixed_by("name its ports after the colon"),
            Self::NoFullMember(pkey) => Warning
                .says("no-full-member", format!("no host is a full member of {}, and limited members cannot reach each other", partition_name(*pkey)))
                .fixed_by(make_full(*pkey)),
            Self::OnlySmFull { pkey, ip_works_elsewhere } => (if *ip_works_elsewhere { Advice } else { Warning })
                .says("no-full-member", format!("only the SM is a full member of {}, so no two other hosts can talk on it", partition_name(*pkey)))
                .fixed_by(make_full(*pkey)),
            Self::SmLimited => Outage
                .says("sm-limited", "every port, the SM's too, is a limited member of the default partition, so no host can reach the SA")
                .fixed_by(rewrite_this_file("--member 0x7fff,SELF", Reread)),
            Self::NoIpoib(pkey) => (if *pkey == PKey(0x7fff) { Warning } else { Advice })
                .says("no-broadcast-group", format!("{} has no broadcast group, so an IPoIB interface on it gets no carrier", partition_name(*pkey)))
                .fixed_by(format!("if it is to carry IP, {}", rewrite_this_file(format!("--ipoib {pkey}"), Reread))),
        }
    }
}

fn make_full(pkey: PKey) -> String {
    let change = rewrite_this_file(format!("--member {pkey},GUID"), Reread);
    format!("with the GUID of a host that the others must reach, {change}")
}

/// An SM that starts with such a file makes the broadcast group with its own values, and keeps it.
fn rejected(code: &str, mistake: impl Display, fix: &str) -> Explanation {
    Outage
        .says(code, format!("{mistake}, so OpenSM rejects the whole file, and makes every port a full member of the default partition alone"))
        .fixed_by(format!("{fix}; if it was started with this file, then restart OpenSM"))
}
