//! What a line in an SM's, the kernel's or ibdiagnet's log means.

use ibmcast_core::Cause;
use ibmcast_core::Severity::{Advice, Noise, Outage, Warning};
use ibmcast_core::cause::fixes::{ASK_DOCTOR, CHECK_FILE, RESTART_SM};
use ibmcast_core::status::Explanation;
use ibmcast_proto::{Mgid, PKey, Rate};

use super::node::datagram_mode;
use super::sm_error::is_for_routers;
use super::words::named;
use super::{Detail, ErrCode, NodeFault};

/// What the kernel makes of every refusal by the SA.
const EINVAL: i32 = -22;

/// One kind of log line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Logged {
    /// An error of OpenSM's.
    Sm(ErrCode, Option<Detail>),
    /// A refusal by opa-fm, under OpenSM's code for the same.
    OpaFm(ErrCode),
    /// OpenSM's `PARSE ERROR` with its line, or the retreat to the default that follows.
    FileRejected(Option<u32>),
    /// A group of partitions.conf that OpenSM did not create, and why.
    GroupSkipped(&'static str),
    /// The kernel's `multicast join failed`.
    JoinFailed { status: i32, sendonly: bool },
    /// The kernel's `couldn't attach QP`, and the lines around it.
    AttachFailed,
    /// The kernel's warning at a switch to connected mode, with the limit if it names one.
    ConnectedMode(Option<u32>),
    /// The kernel's `too long to send`, with the largest IP packet that fits.
    TooLong(u32),
    /// The kernel's `P_Key ... is not found`.
    PKeyMissing(PKey),
    /// ibdiagnet's `can not join`, with the port's rate or MTU and the group's.
    CannotJoin(Detail),
    /// ibdiagnet's `Suboptimal rate for group`, with the slowest member's rate and the group's.
    SuboptimalRate(Rate, Rate),
}

impl Logged {
    /// What it means for this group, if the line named one.
    pub(crate) fn explain(self, group: Option<Mgid>) -> Explanation {
        let name = named(group);
        match self {
            Self::Sm(code, detail) => code.explain(detail, group),
            Self::OpaFm(ErrCode::OTHER) => Warning.says("other-multicast-error", format!("the fabric manager refused a join of {name}, for a reason that only its line gives")),
            Self::OpaFm(code) => for_any_sm(code.explain(None, group)),
            Self::FileRejected(Some(line)) => Outage
                .says("partitions-rejected", format!("OpenSM rejected partitions.conf at line {line}, and made every port a full member of the default partition alone"))
                .fixed_by(CHECK_FILE),
            Self::FileRejected(None) => Warning
                .says("partitions-rejected", "OpenSM found partitions.conf empty, unreadable or wrong, and made every port a full member of the default partition alone")
                .fixed_by(CHECK_FILE),
            Self::GroupSkipped(reason) => (if group.is_some_and(Mgid::is_broadcast) { Outage } else { Warning })
                .says("group-skipped", format!("OpenSM did not create {name}, which partitions.conf defines: {reason}"))
                .fixed_by(CHECK_FILE),
            Self::JoinFailed { status, sendonly } => join_failed(status, sendonly, group),
            Self::AttachFailed => Outage.says("attach-failed", format!("the adapter could not attach its queue pair to {name}, though the SA had granted the join; the fault is in this node's adapter, firmware or driver, which may have reached its limit on groups")),
            Self::ConnectedMode(limit) => {
                let limit = limit.map_or_else(|| "2044 bytes (4092 if the group's MTU is 4096)".into(), |limit| format!("{limit} bytes"));
                Advice.says("connected-mode", format!("in connected mode, multicast packets above {limit} are dropped; smaller ones and unicast are not affected, and `ibmcast doctor` on that node says whether any sender exceeds the limit"))
            }
            Self::TooLong(limit) => Warning
                .says("multicast-too-long", format!("packets above {limit} bytes were dropped: multicast travels as datagrams, even in connected mode"))
                .fixed_by(datagram_mode("IFACE")),
            Self::PKeyMissing(pkey) if pkey.base() == PKey(0) => NodeFault::PKeyUnset.explain(),
            Self::PKeyMissing(pkey) => Cause::NotInPartition(pkey).explain(None),
            Self::CannotJoin(detail) => ErrCode::PORT_FALLS_SHORT.explain(Some(detail), group),
            Self::SuboptimalRate(port, group) => NodeFault::SuboptimalRate { port, group }.explain(),
        }
    }

    /// How the log puts it.
    pub(crate) fn label(self) -> Option<String> {
        match self {
            Self::Sm(code, _) => Some(code.to_string()),
            Self::JoinFailed { status, .. } => Some(format!("status {status}")),
            _ => None,
        }
    }

    /// Whether the line only goes with another of its cause, which says more.
    pub(crate) fn is_an_echo(self, group: Option<Mgid>) -> bool {
        matches!((self, group), (Self::FileRejected(None) | Self::AttachFailed, None))
    }
}

/// Keeps only the alternatives that do not need OpenSM.
fn for_any_sm(explanation: Explanation) -> Explanation {
    let fix = explanation.fix.as_deref().and_then(|fix| fix.lines().next());
    let fix = fix.filter(|first| !first.contains("OpenSM")).map(str::to_owned);
    Explanation { fix, ..explanation }
}

fn join_failed(status: i32, sendonly: bool, group: Option<Mgid>) -> Explanation {
    let name = named(group);
    match (status, group) {
        (_, Some(group)) if group.is_ipoib() && group.pkey().base() == PKey(0) => NodeFault::PKeyUnset.explain(),
        (EINVAL, Some(group)) if group.is_broadcast() => Outage
            .says("broadcast-join-refused", format!("the SA refused the join of {name}, so the interface has no carrier: the group is missing, or the link is too slow for it"))
            .fixed_by(ASK_DOCTOR),
        // Not every kernel writes `sendonly`, and hosts only ever send to the routers' groups.
        (EINVAL, Some(group)) if is_for_routers(group) || sendonly && group.is_solicited_node() => ErrCode::MISSING_GROUP.explain(None, Some(group)),
        (EINVAL, _) if sendonly => Warning.says("sender-join-refused", format!("the SA refused a sender's join of {name}: most often nobody listens and this kernel cannot create the group, which loses nothing; `ibmcast explain` on the SM's log tells")),
        (EINVAL, _) => Outage
            .says("kernel-join-refused", format!("the SA refused the join of {name}; the kernel gives -22 for every refusal, such as a missing group, no MLID left, or values that differ"))
            .fixed_by(ASK_DOCTOR),
        (-110, _) => Warning.says("sa-silent", format!("the SA did not answer the join of {name}; the kernel tries again")).fixed_by(RESTART_SM),
        (-11, _) => Warning.says("no-sm-known", format!("no SM was known at the join of {name}; the kernel tries again")),
        (-102 | -4, _) => Noise.says("join-interrupted", format!("a port event or a new SM interrupted the join of {name}; the kernel joins again")),
        _ => Warning.says("join-failed", format!("the join of {name} failed on the node itself, with error {status}")),
    }
}
