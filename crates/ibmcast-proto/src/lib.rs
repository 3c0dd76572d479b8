//! InfiniBand multicast identifiers, group attributes, and the messages exchanged with the subnet
//! administrator (SA). No I/O, and no input makes it panic.
#![forbid(unsafe_code)]

mod attributes;
mod fields;
mod gid;
mod mask;
mod mgid;
mod mtu;
mod rate;
mod sa;
mod text;
mod well_known;

pub use attributes::{ChosenAttributes, Difference, GroupAttributes};
pub use fields::{FlowLabel, HopLimit, JoinBits, JoinState, Lid, Mlid, PKey, QKey, Sl, TClass};
pub use gid::{Gid, Guid};
pub use mask::ComponentMask;
pub use mgid::Mgid;
pub use mtu::{IPOIB_HEADER, Mtu};
pub use rate::Rate;
pub use sa::{
    Dialect, GroupRecord, Heard, LinkRow, MAD_LEN, MalformedReply, MemberFilter, MemberRow,
    MftBlock, NodeRow, Phrasing, PortMasks, Reply, Request, SaKey, SaStatus, SwitchAnswer,
    SwitchQuestion, Table, transaction_of, with_transaction,
};
pub use text::{InvalidValue, parse_number};
pub use well_known::well_known_name;
