//! Pins as the commands ask for them and show them.

use std::collections::BTreeSet;
use std::time::Duration;

use ibmcast_core::settings::Join;
use ibmcast_core::{GroupName, RuntimePin};
use serde::{Deserialize, Serialize};

/// What one `pin add` asks for.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct PinOrder {
    pub(crate) interface: String,
    pub(crate) groups: BTreeSet<GroupName>,
    pub(crate) join: Join,
    pub(crate) tag: Option<String>,
    pub(crate) lifetime: Option<Duration>,
}

impl PinOrder {
    /// A pin for each of its groups.
    pub fn pins(&self) -> BTreeSet<RuntimePin> {
        let Self { interface, join, tag, .. } = self;
        let pin = |&group| RuntimePin {
            interface: interface.clone(),
            group,
            join: *join,
            tag: tag.clone(),
        };
        self.groups.iter().map(pin).collect()
    }
}

/// A pin, and the time until it ends by itself.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ListedPin {
    #[serde(flatten)]
    pub(crate) pin: RuntimePin,
    pub(crate) seconds_left: Option<u64>,
}
