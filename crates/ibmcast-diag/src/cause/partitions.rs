//! Where OpenSM reads partitions.conf otherwise than its writer meant.

use ibmcast_core::Severity::{Advice, Outage, Warning};
use ibmcast_core::cause::words::{contrast, partition_header, partition_name};
use ibmcast_core::status::Explanation;
use ibmcast_proto::{Difference, Mgid, PKey, Rate};

use super::words::further_flags;

const REJECTED: &str = "so OpenSM rejects the whole file, and makes every port a full member of the default partition alone";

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
    SpaceSeparated { flag: String, value: String },
    UnknownFlag { flag: String, meant: Option<&'static str> },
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
    SmLimited,
    NoIpoib(PKey),
}

impl Lint {
    /// The mistake's stable code, and the mistake and its fix in words.
    pub(crate) fn explain(&self) -> Explanation {
        match self {
            Self::NoColon(text) => Outage
                .says("no-colon", format!("`{text}` starts a definition and has no colon on its line, {REJECTED}"))
                .fixed_by("keep the name, the flags and the colon on one line, and write `;` only after the last member"),
            Self::BadPKey(text) => Outage.says("bad-pkey", format!("`{text}` is not a P_Key, {REJECTED}")).fixed_by("write `NAME=0x0001`, and a comma before each flag"),
            Self::BadMember(text) => Outage
                .says("bad-member", format!("`{text}` is not a port GUID or a keyword, {REJECTED}"))
                .fixed_by("write a GUID from `ibstat -p`, or ALL, ALL_CAS, ALL_SWITCHES, ALL_ROUTERS or SELF, with commas between"),
            Self::MissingSemicolon => Outage
                .says("missing-semicolon", format!("the definition before this one has no semicolon, {REJECTED}"))
                .fixed_by("write `;` after its last member"),
            Self::CarriageReturn => Outage.says("carriage-return", format!("the line ends as on Windows, {REJECTED}")).fixed_by("`sed -i 's/\\r$//' partitions.conf`"),
            Self::ByteOrderMark => Outage.says("byte-order-mark", format!("the file starts with a byte-order mark, {REJECTED}")).fixed_by("save it as plain ASCII"),
            Self::LeftoverRead(text) => Outage
                .says("leftover-read", format!("after this semicolon OpenSM reads on into `{text}`, left from a comment or an earlier line, {REJECTED}"))
                .fixed_by("put a member before the semicolon on its line, if only `NONE ;`, and keep mgid= on a line of its own"),
            Self::Empty => Advice.says("no-definitions", "the file defines nothing, so every port is a full member of the default partition, with IPoIB"),
            Self::LongLine(limit) => Warning
                .says("long-line", format!("OpenSM cuts a line after {limit} bytes, even within a GUID, and takes the rest for a new line"))
                .fixed_by("break the line after a comma"),
            Self::SpaceSeparated { flag, value } => Warning
                .says("flags-need-commas", format!("in `{flag}={value}` at most the first flag takes effect"))
                .fixed_by(format!("write `{flag}={}`", value.split_whitespace().collect::<Vec<_>>().join(", "))),
            Self::UnknownFlag { flag, meant } => Warning.says("unknown-flag", format!("`{flag}` is ignored")).fixed_by(match meant {
                Some(meant) => format!("write `{meant}`: case and spelling matter"),
                None => "write ipoib, indx0, defmember, rate, mtu, sl, scope, Q_Key, TClass or FlowLabel, with commas between".into(),
            }),
            Self::BadValue { flag, value, valid } => Warning.says("bad-value", format!("`{flag}={value}` is not taken as written")).fixed_by(format!("write {valid}")),
            Self::Octal { written, read } => Warning
                .says("octal-number", format!("`{written}` is read as octal, which makes it {read}"))
                .fixed_by("leave out the leading 0 for decimal, or write 0x for hexadecimal"),
            Self::RateIsACode(rate) => Advice
                .says("rate-is-a-code", format!("rate={0} means {rate}, not {0}Gb/s; slower ports cannot join", rate.code()))
                .fixed_by("10Gb/s is rate=3, 14Gb/s is rate=11 and 20Gb/s is rate=6"),
            Self::StrayFlag(text) => Warning
                .says("stray-flag", format!("the group takes `{text}` from a comment or an earlier line, since OpenSM reads on when an MGID has no flag"))
                .fixed_by("write a flag after the MGID, if only `, scope=2`"),
            Self::UnknownMembership(word) => Warning
                .says("unknown-membership", format!("`{word}` is not a membership, and counts as limited"))
                .fixed_by("write full, limited or both, in lower case, and a comma before the next member"),
            Self::MemberAfterMgid(text) => Warning
                .says("member-after-mgid", format!("`{text}` is ignored, since mgid= takes the rest of its line as flags"))
                .fixed_by("move it to a line of its own"),
            Self::SlNeedsQos => Warning
                .says("sl-needs-qos", "sl= becomes 0 unless QoS is on")
                .fixed_by("write `qos TRUE` in opensm.conf, and give this command --qos"),
            Self::HeaderScope => Warning
                .says("header-scope", "scope= here applies to the mgid= lines only; the broadcast group stays link-local")
                .fixed_by("leave it out, or write `scope=2`"),
            Self::BadMgid(text) => Warning
                .says("bad-mgid", format!("`{text}` is not an MGID, so no group is created"))
                .fixed_by("write one like `mgid=ff12:401b::101`, and a comma before each flag; `ibmcast explain ADDRESS` gives an IP group's"),
            Self::ForeignPKey { mgid, pkey } => Warning
                .says("foreign-pkey", format!("{mgid} is skipped: its P_Key field is neither 0 nor {}", pkey.full()))
                .fixed_by(format!("write `mgid={}`", mgid.with_pkey(PKey(0)))),
            Self::RateOrMtuDiffers(mgid) => Warning
                .says("rate-or-mtu-differs", format!("{mgid} is skipped: an IP group must have the rate and MTU of its definition's header"))
                .fixed_by("move rate= and mtu= before the colon"),
            Self::InvalidRateOrMtu(mgid) => Outage
                .says("invalid-rate-or-mtu", format!("{mgid} is not created (ERR 1B26), since its rate or MTU is not a valid code"))
                .fixed_by("write codes, such as `rate=7` for 40Gb/s and `mtu=4` for 2048 bytes"),
            Self::ReservedMgid(mgid) => Warning
                .says("invalid-mgid", format!("{mgid} is not created: it has reserved flags, or is a link-local a01b group"))
                .fixed_by("start it with ff12, and use another signature than a01b"),
            Self::ScopeReplaced { written, created } => Warning
                .says("scope-replaced", format!("{written} becomes {created}: only scope= sets a group's scope"))
                .fixed_by(format!("write `mgid={created}`, or add `, scope={}`", written.scope())),
            Self::GroupWithoutBroadcast(mgid) => Outage
                .says("group-without-broadcast", format!("{mgid} is not created (ERR 1B1B): by this line its partition has no broadcast group of that scope"))
                .fixed_by("write `, ipoib` before the colon, and leave out scope="),
            Self::Unjoinable(mgid, differences) => Outage
                .says("unjoinable", format!("Linux cannot join {mgid}, since it differs from the broadcast group: {}", contrast(differences)))
                .fixed_by(format!("end its line with `{}`", further_flags(differences))),
            Self::Redefined(mgid, differences) => Warning
                .says("redefined", format!("{mgid} keeps the values of its first definition: {}", contrast(differences)))
                .fixed_by("give both definitions the same flags"),
            Self::GeneratedPKey(pkey) => Advice
                .says("generated-pkey", format!("with no P_Key the partition gets {pkey}, which changes with the order of the file"))
                .fixed_by(format!("write `={pkey}` after its name")),
            Self::NoMembers(pkey) => Warning
                .says("no-members", format!("{} has no member, so OpenSM deletes it and its groups", partition_name(*pkey)))
                .fixed_by("name its ports after the colon, such as `ALL=full`"),
            Self::NoFullMember(pkey) => Warning
                .says("no-full-member", format!("no host is a full member of {}, and limited members cannot reach each other", partition_name(*pkey)))
                .fixed_by("write `=full` after its members; limited is the default"),
            Self::SmLimited => Outage
                .says("sm-limited", "every port, the SM's too, is a limited member of the default partition, so no host can reach the SA")
                .fixed_by("write `ALL=full`, or end the members with `SELF=full`"),
            Self::NoIpoib(pkey) => (if *pkey == PKey(0x7fff) { Warning } else { Advice })
                .says("no-broadcast-group", format!("{} has no broadcast group, so an IPoIB interface on it gets no carrier", partition_name(*pkey)))
                .fixed_by(format!("if it is to carry IP, write `{}, ipoib : ALL=full ;`", partition_header(*pkey))),
        }
    }
}
