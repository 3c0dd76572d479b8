//! One adapter port: the parts that all its interfaces share.

pub(crate) mod admission;
mod allowance;
pub(crate) mod audit;
mod crowding;
pub(crate) mod direct;
mod directory;
mod flights;
mod queue;
pub(crate) mod scheduler;
pub(crate) mod subnet;
pub(crate) mod switches;
pub(crate) mod unaccounted;

use std::time::{Duration, Instant};

use ibmcast_proto::Gid;

use admission::{Admission, Limits};
use audit::Audit;
use crowding::Crowding;
use directory::Directory;
pub(crate) use queue::Lane;
use scheduler::Scheduler;
use subnet::Subnet;
use switches::Switches;
use unaccounted::Unaccounted;

use crate::PortState;
use crate::clock::{Window, earliest};
use crate::interface::Interface;

const SPREAD_AFTER_RESET: Window = [Duration::from_secs(2), Duration::from_millis(20_500)];
const SPREAD_AFTER_START: Window = [Duration::from_millis(500), Duration::from_secs(2)];

#[derive(Debug)]
pub(crate) struct Port {
    pub(crate) gid: Gid,
    pub(crate) state: PortState,
    /// Times that the SA has forgotten this port's memberships.
    pub(crate) resets: u64,
    pub(crate) scheduler: Scheduler,
    pub(crate) subnet: Subnet,
    pub(crate) admission: Admission,
    pub(crate) crowding: Crowding,
    pub(crate) audit: Audit,
    pub(crate) switches: Switches,
    pub(crate) directory: Directory,
    pub(crate) unaccounted: Unaccounted,
}

impl Port {
    pub(crate) fn new(gid: Gid, state: PortState, now: Instant) -> Self {
        let (resets, subnet, admission, crowding, audit, switches) = Default::default();
        Self {
            gid,
            state,
            resets,
            scheduler: Scheduler::new(now),
            subnet,
            admission,
            crowding,
            audit,
            switches,
            directory: Directory::default(),
            unaccounted: Unaccounted::default(),
        }
    }

    /// The size of the switches' table, if the settings or the SA tell it.
    pub(crate) fn table_size(&self, interface: &Interface) -> Option<u16> {
        interface.settings.mlid_capacity.map(u16::from).or(self.subnet.table_size())
    }

    pub(crate) fn limits(&self, interface: &Interface) -> Limits {
        let Interface { link, settings, .. } = interface;
        let (cap, reserve) = (settings.max_created_groups, settings.mlid_reserve);
        let table_size =
            self.table_size(interface).unwrap_or_else(|| self.admission.assumed_table_size());
        let table_size = (!self.subnet.is_omni_path()).then_some(table_size);
        let by_driver = interface.via().is_some_and(|via| !via.can_hold);
        Limits { index: link.index, cap, reserve, table_size, by_driver }
    }

    /// After a new SM every kernel in the cluster rejoins at once, and what is not urgent is spread
    /// out behind them: deferred flows, and the first audit.
    pub(crate) fn spread(&self) -> Window {
        // Without sendonly joins the driver cannot carry a deferred flow meanwhile.
        let can_wait = self.resets > 0 && !self.subnet.lacks_sendonly();
        if can_wait { SPREAD_AFTER_RESET } else { SPREAD_AFTER_START }
    }

    pub(crate) fn handle_reset(&mut self) {
        self.resets += 1;
        self.scheduler.handle_reset();
        self.subnet.handle_reset(self.state.active);
        self.admission.handle_reset();
        self.crowding.handle_reset();
        self.switches.handle_reset();
        (self.audit, self.directory) = Default::default();
        self.unaccounted.handle_reset();
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        let (admission, audit) = (self.admission.poll_timeout(), self.audit.poll_timeout());
        earliest([
            self.scheduler.poll_timeout(),
            admission,
            audit,
            self.switches.poll_timeout(),
            self.directory.poll_timeout(),
        ])
    }
}
