//! Performing the core's actions on the models.

use ibmcast_core::{Action, GateMode, HoldError, IfIndex, InterfaceAction, InterfaceEvent};
use ibmcast_proto::{JoinState, Mgid};

use crate::count::Owner;
use crate::daemon::{Input, WAKE_UP};
use crate::driver::Frame;
use crate::gate::Socket;
use crate::world::World;

impl World {
    pub(crate) fn perform_actions(&mut self) {
        while let Some(action) = self.daemon.as_mut().and_then(|daemon| daemon.agent.poll_action())
        {
            match &action {
                _ if !self.verbose => {}
                Action::Interface(index, InterfaceAction::Replay { destination, packet, .. }) => {
                    println!(
                        "    {index} replays {:?} to {}",
                        packet.sequence, destination.address
                    );
                }
                action => println!("    {:?}: {action:?}", self.now),
            }
            self.check_action(&action);
            match action {
                Action::Ask(_, request) => self.ask(request),
                Action::Interface(index, action) => self.perform(index, action),
                Action::Report(notice) => self.ledger.notices.push(notice),
                Action::Resynchronise => self.post(Input::Links),
                Action::Save => self.save(),
            }
        }
        self.inform_gate(None);
    }

    pub(crate) fn save(&mut self) {
        self.saved = self.daemon.as_ref().expect("a daemon").agent.saved();
    }

    fn perform(&mut self, index: IfIndex, action: InterfaceAction) {
        let daemon = self.daemon.as_mut().expect("a daemon");
        let maps = &mut daemon.gate.maps;
        match action {
            InterfaceAction::SetGateMode(mode) => {
                maps.set_mode(index, mode).expect("the maps");
                daemon.gate_modes.insert(index, mode);
                if mode != GateMode::Absent && self.now < self.conditions.gateless_until {
                    self.tell_about(index, InterfaceEvent::GateFailed("no room".into()));
                }
            }
            InterfaceAction::SetGate(flow, rule) => {
                maps.set_rule(index, flow, rule).expect("the maps");
            }
            InterfaceAction::ForgetGate(flow) => maps.forget(index, flow).expect("the maps"),
            InterfaceAction::ReadGate(flow) => {
                let reading = maps.read(index, flow);
                self.tell_about(index, InterfaceEvent::GateRead(flow, reading));
            }
            InterfaceAction::Vouch(mgid, join_time) => {
                maps.vouch(index, mgid, join_time).expect("the maps");
            }
            InterfaceAction::Bypass(groups) => maps.bypass(index, &groups).expect("the maps"),
            InterfaceAction::Replay { destination, packet, .. }
                if self.random.u8(..100) < self.conditions.congestion_percent =>
            {
                self.tell_about(index, InterfaceEvent::Congested(destination, packet));
            }
            InterfaceAction::Replay { destination, .. }
                if !self.netdevs.get(&index).is_some_and(|it| it.link.up) =>
            {
                self.tell_about(index, InterfaceEvent::ReplayFailed(destination));
            }
            InterfaceAction::Replay { destination, mgid, packet, lead } => {
                let (packet, leads) = (packet.bytes.into(), lead.then_some(destination));
                self.transmit(
                    index,
                    Frame { mgid, packet, socket: Socket::REPLAY, tc_index: 0, leads },
                );
            }
            InterfaceAction::BindHolds => {
                self.unbind(index);
                let outcome = self.has_broadcast(index).then(|| {
                    self.daemon.as_mut().expect("a daemon").holds.insert(index, Default::default());
                });
                let outcome = outcome.ok_or_else(|| "the driver has not joined".to_owned());
                self.tell_about(index, InterfaceEvent::HoldsBound(outcome));
            }
            InterfaceAction::UnbindHolds => self.unbind(index),
            InterfaceAction::Hold(mgid, state) => {
                if let Err(error) = self.hold(index, mgid, state) {
                    self.tell_about(index, InterfaceEvent::Hold(mgid, Err(error)));
                }
            }
            InterfaceAction::Release(mgid) => {
                daemon.holds.get_mut(&index).and_then(|holds| holds.remove(&mgid));
                self.count_leave(Owner::Daemon(index), mgid);
            }
            InterfaceAction::List(mgid) => self.list(index, mgid, true),
            InterfaceAction::Unlist(mgid) => self.list(index, mgid, false),
        }
    }

    fn hold(&mut self, index: IfIndex, mgid: Mgid, state: JoinState) -> Result<(), HoldError> {
        if !self.has_broadcast(index) {
            return Err(HoldError::Voided);
        }
        if state == JoinState::SendOnly && !self.sm.has_sendonly {
            return Err(HoldError::Unsupported);
        }
        self.serial += 1;
        let daemon = self.daemon.as_mut().expect("a daemon");
        daemon.holds.get_mut(&index).ok_or(HoldError::Voided)?.insert(mgid, self.serial);
        self.count_join(Owner::Daemon(index), mgid, state.bits());
        Ok(())
    }

    fn list(&mut self, index: IfIndex, mgid: Mgid, listed: bool) {
        if let Some(netdev) = self.netdevs.get_mut(&index) {
            _ = if listed { netdev.listed.insert(mgid) } else { netdev.listed.remove(&mgid) };
            self.after(WAKE_UP, move |world| world.driver_follow_list(index));
        }
    }
}
