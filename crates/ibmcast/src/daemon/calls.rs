//! Answering the control socket's calls.

use std::time::Instant;

use ibmcast_core::status::{FlowDetails, Sender, Unmanaged};
use ibmcast_core::{Cause, StatusDraft};

use super::Daemon;
use crate::control::{Call, Response};

impl Daemon<'_> {
    pub(super) fn on_call(&mut self, call: Call) {
        let now = Instant::now();
        // An answer that cannot be sent was for a client that has gone.
        let _ = match call {
            Call::Status { for_root, answer } => {
                let mut snapshots = std::mem::take(&mut self.snapshots);
                snapshots.request(for_root, answer, || self.begin_status());
                self.snapshots = snapshots;
                Ok(())
            }
            Call::Readiness(answer) => answer.send(Response::WaitingFor(self.waiting_for())),
            Call::Inquire(port, questions, replies) => {
                if self.fabric.pass_replies_to(port, replies) {
                    questions
                        .into_iter()
                        .for_each(|question| self.agent.handle_inquiry(port, question));
                }
                Ok(())
            }
            Call::Receivers(answer) => return drop(answer.send(self.receivers.census())),
            Call::Counted(census) => return self.on_census(census),
            Call::ListPins(answer) => answer.send(Response::Pins(self.listed(self.agent.pins()))),
            Call::Reload(settings, answer) => {
                let notes = settings.notes();
                self.reporter.info("reloaded the settings");
                self.agent.reload(*settings, now);
                answer.send(Response::Reloaded { notes })
            }
            Call::AddPins(order, answer) => answer.send(self.add_pins(order)),
            Call::PinsHeld(name, groups, answer) => {
                let missing = self.agent.waiting_for_pins(&name, &groups);
                answer.send(Response::WaitingFor(missing.into_iter().collect()))
            }
            Call::RemovePins(selector, answer) => answer.send(self.remove_pins(&selector)),
        };
    }

    fn waiting_for(&self) -> Vec<String> {
        let unmanaged = self
            .unmanaged
            .values()
            .map(|interface| format!("{}: {}", interface.name, interface.reason));
        let mut missing: Vec<_> =
            unmanaged.chain(self.awaited_gates()).chain(self.agent.waiting_for()).collect();
        if self.links.is_empty() && missing.is_empty() {
            missing.push("there is no IPoIB interface".into());
        }
        missing
    }

    pub(super) fn advance_status(&mut self) {
        let details = |index, destination| {
            let reading = self.network.gate.maps.read(index, destination);
            let idle_seconds = reading.sender_seen.map(|at| at.elapsed().as_secs());
            let sender = self.senders.get(&(index, destination)).and_then(|sender| sender.known());
            let sender = sender.map(|sender| Sender { idle_seconds, ..sender });
            FlowDetails { dropped: reading.dropped, sender }
        };
        self.snapshots.advance(|draft| self.agent.extend_status(draft, details));
    }

    fn begin_status(&self) -> StatusDraft {
        let unmanaged = self.unmanaged.values().map(|interface| Unmanaged {
            name: interface.name.clone(),
            problem: Cause::NoAdapter(interface.reason.clone()).explain(None),
        });
        let mut draft = self.agent.begin_status();
        draft.status.waiting_for = self.waiting_for();
        draft.status.unmanaged = unmanaged.collect();
        draft.status.flood_drops = self.network.gate.maps.flood_drops();
        draft.status.tap_drops = self.network.diversion.tap_drops();
        draft
    }
}
