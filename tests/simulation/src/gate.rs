//! The gate's rules for one packet, as the eBPF program applies them for a daemon that keeps up.

use std::collections::BTreeMap;
use std::time::Instant;

use ibmcast_core::limits::GATE_IDLE;
use ibmcast_core::{Destination, GateMode, GateReading, GateRule, Sequence};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Pass,
    PassAndReport,
    Drop,
    Divert { sequence: Sequence, first: bool },
}

#[derive(Debug, Default)]
struct Flow {
    reading: GateReading,
    diverted: u32,
    passing: bool,
}

#[derive(Debug)]
pub(crate) struct Gate {
    pub(crate) mode: GateMode,
    pub(crate) rules: BTreeMap<Destination, GateRule>,
    flows: BTreeMap<Destination, Flow>,
}

impl Gate {
    pub(crate) fn new() -> Self {
        Self { mode: GateMode::Absent, rules: BTreeMap::new(), flows: BTreeMap::new() }
    }

    pub(crate) fn judge(&mut self, destination: Destination, now: Instant) -> Fate {
        if self.mode == GateMode::Absent {
            return Fate::Pass;
        }
        let flow = self.flows.entry(destination).or_default();
        let idle = flow.reading.last_packet.replace(now).is_none_or(|last| now >= last + GATE_IDLE);
        let fate = match self.rules.get(&destination) {
            _ if self.mode == GateMode::Observing && idle => Fate::PassAndReport,
            _ if self.mode == GateMode::Observing => Fate::Pass,
            Some(GateRule::Open { replayed })
                if !idle
                    && (flow.passing
                        || flow.diverted.wrapping_sub(replayed.0).cast_signed() <= 0) =>
            {
                Fate::Pass
            }
            Some(GateRule::Closed { until }) if now < *until => Fate::Drop,
            _ => {
                flow.diverted += 1;
                Fate::Divert { sequence: Sequence(flow.diverted), first: idle }
            }
        };
        flow.passing = matches!(fate, Fate::Pass | Fate::PassAndReport);
        flow.reading.dropped += u64::from(fate == Fate::Drop);
        fate
    }

    pub(crate) fn read(&self, destination: Destination) -> GateReading {
        self.flows.get(&destination).map(|flow| flow.reading).unwrap_or_default()
    }

    pub(crate) fn forget(&mut self, destination: Destination) {
        self.rules.remove(&destination);
        self.flows.remove(&destination);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.rules.is_empty() && self.flows.is_empty()
    }
}
