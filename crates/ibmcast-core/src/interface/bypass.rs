//! Stepping aside for senders whose new flows come faster than the daemon can join for them.
//!
//! The gate's credit ends at the two limits, since it cannot tell which groups exist. While the SA's
//! list of them is fresh it is told, and their first packets go straight to the driver.

use std::time::Instant;

use ibmcast_proto::Mgid;

use crate::outbox::Outbox;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Opened(Vec<Mgid>),
    Ended(Vec<Mgid>),
}

#[derive(Debug, Default)]
pub(crate) struct Bypass {
    open: Option<(Vec<Mgid>, Instant)>,
    outbox: Outbox<Output>,
}

impl Bypass {
    pub(crate) fn is_open(&self) -> bool {
        self.open.is_some()
    }

    /// A flow could not wait for its turn. These groups are allowed, and exist until then.
    pub(crate) fn handle_overrun(&mut self, groups: Vec<Mgid>, until: Instant) {
        debug_assert!(!self.is_open(), "the gate would never forget the first list");
        self.outbox.push(Output::Opened(groups.clone()));
        self.open = Some((groups, until));
    }

    /// The groups may not be allowed any more.
    pub(crate) fn handle_end(&mut self) {
        if let Some((groups, _)) = self.open.take() {
            self.outbox.push(Output::Ended(groups));
        }
    }

    pub(crate) fn poll_output(&mut self, now: Instant) -> Option<Output> {
        if self.poll_timeout().is_some_and(|until| until <= now) {
            self.handle_end();
        }
        self.outbox.pop()
    }

    pub(super) fn poll_timeout(&self) -> Option<Instant> {
        self.open.as_ref().map(|(_, until)| *until)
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
            assert_eq!(drain(|| bypass.poll_output(now)), [Output::Opened(vec![group(1)])]);
            if changed {
                bypass.handle_end();
            }
            let end = bypass.poll_timeout().unwrap_or(now);
            assert_eq!(drain(|| bypass.poll_output(end)), [Output::Ended(vec![group(1)])]);
            assert!(!bypass.is_open());
        }
    }
}
