//! What can be asked of the SA.

use zerocopy::IntoBytes;

use super::wire::{self, MAD_LEN, MemberRecord, SaHeader, attribute, component, method};
use crate::{Gid, GroupAttributes, JoinState, Lid, Mgid, Mlid, PKey};

/// A request to the SA. All are untrusted: they carry no SM_Key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Request {
    /// Does this group exist, and with what attributes?
    Group(Mgid),
    /// Is our port a member of this group, in any state?
    Membership(Mgid),
    /// Which groups is our port a member of?
    Memberships,
    /// Which groups are there in our port's partitions?
    Groups,
    /// Join a group, creating it if it is missing.
    Join {
        /// The group.
        mgid: Mgid,
        /// Its partition. The full-member bit is always sent: OpenSM lets a limited P_Key create a
        /// group, and then refuses every limited member that tries to join it.
        pkey: PKey,
        /// The bit to add to our port's membership.
        state: JoinState,
        /// The values that an existing group must have, and that a new one gets.
        attributes: GroupAttributes,
        /// The MLID to ask for if the group is created.
        mlid: Option<Mlid>,
    },
    /// Give up one bit of our port's membership.
    Leave {
        /// The group.
        mgid: Mgid,
        /// The bit to remove.
        state: JoinState,
    },
    /// What does this SA support?
    Capabilities,
    /// What is at the other end of this adapter port's cable?
    LinkFrom(Lid),
    /// How many groups can this switch forward?
    Switch(Lid),
    /// How many subnet management packets has the SM at this LID sent?
    SmActivity(Lid),
}

impl Request {
    /// The MAD that makes this request on behalf of `port`.
    pub fn encode(&self, transaction: u32, port: Gid) -> [u8; MAD_LEN] {
        self.encode_with(self.method(), transaction, port)
    }

    pub(super) fn encode_with(&self, method: u8, transaction: u32, port: Gid) -> [u8; MAD_LEN] {
        let (component_mask, payload) = self.payload(port);
        let header = SaHeader { component_mask: component_mask.into(), ..SaHeader::default() };
        let mad = wire::sa_request(method, self.attribute(), &header, &payload);
        wire::with_transaction(mad, transaction)
    }

    /// The one group that it is about.
    pub fn group(&self) -> Option<Mgid> {
        match *self {
            Self::Group(mgid)
            | Self::Membership(mgid)
            | Self::Join { mgid, .. }
            | Self::Leave { mgid, .. } => Some(mgid),
            _ => None,
        }
    }

    pub(super) fn method(&self) -> u8 {
        match self {
            Self::Join { .. } => method::SET,
            Self::Leave { .. } => method::DELETE,
            Self::Memberships | Self::Groups => method::GET_TABLE,
            Self::Group(_)
            | Self::Membership(_)
            | Self::Capabilities
            | Self::LinkFrom(_)
            | Self::Switch(_)
            | Self::SmActivity(_) => method::GET,
        }
    }

    pub(super) fn attribute(&self) -> u16 {
        match self {
            Self::Capabilities => attribute::CLASS_PORT_INFO,
            Self::LinkFrom(_) => attribute::LINK_RECORD,
            Self::Switch(_) => attribute::SWITCH_INFO_RECORD,
            Self::SmActivity(_) => attribute::SM_INFO_RECORD,
            Self::Group(_)
            | Self::Membership(_)
            | Self::Memberships
            | Self::Groups
            | Self::Join { .. }
            | Self::Leave { .. } => attribute::MEMBER_RECORD,
        }
    }

    /// The component mask, and the record up to its last field that matters.
    fn payload(&self, port: Gid) -> (u64, Vec<u8>) {
        let mut record = MemberRecord::default();
        let mask = match *self {
            Self::Capabilities | Self::Groups => return (0, Vec::new()),
            Self::LinkFrom(lid) | Self::Switch(lid) | Self::SmActivity(lid) => {
                return (component::LID, lid.0.to_be_bytes().into());
            }
            Self::Group(mgid) => {
                record.mgid = mgid.octets();
                component::MGID
            }
            Self::Membership(mgid) => {
                record.mgid = mgid.octets();
                component::MGID | component::PORT_GID
            }
            Self::Memberships => component::PORT_GID,
            Self::Join { mgid, pkey, state, attributes, mlid } => {
                record.mgid = mgid.octets();
                record.pkey.set(pkey.full().0);
                record.scope_state = state.bits();
                record.set_attributes(attributes);
                record.mlid.set(mlid.map_or(0, Mlid::get));
                component::JOIN | mlid.map_or(0, |_| component::MLID)
            }
            Self::Leave { mgid, state } => {
                record.mgid = mgid.octets();
                record.scope_state = state.bits();
                component::MGID | component::PORT_GID | component::JOIN_STATE
            }
        };
        if mask & component::PORT_GID != 0 {
            record.port_gid = port.octets();
        }
        (mask, record.as_bytes().into())
    }
}
