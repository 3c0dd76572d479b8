//! What belongs to the whole node: the time, the actions to come, and the budgets.

use std::collections::VecDeque;

use ibmcast_proto::{Gid, Mgid};

use crate::agenda::Agenda;
use crate::clock::Clock;
use crate::limits::DriverIdle;
use crate::pacer::Pacer;
use crate::shares::Shares;
use crate::{Action, Cause, IfIndex, InterfaceAction, Notice, Subject};

/// What can be woken. Interfaces come first, since the others go by how they stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Part {
    Interface(IfIndex),
    Direct(Gid, Mgid),
    Group(Gid, Mgid),
}

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) agenda: Agenda<Part>,
    pub(crate) clock: Clock,
    pub(crate) actions: VecDeque<Action>,
    pub(crate) pacer: Pacer,
    pub(crate) driver_idle: DriverIdle,
    /// The weight of the kept packets.
    pub(crate) kept: Shares,
    pub(crate) tracked_flows: Shares,
    pub(crate) undecided_flows: Shares,
    /// Those that are closed, or wait for a group that the SA has not listed.
    pub(crate) vain_flows: Shares,
}

impl Shared {
    pub(crate) fn new(clock: Clock) -> Self {
        Self {
            clock,
            agenda: Agenda::new(),
            actions: VecDeque::new(),
            pacer: Pacer::default(),
            driver_idle: DriverIdle::DEFAULT,
            kept: Shares::default(),
            tracked_flows: Shares::default(),
            undecided_flows: Shares::default(),
            vain_flows: Shares::default(),
        }
    }

    pub(crate) fn act(&mut self, index: IfIndex, action: InterfaceAction) {
        self.actions.push_back(Action::Interface(index, action));
    }

    pub(crate) fn report(&mut self, place: &str, subject: Subject, cause: Cause) {
        self.actions.push_back(Action::Report(Notice { place: place.into(), subject, cause }));
    }
}
