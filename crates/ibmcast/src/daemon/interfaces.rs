//! Keeping the core's picture of interfaces, ports and receivers true.

use std::time::{Duration, Instant};

use ibmcast_core::{Cause, Event, IfIndex, InterfaceEvent, Link, Notice, Subject, printable};
use ibmcast_net::Notification;
use ibmcast_proto::Gid;
use ibmcast_rdma::{HoldEvent, PortEvent};

use super::network::QdiscNews;
use super::{Daemon, fabric};

/// At boot the modules and device files may come after the interface, and nothing announces them.
const RETRY: Duration = Duration::from_secs(5);
/// After a port event the driver may change its P_Key or address, and does not announce that either.
const AFTER_PORT_EVENT: Duration = Duration::from_millis(300);
/// At a reset the driver's rejoin races the kernel's lookup of the new SM, and if it wins, it fails
/// and waits 2 s. Our wake-up may have taken the lookup's processor, so we give that back at once.
const KERNEL_FIRST: Duration = Duration::from_millis(3);

/// An interface whose adapter cannot be used.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Unmanaged {
    pub(super) name: String,
    pub(super) reason: String,
}

impl Daemon<'_> {
    pub(super) async fn on_notifications(&mut self, notifications: &[Notification]) {
        let makes_stale = |notification: &Notification| match *notification {
            Notification::Anything => true,
            Notification::Link { index, infiniband } => {
                infiniband || index == self.network.diversion.tap_index()
            }
            Notification::Filters(index) => {
                self.network.is_attached(index) || self.network.awaits_qdisc(index)
            }
            Notification::Receivers(_) | Notification::Other => false,
        };
        let of_our_receivers = |notification: &Notification| matches!(notification, Notification::Receivers(index) if self.links.contains_key(index));
        if notifications.iter().any(makes_stale) {
            self.resynchronise().await;
        } else if notifications.iter().any(of_our_receivers) {
            self.read_receivers();
        }
    }

    pub(super) async fn on_fabric(&mut self, input: fabric::Input) {
        match input {
            fabric::Input::Reply(port, request, reply) => {
                self.tell(Event::Reply(port, request, reply))
            }
            fabric::Input::Hold(HoldEvent::Outcome(index, mgid, outcome)) => {
                self.tell_about(index, InterfaceEvent::Hold(mgid, outcome));
            }
            fabric::Input::Hold(HoldEvent::Unbound(index)) => {
                self.tell_about(index, InterfaceEvent::HoldsVoided)
            }
            fabric::Input::Port(port, event @ (PortEvent::Reset | PortEvent::Changed)) => {
                let reset = event == PortEvent::Reset;
                if reset {
                    std::thread::sleep(KERNEL_FIRST);
                }
                match self.fabric.refresh(port, reset) {
                    Ok(state) => self.tell(Event::Port { port, state, reset }),
                    Err(_) => self.drop_port(port).await,
                }
                self.resynchronise_within(AFTER_PORT_EVENT);
            }
            fabric::Input::Port(port, PortEvent::Lost) => {
                self.drop_port(port).await;
                self.resynchronise_within(RETRY);
            }
            fabric::Input::Port(_, PortEvent::Other)
            | fabric::Input::Hold(HoldEvent::Other)
            | fabric::Input::Nothing => {}
        }
    }

    fn resynchronise_within(&mut self, delay: Duration) {
        let at = Instant::now() + delay;
        self.resynchronise_at = Some(self.resynchronise_at.map_or(at, |planned| planned.min(at)));
    }

    /// Reads the interfaces, and mends whatever of ours is missing from them.
    pub(super) async fn resynchronise(&mut self) {
        self.resynchronise_at = None;
        match self.network.secure_tap().await {
            Ok(true) => self.reporter.warn("the tap device was deleted; made another"),
            Ok(false) => {}
            Err(error) => {
                self.reporter.warn(error);
                self.resynchronise_within(RETRY);
            }
        }
        if let Some(interval) = self.network.gc_interval().await {
            self.tell(Event::GcInterval(interval));
        }
        let links = match self.network.links().await {
            Ok(links) => links,
            Err(error) => {
                self.reporter.warn(error);
                return self.resynchronise_within(RETRY);
            }
        };
        if self.follow_renames(&links) {
            self.save_or_warn();
        }
        let exists = |index: &IfIndex| links.iter().any(|link| link.index == *index);
        self.unmanaged.retain(|index, _| exists(index));
        for index in self.links.keys().copied().filter(|index| !exists(index)).collect::<Vec<_>>() {
            self.drop_link(index).await;
        }
        for link in links {
            self.update_link(link).await;
        }
        for port in self.fabric.ports() {
            if !self.links.values().any(|link| link.port == port) {
                self.drop_port(port).await;
            }
        }
        self.read_receivers();
        self.sweep_gate();
    }

    async fn update_link(&mut self, link: Link) {
        let index = link.index;
        match self.fabric.open(link.port) {
            Ok(Some(state)) => self.tell(Event::Port { port: link.port, state, reset: false }),
            Ok(None) => {}
            Err(error) => {
                self.drop_link(index).await;
                return self.leave_to_kernel(link, error.to_string());
            }
        }
        self.unmanaged.remove(&index);
        if self.links.is_empty() {
            self.examine_driver();
        }
        if self.links.insert(index, link.clone()).as_ref() != Some(&link) {
            self.tell(Event::Link(link));
            self.perform_actions().await;
        }
        if self.network.is_attached(index) {
            if self.network.has_lost_filter(index).await {
                let name = self.links.get(&index).map_or("", |link| &link.name);
                self.reporter.warn(format!(
                    "{}: the gate's tc filter was deleted; attaching it again",
                    printable(name)
                ));
            }
            self.secure_gate(index).await;
        }
        self.try_qdisc(index).await;
    }

    /// The driver may have been loaded anew since its last interface went.
    fn examine_driver(&mut self) {
        if let Err(reason) = self.network.attach_bell() {
            self.reporter.info(format!(
                "new receivers may be noticed only by their IGMP and MLD reports: {reason}"
            ));
        }
        let may_be_full = self.network.senders_may_be_full();
        if may_be_full {
            self.reporter.info("this kernel's driver may send as a full member, so it does its own joining, and pins are full memberships");
        }
        self.tell(Event::SendersMayBeFull(may_be_full));
    }

    pub(super) async fn try_due_qdiscs(&mut self) {
        let due = self.network.qdisc_tries().filter(|(_, at)| *at <= Instant::now());
        for (index, _) in due.collect::<Vec<_>>() {
            self.try_qdisc(index).await;
        }
    }

    async fn try_qdisc(&mut self, index: IfIndex) {
        match self.network.try_qdisc(index, self.links.get(&index)).await {
            QdiscNews::FirstOutcome => {
                self.secure_gate(index).await;
                // Receivers that came during the wait sent their reports unseen.
                self.read_receivers();
            }
            QdiscNews::ObstacleGone => self.tell_about(index, InterfaceEvent::GatePossible),
            QdiscNews::Nothing => {}
        }
    }

    /// What `wait` waits for here. At first the core takes these gates for attached.
    pub(super) fn awaited_gates(&self) -> impl Iterator<Item = String> {
        let waiting = self.links.values().filter(|link| self.network.awaits_qdisc(link.index));
        waiting.map(|link| format!("{}: the gate waits for a pause in the traffic", link.name))
    }

    fn leave_to_kernel(&mut self, link: Link, reason: String) {
        let unmanaged = Unmanaged { name: link.name.clone(), reason: reason.clone() };
        if self.unmanaged.get(&link.index) != Some(&unmanaged) {
            let notice = Notice {
                place: link.name,
                subject: Subject::Place,
                cause: Cause::NoAdapter(reason),
            };
            self.reporter.notice(notice, None);
            self.unmanaged.insert(link.index, unmanaged);
        }
        self.resynchronise_within(RETRY);
    }

    async fn drop_link(&mut self, index: IfIndex) {
        if self.links.remove(&index).is_some() {
            self.tell(Event::LinkRemoved(index));
            self.perform_actions().await;
        }
    }

    async fn drop_port(&mut self, port: Gid) {
        let on_port = self.links.values().filter(|link| link.port == port);
        for index in on_port.map(|link| link.index).collect::<Vec<_>>() {
            self.drop_link(index).await;
        }
        self.tell(Event::PortRemoved(port));
        self.fabric.close(port);
    }

    pub(super) fn read_receivers(&mut self) {
        match self.network.listings.receivers() {
            Ok(mut receivers) => {
                self.receivers.note(&receivers, &self.links);
                for index in self.links.keys().copied().collect::<Vec<_>>() {
                    self.tell_about(
                        index,
                        InterfaceEvent::Receivers(receivers.remove(&index).unwrap_or_default()),
                    );
                }
            }
            Err(error) => self.reporter.warn(error),
        }
    }

    /// Removes what the gate counts for flows whose packets never reached the core.
    fn sweep_gate(&mut self) {
        let unread = Instant::now().checked_sub(RETRY);
        for (index, destination) in self.network.gate.maps.destinations() {
            if !self.agent.tracks(index, destination)
                && self.network.gate.maps.read(index, destination).last_packet < unread
            {
                let _ = self.network.gate.maps.forget(index, destination);
            }
        }
        self.senders.retain(|(index, destination), _| self.agent.tracks(*index, *destination));
    }
}
