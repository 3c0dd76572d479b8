//! The IPoIB groups of every port: one at once for each packet, and a partition's in order.

use std::collections::BTreeSet;

use foldhash::HashMap;
use ibmcast_proto::{Gid, Mgid, PKey};

use crate::Link;
use crate::group::Group;

#[derive(Debug, Default)]
pub(super) struct Groups {
    by_name: HashMap<(Gid, Mgid), Box<Group>>,
    /// `None` is only a bound, ahead of a partition's first.
    in_order: BTreeSet<(Gid, PKey, Option<Mgid>)>,
}

impl Groups {
    pub(super) fn get(&self, port: Gid, mgid: Mgid) -> Option<&Group> {
        self.by_name.get(&(port, mgid)).map(Box::as_ref)
    }

    pub(super) fn get_or_make(&mut self, port: Gid, mgid: Mgid) -> &mut Group {
        self.by_name.entry((port, mgid)).or_insert_with(|| {
            self.in_order.insert((port, mgid.pkey(), Some(mgid)));
            Box::new(Group::new(mgid))
        })
    }

    pub(super) fn remove(&mut self, port: Gid, mgid: Mgid) {
        self.by_name.remove(&(port, mgid));
        self.in_order.remove(&(port, mgid.pkey(), Some(mgid)));
    }

    pub(super) fn remove_port(&mut self, port: Gid) {
        self.by_name.retain(|(other, _), _| *other != port);
        self.in_order.retain(|(other, ..)| *other != port);
    }

    /// In no order.
    pub(super) fn of_port(&self, port: Gid) -> impl Iterator<Item = (Mgid, &Group)> {
        let own = self.by_name.iter().filter(move |((other, _), _)| *other == port);
        own.map(|((_, mgid), group)| (*mgid, group.as_ref()))
    }

    /// Those of the link's partition: all, or `from` one on.
    pub(super) fn of_link(&self, link: &Link, from: Option<Mgid>) -> impl Iterator<Item = Mgid> {
        let (port, pkey) = (link.port, link.broadcast.pkey());
        let onward = self.in_order.range((port, pkey, from)..);
        onward.map_while(move |key| key.2.filter(|_| (key.0, key.1) == (port, pkey)))
    }
}
