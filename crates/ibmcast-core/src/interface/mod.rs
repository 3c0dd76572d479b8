//! One IPoIB interface: what it is, what it is told to do, and its parts.

pub(crate) mod bypass;
pub(crate) mod gate;
pub(crate) mod readiness;

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use ibmcast_proto::{Mgid, Request};

use bypass::Bypass;
use gate::GateState;
use readiness::Readiness;

use crate::clock::{Clock, earliest};
use crate::settings::{InterfaceSettings, Mode, Pin};
use crate::status::InterfaceCounts;
use crate::terms::Via;
use crate::{Cause, Egress, GateMode, Link, PortState};

#[derive(Debug)]
pub(crate) struct Interface {
    pub(crate) link: Link,
    /// Without its pins.
    pub(crate) settings: InterfaceSettings,
    /// Those of the settings and those added at run time, one for each MGID.
    pub(crate) pins: BTreeMap<Mgid, Pin>,
    pub(crate) receivers: BTreeSet<Mgid>,
    /// The driver must do its own joining.
    pub(crate) holds_harm: bool,
    pub(crate) gate: GateState,
    pub(crate) readiness: Readiness,
    pub(crate) bypass: Bypass,
    /// What the scheduler has been asked for on the readiness's behalf.
    pub(crate) asked: Option<Request>,
    pub(crate) counts: InterfaceCounts,
    /// The packets that are kept now.
    pub(crate) in_hand: usize,
}

impl Interface {
    pub(crate) fn new(link: Link, mode: Mode) -> Self {
        let mut settings = InterfaceSettings::default();
        settings.mode = mode;
        Self {
            readiness: Readiness::new(link.broadcast),
            link,
            settings,
            pins: BTreeMap::new(),
            receivers: BTreeSet::new(),
            holds_harm: false,
            gate: GateState::default(),
            asked: None,
            bypass: Bypass::default(),
            counts: InterfaceCounts::default(),
            in_hand: 0,
        }
    }

    /// Lets its gate and its readiness take a step. False if they have none left.
    pub(crate) fn step(
        &mut self,
        stopping: bool,
        port: &PortState,
        surveying: bool,
        clock: &Clock,
    ) -> bool {
        let wanted = match self.settings.mode {
            Mode::Enforce | Mode::Permissive if !stopping => GateMode::Enforcing,
            Mode::Observe if !stopping => GateMode::Observing,
            _ => GateMode::Absent,
        };
        let (carrier, keeps_packets) = (self.link.carrier, self.in_hand > 0);
        self.gate.handle_situation(gate::Situation { wanted, carrier, keeps_packets }, clock.now());
        let (wanted, holds_harm) = (self.link.up && self.gate.acts(), self.holds_harm);
        let situation = readiness::Situation { wanted, carrier, holds_harm, port, surveying };
        self.readiness.handle_situation(situation, clock)
    }

    pub(crate) fn poll_timeout(&self) -> Option<Instant> {
        earliest([
            self.gate.poll_timeout(),
            self.readiness.poll_timeout(),
            self.bypass.poll_timeout(),
        ])
    }

    /// How long an allowed packet may wait for the daemon or the switches.
    pub(crate) fn max_delay(&self) -> Duration {
        match self.link.egress {
            Egress::Filtered => Duration::ZERO,
            Egress::Plain | Egress::Shaped => self.settings.max_packet_delay.0,
        }
    }

    /// The part of that which may be spent before the replay, which takes time too.
    pub(crate) fn patience(&self) -> Duration {
        self.max_delay() * 2 / 3
    }

    /// Whether the driver would join this group. It skips those of another partition or scope.
    pub(crate) fn carries(&self, mgid: Mgid) -> bool {
        mgid.is_ipoib() && !mgid.is_foreign_to(self.link.broadcast)
    }

    /// The interface as a way to join, if it is to join and can.
    pub(crate) fn via(&self) -> Option<Via> {
        let (values, can_hold) = self.readiness.ready().filter(|_| self.gate.acts())?;
        Some(Via { index: self.link.index, values, can_hold })
    }

    /// The configured values that the broadcast group does not have.
    pub(crate) fn attribute_conflict(&self) -> Option<Cause> {
        let differences = self.settings.attributes.differences(&self.readiness.values()?);
        let pkey = self.link.broadcast.pkey();
        (!differences.is_empty()).then_some(Cause::ValuesInherited(pkey, differences))
    }
}
