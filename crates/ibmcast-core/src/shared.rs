//! What every part of the state machine uses: the time, timers, outputs and node-wide budgets.

use std::collections::{BTreeMap, VecDeque};
use std::time::{Duration, Instant};

use ibmcast_proto::{Gid, JoinState, Mgid};

use crate::shares::Shares;
use crate::timers::Timers;
use crate::{Action, Destination, IfIndex, Notice};

#[derive(Debug)]
pub(crate) struct Shared {
    pub(crate) now: Instant,
    pub(crate) timers: Timers,
    pub(crate) actions: VecDeque<Action>,
    /// Flows with packets to replay, served in turn.
    pub(crate) replaying: VecDeque<(IfIndex, Destination)>,
    pub(crate) kept_bytes: Shares,
    pub(crate) tracked_flows: Shares,
    pub(crate) undecided_flows: Shares,
    /// Groups outside IPoIB that a port joined for a pin, having been no member before.
    pub(crate) direct_joins: BTreeMap<(Gid, Mgid), JoinState>,
    pub(crate) stopping: bool,
    started: Instant,
    random: fastrand::Rng,
}

impl Shared {
    pub(crate) fn new(now: Instant, seed: u64) -> Self {
        Self {
            now,
            timers: Timers::default(),
            actions: VecDeque::new(),
            replaying: VecDeque::new(),
            kept_bytes: Shares::default(),
            tracked_flows: Shares::default(),
            undecided_flows: Shares::default(),
            direct_joins: BTreeMap::new(),
            stopping: false,
            started: now,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub(crate) fn report(&mut self, notice: Notice) {
        self.actions.push_back(Action::Report(notice));
    }

    /// A time from `earliest` to `latest` from now, so that nodes do not act in step.
    pub(crate) fn between(&mut self, earliest: Duration, latest: Duration) -> Instant {
        self.now + earliest + latest.saturating_sub(earliest).mul_f64(self.random.f64())
    }

    /// `delay` from now, or up to a quarter sooner.
    pub(crate) fn within(&mut self, delay: Duration) -> Instant {
        self.between(delay - delay / 4, delay)
    }

    /// Rounds `at` up to a multiple of `step`, so that many timers share one wake-up.
    pub(crate) fn coarse(&self, at: Instant, step: Duration) -> Instant {
        let step = step.as_nanos().max(1);
        let past = at.saturating_duration_since(self.started).as_nanos() % step;
        at + Duration::from_nanos(u64::try_from((step - past) % step).unwrap_or(0))
    }
}
