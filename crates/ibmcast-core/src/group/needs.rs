//! What a group's senders, pins and receivers need of the port, and the means that follow from it.

use ibmcast_proto::JoinState;

use crate::settings::Join;
use crate::terms::{Via, Want};

/// The two ways to be a member.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Means {
    /// Through rdma_cm.
    Counted(JoinState),
    /// By having the driver receive the group, and a full hold beside that to learn the outcome.
    Listed,
}

impl Means {
    pub(super) fn join_state(self) -> JoinState {
        match self {
            Self::Counted(state) => state,
            Self::Listed => JoinState::Full,
        }
    }
}

#[derive(Debug, Clone, Default)]
pub(super) struct Needs {
    pub(super) via: Option<Via>,
    /// The SA is silent, and is not to be waited for.
    pub(super) silent: bool,
    pub(super) sendonly_supported: bool,
    /// The most that any waiting flow may ask for.
    pub(super) want: Option<Want>,
    /// Some flow's packets go.
    pub(super) sending: bool,
    /// The driver has had a packet, so it may be a member on its own account.
    pub(super) in_driver: bool,
    pub(super) pin: Option<Join>,
    /// Some interface of the port receives the group.
    pub(super) received: bool,
    /// The switches have yet to be written for the hold.
    pub(super) unwritten: bool,
    /// A check needs a hold, which gives the kernel's MLID and keeps the kernel from leaving.
    pub(super) checking: bool,
    pub(super) repairing: bool,
    /// It is known what is wrong with the membership.
    pub(super) faulty: bool,
}

impl Needs {
    pub(super) fn has_senders(&self) -> bool {
        self.pin.is_some() || self.sending || self.want.is_some()
    }

    /// Whether the port is to be a member whatever the policy for senders says.
    pub(super) fn is_assured(&self) -> bool {
        self.received || self.pin.is_some()
    }

    /// Whether leaving would free the group's MLID, if the group is ours.
    pub(super) fn may_give_back(&self) -> bool {
        !self.in_driver && !self.is_assured()
    }

    pub(super) fn must_ask(&self) -> bool {
        self.may_give_back()
            && !matches!(&self.want, Some(Want::Create(room)) if room.limit.is_none())
    }

    /// How to be a member, for senders or to clear a record that is `doubtful`.
    pub(super) fn means(&self, via: Via, for_senders: bool, doubtful: bool) -> Option<Means> {
        let unholdable_pin = self.pin.is_some() && !via.can_hold;
        if self.pin == Some(Join::Full)
            || unholdable_pin
            || (for_senders && !self.sendonly_supported)
        {
            Some(Means::Listed)
        } else if !via.can_hold {
            None
        } else if self.received {
            // OpenSM loses a sole member that goes from both bits to the sendonly one.
            self.checking.then_some(Means::Counted(JoinState::Full))
        } else {
            let sweeps = doubtful && self.sendonly_supported;
            (for_senders || sweeps).then_some(Means::Counted(JoinState::SendOnly))
        }
    }
}
