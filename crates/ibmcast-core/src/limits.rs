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
/// An SA that has answered nothing for this long is taken to be silent.
pub const SILENCE: Duration = Duration::from_secs(2);

/// Bytes of packets kept, in all. One user may have as many as remain free.
pub const KEPT_BYTES: usize = 32 << 20;
/// Flows tracked, in all. One user may have as many as remain free.
pub const TRACKED_FLOWS: usize = 32_768;
/// Flows of one user that may wait for a decision.
pub const UNDECIDED_FLOWS: usize = 2048;
/// One user's destinations that share an MGID, as IPv6 groups with the same low 80 bits do.
pub const FLOWS_PER_GROUP: usize = 32;
/// Pins added at run time.
pub const RUNTIME_PINS: usize = 16_384;

/// The SA answers a join before the SM has programmed the switches.
pub const SWITCH_DELAY: Duration = Duration::from_millis(8);
/// Kept packets replayed in one [`REPLAY_TICK`], on top of those that keep coming: an eighth of
/// the driver's default receive ring.
pub const REPLAY_BATCH: u32 = 32;
/// The time between batches of replayed packets.
pub const REPLAY_TICK: Duration = Duration::from_millis(1);

/// An open gate arms itself after this long without a packet.
pub const GATE_IDLE: Duration = Duration::from_secs(30);
/// The driver keeps a sender's membership for at least this long after its last packet.
pub const DRIVER_IDLE_MIN: Duration = Duration::from_secs(60);
/// The driver has left a sender's group this long after its last packet: 90 s, and timer slack.
pub const DRIVER_IDLE_MAX: Duration = Duration::from_secs(100);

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
