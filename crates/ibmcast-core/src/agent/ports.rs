//! What concerns all the interfaces of one port: its state, its subnet, audits, and the pins of
//! groups outside IPoIB.

use std::collections::{BTreeMap, BTreeSet};

use ibmcast_proto::{Gid, GroupRecord, JoinState, Mgid, Mlid, Reply, Request};

use super::Agent;
use crate::group::Group;
use crate::port::direct::{self, Wanted};
use crate::port::unaccounted::Witness;
use crate::port::{Lane, Port, subnet, switches};
use crate::settings::Join;
use crate::shared::Part;
use crate::terms::Job;
use crate::{Action, Cause, IfIndex, PortState, Subject};

impl Agent {
    fn interfaces_of(&self, gid: Gid) -> Vec<IfIndex> {
        let links = self.interfaces.values().map(|interface| &interface.link);
        links.filter(|link| link.port == gid).map(|link| link.index).collect()
    }

    fn wake_all(&mut self, gid: Gid) {
        for index in self.interfaces_of(gid) {
            self.shared.agenda.wake(Part::Interface(index));
            self.wake_groups_of(index);
        }
    }

    fn report_port(&mut self, gid: Gid, cause: Cause) {
        self.shared.report(&self.ports[&gid].state.name, Subject::Place, cause);
    }

    pub(super) fn on_port(&mut self, gid: Gid, state: PortState, reset: bool) {
        let active = state.active;
        let Some(port) = self.ports.get_mut(&gid) else {
            self.ports.insert(gid, Port::new(gid, state, self.shared.clock.now()));
            if !active {
                self.report_port(gid, Cause::PortDown);
            }
            return;
        };
        let old = std::mem::replace(&mut port.state, state);
        if reset || old.active != active {
            port.handle_reset();
            if old.active || active {
                self.report_port(gid, if active { Cause::PortReset } else { Cause::PortDown });
            }
            self.direct_pins
                .iter_mut()
                .filter(|((port, _), _)| *port == gid)
                .for_each(|(_, pin)| pin.handle_reset());
            self.interfaces_of(gid).into_iter().for_each(|index| self.reset_interface(index));
        } else if old != port.state {
            self.wake_all(gid);
        }
    }

    pub(super) fn remove_port(&mut self, gid: Gid) {
        self.interfaces_of(gid).into_iter().for_each(|index| self.remove_interface(index));
        self.ports.remove(&gid);
        self.groups.remove_port(gid);
    }

    /// A request is over: answered, or given up. Whoever was waiting for it takes it.
    pub(super) fn conclude(&mut self, gid: Gid, request: Request, reply: Option<&Reply>) {
        match (request, request.group(), reply) {
            (Request::Memberships, ..) => self.on_table(gid, reply),
            (Request::Groups, _, Some(Reply::Groups(records))) => self.on_list(gid, records),
            (Request::Groups, ..) => self.on_list(gid, &[]),
            (Request::SmActivity(_), ..) => {
                let count =
                    if let Some(&Reply::SmActivity { count }) = reply { Some(count) } else { None };
                let port = self.ports.get_mut(&gid).expect("it asked");
                port.switches.handle_count(count, self.shared.clock.now());
            }
            (Request::Capabilities | Request::LinkFrom(_) | Request::Switch(_), ..) => {
                self.ports.get_mut(&gid).expect("it asked").subnet.handle_reply(request, reply);
            }
            (_, Some(mgid), Some(reply)) if mgid.is_broadcast() => {
                for (index, interface) in
                    self.interfaces.iter_mut().filter(|(_, it)| it.link.port == gid)
                {
                    let settings = &interface.settings;
                    let to_create = settings.create_broadcast_group.then_some(settings.attributes);
                    if interface.readiness.handle_reply(
                        request,
                        reply,
                        to_create,
                        &mut self.shared.clock,
                    ) {
                        self.shared.agenda.wake(Part::Interface(*index));
                    }
                }
            }
            (_, Some(mgid), Some(reply)) => {
                if let Some(pin) = self.direct_pins.get_mut(&(gid, mgid)) {
                    pin.handle_reply(request, reply, &mut self.shared.clock);
                    self.shared.agenda.wake(Part::Direct(gid, mgid));
                }
            }
            _ => {}
        }
    }

    fn on_list(&mut self, gid: Gid, records: &[GroupRecord]) {
        let port = self.ports.get_mut(&gid).expect("it asked");
        let interfaces = self.interfaces.values().filter(|it| it.link.port == gid);
        let ceiling = interfaces.map(|it| port.limits(it).lowest_ceiling()).min().unwrap_or(0);
        // The SA also lists what this port has created only to give it back.
        let goes_back = |record: &GroupRecord| {
            usize::from(record.mlid.index()) >= ceiling
                && self.groups.get(gid, record.mgid).is_some_and(Group::is_on_trial)
        };
        let records = records.iter().copied().filter(|record| !goes_back(record));
        let now = self.shared.clock.now();
        if port.directory.handle_list(records.clone(), now) {
            let mlids: BTreeSet<Mlid> = records.map(|it| it.mlid).collect();
            port.admission.handle_list(mlids.len(), now);
            let waits = |group: &Group| group.is_asking() || group.is_queued();
            let waiting = self.groups.of_port(gid).filter(|(_, group)| waits(group));
            port.directory.handle_waiting(waiting.map(|(mgid, _)| mgid));
            self.wake_groups(gid, waits);
        }
    }

    /// The SA has stopped answering: nothing waits for it, and one question finds out when it is back.
    pub(super) fn on_silence(&mut self, gid: Gid) {
        let port = self.ports.get_mut(&gid).expect("it is silent");
        if let Some(cause) = port.scheduler.silence() {
            // The host of a dead SM refuses every hold, which says nothing about the table.
            if cause == Cause::NoSm {
                port.admission.handle_reset();
            }
            self.shared.report(&port.state.name, Subject::Place, cause);
        }
        for interface in self.interfaces.values().filter(|it| it.link.port == gid) {
            port.scheduler.ask(Lane::Link, Request::Group(interface.link.broadcast));
        }
        self.wake_all(gid);
    }

    pub(super) fn on_sa_back(&mut self, gid: Gid) {
        self.report_port(gid, Cause::SaBack);
        let port = self.ports.get_mut(&gid).expect("it has answered");
        port.subnet.handle_reset(true);
        port.switches.handle_reset();
        port.subnet.handle_interest(port.state.lid);
        let spread = port.spread();
        self.interfaces_of(gid).into_iter().for_each(|index| self.wish_audit(index, spread));
        self.wake_all(gid);
    }

    /// Passes on what the ports' parts say, other than their schedulers.
    pub(super) fn follow_ports(&mut self) {
        let now = self.shared.clock.now();
        let mut next = self.ports.keys().next().copied();
        while let Some(gid) = next {
            let port = self.ports.get_mut(&gid).expect("one of the keys");
            port.directory.handle_timeout(now);
            if let Some(output) = port.subnet.poll_output() {
                match output {
                    subnet::Output::Ask(request) => port.scheduler.ask(Lane::Agent, request),
                    subnet::Output::Report(cause) => self.report_port(gid, cause),
                    subnet::Output::Surveyed => {
                        port.switches.handle_habit(port.subnet.is_omni_path());
                        // Whatever was refused for want of SendOnlyFullMember gets another try.
                        if port.subnet.lacks_sendonly() {
                            port.admission.handle_reset();
                        }
                        self.wake_all(gid);
                    }
                }
            } else if port.admission.poll_tightened(now) {
                self.wake_groups(gid, Group::is_queued);
            } else if let Some(output) = port.switches.poll_output(now) {
                match output {
                    switches::Output::Ask => {
                        port.scheduler.ask(Lane::Link, Request::SmActivity(port.state.sm_lid))
                    }
                    switches::Output::Proceed(mgid) => {
                        self.shared.agenda.wake(Part::Group(gid, mgid));
                    }
                }
            } else if port.crowding.poll_crowded(now) {
                self.wake_groups(gid, |_| true);
            } else if port.audit.poll_start(port.directory.is_in_use(), now) {
                self.start_audit(gid);
            } else {
                next = self.ports.keys().copied().find(|other| *other > gid);
            }
        }
    }

    fn start_audit(&mut self, gid: Gid) {
        let indexes = self.interfaces_of(gid);
        if indexes.iter().any(|index| self.interfaces[index].via().is_some()) {
            self.ports
                .get_mut(&gid)
                .expect("it is due")
                .scheduler
                .ask(Lane::Housekeeping, Request::Memberships);
        }
        self.shared.actions.push_back(Action::Resynchronise);
        indexes.into_iter().for_each(|index| self.wish_periodic_audit(index));
    }

    /// Goes through the port's memberships as the SA lists them; with no list, asks about each.
    fn on_table(&mut self, gid: Gid, reply: Option<&Reply>) {
        let table: BTreeMap<Mgid, Mlid> = match reply {
            Some(Reply::Groups(records)) => records.iter().map(|it| (it.mgid, it.mlid)).collect(),
            _ => BTreeMap::new(),
        };
        for mgid in self.groups.of_port(gid).map(|(mgid, _)| mgid).collect::<Vec<_>>() {
            if self.groups.get_or_make(gid, mgid).handle_audit(table.get(&mgid).copied()) {
                self.shared.agenda.wake(Part::Group(gid, mgid));
            }
        }
        for (&(_, mgid), pin) in self.direct_pins.iter_mut().filter(|((port, _), _)| *port == gid) {
            pin.handle_audit(table.get(&mgid).copied());
            self.shared.agenda.wake(Part::Direct(gid, mgid));
        }
        // Each group that we have left and that the SA still lists is held and released once more.
        let audit = &mut self.ports.get_mut(&gid).expect("it asked").audit;
        let released = audit.take_released(|mgid| self.groups.get(gid, *mgid).is_none());
        for mgid in released.iter().filter(|mgid| table.contains_key(mgid)) {
            self.groups.get_or_make(gid, *mgid).handle_leftover();
            self.shared.agenda.wake(Part::Group(gid, *mgid));
        }
        let is_ours = |mgid: &Mgid| {
            self.groups.get(gid, *mgid).is_some() || self.direct_pins.contains_key(&(gid, *mgid))
        };
        let unknown = table.into_keys().filter(|mgid| !is_ours(mgid)).collect();
        self.on_unknown_groups(gid, matches!(reply, Some(Reply::Groups(_))).then_some(unknown));
    }

    fn on_unknown_groups(&mut self, gid: Gid, unknown: Option<Vec<Mgid>>) {
        let interfaces = self.interfaces.values().filter(|it| it.link.port == gid);
        let witnesses = interfaces.map(|it| Witness {
            index: it.link.index,
            pkey: it.link.broadcast.pkey(),
            gated: it.gate.acts(),
            lingers: self.shared.driver_idle.most(),
        });
        let (witnesses, now) = (witnesses.collect::<Vec<_>>(), self.shared.clock.now());
        let Port { unaccounted, subnet, .. } = self.ports.get_mut(&gid).expect("it asked");
        if let Some(cause) = unaccounted.handle_table(unknown, &witnesses, subnet.table_size(), now)
        {
            self.report_port(gid, cause);
        }
    }

    pub(super) fn settle_direct_pin(&mut self, gid: Gid, mgid: Mgid) {
        let (Some(pin), Some(port)) =
            (self.direct_pins.get_mut(&(gid, mgid)), self.ports.get_mut(&gid))
        else {
            return;
        };
        let pinning = self
            .interfaces
            .values()
            .filter(|it| it.link.port == gid && it.pins.contains_key(&mgid));
        let acting = pinning.clone().filter(|interface| interface.gate.acts());
        let owner = acting.rev().max_by_key(|it| (it.pins[&mgid].join, it.via().is_some()));
        let wanted = owner.map(|owner| {
            let sendonly =
                owner.pins[&mgid].join == Join::Sendonly && !port.subnet.lacks_sendonly();
            Wanted {
                state: if sendonly { JoinState::SendOnly } else { JoinState::Full },
                pkey: owner.link.broadcast.pkey(),
                chosen: owner.pins[&mgid].attributes.or(owner.settings.attributes),
                inherited: owner.via().map(|via| via.values),
            }
        });
        pin.handle_wanted(wanted, &self.shared.clock);
        while let Some(output) = pin.poll_output() {
            match (output, owner) {
                (direct::Output::Save, _) => self.shared.actions.push_back(Action::Save),
                (direct::Output::Report(cause), Some(owner)) => {
                    self.shared.report(
                        &owner.link.name,
                        Subject::Group(owner.pins[&mgid].group),
                        cause,
                    );
                }
                (direct::Output::Report(_), None) => {}
            }
        }
        if let Some(request) = pin.request() {
            port.scheduler.offer(Lane::Agent, Job::Ask(request));
        }
        self.shared.agenda.set_deadline(Part::Direct(gid, mgid), pin.poll_timeout());
        if pin.is_idle() && pinning.clone().next().is_none() {
            self.direct_pins.remove(&(gid, mgid));
        }
    }
}
