//! The port's membership of one MGID. Several IPv6 destinations can share it.

use std::time::Instant;

use ibmcast_proto::{GroupAttributes, JoinState, Mlid, Request};

use crate::backoff::Backoff;
use crate::settings::Pin;
use crate::{Cause, Destination, Uid};

/// The three ways to be a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Means {
    /// Through rdma_cm.
    Counted(JoinState),
    /// By having the driver receive the group, and a full hold beside that to learn the outcome.
    Listed,
    /// Through umad, outside the kernel's count: only for groups that IPoIB cannot use.
    Direct(JoinState),
}

impl Means {
    pub(super) fn join_state(self) -> JoinState {
        match self {
            Self::Counted(state) | Self::Direct(state) => state,
            Self::Listed => JoinState::Full,
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// Nothing has been sent or changed yet.
    Queued,
    Taking,
    /// The SA is being asked this first.
    Asking(Request),
    /// The driver is given a moment to leave.
    Pausing,
    /// The SA is asked again and again whether the driver has joined.
    Polling,
    /// The group is still listed, but what else stood has been voided.
    Voided,
    Held {
        mlid: Mlid,
        since: Instant,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Hold {
    pub(super) means: Means,
    pub(super) stage: Stage,
}

/// What a join that may create the group will say about how full the fabric is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Creation {
    /// The group may have existed, so its MLID is only a hint.
    Unasked,
    /// The group was missing, so its MLID is the lowest free one.
    OfMissingGroup,
}

/// The steps of comparing one membership with the SA's record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Check {
    /// Waiting for a hold, which gives the kernel's MLID and keeps the kernel from leaving.
    Pending {
        /// The MLID in the SA's table, if the port was in it.
        listed_as: Option<Mlid>,
    },
    /// Is the port a member?
    Membership,
    /// It is not. Does the group exist?
    Existence,
    /// This join is on its way, and the hold must outlast it.
    Repair(Request),
    /// The SA refuses the receiver's join. How does the group look?
    Diagnosis,
}

#[derive(Debug, Default)]
pub(super) struct Group {
    pub(super) flows: Vec<Destination>,
    pub(super) pin: Option<Pin>,
    /// The driver receives the group for someone other than us.
    pub(super) receiver: bool,

    pub(super) hold: Option<Hold>,
    pub(super) hold_retry: Backoff,
    /// A join went unanswered. Only a hold and its release clear the record that it may have made.
    pub(super) doubtful: bool,
    /// That is all that the group is held for, and once is enough: the record may be another program's.
    pub(super) swept: bool,
    /// The user whose share of `max_created_groups` the group counts against.
    pub(super) creator: Option<Uid>,
    pub(super) creation: Option<Creation>,
    /// The MLID that the kernel uses, when last seen.
    pub(super) mlid: Option<Mlid>,
    /// The values of a group outside IPoIB that turned out to exist, which a join must repeat.
    pub(super) found_with: Option<GroupAttributes>,
    pub(super) check: Option<Check>,
    pub(super) check_retry: Backoff,
    /// What is wrong with the membership.
    pub(super) fault: Option<Cause>,
    /// Whether it is among the port's memberships in the count of crowding.
    pub(super) counted_as_member: bool,
}

impl Group {
    pub(super) fn held_since(&self) -> Option<Instant> {
        match self.hold?.stage {
            Stage::Held { since, .. } => Some(since),
            _ => None,
        }
    }

    /// Whether the port is to be a member whatever the policy for senders says.
    pub(super) fn is_received_or_pinned(&self) -> bool {
        self.receiver || self.pin.is_some()
    }

    pub(super) fn is_unused(&self) -> bool {
        self.flows.is_empty()
            && !self.is_received_or_pinned()
            && self.hold.is_none()
            && !self.doubtful
    }
}
