//! What `fabric groups` and `fabric check` find.

use ibmcast_core::Severity::{Advice, Outage, Warning};
use ibmcast_core::cause::fixes::Activation;
use ibmcast_core::status::Explanation;
use ibmcast_proto::Mgid;

use super::words::{listed, named};
use crate::fabric::{Break, Finding};

/// How many nodes or groups a sentence names. The JSON has all.
const NAMED: usize = 5;

/// [`FabricCause::explain`] says what each one means. The numbers count groups.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum FabricCause {
    TableFull(u16),
    Leaked(usize),
    MaybeLeaked(usize),
    NoBroadcastBeside,
    TreeBroken(Box<Break>),
    TreeLoops(Vec<Mgid>),
    TreesChanging(usize),
    MembersUnplaced(usize),
    SwitchSilent,
    SwitchesHidden,
    NoSmps(NoSmps),
}

/// Why no switch can be asked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum NoSmps {
    Port(String),
    MKey,
    Unanswered,
}

/// `a, b, c, d, e and 3 more`
fn some_of(names: impl ExactSizeIterator<Item = String>) -> String {
    let more = names.len().saturating_sub(NAMED);
    let rest = (more > 0).then(|| format!("{more} more"));
    listed(&names.take(NAMED).chain(rest).collect::<Vec<_>>())
}

fn some_groups(groups: &[Mgid]) -> String {
    some_of(groups.iter().map(|&mgid| named(Some(mgid))))
}

fn groups(count: usize) -> String {
    if count == 1 { "1 group".into() } else { format!("{count} groups") }
}

impl FabricCause {
    pub(crate) fn at(&self, place: &str) -> Finding {
        Finding { place: place.to_owned(), explanation: self.explain() }
    }

    /// The cause's stable code, and the cause and its fix in words.
    pub(crate) fn explain(&self) -> Explanation {
        match self {
            Self::TableFull(capacity) => Outage.says("table-full", format!("all {capacity} MLIDs are in use, so no group can be created; `ibmcast fabric ports` shows who holds them")),
            Self::Leaked(count) => Warning
                .says("groups-leaked", format!("the SM keeps {} that hosts created and have all left, as OpenSM does when a group's only member stops receiving and goes on sending", groups(*count)))
                .fixed_by(format!("when the MLIDs are needed, {}", Activation::Restart)),
            Self::MaybeLeaked(count) => Advice.says("groups-maybe-leaked", format!("no port is a member of {} that hosts created: a leak of the SM's, unless virtual functions are, which --sa-key-file tells", groups(*count))),
            Self::NoBroadcastBeside => Warning.says("no-broadcast-beside", "cannot be joined, since no broadcast group has the scope and the P_Key that are in its MGID"),
            Self::TreeBroken(found) => Outage
                .says("tree-broken", format!(
                    "{} {}, so {} cannot hear {}",
                    if found.port.is_some() { "does not forward" } else { "is not joined to the rest of the tree of" },
                    some_groups(&found.groups),
                    some_of(found.cut_off.iter().cloned()),
                    some_of(found.unheard.iter().cloned()),
                ))
                .fixed_by(format!("{}, which makes it write the tables again", Activation::Reread)),
            Self::TreeLoops(looping) => Outage.says("tree-loops", format!("forwards {} to a switch that has had the packet, so it is doubled or goes round for ever; the SM's routing is at fault, or a switch has not taken its table", some_groups(looping))),
            Self::TreesChanging(count) => Warning.says("trees-changing", format!("the switches lagged behind the members of {} at two looks, but not in the same place; the SM is busy with joins", groups(*count))),
            Self::MembersUnplaced(count) => Warning.says("members-unplaced", format!("the SA may not show where all members of {} are plugged in, as with virtual functions and among limited members; those that it shows reach each other", groups(*count))),
            Self::SwitchSilent => Warning.says("switch-silent", "does not show its table, so the groups that cross it are not checked"),
            Self::SwitchesHidden => Warning.says("switches-hidden", "nothing is checked: the SA shows this port no switch, as when both are limited members of the default partition; the SM's own node sees them"),
            Self::NoSmps(why) => Warning.says("no-smps", format!("nothing is checked: reading a switch's table takes subnet management packets, and {}", match why {
                NoSmps::Port(reason) => format!("this port cannot send any, as a virtual function cannot ({reason})"),
                NoSmps::MKey => "the switches take them only with the SM's M_Key; none was sent".into(),
                NoSmps::Unanswered => "the nearest switch answers none; the adapter or the switch may filter them".into(),
            })),
        }
    }
}
