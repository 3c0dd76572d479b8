//! Finding a pause in an interface's traffic, from its count of packets sent.

use std::time::{Duration, Instant};

/// An interface that has sent nothing for this long is not busy. No common period is just above it,
/// so the pause does not tend to end just as the next packet is due.
const SILENCE: Duration = Duration::from_millis(300);
/// For this long the count is read without a rest, so that stray packets cause no warning.
const PATIENCE: Duration = Duration::from_secs(2);
const LONGEST_REST: Duration = Duration::from_secs(30);

/// What the counts so far say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Traffic {
    Paused,
    Unknown,
    Busy,
}

#[derive(Debug)]
pub(crate) struct LullSearch {
    began: Instant,
    next_reading: Instant,
    /// The count at the start of what may be a pause. None during a rest.
    earlier: Option<u64>,
}

impl LullSearch {
    pub(crate) fn new(now: Instant) -> Self {
        Self { began: now, next_reading: now, earlier: None }
    }

    pub(crate) fn next_reading(&self) -> Instant {
        self.next_reading
    }

    pub(crate) fn note(&mut self, sent: u64, now: Instant) -> Traffic {
        if now < self.next_reading {
            return Traffic::Unknown;
        }
        self.next_reading = now + SILENCE;
        match self.earlier.replace(sent) {
            Some(earlier) if earlier == sent => Traffic::Paused,
            Some(_) if now - self.began >= PATIENCE => Traffic::Busy,
            _ => Traffic::Unknown,
        }
    }

    /// Puts the next reading off, the more the longer the search has gone on.
    pub(crate) fn rest(&mut self, now: Instant) {
        self.earlier = None;
        self.next_reading = now + (now - self.began).clamp(PATIENCE, LONGEST_REST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reading of an hour, by its millisecond, up to the first pause.
    fn search(sent_by: impl Fn(u128) -> u128) -> Vec<(u128, Traffic)> {
        let start = Instant::now();
        let (mut search, mut readings) = (LullSearch::new(start), Vec::new());
        loop {
            let now = search.next_reading();
            let time = (now - start).as_millis();
            let found = search.note(sent_by(time) as u64, now);
            readings.push((time, found));
            if found == Traffic::Busy {
                search.rest(now);
            }
            if found == Traffic::Paused || time > 3_600_000 {
                return readings;
            }
        }
    }

    #[test]
    fn stray_packets_only_put_the_pause_off() {
        assert_eq!(search(|_| 7).last(), Some(&(300, Traffic::Paused)));
        let readings = search(|time| time.min(1000) / 250);
        assert_eq!(readings.last(), Some(&(1500, Traffic::Paused)));
        assert!(readings.iter().all(|(_, found)| *found != Traffic::Busy));
    }

    #[test]
    fn a_busy_interface_is_named_soon_and_read_rarely() {
        let readings = search(|time| time / 250);
        assert!(readings.contains(&(2100, Traffic::Busy)));
        assert!(readings.iter().all(|(_, found)| *found != Traffic::Paused));
        assert!(readings.len() < 60 * 5, "{}", readings.len());
    }

    #[test]
    fn the_end_of_long_traffic_is_found_within_a_rest() {
        let (time, found) = search(|time| time.min(600_000)).pop().unwrap();
        assert!(found == Traffic::Paused && time < 631_000, "{time}");
    }

    #[test]
    fn an_early_reading_proves_no_pause() {
        let start = Instant::now();
        let mut search = LullSearch::new(start);
        search.note(7, start);
        assert_eq!(search.note(7, start + SILENCE / 2), Traffic::Unknown);
    }
}
