//! A port that falls short of what a group needs.

use ibmcast_proto::{GroupAttributes, Mgid, Mtu, Rate};

use super::Severity::Outage;
use super::fixes::change_flags;
use super::words::group_name;
use crate::cause::Explanation;

/// Why this node's link keeps it out of a group. [`NodeCause::explain`] says what each means.
#[expect(missing_docs)]
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum NodeCause {
    LinkTooSlow { group: Mgid, port: Rate, needed: Rate },
    MtuTooSmall { group: Mgid, port: Mtu, needed: Mtu },
}

impl NodeCause {
    /// Why the SA refuses to let a port with this `rate` and `mtu` into a group, if they are the reason.
    pub fn shortfalls(
        group: Mgid,
        needed: &GroupAttributes,
        rate: Option<Rate>,
        mtu: Option<Mtu>,
    ) -> Vec<Self> {
        let slow = rate.filter(|rate| *rate < needed.rate).map(|port| Self::LinkTooSlow {
            group,
            port,
            needed: needed.rate,
        });
        let small = mtu.filter(|mtu| *mtu < needed.mtu).map(|port| Self::MtuTooSmall {
            group,
            port,
            needed: needed.mtu,
        });
        slow.into_iter().chain(small).collect()
    }

    /// The cause's stable code, and the cause and its fix in words.
    pub fn explain(&self) -> Explanation {
        match self {
            Self::LinkTooSlow { group, port, needed } => Outage
                .says("link-too-slow", format!("the link runs at {port} and {} needs {needed}, so the SA refuses the join (ERR 1B12)", group_name(*group)))
                .fixed_by(format!("reseat or replace the cable\nor, to slow the whole partition's multicast, {}", change_flags(group.pkey(), format!("rate={}", port.code())))),
            Self::MtuTooSmall { group, port, needed } => Outage
                .says("mtu-too-small", format!("the port's MTU is {port} bytes and {} needs {needed}, so the SA refuses the join (ERR 1B12)", group_name(*group)))
                .fixed_by(format!("raise the MTU of the adapter and the switch's port\nor, to lower the whole partition's, {}", change_flags(group.pkey(), format!("mtu={}", port.code())))),
        }
    }
}
