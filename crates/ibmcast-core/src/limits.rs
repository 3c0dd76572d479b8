//! The fixed limits, and the facts about the driver that times are derived from.

use std::time::Duration;

/// SA requests that one port may send at once after a quiet time.
///
/// The promise is 1000. What is refunded for questions that are out may have been earned back meanwhile.
pub const REQUEST_BURST: u32 = 1000 - REQUESTS_IN_FLIGHT as u32;
/// The time between SA requests once the burst is spent: 50 a second.
pub const REQUEST_INTERVAL: Duration = Duration::from_millis(20);
/// SA requests that one port may have unanswered.
pub const REQUESTS_IN_FLIGHT: usize = 32;
/// Senders' joins that may be unanswered on top of those while the SA is slow. The driver would send
/// them all at once.
pub const EXTRA_JOINS: usize = 288;
/// An SA that has answered nothing for this long is taken to be silent.
pub const SILENCE: Duration = Duration::from_secs(2);
/// The kernel gives up on a join within this time.
pub const JOIN_AT_THE_SA: Duration = Duration::from_secs(5);
/// opa-fm collects joins for a second, and only then writes the switches. A `max_packet_delay` below
/// this would make packets late there, and not save them.
pub const OMNI_PATH_DELAY: Duration = Duration::from_secs(2);

/// A packet weighs 1, and 1 more for each so many bytes.
pub const WEIGHT_BYTES: usize = 1024;
/// The weight of one user's diverted packets past which the user's allowed flows pass. It is
/// replayed in a third of a second.
pub const KEEP: u32 = 10_240;
/// The same behind a shaper: about what a socket's own buffer holds.
pub const KEEP_WHEN_SHAPED: u32 = 128;
/// Flows tracked, in all. One user may have as many as remain free.
pub const TRACKED_FLOWS: usize = 32_768;
/// Flows of one user that may wait for a decision while questions are being rationed.
pub const UNDECIDED_FLOWS: usize = 2048;
/// One user's destinations that share an MGID, as IPv6 groups with the same low 80 bits do.
pub const FLOWS_PER_GROUP: usize = 32;
/// Pins added at run time.
pub const RUNTIME_PINS: usize = 16_384;

/// Kept packets replayed in one [`REPLAY_TICK`], on top of those that keep coming: an eighth of
/// the driver's default receive ring.
pub const REPLAY_BATCH: u32 = 32;
/// The time between batches of replayed packets.
pub const REPLAY_TICK: Duration = Duration::from_millis(1);

/// The times that follow from the kernel's `gc_interval` for neighbours.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct DriverIdle(pub(crate) Duration);

impl DriverIdle {
    pub(crate) const DEFAULT: Self = Self(Duration::from_secs(30));

    /// An open gate arms itself after this long without a packet.
    pub(crate) fn gate(self) -> Duration {
        self.0
    }

    /// The driver keeps a sender's membership for at least this long after its last packet.
    pub(crate) fn least(self) -> Duration {
        self.0 * 2
    }

    /// It has left by then: three intervals, and timer slack.
    pub(crate) fn most(self) -> Duration {
        self.0 * 10 / 3
    }
}

/// One of the limits on a user's flows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FlowLimit {
    /// [`TRACKED_FLOWS`]
    Tracked,
    /// [`UNDECIDED_FLOWS`]
    Undecided,
    /// [`FLOWS_PER_GROUP`]
    PerGroup,
}
