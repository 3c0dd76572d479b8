//! The causes that the daemon gives in its log and in `status`.

use ibmcast_proto::{Difference, GroupAttributes, Mgid, Mlid, PKey, SaStatus};

use super::Severity;
use super::words::{FREE_MLIDS, add_ipoib_flag, change_flags, contrast};
use crate::Uid;
use crate::settings::{Mode, Percent, PinGroup, Policy};
use crate::status::Explanation;

/// Why something is as it is. [`Cause::explain`] says what each one means.
#[allow(missing_docs)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Cause {
    // A flow that may go
    JoinedOrCreated,
    JoinedExisting,
    JoinedAsFullMember,
    JoinedByDriver,
    ReceivedHere,
    Pinned,
    Undecided,
    Observed { policy: Policy, member: bool },
    Expired,
    // A flow that may not
    NoListener,
    NoListenerByRule,
    NoNeighbour,
    DroppedByRule,
    ReserveReached(Percent),
    CapReached(u32),
    TooManyGroups(Uid),
    NoCarrier,
    // A membership
    CreationRefused,
    JoinRefused,
    Unjoinable(Vec<Difference>),
    Repaired,
    Recovered,
    RepairRefused(SaStatus),
    Moved { kernel: Mlid, sa: Mlid },
    PinHeld(Mlid),
    Unpinned,
    PinElsewhere(Mgid),
    PinRefused(SaStatus),
    PinValuesDiffer(Vec<Difference>),
    // An interface
    Found(Mode),
    Gone,
    NoGate(String),
    NoAdapter(String),
    CannotHold(String),
    NotInPartition(PKey),
    NoBroadcastGroup(PKey),
    BroadcastCreated(GroupAttributes),
    BroadcastRefused(SaStatus),
    ValuesInherited(PKey, Vec<Difference>),
    // A port
    PortDown,
    PortReset,
    SaSilent,
    SaBack,
    NoSendonlyJoins,
    TableSizeUnknown,
}

fn apply_or_remove(pkey: PKey, differences: &[Difference]) -> String {
    let flags: Vec<_> = differences
        .iter()
        .filter_map(|d| d.partitions_flag.as_deref())
        .collect();
    if flags.is_empty() {
        return "remove the setting: partitions.conf has no flag for it".into();
    }
    let qos = differences.iter().any(|d| d.setting == "sl");
    let qos = if qos {
        " with `qos TRUE` in opensm.conf"
    } else {
        ""
    };
    format!(
        "{}{qos}, or remove the setting",
        change_flags(pkey, flags.join(", "))
    )
}

impl Cause {
    /// A refusal that only a change at the SA can end.
    pub(crate) fn is_lasting_refusal(&self) -> bool {
        matches!(
            self,
            Self::NoListener | Self::NoListenerByRule | Self::ReserveReached(_)
        )
    }

    /// The cause's stable code, and the cause and its fix in words.
    pub fn explain(&self, group: Option<PinGroup>) -> Explanation {
        let (code, severity, text) = self.describe();
        Explanation {
            code: code.to_owned(),
            severity,
            text,
            fix: self.fix(group),
        }
    }

    fn describe(&self) -> (&'static str, Severity, String) {
        use Severity::{Info, Outage, Warning};
        let (code, severity, text): (_, _, &str) = match self {
            Self::JoinedOrCreated => (
                "joined-or-created",
                Info,
                "joined sendonly, creating the group if it was missing",
            ),
            Self::JoinedExisting => ("joined-existing", Info, "joined sendonly: the group exists"),
            Self::JoinedAsFullMember => (
                "joined-as-full-member",
                Info,
                "joined as a full member, since the SM has no sendonly membership",
            ),
            Self::JoinedByDriver => (
                "joined-by-driver",
                Info,
                "allowed, and joined by the driver: umcast or Q_Key 0 rules out a hold",
            ),
            Self::ReceivedHere => (
                "received-here",
                Info,
                "needs no join: this interface receives the group",
            ),
            Self::Pinned => ("pinned", Info, "needs no join: the group is pinned"),
            Self::Undecided => (
                "undecided",
                Warning,
                "left to the kernel until the SA can be asked",
            ),
            Self::Observed {
                policy: Policy::Drop,
                ..
            } => ("would-drop", Info, "observed: a rule would drop it"),
            Self::Observed { member: true, .. } => (
                "would-join",
                Info,
                "observed: would go, since the group is received or pinned here",
            ),
            Self::Observed {
                policy: Policy::Create,
                ..
            } => (
                "would-create",
                Info,
                "observed: would be joined or created, within the limits",
            ),
            Self::Observed { .. } => (
                "unknown",
                Info,
                "observed: would go only if the group existed, which is unknown since the kernel has now created it",
            ),
            Self::Expired => ("expired", Info, "left: the sender is idle"),
            Self::NoListener => (
                "no-listener",
                Info,
                "not created: create_sendonly_mcast_groups = 0 and no host listens",
            ),
            Self::NoListenerByRule => (
                "no-listener-by-rule",
                Info,
                "not created: a rule says join-existing and no host listens",
            ),
            Self::NoNeighbour => (
                "no-neighbour",
                Info,
                "not created: no host has the solicited address",
            ),
            Self::DroppedByRule => ("dropped-by-rule", Info, "dropped by a rule"),
            Self::ReserveReached(reserve) => (
                "mlid-reserve",
                Warning,
                &format!(
                    "not created: no host listens, and the last {reserve} of the fabric's MLIDs are left to receivers"
                ),
            ),
            Self::CapReached(cap) => (
                "max-created-groups",
                Warning,
                &format!("not created: senders here have used up max_created_groups = {cap}"),
            ),
            Self::TooManyGroups(Uid(uid)) => (
                "too-many-groups",
                Warning,
                &format!(
                    "uid {uid} sends to new groups faster than the SA may be asked; the excess is dropped"
                ),
            ),
            Self::NoCarrier => (
                "no-carrier",
                Warning,
                "dropped: the interface has no carrier",
            ),
            Self::CreationRefused => (
                "creation-refused",
                Outage,
                "not created: the SA refuses new groups, most likely for lack of MLIDs",
            ),
            Self::JoinRefused => (
                "join-refused",
                Outage,
                "the SA refuses to let this port join: its link is too slow for the group, its MTU too small, or it is in too many groups",
            ),
            Self::Unjoinable(differences) => (
                "unjoinable",
                Outage,
                &format!(
                    "cannot be joined, since it differs from the broadcast group: {}",
                    contrast(differences)
                ),
            ),
            Self::Repaired => (
                "repaired",
                Warning,
                "the SA had lost this membership; joined again",
            ),
            Self::Recovered => ("recovered", Info, "the membership is in order again"),
            Self::RepairRefused(status) => (
                "repair-refused",
                Outage,
                &format!("the SA has lost this membership and refuses to restore it: {status}"),
            ),
            Self::Moved { kernel, sa } => (
                "mlid-changed",
                Outage,
                &format!("the group now has MLID {sa}, but the kernel still uses {kernel}"),
            ),
            Self::PinHeld(mlid) => ("pin-held", Info, &format!("pinned, with MLID {mlid}")),
            Self::Unpinned => ("unpinned", Info, "no longer pinned"),
            Self::PinElsewhere(broadcast) => (
                "pin-elsewhere",
                Outage,
                &format!("cannot be pinned here: its P_Key or scope is not that of {broadcast}"),
            ),
            Self::PinRefused(status) => (
                "pin-refused",
                Outage,
                &format!("the SA refuses the pin: {status}"),
            ),
            Self::PinValuesDiffer(differences) => (
                "pin-values-differ",
                Warning,
                &format!(
                    "exists already with other values, and is joined as it is: {}",
                    contrast(differences)
                ),
            ),
            Self::Found(mode) => ("mode", Info, &format!("mode is {mode}")),
            Self::Gone => ("gone", Info, "the interface is gone"),
            Self::NoGate(reason) => (
                "no-gate",
                Warning,
                &format!("only observing, and leaving every packet to the kernel: {reason}"),
            ),
            Self::NoAdapter(reason) => (
                "no-adapter",
                Warning,
                &format!("left to the kernel: {reason}"),
            ),
            Self::CannotHold(reason) => (
                "cannot-hold",
                Warning,
                &format!("cannot hold groups: {reason}"),
            ),
            Self::NotInPartition(pkey) => (
                "not-in-partition",
                Outage,
                &format!("the port is not a member of partition {pkey}"),
            ),
            Self::NoBroadcastGroup(pkey) => (
                "no-broadcast-group",
                Outage,
                &format!("partition {pkey} has no broadcast group, so IPoIB cannot work on it"),
            ),
            Self::BroadcastCreated(values) => (
                "broadcast-created",
                Info,
                &format!(
                    "created the broadcast group, with Q_Key {}, SL {}, MTU {} and {}",
                    values.qkey, values.sl, values.mtu, values.rate
                ),
            ),
            Self::BroadcastRefused(status) => (
                "broadcast-refused",
                Outage,
                &format!("the SA refuses to create the broadcast group: {status}"),
            ),
            Self::ValuesInherited(_, differences) => (
                "values-inherited",
                Warning,
                &format!(
                    "groups take the broadcast group's values, not the configured ones: {}",
                    contrast(differences)
                ),
            ),
            Self::PortDown => (
                "port-down",
                Warning,
                "the port is not active: no link, or no subnet manager",
            ),
            Self::PortReset => (
                "port-reset",
                Info,
                "a subnet manager has taken over the port; memberships are joined anew",
            ),
            Self::SaSilent => (
                "sa-silent",
                Warning,
                "the SA does not answer; new groups are left to the kernel until it does",
            ),
            Self::SaBack => ("sa-back", Info, "the SA answers again"),
            Self::NoSendonlyJoins => (
                "no-sendonly-joins",
                Warning,
                "the SM has no SendOnlyFullMember, so senders are made full members",
            ),
            Self::TableSizeUnknown => (
                "table-size-unknown",
                Warning,
                "the SA does not tell the size of the switch's multicast table, so mlid_reserve has no effect",
            ),
        };
        (code, severity, text.to_owned())
    }

    fn fix(&self, group: Option<PinGroup>) -> Option<String> {
        let group = group.map_or_else(|| "GROUP".to_owned(), |group| group.to_string());
        Some(match self {
            Self::NoListener | Self::NoListenerByRule => format!("to allow it: [[rule]] groups = [\"{group}\"], action = \"create\""),
            Self::ReserveReached(_) => "stop the sender, pin the group, or lower mlid_reserve".into(),
            Self::CapReached(_) => "stop the sender, pin the group, or raise max_created_groups".into(),
            Self::CreationRefused => FREE_MLIDS.into(),
            Self::JoinRefused | Self::RepairRefused(_) | Self::PinRefused(_) | Self::BroadcastRefused(_) => "compare `ibstat` with the group's rate and MTU; the SM's log has the ERR line".into(),
            Self::Unjoinable(_) => "correct the group's mgid= line in partitions.conf, or stop the program that created it".into(),
            Self::Moved { .. } => "restart this node's programs that use the group, or take the interface down and up".into(),
            Self::PinElsewhere(_) => "write 0 in the MGID's P_Key field, or pin it on that partition's interface".into(),
            Self::NotInPartition(pkey) => format!("add the port to partition {} in partitions.conf", pkey.base()),
            Self::NoBroadcastGroup(pkey) => add_ipoib_flag(*pkey),
            Self::ValuesInherited(pkey, differences) => apply_or_remove(*pkey, differences),
            Self::NoSendonlyJoins => "upgrade the SM: OpenSM has it since 3.3.21".into(),
            Self::PortDown | Self::SaSilent => "check `ibstat` and `sminfo`".into(),
            _ => return None,
        })
    }
}
