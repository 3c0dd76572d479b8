//! Pins: groups that are created and held whatever the policy.

use ibmcast_proto::ChosenAttributes;

use super::{Origin, scope::Scope, value::keywords};
use crate::GroupName;

/// A group to hold on an interface.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Pin {
    /// The group.
    pub group: GroupName,
    /// How to join it.
    pub join: Join,
    /// The pin's own values, without the interface's.
    pub attributes: ChosenAttributes,
}

/// One `[[pin]]`.
#[derive(Debug, Clone)]
pub(crate) struct ScopedPin {
    pub(crate) pin: Pin,
    pub(crate) scope: Scope,
    pub(crate) origin: Origin,
}

keywords! {
    /// How a pin joins its group. The greater one does all that the lesser does.
    #[derive(PartialOrd, Ord)]
    Join {
        /// Keep the group in being, and be ready to send to it.
        Sendonly = "sendonly",
        /// Receive it as well.
        Full = "full",
    }
}
