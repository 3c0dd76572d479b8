//! The words in which parts speak of each other's business, without naming each other.

use ibmcast_proto::{ChosenAttributes, GroupAttributes, GroupRecord, Mgid, Mlid, Request};

use crate::settings::Percent;
use crate::{Cause, IfIndex};

/// What a waiting flow asks of its group's membership.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Want {
    /// Join, and create the group if it is missing and there is room.
    Create(Room),
    IfExists,
}

/// What the two limits leave to one user.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Room {
    /// The limit that has been reached.
    pub(crate) limit: Option<Cause>,
    /// One creation may go all the same, to find out whether the table is still full.
    pub(crate) may_probe: bool,
    /// The first MLID index that the user's groups must not take, and the setting behind it.
    pub(crate) ceiling: (usize, Percent),
}

/// What a waiting flow hears.
#[derive(Debug, Clone, PartialEq, Eq)]
#[rustfmt::skip]
pub(crate) enum Outcome {
    /// The port is a member and the switches know it, or else the driver is to join.
    Ready,
    /// The group does not exist. A flow that may create it is kept from that by this limit.
    Missing(Option<Cause>),
    Refused(Cause),
    /// The SA gives no usable answer.
    Unreachable,
}

/// When a flow is to replay its next packet.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum When {
    /// Before any other flow.
    Next,
    InTurn,
    NextBatch,
}

/// A join that may create its group.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Creation {
    /// The group may have existed, so its MLID is only a hint of how full the table is.
    Unasked,
    /// The group was missing, so its MLID is the lowest free one.
    OfMissingGroup,
}

/// What a membership's conversation shows about the fabric's table of MLIDs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Evidence {
    /// The join got this MLID, and keeps it.
    Kept(Creation, Mlid),
    /// The join got an MLID of the reserve, and gives it back.
    GivenBack(Creation, Mlid),
    CreationRefused,
    /// The group exists, so it was not for lack of MLIDs that its join was refused.
    Exists,
}

/// One piece of work for the SA.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Job {
    Ask(Request),
    Hold(Mgid),
    Release(Mgid),
}

/// An interface that is ready, through which its port can join.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Via {
    pub(crate) index: IfIndex,
    /// The broadcast group's values, which every group of the partition has.
    pub(crate) values: GroupAttributes,
    /// It can take holds. Otherwise the driver does the joining.
    pub(crate) can_hold: bool,
}

impl Via {
    /// How a group differs from the broadcast group, which makes Linux unable to join it.
    pub(crate) fn unjoinable(self, record: &GroupRecord) -> Option<Cause> {
        let differences = ChosenAttributes::from(self.values).differences(&record.attributes);
        (!differences.is_empty()).then_some(Cause::Unjoinable(differences))
    }
}

/// How far a port's joins may run ahead of a slow SA's answers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Headroom {
    /// So many would take the table to the reserve.
    pub(crate) joins: usize,
    /// More than these at once may be a spray on many nodes, and itself what slows the SA.
    pub(crate) backlog: usize,
}
