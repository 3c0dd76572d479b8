//! Which groups `status` is asked for.

use ibmcast_core::status::{GroupState, GroupStatus, Sender, Status};

use super::jobs::users_of;

#[derive(Debug, clap::Args)]
pub(super) struct Filter {
    /// Only groups in these states: open, closed, pending, member, idle, observed or failed
    #[arg(long, value_name = "STATE", value_delimiter = ',', value_parser = state)]
    state: Vec<GroupState>,
    /// Only groups that this user, by name or number, sends to or receives
    #[arg(long)]
    user: Option<String>,
    /// Only those of this job or unit, such as 42, job_42 or ntpd.service
    #[arg(long)]
    job: Option<String>,
}

fn state(text: &str) -> Result<GroupState, serde_json::Error> {
    serde_json::from_value(text.into())
}

impl Filter {
    pub(super) fn apply(&self, status: &mut Status) {
        for interface in &mut status.interfaces {
            interface.groups.retain(|group| self.admits(group));
        }
    }

    fn admits(&self, group: &GroupStatus) -> bool {
        let anyones = self.user.is_none() && self.job.is_none();
        (self.state.is_empty() || self.state.contains(&group.state))
            && (anyones || users_of(group).any(|user| self.names(user)))
    }

    fn names(&self, owner: &Sender) -> bool {
        let is_user = |name: &str| {
            owner.user.as_deref() == Some(name)
                || owner.uid.is_some_and(|uid| name.parse() == Ok(uid.0))
        };
        let is_job = |name: &str| {
            let mut parts = owner.cgroup.iter().flat_map(|cgroup| cgroup.split('/'));
            parts.any(|part| part == name || part.strip_prefix("job_") == Some(name))
        };
        self.user.as_deref().is_none_or(is_user) && self.job.as_deref().is_none_or(is_job)
    }
}
