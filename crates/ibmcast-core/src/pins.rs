//! Pins added at run time, and what one daemon leaves for the next.

use std::collections::{BTreeMap, BTreeSet};

use ibmcast_proto::{ChosenAttributes, Gid, JoinState, Mgid};
use serde::{Deserialize, Serialize};

use crate::settings::{Join, Pin};
use crate::{GroupName, Link};

/// A pin that `pin add` made. Pins that differ only in their tag are separate.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RuntimePin {
    /// The interface's or the bond's name.
    pub interface: String,
    /// The group.
    pub group: GroupName,
    /// The kind of membership.
    pub join: Join,
    /// The job that it belongs to.
    pub tag: Option<String>,
}

impl RuntimePin {
    pub(crate) fn renamed(self, new_names: &BTreeMap<String, String>) -> Self {
        let interface = new_names.get(&self.interface).cloned().unwrap_or(self.interface);
        Self { interface, ..self }
    }

    pub(crate) fn on(&self, link: &Link) -> Option<Pin> {
        link.answers_to(&self.interface).then(|| Pin {
            group: self.group,
            join: self.join,
            attributes: ChosenAttributes::default(),
        })
    }
}

/// Which pins to remove.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinSelector {
    /// Only on this interface.
    pub interface: Option<String>,
    /// Only of these groups, if there are any.
    pub groups: BTreeSet<GroupName>,
    /// Only with this tag. Without one, only untagged pins: no job loses its pin to another.
    pub tag: Option<String>,
}

impl PinSelector {
    /// Whether the pin is one of them.
    pub fn matches(&self, pin: &RuntimePin) -> bool {
        self.tag == pin.tag
            && (self.groups.is_empty() || self.groups.contains(&pin.group))
            && self.interface.as_ref().is_none_or(|name| *name == pin.interface)
    }
}

/// Why a pin cannot be added.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PinError {
    /// The interface is unknown.
    #[error("{0} is not an IPoIB interface or a bond of them")]
    NoSuchInterface(String),
    /// A rule drops the group.
    #[error("a rule drops {0} on this interface")]
    Dropped(GroupName),
    /// The MGID belongs elsewhere.
    #[error("{0} is a group of another partition or scope; write 0 in its P_Key field")]
    Elsewhere(GroupName),
    /// There is no room.
    #[error("there would be more than {} pins", crate::limits::RUNTIME_PINS)]
    TooMany,
}

/// What outlasts a restart of the daemon.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    /// The pins added at run time.
    pub pins: BTreeSet<RuntimePin>,
    /// Groups outside IPoIB that a port joined only for a pin, and leaves when that is removed.
    pub direct_joins: Vec<(Gid, Mgid, JoinState)>,
}
