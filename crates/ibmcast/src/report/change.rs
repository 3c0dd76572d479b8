//! One decision or change, as the log and `watch` show it.

use std::fmt;
use std::time::SystemTime;

use ibmcast_core::cause::words::with_use;
use ibmcast_core::status::{Explanation, Sender};
use ibmcast_core::{GroupName, Notice, Subject, printable};
use serde::{Deserialize, Serialize};

use crate::output::{describe_sender, received_by};

/// A notice in words.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Change {
    pub(crate) time: String,
    /// An interface or a port.
    pub(crate) place: String,
    pub(crate) group: Option<GroupName>,
    pub(crate) sender: Option<Sender>,
    /// Who receives the groups that the text is about, and how many of them if not all.
    pub(crate) receiver: Option<Sender>,
    pub(crate) share: Option<usize>,
    #[serde(flatten)]
    pub(crate) why: Explanation,
}

impl Change {
    pub(super) fn new(notice: &Notice, looked_up: Option<Sender>, time: SystemTime) -> Self {
        let sender = match notice.subject {
            Subject::Flow { sender, .. } => Some(looked_up.unwrap_or_else(|| sender.into())),
            Subject::Place | Subject::Group(_) => None,
        };
        Self {
            time: humantime::format_rfc3339_millis(time).to_string(),
            place: notice.place.clone(),
            group: notice.group(),
            sender,
            receiver: None,
            share: None,
            why: notice.explanation(),
        }
    }
}

/// `ib0: 224.0.1.1 (NTP) from ntpd[812] (ntp): not created: ...; to allow it: ...`
impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", printable(&self.place))?;
        if let Some(group) = self.group {
            f.write_str(&with_use(group, group.address()))?;
            if let Some(sender) = &self.sender {
                write!(f, " from {}", describe_sender(sender))?;
            }
            write!(f, ": ")?;
        }
        write!(f, "{}", printable(&self.why.text))?;
        if let Some(receiver) = &self.receiver {
            f.write_str(&received_by(receiver, self.share))?;
        }
        match &self.why.fix {
            Some(fix) => write!(f, "; {}", printable(&fix.replace('\n', "; "))),
            None => Ok(()),
        }
    }
}
