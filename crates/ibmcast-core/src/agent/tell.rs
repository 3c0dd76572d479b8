//! Handing news to interfaces and groups. Whatever is told is woken, and settled afterwards.

use ibmcast_proto::{Gid, Mgid};

use super::Agent;
use crate::clock::Window;
use crate::group::{Context, Group};
use crate::interface::Interface;
use crate::shared::Part;
use crate::{Cause, IfIndex, Subject};

impl Agent {
    /// An interface that is about to change.
    pub(super) fn touch(&mut self, index: IfIndex) -> &mut Interface {
        self.shared.agenda.wake(Part::Interface(index));
        self.interfaces.get_mut(&index).expect("the interface is known")
    }

    /// Hands something to one group of the interface.
    pub(super) fn tell_group<T>(
        &mut self,
        index: IfIndex,
        mgid: Mgid,
        work: impl FnOnce(&mut Group, &mut Context<'_>) -> T,
    ) -> T {
        let gid = self.interfaces[&index].link.port;
        let port = self.ports.get_mut(&gid).expect("a port outlasts its interfaces");
        self.shared.agenda.wake(Part::Group(gid, mgid));
        let group = self.groups.get_or_make(gid, mgid);
        let Self { interfaces, shared, .. } = self;
        work(group, &mut Context { interfaces, port, shared })
    }

    /// Hands something to every group of the interface's partition, and wakes the port's other pins.
    pub(super) fn tell_groups(
        &mut self,
        index: IfIndex,
        mut work: impl FnMut(&mut Group, &mut Context<'_>),
    ) {
        let interface = &self.interfaces[&index];
        let gid = interface.link.port;
        for mgid in self.groups.of_link(&interface.link, None).collect::<Vec<_>>() {
            self.tell_group(index, mgid, &mut work);
        }
        for &(port, mgid) in self.direct_pins.keys().filter(|(port, _)| *port == gid) {
            self.shared.agenda.wake(Part::Direct(port, mgid));
        }
    }

    pub(super) fn wake_groups_of(&mut self, index: IfIndex) {
        self.tell_groups(index, |_, _| ());
    }

    pub(super) fn wake_groups(&mut self, gid: Gid, chosen: impl Fn(&Group) -> bool) {
        let groups = self.groups.of_port(gid).filter(|(_, group)| chosen(group));
        groups.for_each(|(mgid, _)| self.shared.agenda.wake(Part::Group(gid, mgid)));
    }

    pub(super) fn report(&mut self, index: IfIndex, subject: Subject, cause: Cause) {
        self.shared.report(&self.interfaces[&index].link.name, subject, cause);
    }

    /// Has the interface's port audited in this window, if not sooner and if the interface acts.
    pub(super) fn wish_audit(&mut self, index: IfIndex, window: Window) {
        let interface = &self.interfaces[&index];
        if let Some(port) =
            self.ports.get_mut(&interface.link.port).filter(|_| interface.gate.acts())
        {
            port.audit.handle_wish(window, &mut self.shared.clock);
        }
    }

    /// A port is audited as often as the most demanding of its interfaces asks.
    pub(super) fn wish_periodic_audit(&mut self, index: IfIndex) {
        if let Some(interval) = self.interfaces[&index].settings.audit_interval {
            self.wish_audit(index, [interval / 2, interval - interval / 10]);
        }
    }
}
