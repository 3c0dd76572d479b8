//! Performing the core's actions.

use std::time::Instant;

use ibmcast_core::{Action, GateMode, IfIndex, InterfaceAction, InterfaceEvent, Subject};
use ibmcast_net::{Error, Replayed};

use super::Daemon;

impl Daemon<'_> {
    pub(super) async fn perform_actions(&mut self) {
        let mut unsaved = false;
        while let Some(action) = self.agent.poll_action() {
            match action {
                Action::Ask(port, request) => self.fabric.ask(port, request),
                Action::Resynchronise => self.resynchronise_at = Some(Instant::now()),
                Action::Save => unsaved = true,
                Action::Report(notice) => {
                    let sender = match notice.subject {
                        Subject::Flow { interface, destination, .. } => {
                            self.senders.get(&(interface, destination))
                        }
                        Subject::Place | Subject::Group(_) => None,
                    };
                    self.reporter.notice(notice, sender.cloned());
                }
                Action::Interface(index, action) => {
                    // An interface that has just vanished fails in many ways, none of them news.
                    if let Err(error) = self.perform(index, action).await
                        && self.links.contains_key(&index)
                    {
                        self.reporter.warn(error);
                    }
                }
            }
        }
        self.inform_gate(None);
        if unsaved {
            self.save_or_warn();
        }
    }

    async fn perform(&mut self, index: IfIndex, action: InterfaceAction) -> Result<(), Error> {
        match action {
            InterfaceAction::SetGateMode(mode) => self.set_gate_mode(index, mode).await?,
            InterfaceAction::SetGate(destination, rule) => {
                self.network.gate.maps.set_rule(index, destination, rule)?
            }
            InterfaceAction::ForgetGate(destination) => {
                self.senders.remove(&(index, destination));
                self.network.gate.maps.forget(index, destination)?;
            }
            InterfaceAction::ReadGate(destination) => {
                let reading = self.network.gate.maps.read(index, destination);
                self.tell_about(index, InterfaceEvent::GateRead(destination, reading));
            }
            InterfaceAction::Vouch(mgid, join_time) => {
                self.network.gate.maps.vouch(index, mgid, join_time)?
            }
            InterfaceAction::Bypass(groups) => self.network.gate.maps.bypass(index, &groups)?,
            InterfaceAction::Replay { destination, mgid, packet, lead } => {
                match self.network.replay(index, mgid, &packet, lead.then_some(destination)) {
                    Replayed::Done => {}
                    Replayed::Failed => {
                        self.tell_about(index, InterfaceEvent::ReplayFailed(destination))
                    }
                    Replayed::Congested
                        if packet.continues_a_datagram()
                            && self.network.gate.maps.was_interrupted(index, destination) =>
                    {
                        self.tell_about(index, InterfaceEvent::Interrupted(destination, packet))
                    }
                    Replayed::Congested => {
                        self.tell_about(index, InterfaceEvent::Congested(destination, packet))
                    }
                }
            }
            InterfaceAction::BindHolds => {
                let outcome = self.fabric.bind(index);
                self.tell_about(index, InterfaceEvent::HoldsBound(outcome));
            }
            InterfaceAction::UnbindHolds => self.fabric.unbind(index),
            InterfaceAction::Hold(mgid, state) => {
                if let Err(error) = self.fabric.hold(index, mgid, state) {
                    self.tell_about(index, InterfaceEvent::Hold(mgid, Err(error)));
                }
            }
            InterfaceAction::Release(mgid) => self.fabric.release(index, mgid),
            InterfaceAction::List(mgid) => self.network.listings.set(index, mgid, true)?,
            InterfaceAction::Unlist(mgid) => self.network.listings.set(index, mgid, false)?,
        }
        Ok(())
    }

    async fn set_gate_mode(&mut self, index: IfIndex, mode: GateMode) -> Result<(), Error> {
        self.network.gate.maps.set_mode(index, mode)?;
        if mode == GateMode::Absent {
            return self.network.detach(index).await;
        }
        self.secure_gate(index).await;
        // Receivers that came while there was no gate sent their reports unseen.
        self.read_receivers();
        Ok(())
    }

    /// Makes sure that the interface has a gate that works, or tells the core that it cannot.
    pub(super) async fn secure_gate(&mut self, index: IfIndex) {
        if let Some(link) = self.links.get(&index)
            && let Err(error) = self.network.attach(link).await
        {
            self.tell_about(index, InterfaceEvent::GateFailed(error.to_string()));
        }
    }
}
