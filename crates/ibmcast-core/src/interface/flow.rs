//! The packets to one IP destination.

use std::collections::VecDeque;
use std::time::Instant;

use ibmcast_proto::Mgid;

use crate::backoff::Backoff;
use crate::shared::Shared;
use crate::status::PacketCounts;
use crate::{Cause, Packet, Sequence, Uid};

/// How far the decision about a flow has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The interface cannot ask or join yet.
    Waiting,
    /// The SA is being asked whether the group exists.
    Asking,
    /// The group's hold is being taken.
    Joining,
    Allowed,
    Refused,
    /// Left to the kernel for now, and to be decided when the SA can be reached.
    Deferred,
    /// Only watched.
    Observed,
    /// Nothing is held for it any more, but the driver may still be a member.
    Idle,
}

impl Verdict {
    pub(super) fn is_undecided(self) -> bool {
        matches!(self, Self::Waiting | Self::Asking | Self::Joining)
    }
}

/// How far a flow's packets have come. A running flow stays open while it is decided.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Passage {
    /// Packets are kept until the verdict.
    Keeping,
    /// The SM is programming the switches.
    Settling,
    /// One packet has gone ahead to make the driver join. It queues only 64 while it does.
    Leading,
    /// Replay goes on in a moment.
    Paused,
    Replaying,
    Open,
    Closed {
        until: Instant,
    },
}

#[derive(Debug)]
pub(super) struct Flow {
    pub(super) mgid: Mgid,
    /// Whose shares the flow counts against.
    pub(super) sender: Uid,
    verdict: Verdict,
    /// The reason for the latest decision.
    pub(super) cause: Option<Cause>,
    pub(super) passage: Passage,
    pub(super) kept: VecDeque<Packet>,
    pub(super) latest: Sequence,
    pub(super) last_packet: Instant,
    /// Packets that came during the replay. As many may go on top of the paced ones.
    pub(super) arrivals: u32,
    /// Times that the device has refused a packet of the present backlog.
    pub(super) congestions: u32,
    /// The driver has had a packet, so it may be a member on its own account.
    pub(super) reached_driver: bool,
    /// When the present decision first had to wait for the interface. Resets do not put this off.
    pub(super) waiting_since: Option<Instant>,
    pub(super) recheck: Backoff,
    pub(super) counts: PacketCounts,
}

impl Flow {
    pub(super) fn new(mgid: Mgid, sender: Uid, now: Instant) -> Self {
        Self {
            mgid,
            sender,
            verdict: Verdict::Idle,
            cause: None,
            passage: Passage::Keeping,
            kept: VecDeque::new(),
            latest: Sequence::default(),
            last_packet: now,
            arrivals: 0,
            congestions: 0,
            reached_driver: false,
            waiting_since: None,
            recheck: Backoff::default(),
            counts: PacketCounts::default(),
        }
    }

    pub(super) fn verdict(&self) -> Verdict {
        self.verdict
    }

    pub(super) fn set_verdict(&mut self, verdict: Verdict, shared: &mut Shared) {
        match (self.verdict.is_undecided(), verdict.is_undecided()) {
            (false, true) => shared.undecided_flows.add(self.sender, 1),
            (true, false) => shared.undecided_flows.remove(self.sender, 1),
            _ => {}
        }
        self.verdict = verdict;
        self.waiting_since = self.waiting_since.filter(|_| verdict.is_undecided());
    }

    /// Moves the flow to another user's shares.
    pub(super) fn hand_to(&mut self, user: Uid, shared: &mut Shared) {
        let undecided = usize::from(self.verdict.is_undecided());
        shared.tracked_flows.remove(self.sender, 1);
        shared.undecided_flows.remove(self.sender, undecided);
        self.sender = user;
        shared.tracked_flows.add(user, 1);
        shared.undecided_flows.add(user, undecided);
    }

    /// The last packet that is no longer with us.
    pub(super) fn replayed(&self) -> Sequence {
        self.kept.front().map_or(self.latest, |next| next.sequence.previous())
    }
}
