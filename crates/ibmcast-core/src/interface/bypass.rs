//! Stepping aside for senders whose new flows come faster than the daemon can join for them.
//!
//! The gate's credit ends at the two limits, since it cannot tell which groups exist. While the SA's
//! list of them is fresh it is told, and their first packets go straight to the driver.

use std::time::Instant;

use ibmcast_proto::Mgid;

#[derive(Debug, Default)]
pub(crate) struct Bypass {
    until: Option<Instant>,
    /// The groups that the gate is to go by from now on.
    untold: Option<Vec<Mgid>>,
}

impl Bypass {
    pub(crate) fn is_open(&self) -> bool {
        self.until.is_some()
    }

    pub(crate) fn lasts(&self, until: Instant) -> bool {
        self.until >= Some(until)
    }

    /// A flow could not wait for its turn. These groups are allowed, and exist until then.
    pub(crate) fn handle_overrun(&mut self, groups: Vec<Mgid>, until: Instant) {
        (self.until, self.untold) = (Some(until), Some(groups));
    }

    /// The groups may not be allowed any more.
    pub(crate) fn handle_end(&mut self) {
        if self.until.take().is_some() {
            self.untold = Some(Vec::new());
        }
    }

    pub(crate) fn poll_output(&mut self, now: Instant) -> Option<Vec<Mgid>> {
        if self.until.is_some_and(|until| until <= now) {
            self.handle_end();
        }
        self.untold.take()
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        self.until
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    #[test]
    fn it_takes_back_once_what_it_has_told_the_gate_when_the_list_is_old_or_the_settings_change() {
        for changed in [false, true] {
            let (mut bypass, now) = (Bypass::default(), Instant::now());
            bypass.handle_overrun(vec![group(1)], now + millis(2000));
            assert_eq!(drain(|| bypass.poll_output(now)), [vec![group(1)]]);
            if changed {
                bypass.handle_end();
            }
            let end = bypass.poll_timeout().unwrap_or(now);
            assert_eq!(drain(|| bypass.poll_output(end)), [vec![]]);
            assert!(!bypass.is_open());
        }
    }
}
