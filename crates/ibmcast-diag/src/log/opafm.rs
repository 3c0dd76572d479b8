//! The refusals of Omni-Path's fabric manager, which have no codes.

use memchr::memmem;

use super::message::{Entry, Line, Origin, Reading};
use super::scan::{self, after, number_after};
use crate::cause::{ErrCode, Logged};

/// The first that a line has decides.
const PHRASES: [(&str, ErrCode); 11] = [
    ("does not exist", ErrCode::MISSING_GROUP),
    ("bits required to create", ErrCode::MISSING_GROUP),
    ("not full member", ErrCode::NON_MEMBER_JOIN),
    ("No multicast LIDs", ErrCode::NO_MLID),
    ("Maximum number groups", ErrCode::NO_MLID),
    ("does not match", ErrCode::VALUES_DIFFER),
    ("Group MTU of", ErrCode::PORT_FALLS_SHORT),
    ("Group rate of", ErrCode::PORT_FALLS_SHORT),
    ("Group Rate of", ErrCode::PORT_FALLS_SHORT),
    ("returning status", ErrCode::OTHER),
    ("request denied", ErrCode::OTHER),
];

pub(super) fn wrote(line: &[u8]) -> bool {
    after(line, "_sm[").is_some()
}

/// `MGID 0x...:0x... does not exist; Failing JOIN request from n1 hfi1_0 Port 1, PortGUID 0x..., ...`
pub(super) fn refusal(line: Line<'_>) -> Reading<'_> {
    // The requester's name may hold anything, so nothing after its start is taken for a reason.
    let (reason, requester) =
        line.after.split_at(memmem::find(line.after, b" from ").unwrap_or(line.after.len()));
    let says = |(phrase, code): &&(&str, ErrCode)| {
        after(if *code == ErrCode::OTHER { line.after } else { reason }, phrase).is_some()
    };
    let Some(&(_, code)) = PHRASES.iter().find(says) else {
        return Reading::Unrelated;
    };
    let group = scan::mgid(reason, line.mgids);
    if group.is_none() && code == ErrCode::MISSING_GROUP {
        return Reading::Damaged;
    }
    Reading::Entry(Entry { what: Logged::OpaFm(code), group, origin: port(requester) })
}

fn port(requester: &[u8]) -> Option<Origin<'_>> {
    let text = requester.strip_prefix(b" from ")?;
    let (name, rest) = text.split_at(memmem::find(text, b" Port ")?);
    after(rest, ", LID")?;
    let guid = number_after(rest, "0x", 16)?;
    Some(Origin::Port { guid, description: name.strip_suffix(b",").unwrap_or(name) })
}
