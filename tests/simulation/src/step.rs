//! What can happen to a node.

use std::time::Duration;

use ibmcast_core::settings::Join;
use ibmcast_core::{GroupName, IfIndex, InterfaceEvent, RuntimePin};

use crate::daemon::Input;
use crate::network::Conditions;
use crate::node::{CHILD, INDEX, TWIN, address, link, mgid_on, parse, port_event};
use crate::sender::{SPRAYER, Sender};
use crate::sm::FULL;
use crate::world::{LOCAL, REMOTE, World};

/// Traffic and records are right this long after a fault's end.
const RECOVERY: Duration = Duration::from_secs(30);
/// An SA that answers within this time is no fault.
pub(crate) const HEALTHY_DELAY: Duration = Duration::from_millis(50);
/// A lost record is found within this time.
pub(crate) const AUDIT: Duration = Duration::from_secs(330);

/// One thing that happens. Groups are known by their numbers.
#[allow(missing_docs)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    Wait(Duration),
    /// The steps that follow are about this interface, which is made if need be.
    On(IfIndex),
    /// The packets that follow have so many bytes.
    Size(usize),
    /// Starts sending `count` datagrams, one per `gap`.
    Send {
        group: u32,
        count: u32,
        gap: Duration,
    },
    /// Starts sending more full-size datagrams, flat out, than the daemon keeps for one user.
    Flood(u32),
    /// Starts sending one datagram to each of `count` groups, as another user.
    Spray {
        first: u32,
        count: u32,
    },
    Listen(u32),
    Unlisten(u32),
    RemoteListen(u32),
    RemoteUnlisten(u32),
    /// The SA loses the local port's record, and tells nobody.
    LoseRecord(u32),
    RestartSm,
    /// Another SM takes over, with or without SendOnlyFullMember.
    ReplaceSm {
        sendonly: bool,
    },
    /// For a while, the SA is slow or loses a share of what is sent.
    Trouble {
        delay: Duration,
        loss_percent: u8,
        lasting: Duration,
    },
    SaDelay(Duration),
    IgnoreTables(bool),
    /// The device has no room for this share of the replayed packets.
    Congest(u8),
    /// The interface is down for a while.
    Bounce(Duration),
    /// The cable is out for a while.
    Unplug(Duration),
    /// Every interface is deleted, or only this one. [`Step::On`] makes them again.
    Remove {
        all: bool,
    },
    Umcast(bool),
    /// The kernel voids the interface's holds, as when its address changes.
    VoidHolds,
    /// The interface's gate fails, and none can be attached for a while.
    BreakGate(Duration),
    /// Starts the daemon with these settings, or reloads them.
    Settings(String),
    AddPin(u32, Join),
    RemovePins,
    /// The daemon gets no processor for a while.
    Starve(Duration),
    Kill,
    Terminate,
}

impl World {
    /// Makes it happen. Only [`Step::Wait`] and [`Step::Terminate`] take time.
    pub fn apply(&mut self, step: &Step) -> &mut Self {
        let seconds = Duration::from_secs;
        let trouble = match *step {
            Step::Listen(group) | Step::Unlisten(group) | Step::AddPin(group, _) => {
                Some((Some(group), seconds(2)))
            }
            Step::RemoteListen(group) | Step::RemoteUnlisten(group) => {
                Some((Some(group), seconds(6)))
            }
            Step::LoseRecord(group) => Some((Some(group), AUDIT)),
            Step::Trouble { lasting, .. } | Step::Bounce(lasting) | Step::Unplug(lasting) => {
                Some((None, lasting + RECOVERY))
            }
            Step::RestartSm
            | Step::ReplaceSm { .. }
            | Step::Remove { .. }
            | Step::Umcast(_)
            | Step::VoidHolds => Some((None, RECOVERY)),
            Step::BreakGate(lasting) => Some((None, lasting + seconds(65))),
            Step::Starve(lasting) => Some((None, lasting + seconds(3))),
            Step::On(index) if self.netdevs.contains_key(&index) => None,
            Step::On(_) | Step::Settings(_) | Step::RemovePins | Step::Kill | Step::Terminate => {
                Some((None, seconds(3)))
            }
            _ => None,
        };
        if let Some((group, lasting)) = trouble {
            let mgid = group.map(|group| mgid_on(self.chosen.0, group));
            self.ledger.note_trouble(mgid, self.now, lasting);
        }
        self.make_happen(step);
        self
    }

    fn make_happen(&mut self, step: &Step) {
        let (index, size) = self.chosen;
        let (count, gap) = (1, Duration::from_micros(20));
        let sender = |group| Sender {
            index,
            user: 1000,
            group,
            sprays: false,
            size,
            count,
            gap,
            floods: false,
        };
        match *step {
            Step::Wait(time) => self.run_for(time),
            Step::On(index) => {
                self.chosen.0 = index;
                self.add_netdev(index);
            }
            Step::Size(size) => self.chosen.1 = size,
            Step::Send { group, count, gap } => {
                self.run_sender(Sender { count, gap, ..sender(group) })
            }
            Step::Flood(group) => {
                let gap = Duration::from_micros(4);
                self.run_sender(Sender {
                    user: 1002,
                    size: 2018,
                    count: 12_000,
                    gap,
                    floods: true,
                    ..sender(group)
                });
            }
            Step::Spray { first, count } => {
                self.run_sender(Sender { user: SPRAYER, sprays: true, count, ..sender(first) });
            }
            Step::Listen(group) => self.set_receiver(group, true),
            Step::Unlisten(group) => self.set_receiver(group, false),
            Step::RemoteListen(group) => {
                if self.sm.set(REMOTE, mgid_on(index, group), FULL, None).is_ok() {
                    self.remote_receivers.insert(mgid_on(index, group));
                }
            }
            Step::RemoteUnlisten(group) => {
                self.remote_receivers.remove(&mgid_on(index, group));
                self.sm.delete(REMOTE, mgid_on(index, group), FULL);
            }
            Step::LoseRecord(group) => {
                self.sm.delete(LOCAL, mgid_on(index, group), self.join_state(group));
            }
            Step::RestartSm => self.restart_sm(),
            Step::ReplaceSm { sendonly } => {
                self.sm.has_sendonly = sendonly;
                self.restart_sm();
            }
            Step::Trouble { delay, loss_percent, lasting } => {
                self.conditions = Conditions { delay, loss_percent, ..self.conditions };
                self.after(lasting, |world| {
                    (world.conditions.delay, world.conditions.loss_percent) = (HEALTHY_DELAY, 0);
                });
            }
            Step::SaDelay(delay) => self.conditions.delay = delay,
            Step::IgnoreTables(ignore) => self.conditions.ignores_tables = ignore,
            Step::Congest(percent) => self.conditions.congestion_percent = percent,
            Step::Bounce(lasting) => {
                self.set_up(index, false);
                self.after(lasting, move |world| world.set_up(index, true));
            }
            Step::Unplug(lasting) => {
                self.set_cable(false);
                self.after(lasting, |world| world.set_cable(true));
            }
            Step::Remove { all } => {
                for index in self.indexes().into_iter().filter(|other| all || *other == index) {
                    // A script reuses indexes, as no kernel does, so a starved daemon might find
                    // the same links as before and never learn that its holds have gone.
                    if self.daemon.as_ref().is_some_and(|it| it.holds.contains_key(&index)) {
                        self.post_about(index, InterfaceEvent::HoldsVoided);
                    }
                    self.set_up(index, false);
                    self.unbind(index);
                    self.netdevs.remove(&index);
                }
            }
            Step::Umcast(umcast) => self.netdev(index).link.umcast = umcast,
            Step::VoidHolds => self.post(Input::Unbound(index)),
            Step::BreakGate(lasting) => {
                self.conditions.gateless_until = self.now + lasting;
                self.post_about(index, InterfaceEvent::GateFailed("no room".into()));
            }
            _ => self.administer(step),
        }
        if matches!(step, Step::Umcast(_)) {
            self.post(Input::Links);
        }
    }

    fn administer(&mut self, step: &Step) {
        let (now, index) = (self.instant(), self.chosen.0);
        if let Step::Settings(text) = step {
            self.settings = parse(text);
            let resolve = |index| (index, self.settings.for_interface(&link(index).name, None));
            self.resolved = [INDEX, TWIN, CHILD].map(resolve).into();
            if self.daemon.is_some() {
                self.note_new_settings();
            }
        }
        let Some(daemon) = &mut self.daemon else {
            if matches!(step, Step::Settings(_)) {
                self.start_daemon();
            }
            return;
        };
        match *step {
            Step::Settings(_) => daemon.agent.reload(self.settings.clone(), now),
            Step::AddPin(group, join) => {
                let (interface, group) =
                    (self.netdevs[&index].link.name.clone(), GroupName::Address(address(group)));
                // It is refused where a rule drops the group, or the interface is still unknown.
                let pin = RuntimePin { interface, group, join, tag: None };
                _ = daemon.agent.add_pins(&[pin].into(), now);
                self.save();
            }
            Step::RemovePins => {
                daemon.agent.remove_pins(|_| true, now);
                self.save();
            }
            Step::Starve(lasting) => daemon.busy_until = daemon.busy_until.max(now + lasting),
            Step::Kill => self.kill_daemon(),
            Step::Terminate => {
                daemon.agent.handle_shutdown(now);
                self.post(Input::Receivers);
                while self.daemon.is_some() {
                    assert!(
                        self.instant() < now + Duration::from_secs(30),
                        "the daemon does not stop"
                    );
                    self.ledger.note_trouble(None, self.now, Duration::from_secs(3));
                    self.run_for(Duration::from_millis(100));
                }
            }
            _ => unreachable!("{step:?}"),
        }
        self.perform_actions();
    }

    fn set_receiver(&mut self, group: u32, listening: bool) {
        let index = self.chosen.0;
        let (receivers, mgid) = (&mut self.netdev(index).receivers, mgid_on(index, group));
        let changed = if listening { receivers.insert(mgid) } else { receivers.remove(&mgid) };
        // The driver and the daemon hear of it at about the same time, and either may be first.
        let delay = Duration::from_micros(self.random.u64(20..300));
        self.after(delay, move |world| world.driver_follow_list(index));
        self.post(Input::Receivers);
        if changed && !listening {
            self.after(Duration::from_millis(10), move |world| {
                world.post_about(index, InterfaceEvent::ReceiverLeft(address(group)));
            });
        }
    }

    fn set_up(&mut self, index: IfIndex, up: bool) {
        let Some(netdev) = self.netdevs.get_mut(&index) else {
            return;
        };
        netdev.link.up = up;
        if !up {
            netdev.link.carrier = false;
            self.driver_flush(index);
        }
        self.driver_follow_list(index);
        self.post(Input::Links);
    }

    fn set_cable(&mut self, plugged: bool) {
        if std::mem::replace(&mut self.port_active, plugged) == plugged {
            return;
        }
        for (mgid, _) in self.sm.memberships(LOCAL).collect::<Vec<_>>() {
            self.sm.delete(LOCAL, mgid, self.sm.join_state(LOCAL, mgid));
        }
        self.sm_epoch += 1;
        self.netdevs.values_mut().for_each(|netdev| netdev.link.carrier = false);
        self.reset_port();
    }

    fn restart_sm(&mut self) {
        self.start_sm();
        self.reset_port();
        self.after(Duration::from_millis(350), |world| {
            for mgid in world.remote_receivers.clone() {
                world.sm.set(REMOTE, mgid, FULL, None).expect("an MLID");
            }
        });
    }

    fn reset_port(&mut self) {
        self.count.clear();
        self.post(Input::Event(port_event(self.port_active, true)));
        for index in self.indexes() {
            self.driver_flush(index);
            self.post(Input::Unbound(index));
            let rejoin = Duration::from_millis(self.random.u64(1..350));
            self.after(rejoin, move |world| world.driver_follow_list(index));
        }
        self.post(Input::Links);
    }
}
