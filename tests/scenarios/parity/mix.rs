//! A workload that nobody chose: flows, receivers and upsets, drawn from a seed.

use std::ops::Range;
use std::time::Duration;

use fastrand::Rng;
use ibmcast_lab::*;

use super::MAX_PACKET_DELAY;

/// Flows start, and upsets come, within this time.
const SPAN: Duration = secs(12);
/// No receiver that stays leaves before this.
const END: Duration = secs(3600);
/// A sender that is flat out is done within this, even if it blocks for a join.
const FLAT_OUT: Duration = secs(3);
/// After a restart of the SM, a driver may need a second try to rejoin.
const REJOIN: Duration = secs(3);

#[derive(Debug)]
pub(super) struct Mix {
    pub(super) sa_delay: Duration,
    pub(super) flows: Vec<FlowPlan>,
    pub(super) sm_restart: Option<Duration>,
    /// From its stop to its next start.
    pub(super) daemon_away: Option<Range<Duration>>,
}

#[derive(Debug)]
pub(super) struct FlowPlan {
    pub(super) first_group: String,
    pub(super) groups: u32,
    pub(super) count: u64,
    size: usize,
    gap: Duration,
    blocking: bool,
    user: u32,
    pub(super) start: Duration,
    /// When its groups have their receiver. From zero means well before everything else.
    pub(super) heard: Range<Duration>,
}

fn pick<T: Copy>(random: &mut Rng, choices: &[T]) -> T {
    choices[random.usize(..choices.len())]
}

fn moment(random: &mut Rng) -> Duration {
    millis(random.u64(1..SPAN.as_millis() as u64))
}

impl FlowPlan {
    fn draw(number: u32, random: &mut Rng) -> Self {
        let start = moment(random);
        let change = start + SPAN / 4 + moment(random) / 4;
        let heard = match random.u8(..6) {
            0 => change..END,
            1 => Duration::ZERO..change,
            _ => Duration::ZERO..END,
        };
        // A flow whose receiver comes or goes must run on both sides of that.
        let (gap, most) = match heard == (Duration::ZERO..END) {
            true => (
                pick(random, &[0, 0, 200, 5000, 100_000, 1_500_000]),
                pick(random, &[1, 30, 500, 3000]),
            ),
            false => (pick(random, &[10_000, 100_000]), u128::MAX),
        };
        let gap = Duration::from_micros(gap);
        let longest = SPAN.as_micros().checked_div(gap.as_micros()).unwrap_or(u128::MAX);
        Self {
            first_group: match random.bool() {
                true => format!("239.50.{number}.0"),
                false => format!("ff05::50:{number}:0"),
            },
            groups: pick(random, &[1, 1, 3, 20, 150]),
            count: longest.min(most) as u64,
            size: pick(random, &[64, 64, 1400, 1990, 5000]),
            gap,
            blocking: random.u8(..4) > 0,
            user: pick(random, &[0, uid::ALICE, uid::ALICE, uid::BOB]),
            start,
            heard,
        }
    }

    pub(super) fn leaves_early(&self) -> bool {
        self.heard.end < END
    }

    pub(super) fn sender(&self, host: Host) -> Sender {
        let sender = host.send(&self.first_group).groups(self.groups).uid(self.user);
        let sender = sender.size(self.size).gap(self.gap);
        if self.blocking { sender } else { sender.non_blocking() }
    }
}

impl Mix {
    pub(super) fn draw(seed: u64) -> Self {
        let random = &mut Rng::with_seed(seed);
        Self {
            sa_delay: millis(pick(random, &[0, 0, 5, 50, 500])),
            flows: (1..=random.u32(2..=5)).map(|number| FlowPlan::draw(number, random)).collect(),
            sm_restart: (random.u8(..5) == 0).then(|| moment(random)),
            daemon_away: (random.u8(..3) == 0).then(|| moment(random)).map(|at| at..at + secs(3)),
        }
    }

    /// False for a datagram that races a receiver's join or leave, or a restart of the SM. Whether
    /// that one arrives is chance, with the kernel alone as well.
    pub(super) fn is_comparable(&self, flow: &FlowPlan, sequence: u64) -> bool {
        let due = flow.start + flow.gap * sequence as u32;
        // A driver joins one group at a time, and a sender's wait for it holds up a blocking socket.
        let all_joins = self.sa_delay * self.flows.iter().map(|flow| flow.groups + 1).sum::<u32>();
        let settling = millis(500) + all_joins;
        let sending = if flow.gap.is_zero() { FLAT_OUT } else { Duration::ZERO };
        let under_way = due..due + sending + settling + MAX_PACKET_DELAY;
        let races = |at: Duration, lasting| at < under_way.end && under_way.start < at + lasting;
        (flow.heard.start.is_zero() || flow.heard.start + settling <= due)
            && under_way.end <= flow.heard.end
            && !self.sm_restart.is_some_and(|at| races(at, REJOIN + settling))
    }
}
