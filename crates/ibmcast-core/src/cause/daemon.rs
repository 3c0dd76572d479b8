//! The causes that the daemon gives in its log and in `status`.

use ibmcast_proto::{Difference, GroupAttributes, Mgid, Mlid, PKey, SaStatus};

use super::Severity;
use super::fixes::{
    ASK_DOCTOR, CHECK_FILE, FREE_MLIDS, RESTART_SM, START_SM, add_broadcast_group, change_flags,
    drop_in,
};
use super::words::{contrast, with_use};
use crate::cause::Explanation;
use crate::limits::{FLOWS_PER_GROUP, FlowLimit};
use crate::settings::{Mode, Origin, Percent, Policy, Unmatched};
use crate::{GroupName, Uid};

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
    Observed {
        policy: Policy,
        member: bool,
    },
    /// In permissive mode, with the reason that would have stopped it.
    WouldRefuse(Box<Cause>),
    Expired,
    // A flow that may not
    NoListener,
    NoListenerByRule,
    NoNeighbour,
    DroppedByRule,
    ReserveReached(Percent),
    CapReached(u32),
    TooManyGroups(Uid, FlowLimit),
    NoCarrier,
    NoAnswer,
    // A membership
    CreationRefused,
    JoinRefused,
    NoMember,
    Unjoinable(Vec<Difference>),
    Repaired,
    Recovered,
    RepairRefused(SaStatus),
    Moved {
        kernel: Mlid,
        sa: Mlid,
    },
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
    /// So many groups of one job. The edge adds whose they are, as it does to the next.
    Received(usize, GroupName),
    ManyReceived {
        groups: usize,
        table_size: Option<u16>,
    },
    /// A fault that `doctor` finds too.
    Node(super::NodeCause),
    // A port
    PortDown,
    PortReset,
    NoSm,
    SaSilent,
    SaBack,
    NoSendonlyJoins,
    TableSizeUnknown,
    OmniPath,
    /// `max_packet_delay` does not cover Omni-Path's time to write the switches.
    SwitchesTooLate,
    Unaccounted {
        groups: usize,
        many: bool,
    },
    // The settings
    /// With the reason, for those who may read the files.
    ReloadFailed(Option<String>),
    /// The name or glob, and where it is written.
    SectionUnmatched(String, Origin),
    /// Likewise; a pin that `pin add` made is written nowhere.
    PinUnmatched(String, Option<Origin>),
}

fn apply_or_remove(pkey: PKey, differences: &[Difference]) -> String {
    let flags: Vec<_> = differences.iter().filter_map(|d| d.partitions_flag.as_deref()).collect();
    if flags.is_empty() {
        return "remove the setting: partitions.conf has no flag for it".into();
    }
    let qos = differences.iter().any(|d| d.setting == "sl");
    let qos = if qos { "write `qos TRUE` in opensm.conf, " } else { "" };
    let change = change_flags(pkey, flags.join(","));
    format!("remove the setting\nor, to change the whole partition, {qos}{change}")
}

fn as_argument(group: Option<GroupName>) -> String {
    group.map_or_else(|| "GROUP".to_owned(), |group| group.to_string())
}

/// The rule is one line of TOML, so that it can be pasted from the log too.
fn allow_by_rule(group: Option<GroupName>) -> String {
    let group = as_argument(group);
    let rule = format!("rule = [{{ groups = [\"{group}\"], action = \"create\" }}]");
    format!("to allow it, {}", drop_in(rule))
}

fn pin_beyond_limit(group: Option<GroupName>) -> String {
    format!("if the group is needed, `ibmcast pin add IFACE {}`", as_argument(group))
}

const CORRECT_NAME: &str = "correct the interface's name there, and reload";

fn too_many_groups(sender: Uid, limit: FlowLimit) -> String {
    let who = match sender {
        Uid::SOLICITATIONS => "neighbour discovery".into(),
        Uid::KERNEL => "the kernel".into(),
        Uid(uid) => format!("uid {uid}"),
    };
    let what = match limit {
        FlowLimit::Undecided => "new groups faster than the SA may be asked".into(),
        FlowLimit::Tracked => "more groups than the daemon keeps track of".into(),
        FlowLimit::PerGroup => {
            format!("more than {FLOWS_PER_GROUP} IPv6 addresses that share one MGID")
        }
    };
    format!("{who} sends to {what}; the excess is dropped")
}

impl From<Unmatched> for Cause {
    fn from(unmatched: Unmatched) -> Self {
        match unmatched {
            Unmatched::Section(name, origin) => Self::SectionUnmatched(name, origin),
            Unmatched::Pin(name, origin) => Self::PinUnmatched(name, origin),
        }
    }
}

impl Cause {
    /// The code of [`Self::ManyReceived`].
    pub const MANY_RECEIVED: &str = "many-received-groups";
    /// The code of [`Self::Unaccounted`].
    pub const UNACCOUNTED: &str = "unaccounted-groups";

    /// A refusal that only a change at the SA can end.
    pub(crate) fn is_lasting_refusal(&self) -> bool {
        matches!(self, Self::NoListener | Self::NoListenerByRule | Self::ReserveReached(_))
    }

    /// The cause's stable code, and the cause and its fix in words.
    pub fn explain(&self, group: Option<GroupName>) -> Explanation {
        use Severity::{Advice, Info, Outage, Warning};
        match self {
            Self::JoinedOrCreated => Info
                .says("joined-or-created", "joined sendonly, creating the group if it was missing"),
            Self::JoinedExisting => Info
                .says("joined-existing", "joined sendonly: the group exists"),
            Self::JoinedAsFullMember => Info
                .says("joined-as-full-member", "joined as a full member, since the SM has no sendonly membership"),
            Self::JoinedByDriver => Info
                .says("joined-by-driver", "allowed, and joined by the driver: umcast, Q_Key 0 or a kernel before 5.12 rules out a hold"),
            Self::ReceivedHere => Info
                .says("received-here", "needs no join: this interface receives the group"),
            Self::Pinned => Info
                .says("pinned", "needs no join: the group is pinned"),
            Self::Undecided => Warning
                .says("undecided", "left to the kernel until the SA can be asked"),
            Self::Observed { policy: Policy::Drop, .. } => Info
                .says("would-drop", "observed: a rule would drop it"),
            Self::Observed { member: true, .. } => Info
                .says("would-join", "observed: would go, since the group is received or pinned here"),
            Self::Observed { policy: Policy::Create, .. } => Info
                .says("would-create", "observed: would be joined or created, within the limits"),
            Self::Observed { .. } => Info
                .says("unknown", "observed: would go only if the group existed, which is unknown since the kernel has now created it"),
            Self::WouldRefuse(cause) => {
                let refusal = cause.explain(group);
                let text = format!("let go, since the mode is permissive; would be {}", refusal.text);
                Explanation { fix: refusal.fix, ..Warning.says("would-refuse", text) }
            }
            Self::Expired => Info
                .says("expired", "left: the sender is idle"),
            Self::NoListener => Info
                .says("no-listener", "not created: create_sendonly_mcast_groups = 0 and no host listens")
                .fixed_by(allow_by_rule(group)),
            Self::NoListenerByRule => Info
                .says("no-listener-by-rule", "not created: a rule says join-existing and no host listens")
                .fixed_by(allow_by_rule(group)),
            Self::NoNeighbour => Info
                .says("no-neighbour", "not created: no host has the solicited address"),
            Self::DroppedByRule => Info
                .says("dropped-by-rule", "dropped by a rule"),
            Self::ReserveReached(reserve) => Warning
                .says("mlid-reserve", format!("not created: no host listens, and the last {reserve} of the fabric's MLIDs are left to receivers"))
                .fixed_by(pin_beyond_limit(group)),
            Self::CapReached(cap) => Warning
                .says("max-created-groups", format!("not created: senders here have used up max_created_groups = {cap}"))
                .fixed_by(pin_beyond_limit(group)),
            Self::TooManyGroups(sender, limit) => Warning
                .says("too-many-groups", too_many_groups(*sender, *limit)),
            Self::NoCarrier => Warning
                .says("no-carrier", "dropped: the interface has no carrier"),
            Self::NoAnswer => Warning
                .says("no-answer", "dropped: the SA has not answered for longer than the kernel would wait"),
            Self::CreationRefused => Outage
                .says("creation-refused", "not created: the SA refuses new groups, most likely for lack of MLIDs")
                .fixed_by(FREE_MLIDS),
            Self::JoinRefused => Outage
                .says("join-refused", "the SA refuses to let this port join: its link is too slow for the group, its MTU too small, or it is in too many groups; the SM's log says which"),
            Self::NoMember => Outage
                .says("no-member", "the SA does not have this port as a member: it has refused the join or lost the record, and where it can take no hold the daemon cannot tell which"),
            Self::Unjoinable(differences) => Outage
                .says("unjoinable", format!("cannot be joined, since it differs from the broadcast group: {}", contrast(differences)))
                .fixed_by(format!("if partitions.conf defines the group, {CHECK_FILE}\nor stop the program that created it")),
            Self::Repaired => Warning
                .says("repaired", "the SA had lost this membership; joined again"),
            Self::Recovered => Info
                .says("recovered", "the membership is in order again"),
            Self::RepairRefused(status) => Outage
                .says("repair-refused", format!("the SA has lost this membership and refuses to restore it: {status}; the SM's log has the reason")),
            Self::Moved { kernel, sa } => Outage
                .says("mlid-changed", format!("the group now has MLID {sa}, but the kernel still uses {kernel}"))
                .fixed_by("restart this node's programs that use the group"),
            Self::PinHeld(mlid) => Info
                .says("pin-held", format!("pinned, with MLID {mlid}")),
            Self::Unpinned => Info
                .says("unpinned", "no longer pinned"),
            Self::PinElsewhere(broadcast) => Outage
                .says("pin-elsewhere", format!("cannot be pinned here: its P_Key or scope is not that of {broadcast}"))
                .fixed_by("write 0 in the MGID's P_Key field, or pin it on that partition's interface"),
            Self::PinRefused(status) => Outage
                .says("pin-refused", format!("the SA refuses the pin: {status}; the SM's log has the reason")),
            Self::PinValuesDiffer(differences) => Warning
                .says("pin-values-differ", format!("exists already with other values, and is joined as it is: {}", contrast(differences))),
            Self::Found(mode) => Info
                .says("mode", format!("mode is {mode}")),
            Self::Gone => Info
                .says("gone", "the interface is gone"),
            Self::NoGate(reason) => Warning
                .says("no-gate", format!("no policy, rule or limit is enforced and no pin is held, so every packet is left to the kernel: {reason}")),
            Self::NoAdapter(reason) => Warning
                .says("no-adapter", format!("left to the kernel: {reason}")),
            Self::CannotHold(reason) => Warning
                .says("cannot-hold", format!("cannot hold groups: {reason}")),
            Self::NotInPartition(pkey) => Outage
                .says("not-in-partition", format!("the port is not a member of partition {pkey}"))
                .fixed_by(ASK_DOCTOR),
            Self::NoBroadcastGroup(pkey) => Outage
                .says("no-broadcast-group", format!("partition {pkey} has no broadcast group, so IPoIB cannot work on it"))
                .fixed_by(add_broadcast_group(*pkey)),
            Self::BroadcastCreated(values) => Info
                .says("broadcast-created", format!("created the broadcast group, with Q_Key {}, SL {}, MTU {} and {}", values.qkey, values.sl, values.mtu, values.rate)),
            Self::BroadcastRefused(status) => Outage
                .says("broadcast-refused", format!("the SA refuses to create the broadcast group: {status}; the SM's log has the reason")),
            Self::ValuesInherited(pkey, differences) => Warning
                .says("values-inherited", format!("groups take the broadcast group's values, not the configured ones: {}", contrast(differences)))
                .fixed_by(apply_or_remove(*pkey, differences)),
            Self::Received(1, group) => Info
                .says("received", format!("{} is received", with_use(group, group.address()))),
            Self::Received(groups, first) => Info
                .says("received", format!("{groups} groups, from {first} on, are received")),
            Self::ManyReceived { groups, table_size } => {
                let table = table_size.map_or("as few as 1024".into(), |size| size.to_string());
                Warning
                    .says("many-received-groups", format!("the whole fabric has {table} MLIDs, and {groups} groups are received here"))
                    .fixed_by(FREE_MLIDS)
            }
            Self::Unaccounted { groups, many } => (if *many { Warning } else { Advice })
                .says("unaccounted-groups", format!("no interface here accounts for {groups} of the port's groups, and no policy or limit applies to them: they are a pod's, another network namespace's or an RDMA program's")),
            Self::PortDown => Warning
                .says("port-down", "the port is not active: no link, or no subnet manager")
                .fixed_by(ASK_DOCTOR),
            Self::PortReset => Info
                .says("port-reset", "a subnet manager has taken over the port; memberships are joined anew"),
            Self::NoSm => Outage
                .says("no-sm", "no subnet manager runs, though its host answers: running traffic goes on, but no join or path lookup succeeds")
                .fixed_by(START_SM),
            Self::SaSilent => Warning
                .says("sa-silent", "the SA does not answer; new groups are left to the kernel until it does, or wait for it near a limit")
                .fixed_by(RESTART_SM),
            Self::SaBack => Info
                .says("sa-back", "the SA answers again"),
            Self::NoSendonlyJoins => Warning
                .says("no-sendonly-joins", "the SM has no SendOnlyFullMember, so senders are made full members")
                .fixed_by("upgrade the SM: OpenSM has it since 3.3.21"),
            Self::TableSizeUnknown => Warning
                .says("table-size-unknown", "the SA does not tell the size of the switch's multicast table, so mlid_reserve goes by mlid_capacity, or else by an assumed 1024"),
            Self::OmniPath => Advice
                .says("omni-path", "Omni-Path's MLIDs do not show how full the table is, so mlid_reserve has no effect below 100%; max_created_groups holds"),
            Self::SwitchesTooLate => Advice
                .says("switches-too-late", "Omni-Path writes the switches over a second after a join, so a group that is not pinned can lose its first packets, as it does with the kernel alone")
                .fixed_by(format!("to have them wait 1.3 s instead, {}", drop_in("max_packet_delay = \"2s\""))),
            Self::ReloadFailed(reason) => {
                let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
                Warning
                    .says("reload-failed", format!("the last reload failed, so the settings from before it are in force{reason}"))
                    .fixed_by("correct the file, and reload again")
            }
            Self::SectionUnmatched(name, origin) => Warning
                .says("section-without-interface", format!("what {origin} sets for {name} has no effect, since no IPoIB interface here matches"))
                .fixed_by(CORRECT_NAME),
            Self::PinUnmatched(name, Some(origin)) => Warning
                .says("pin-without-interface", format!("the pin at {origin} is not held, since no IPoIB interface here matches {name}"))
                .fixed_by(CORRECT_NAME),
            Self::PinUnmatched(name, None) => Warning
                .says("pin-without-interface", format!("pins that were added on {name} are not held, since that interface is gone"))
                .fixed_by("bring the interface back, or remove them"),
            Self::Node(cause) => cause.explain(),
        }
    }
}

#[cfg(test)]
mod tests;
