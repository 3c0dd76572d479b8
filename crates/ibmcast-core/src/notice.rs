//! What the core has to tell the administrator.

use crate::cause::Explanation;
use crate::{Cause, Destination, GroupName, IfIndex, Uid};

/// One decision or change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Notice {
    /// The interface's or the port's name.
    pub place: String,
    /// What it is about.
    pub subject: Subject,
    /// What happened, and why.
    pub cause: Cause,
}

/// What a [`Notice`] is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Subject {
    /// The interface or port as a whole.
    Place,
    /// A membership.
    Group(GroupName),
    /// The packets to one destination.
    Flow {
        /// Where they are sent.
        interface: IfIndex,
        /// What they are sent to.
        destination: Destination,
        /// Who started the flow.
        sender: Uid,
    },
}

impl Notice {
    /// The group concerned, if there is one.
    pub fn group(&self) -> Option<GroupName> {
        match self.subject {
            Subject::Place => None,
            Subject::Group(group) => Some(group),
            Subject::Flow { destination, .. } => Some(GroupName::Address(destination.address)),
        }
    }

    /// The cause in words.
    pub fn explanation(&self) -> Explanation {
        self.cause.explain(self.group())
    }
}
