//! The daemon's edge: it carries events to the real core and performs its actions on the models.

use std::time::Duration;

use ibmcast_core::{Action, Agent, Event, InterfaceAction, InterfaceEvent, Saved};
use ibmcast_proto::Mgid;

use crate::count::Owner;
use crate::gate::Gate;
use crate::node::{INDEX, link_event, port_event};
use crate::world::World;

const WAKE_UP: Duration = Duration::from_micros(100);

impl World {
    pub(crate) fn start_daemon(&mut self) {
        self.agent = Some(Agent::new(
            self.settings.clone(),
            Saved::default(),
            self.random.u64(..),
            self.instant(),
        ));
        self.ledger.note_start();
        self.tell_of_port(false);
        self.tell_of_link();
        self.tell(Event::Interface(INDEX, InterfaceEvent::Receivers(self.receivers.clone())));
    }

    pub(crate) fn kill_daemon(&mut self) {
        self.agent = None;
        self.daemon_epoch += 1;
        self.gate = Gate::new();
        self.ledger.note_kill();
        self.unbind();
        self.listed.clear();
        self.driver_follow_list();
    }

    pub(crate) fn tell_of_port(&mut self, reset: bool) {
        self.tell(port_event(reset));
    }

    pub(crate) fn tell_of_link(&mut self) {
        self.tell(link_event(self.up, self.carrier));
    }

    /// Tells the daemon once it has woken up, unless it has died by then.
    pub(crate) fn tell_later(&mut self, event: InterfaceEvent) {
        let daemon = self.daemon_epoch;
        self.after(WAKE_UP, move |world| {
            if world.daemon_epoch == daemon {
                world.tell(Event::Interface(INDEX, event));
            }
        });
    }

    /// The event of a hold that has been let go meanwhile is never read.
    pub(crate) fn tell_of_hold(&mut self, mgid: Mgid, event: InterfaceEvent) {
        let token = self.holds.get(&mgid).copied();
        self.after(WAKE_UP, move |world| {
            if token.is_some() && world.holds.get(&mgid).copied() == token {
                if matches!(event, InterfaceEvent::Hold(_, Err(_))) {
                    world.holds.remove(&mgid);
                }
                world.tell(Event::Interface(INDEX, event));
            }
        });
    }

    pub(crate) fn tell(&mut self, event: Event) {
        self.handle(event);
        self.perform_actions();
    }

    fn handle(&mut self, event: Event) {
        let now = self.instant();
        if let Some(agent) = &mut self.agent {
            agent.handle_event(event, now);
        }
    }

    pub(crate) fn perform_actions(&mut self) {
        while let Some(action) = self.agent.as_mut().and_then(Agent::poll_action) {
            if self.verbose {
                println!("    {:?}: {action:?}", self.now);
            }
            self.check_action(&action);
            match action {
                Action::Ask(_, request) => self.ask(request),
                Action::Interface(_, action) => self.perform(action),
                Action::Report(notice) => self.ledger.notices.push(notice),
                Action::Resynchronise | Action::Save => {}
            }
        }
    }

    fn perform(&mut self, action: InterfaceAction) {
        match action {
            InterfaceAction::SetGateMode(mode) => self.gate.mode = mode,
            InterfaceAction::SetGate(destination, Some(rule)) => {
                self.gate.rules.insert(destination, rule);
            }
            InterfaceAction::SetGate(destination, None) => {
                self.gate.rules.remove(&destination);
            }
            InterfaceAction::ForgetGate(destination) => self.gate.forget(destination),
            InterfaceAction::ReadGate(destination) => {
                self.handle(Event::Interface(
                    INDEX,
                    InterfaceEvent::GateRead(destination, self.gate.read(destination)),
                ));
            }
            // This daemon keeps up, so its gate never has to go by what was vouched for.
            InterfaceAction::Vouch(..) => {}
            InterfaceAction::Replay { destination, mgid, packet, lead } => {
                let number = usize::from_ne_bytes(
                    *packet.bytes.first_chunk().expect("a packet starts with its number"),
                );
                self.driver_send(mgid, (number, lead.then_some(destination)));
            }
            InterfaceAction::BindHolds => {
                self.unbind();
                self.bound = self.has_broadcast();
                let outcome =
                    self.bound.then_some(()).ok_or_else(|| "the driver has not joined".to_owned());
                self.handle(Event::Interface(INDEX, InterfaceEvent::HoldsBound(outcome)));
            }
            InterfaceAction::UnbindHolds => self.unbind(),
            InterfaceAction::Hold(mgid, state) => {
                self.serial += 1;
                self.holds.insert(mgid, self.serial);
                self.count_join(Owner::Daemon, mgid, state.bits());
            }
            InterfaceAction::Release(mgid) => {
                self.holds.remove(&mgid);
                self.count_leave(Owner::Daemon, mgid);
            }
            InterfaceAction::List(mgid) => {
                self.listed.insert(mgid);
                self.after(WAKE_UP, World::driver_follow_list);
            }
            InterfaceAction::Unlist(mgid) => {
                self.listed.remove(&mgid);
                self.after(WAKE_UP, World::driver_follow_list);
            }
        }
    }

    fn unbind(&mut self) {
        self.bound = false;
        for mgid in std::mem::take(&mut self.holds).into_keys() {
            self.count_leave(Owner::Daemon, mgid);
        }
    }
}
