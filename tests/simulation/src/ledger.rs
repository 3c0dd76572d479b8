//! What has been sent, delivered, asked and reported, and what of it was due.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use ibmcast_core::{Destination, IfIndex, Notice};
use ibmcast_proto::Mgid;

/// A packet that has not arrived by then is lost.
const DELIVERY: Duration = Duration::from_secs(5);

/// What is to become of a packet, unless there is trouble around its time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Due {
    Delivery,
    /// A rule drops it.
    Drop,
    /// Its group is missing, and it may not create one.
    NoCreation,
    Nothing,
}

#[derive(Debug)]
pub(crate) struct Sent {
    pub(crate) flow: (IfIndex, Destination),
    pub(crate) mgid: Mgid,
    pub(crate) at: Duration,
    pub(crate) due: Due,
    pub(crate) may_overtake: bool,
    pub(crate) past_the_gate: bool,
    pub(crate) delivered: bool,
}

/// Packets that were judged, and fared as they should.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Proof {
    /// A receiver was owed them, and got them.
    pub delivered: usize,
    /// A rule dropped them.
    pub dropped: usize,
    /// They created no group, as policy 0 demands.
    pub created_nothing: usize,
}

/// What has been sent, delivered, asked and reported.
#[derive(Debug, Default)]
pub struct Ledger {
    /// What the core has reported.
    pub notices: Vec<Notice>,
    /// Joins, leaves and questions of the daemon's.
    pub requests: usize,
    /// Those of them that went through umad.
    pub questions: usize,
    /// Times that a timer woke the daemon.
    pub wake_ups: usize,
    /// What has been shown so far.
    pub proof: Proof,
    /// MLIDs that OpenSM leaked because of the daemon's sendonly hold.
    pub(crate) leaks: usize,
    /// When each flow's gate last passed a packet by its rule.
    pub(crate) last_passed: BTreeMap<(IfIndex, Destination), Duration>,
    pub(crate) last_sent: BTreeMap<(Mgid, IfIndex, Destination), Duration>,
    /// When a packet that may create each group was last sent.
    pub(crate) last_licence: BTreeMap<Mgid, Duration>,
    /// When the rate limit would allow a whole burst again.
    pub(crate) paid_until: Duration,
    /// The SA has refused a join.
    pub(crate) refusals: bool,
    sent: Vec<Sent>,
    checked: usize,
    /// Groups that the node created with no reason to, and when.
    wild_creations: VecDeque<(Mgid, Duration)>,
    latest_delivered: BTreeMap<(IfIndex, Destination), usize>,
    /// Times in which the kernel alone would lose packets too: of one group, or of all.
    troubles: Vec<(Option<Mgid>, RangeInclusive<Duration>)>,
    /// Groups for which the kernel gave up waiting, and may have left a record.
    unanswered: BTreeSet<Mgid>,
}

impl Ledger {
    /// Packets that have reached the remote receiver.
    pub fn delivered(&self) -> usize {
        self.sent.iter().filter(|packet| packet.delivered).count()
    }

    pub(crate) fn note_trouble(&mut self, group: Option<Mgid>, from: Duration, lasting: Duration) {
        self.troubles.push((group, from..=from + lasting));
    }

    /// Whether nothing disturbs the group, or with `None` the node, from `at` until a packet is due.
    pub(crate) fn is_calm(&self, group: Option<Mgid>, at: Duration) -> bool {
        !self.troubles.iter().any(|(only, time)| {
            (only.is_none() || *only == group)
                && *time.start() <= at + DELIVERY
                && at <= *time.end()
        })
    }

    pub(crate) fn note_start(&mut self) {
        self.paid_until = Duration::ZERO;
        self.last_passed.clear();
    }

    pub(crate) fn note_unanswered(&mut self, mgid: Mgid) {
        self.unanswered.insert(mgid);
    }

    pub(crate) fn was_unanswered(&self, mgid: Mgid) -> bool {
        self.unanswered.contains(&mgid)
    }

    pub(crate) fn note_wild_creation(&mut self, mgid: Mgid, at: Duration) {
        self.wild_creations.push_back((mgid, at));
    }

    /// Gives the packet its number.
    pub(crate) fn note_sent(&mut self, packet: Sent) -> usize {
        self.sent.push(packet);
        self.sent.len() - 1
    }

    pub(crate) fn note_past_the_gate(&mut self, number: usize) {
        self.sent[number].past_the_gate = true;
    }

    pub(crate) fn sent_at(&self, number: usize) -> Duration {
        self.sent[number].at
    }

    pub(crate) fn may_overtake(&self, number: usize) -> bool {
        self.sent[number].may_overtake
    }

    /// The kernel alone would have lost it too.
    pub(crate) fn excuse(&mut self, number: usize) {
        if self.sent[number].due == Due::Delivery {
            self.sent[number].due = Due::Nothing;
        }
    }

    pub(crate) fn note_delivered(&mut self, number: usize) {
        let Sent { flow, mgid, at, due, may_overtake, delivered, .. } = self.sent[number];
        assert!(!delivered, "rule 1: a packet came twice: {flow:?} at {at:?}");
        self.sent[number].delivered = true;
        let latest = self.latest_delivered.insert(flow, number);
        let overtaken = latest.is_some_and(|latest| latest > number && !self.may_overtake(latest));
        assert!(
            !overtaken || may_overtake || due != Due::Delivery || !self.is_calm(Some(mgid), at),
            "rule 1: a packet was overtaken: {flow:?} at {at:?}"
        );
    }

    /// Judges what has had its time.
    pub(crate) fn check(&mut self, now: Duration) {
        while let Some(packet) = self.sent.get(self.checked).filter(|sent| sent.at + DELIVERY < now)
        {
            let Sent { flow, mgid, at, .. } = *packet;
            match packet.due {
                Due::Nothing => {}
                _ if !self.is_calm(Some(mgid), at) => {}
                Due::Delivery => {
                    assert!(packet.delivered, "rule 1: a packet was lost: {flow:?} at {at:?}");
                    self.proof.delivered += 1;
                }
                Due::Drop => {
                    assert!(!packet.past_the_gate, "policy: `drop` let one by: {flow:?} at {at:?}");
                    self.proof.dropped += 1;
                }
                Due::NoCreation => self.proof.created_nothing += 1,
            }
            self.checked += 1;
        }
        while let Some((mgid, at)) =
            self.wild_creations.pop_front_if(|(_, at)| *at + DELIVERY < now)
        {
            assert!(!self.is_calm(Some(mgid), at), "policy: a group was created: {mgid} at {at:?}");
        }
        self.troubles.retain(|(_, time)| now < *time.end() + 12 * DELIVERY);
    }
}
