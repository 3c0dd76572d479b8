//! What the SA answers.

use serde::{Deserialize, Serialize};
use zerocopy::FromBytes;

use super::wire::{
    self, ClassPortInfo, LinkRecord, MadHeader, MemberRecord, SaHeader, SmInfoRecord,
    SwitchInfoRecord, attribute, method,
};
use crate::{GroupAttributes, Lid, Mgid, Mlid, PKey, Request, SaStatus};

/// A group as the SA describes it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct GroupRecord {
    /// The group.
    pub mgid: Mgid,
    /// Its row in the switches' tables. Several groups can share one.
    pub mlid: Mlid,
    /// Its partition.
    pub pkey: PKey,
    /// The values that it was created with.
    pub attributes: GroupAttributes,
}

/// The SA's answer to a [`Request`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    /// Answers `Group`, `Membership` and `Join`.
    Group(GroupRecord),
    /// Answers `Memberships` and `Groups`.
    Groups(Vec<GroupRecord>),
    /// Answers `Leave`.
    Left,
    /// Answers `Capabilities`.
    Capabilities {
        /// Whether the SA knows JoinState 8.
        send_only_full_member: bool,
        /// Whether it is Omni-Path's.
        omni_path: bool,
    },
    /// Answers `LinkFrom`.
    Link {
        /// The neighbour, usually a switch.
        to: Lid,
    },
    /// Answers `Switch`.
    Switch {
        /// The number of MLIDs that the switch can forward.
        multicast_capacity: u16,
    },
    /// Answers `SmActivity`.
    SmActivity {
        /// ActCount, which wraps. OpenSM counts each subnet management packet that it sends; other
        /// SMs may count something else, or nothing.
        count: u32,
    },
    /// Answers anything. A missing group or membership is [`SaStatus::NO_RECORDS`].
    Refused(SaStatus),
}

/// Why a MAD cannot be the answer to a request.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum MalformedReply {
    /// It ends before its last field.
    #[error("the reply is cut short")]
    Short,
    /// It is of another class than the request.
    #[error("the reply is of management class {0:#04x}, not the request's")]
    Class(u8),
    /// It is no response, or one to another kind of request.
    #[error("the reply has method {0:#04x}, which does not answer the request")]
    Method(u8),
    /// It holds another kind of record.
    #[error("the reply holds attribute {0:#06x}, not the one asked for")]
    Attribute(u16),
    /// It is about another MGID or LID.
    #[error("the reply is about another group or LID")]
    Subject,
    /// It describes a group whose MGID or MLID is not a multicast one.
    #[error("the reply describes a group with no multicast GID or LID")]
    NotMulticast,
}

/// The part of a MAD's transaction ID that its requester chose.
pub fn transaction_of(mad: &[u8]) -> Option<u32> {
    let (header, _) = split::<MadHeader>(mad).ok()?;
    Some(header.transaction.get())
}

impl Request {
    /// Reads `mad` as the answer to this request. For a table, `mad` is the reassembled whole, at
    /// the length that was received.
    ///
    /// Only a refusal's header is checked, since an SA need not put a record in it.
    pub fn decode_reply(&self, mad: &[u8]) -> Result<Reply, MalformedReply> {
        let (header, rest) = split::<MadHeader>(mad)?;
        check_header(&header, wire::SA_CLASS, self.method(), self.attribute())?;
        let (sa_header, payload) = split::<SaHeader>(rest)?;
        if header.status.get() != 0 {
            return Ok(Reply::Refused(SaStatus(header.status.get())));
        }
        Ok(match *self {
            Self::Group(mgid) | Self::Membership(mgid) | Self::Join { mgid, .. } => {
                Reply::Group(group(&member_record(payload, mgid)?)?)
            }
            Self::Leave { mgid, .. } => {
                member_record(payload, mgid)?;
                Reply::Left
            }
            Self::Memberships | Self::Groups => Reply::Groups(table(&sa_header, payload)?),
            Self::Capabilities => {
                let (info, _) = split::<ClassPortInfo>(payload)?;
                Reply::Capabilities {
                    send_only_full_member: info.has_send_only_full_member(),
                    omni_path: info.is_omni_path(),
                }
            }
            Self::LinkFrom(lid) => {
                let (link, _) = split::<LinkRecord>(payload)?;
                check_subject(link.from_lid.get(), lid.0)?;
                Reply::Link { to: Lid(link.to_lid.get()) }
            }
            Self::Switch(lid) => {
                let (switch, _) = split::<SwitchInfoRecord>(payload)?;
                check_subject(switch.lid.get(), lid.0)?;
                Reply::Switch { multicast_capacity: switch.multicast_capacity.get() }
            }
            Self::SmActivity(lid) => {
                let (sm, _) = split::<SmInfoRecord>(payload)?;
                check_subject(sm.lid.get(), lid.0)?;
                Reply::SmActivity { count: sm.activity_count.get() }
            }
        })
    }

    /// Whether `reply` comes from the kernel of the SM's host, where no SM runs any more.
    ///
    /// Linux answers "unsupported" to a Get or a Set that no program has registered for, and ignores
    /// other methods. Every SA has these records, so no SA says that of them.
    pub fn found_no_sa(&self, reply: &Reply) -> bool {
        *reply == Reply::Refused(SaStatus::UNSUPPORTED)
            && matches!(self.method(), method::GET | method::SET)
            && matches!(self.attribute(), attribute::MEMBER_RECORD | attribute::CLASS_PORT_INFO)
    }
}

pub(super) fn check_header(
    header: &MadHeader,
    class: u8,
    asked_by: u8,
    attribute: u16,
) -> Result<(), MalformedReply> {
    // There is no SetResp: a Set is answered as a Get is.
    let answered = if asked_by == method::SET { method::GET } else { asked_by };
    if header.class != class {
        Err(MalformedReply::Class(header.class))
    } else if header.method != answered | method::RESPONSE {
        Err(MalformedReply::Method(header.method))
    } else if header.attribute.get() != attribute {
        Err(MalformedReply::Attribute(header.attribute.get()))
    } else {
        Ok(())
    }
}

pub(super) fn split<T: FromBytes>(bytes: &[u8]) -> Result<(T, &[u8]), MalformedReply> {
    T::read_from_prefix(bytes).map_err(|_| MalformedReply::Short)
}

fn check_subject<T: PartialEq>(answered: T, asked: T) -> Result<(), MalformedReply> {
    (answered == asked).ok_or(MalformedReply::Subject)
}

fn member_record(payload: &[u8], mgid: Mgid) -> Result<MemberRecord, MalformedReply> {
    let (record, _) = split::<MemberRecord>(payload)?;
    check_subject(record.mgid, mgid.octets())?;
    Ok(record)
}

pub(super) fn group(record: &MemberRecord) -> Result<GroupRecord, MalformedReply> {
    Ok(GroupRecord {
        mgid: Mgid::from_octets(record.mgid).ok_or(MalformedReply::NotMulticast)?,
        mlid: Mlid::new(record.mlid.get()).ok_or(MalformedReply::NotMulticast)?,
        pkey: PKey(record.pkey.get()),
        attributes: record.attributes(),
    })
}

/// A table that ends in the middle of a record is an error rather than a shorter table, which would
/// look like lost memberships. Zero padding up to a whole MAD is not part of it.
fn table(header: &SaHeader, payload: &[u8]) -> Result<Vec<GroupRecord>, MalformedReply> {
    rows(header, payload).map(|row| group(&split(row)?.0)).collect()
}

pub(super) fn rows<'a>(header: &SaHeader, payload: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    // An empty table may give no offset at all.
    let stride = (usize::from(header.attribute_offset.get()) * 8).max(1);
    payload.chunks(stride).filter(|row| row.iter().any(|&byte| byte != 0))
}
