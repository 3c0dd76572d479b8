//! What concerns all the interfaces of one port: its state, the SA's answers, and audits.

use std::collections::BTreeMap;

use ibmcast_proto::{Gid, Mgid, Mlid, Reply, Request};

use super::Agent;
use crate::interface::{Context, Interface};
use crate::port::{Job, Lane, Port};
use crate::timers::{PortTimer, Timer};
use crate::{Action, Cause, HoldError, IfIndex, InterfaceEvent, PortState};

impl Agent {
    fn on_each_of(&mut self, port: Gid, work: impl FnMut(&mut Interface, &mut Context<'_>)) {
        self.each_interface(|link| link.port == port, work);
    }

    fn acting_on(&self, port: Gid) -> impl Iterator<Item = &Interface> {
        self.interfaces
            .values()
            .filter(move |each| each.link.port == port && each.acts(&self.shared))
    }

    pub(super) fn on_port(&mut self, gid: Gid, state: PortState, reset: bool) {
        let Some(port) = self.ports.get_mut(&gid) else {
            let port = Port::new(gid, state, &self.shared);
            if !port.state.active {
                self.shared.report(port.notice(Cause::PortDown));
            }
            self.ports.insert(gid, port);
            return;
        };
        let old = std::mem::replace(&mut port.state, state);
        if reset || old.active != port.state.active {
            if old.active || port.state.active {
                let cause = if port.state.active { Cause::PortReset } else { Cause::PortDown };
                self.shared.report(port.notice(cause));
            }
            port.reset(&mut self.shared);
            let joins = self.shared.direct_joins.len();
            self.shared.direct_joins.retain(|(port, _), _| *port != gid);
            if joins != self.shared.direct_joins.len() {
                self.shared.actions.push_back(Action::Save);
            }
            self.on_each_of(gid, Interface::on_reset);
        } else if old != port.state {
            self.on_each_of(gid, Interface::attach);
        }
    }

    pub(super) fn remove_port(&mut self, gid: Gid) {
        self.ports.remove(&gid);
        self.shared.timers.stop_all(|timer| matches!(timer, Timer::Port(port, _) if port == gid));
    }

    pub(super) fn on_interface_event(&mut self, index: IfIndex, event: InterfaceEvent) {
        self.with_interface(index, |interface, cx| {
            if let InterfaceEvent::Hold(mgid, outcome) = event {
                cx.port.count_hold(Job::Hold(index, mgid), outcome, cx.shared);
            }
            interface.handle_event(event, cx);
        });
    }

    pub(super) fn on_reply(&mut self, gid: Gid, request: Request, reply: &Reply) {
        let Some(port) = self.ports.get_mut(&gid) else {
            return;
        };
        port.count_reply(reply);
        // A busy SA is asked again as if it had not answered.
        if matches!(reply, Reply::Refused(status) if status.is_busy()) {
            return;
        }
        let awaited = port.scheduler.finish(Job::Ask(request), &mut self.shared);
        if port.heard_from_sa(&mut self.shared) {
            self.on_each_of(gid, Interface::resume);
        }
        if awaited {
            self.conclude(gid, request, Some(reply));
        }
    }

    /// A request is over: answered, or given up.
    fn conclude(&mut self, gid: Gid, request: Request, reply: Option<&Reply>) {
        let Some(port) = self.ports.get_mut(&gid) else {
            return;
        };
        port.learn(request, reply, &mut self.shared);
        match (request, reply) {
            (Request::Memberships, reply) => {
                let table: Option<BTreeMap<Mgid, Mlid>> = match reply {
                    Some(Reply::Groups(records)) => {
                        port.crowding.note_granted(records.len());
                        Some(records.iter().map(|record| (record.mgid, record.mlid)).collect())
                    }
                    _ => None,
                };
                self.on_each_of(gid, |interface, cx| interface.audit(table.as_ref(), cx));
            }
            (Request::Leave { mgid, .. }, _) => {
                // The group may have been pinned again while the leave was on its way.
                self.on_each_of(gid, |interface, cx| interface.suspect(mgid, None, cx));
            }
            (_, Some(reply)) => {
                self.on_each_of(gid, |interface, cx| interface.handle_reply(request, reply, cx));
                if matches!(request, Request::Join { mgid, .. } if !mgid.is_ipoib()) {
                    self.leave_unpinned();
                }
            }
            (_, None) => {}
        }
    }

    pub(super) fn on_port_timer(&mut self, gid: Gid, timer: PortTimer) {
        let Some(port) = self.ports.get_mut(&gid) else {
            return;
        };
        match timer {
            PortTimer::Allowance => {}
            PortTimer::Silence => {
                if port.heard_nothing(&mut self.shared) {
                    self.on_each_of(gid, Interface::on_silence);
                }
            }
            PortTimer::Overdue(job) => match (port.retry(job, &mut self.shared), job) {
                (false, Job::Ask(request)) => self.conclude(gid, request, None),
                (false, Job::Hold(index, mgid)) => {
                    self.on_interface_event(
                        index,
                        InterfaceEvent::Hold(mgid, Err(HoldError::Unanswered)),
                    );
                }
                _ => {}
            },
            PortTimer::Audit => self.start_audit(gid),
        }
    }

    fn start_audit(&mut self, gid: Gid) {
        if self.acting_on(gid).any(|interface| interface.link.carrier)
            && let Some(port) = self.ports.get_mut(&gid)
        {
            port.ask(Lane::Housekeeping, Request::Memberships);
        }
        self.shared.actions.push_back(Action::Resynchronise);
        self.schedule_audit(gid);
        self.leave_unpinned();
    }

    /// A port is audited as often as the most demanding of its interfaces asks.
    pub(super) fn schedule_audit(&mut self, gid: Gid) {
        let interval =
            self.acting_on(gid).filter_map(|interface| interface.settings.audit_interval).min();
        if let Some((interval, port)) = interval.zip(self.ports.get(&gid)) {
            port.audit_between(interval / 2, interval - interval / 10, &mut self.shared);
        }
    }

    /// Leaves the groups outside IPoIB that a port joined for a pin that is no more.
    pub(super) fn leave_unpinned(&mut self) {
        let joins: Vec<_> =
            self.shared.direct_joins.iter().map(|(key, state)| (*key, *state)).collect();
        for ((gid, mgid), state) in joins {
            let mut interfaces =
                self.interfaces.values().filter(|interface| interface.link.port == gid);
            if self.acting_on(gid).next().is_some()
                && !interfaces.any(|interface| interface.needs(mgid))
                && let Some(port) = self.ports.get_mut(&gid)
            {
                port.ask(Lane::Agent, Request::Leave { mgid, state });
                self.shared.direct_joins.remove(&(gid, mgid));
                self.shared.actions.push_back(Action::Save);
            }
        }
    }

    /// Starts the next job that any port's limits allow. False if there is none.
    pub(super) fn start_job(&mut self) -> bool {
        let now = self.shared.now;
        let mut ports = self.ports.values_mut();
        if let Some(gid) =
            ports.find_map(|port| port.crowding.has_become_crowded(now).then_some(port.gid))
        {
            self.on_each_of(gid, |interface, cx| interface.hasten_expiry(cx));
        }
        let mut ports = self.ports.values_mut();
        let next =
            ports.find_map(|port| Some((port.gid, port.scheduler.start_next(&mut self.shared)?)));
        match next {
            Some((gid, Job::Ask(request))) => {
                self.shared.actions.push_back(Action::Ask(gid, request))
            }
            Some((_, Job::Hold(index, mgid))) => {
                self.with_interface(index, |interface, cx| interface.start_hold(mgid, cx));
            }
            Some((_, Job::Release(index, mgid))) => {
                self.with_interface(index, |interface, cx| interface.start_release(mgid, cx));
            }
            None => return false,
        }
        true
    }
}
