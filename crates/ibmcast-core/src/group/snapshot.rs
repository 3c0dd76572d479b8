//! A group as one interface's `status` shows it.

use ibmcast_proto::JoinState;

use super::parts::Group;
use crate::settings::Mode;
use crate::status::{FlowDetails, GroupState, GroupStatus, InterfaceStatus, PacketCounts, Role};
use crate::{Cause, Destination, GroupName, IfIndex};

impl Group {
    /// Adds one entry for each destination sent to, or one for a group that is received or pinned.
    pub(crate) fn describe(
        &self,
        index: IfIndex,
        status: &mut InterfaceStatus,
        mut details: impl FnMut(Destination) -> FlowDetails,
    ) {
        let entries = status.groups.len();
        for sender in self.senders.iter().filter(|sender| sender.index == index) {
            let (details, counts) = (details(sender.to), sender.backlog.counts());
            let mut entry = self.entry(index, status.mode);
            status.counts.packets.refused += details.dropped;
            entry.address = Some(sender.to.address);
            entry.roles.insert(0, Role::Sender);
            entry.sender = Some(details.sender.unwrap_or_else(|| sender.user.into()));
            entry.packets = PacketCounts { refused: counts.refused + details.dropped, ..counts };
            if entry.state != GroupState::Failed {
                let (state, cause) = sender.flow.status();
                entry.why =
                    cause.map(|cause| cause.explain(Some(GroupName::Address(sender.to.address))));
                if (state, entry.state) != (GroupState::Idle, GroupState::Member) {
                    entry.state = state;
                }
            }
            status.groups.push(entry);
        }
        if status.groups.len() == entries && self.interest(index).is_assured() {
            status.groups.push(self.entry(index, status.mode));
        }
    }

    fn entry(&self, index: IfIndex, mode: Mode) -> GroupStatus {
        let interest = self.interest(index);
        let roles = [(interest.receives, Role::Receiver), (interest.pin.is_some(), Role::Pin)];
        let held = self.membership.held();
        let roles = roles.into_iter().filter_map(|(has, role)| has.then_some(role)).collect();
        let (member, fault) = (self.known_state().is_some(), self.check.fault());
        let entry = GroupStatus::new(self.label(index), self.mgid, member, fault, mode);
        GroupStatus { mlid: self.check.mlid(), roles, held, ..entry }
    }

    /// How the port is known to be a member. The kernel does not say if a receiver's join is refused.
    fn known_state(&self) -> Option<JoinState> {
        let received = self.is_received() && self.check.mlid().is_some();
        received.then_some(JoinState::Full).or(self.membership.held())
    }

    /// How the port is known to be a member, or else the fault that is known.
    pub(crate) fn standing(&self) -> Result<JoinState, Option<&Cause>> {
        self.known_state().filter(|_| self.check.fault().is_none()).ok_or(self.check.fault())
    }
}
