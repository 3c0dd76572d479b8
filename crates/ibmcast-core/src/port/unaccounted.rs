//! The port's memberships that none of its interfaces here accounts for: those of other network
//! namespaces and of RDMA programs, which pass no gate.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ibmcast_proto::{Mgid, PKey};

use crate::usage::is_large_share;
use crate::{Cause, IfIndex};

/// One of the port's interfaces.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Witness {
    pub(crate) index: IfIndex,
    pub(crate) pkey: PKey,
    /// Its gate shows the daemon every flow.
    pub(crate) gated: bool,
    /// Its driver has left a group this long after the last packet.
    pub(crate) lingers: Duration,
}

#[derive(Debug, Default)]
pub(crate) struct Unaccounted {
    /// The first table since each interface has been gated.
    gated_since: BTreeMap<IfIndex, Instant>,
    /// As of the SA's last table.
    groups: Option<Vec<Mgid>>,
}

impl Unaccounted {
    pub(crate) fn groups(&self) -> Option<&[Mgid]> {
        self.groups.as_deref()
    }

    pub(crate) fn cause(&self, table_size: Option<u16>) -> Option<Cause> {
        let groups = self.groups().map(<[_]>::len).filter(|groups| *groups > 0)?;
        Some(Cause::Unaccounted { groups, many: is_large_share(groups, table_size) })
    }

    /// The SA lists the port in these `unknown` groups besides the daemon's, or gives no table.
    /// Returns the cause if it is news.
    pub(crate) fn handle_table(
        &mut self,
        unknown: Option<Vec<Mgid>>,
        witnesses: &[Witness],
        table_size: Option<u16>,
        now: Instant,
    ) -> Option<Cause> {
        let since = |it: &Witness| self.gated_since.get(&it.index).copied().unwrap_or(now);
        let gated = witnesses.iter().filter(|it| it.gated);
        self.gated_since = gated.map(|it| (it.index, since(it))).collect();
        // The driver may still be in a group for a sender that no gate saw.
        let may_be_drivers = |mgid: &Mgid| {
            let mut same = witnesses.iter().filter(|it| mgid.is_ipoib() && it.pkey == mgid.pkey());
            same.any(|it| self.gated_since.get(&it.index).is_none_or(|at| now < *at + it.lingers))
        };
        let groups = unknown.map(|all| all.into_iter().filter(|it| !may_be_drivers(it)).collect());
        let rank = |cause: &Cause| cause.explain(None).severity;
        let before = self.cause(table_size).as_ref().map(rank);
        self.groups = groups;
        self.cause(table_size).filter(|cause| Some(rank(cause)) > before)
    }

    /// The SA has forgotten the port.
    pub(super) fn handle_reset(&mut self) {
        self.groups = None;
    }
}

#[cfg(test)]
mod tests;
