//! The IPoIB driver's lines, from `dmesg`, syslog or the journal.

use ibmcast_proto::{IPOIB_HEADER, Mgid, PKey};
use memchr::memmem;

use super::scan::{self, after, number_after};
use super::{Entry, Line, Origin, Reading};
use crate::cause::Logged;

fn word_before<'a>(text: &'a [u8], end: &str) -> Option<&'a [u8]> {
    let text = &text[..memmem::rfind(text, end.as_bytes())?];
    text.rsplit(|byte| matches!(byte, b' ' | b'\t' | b']' | b';')).next()
}

fn entry(line: Line<'_>, what: Logged, group: Option<Mgid>) -> Reading<'_> {
    let host = word_before(line.before, " kernel:").unwrap_or_default();
    let origin = word_before(line.before, ": ").map(|name| Origin::Interface { host, name });
    Reading::Entry(Entry { what, group, origin })
}

/// `ib0: multicast join failed for ff12:401b:ffff:0000:0000:0000:ffff:ffff, status -22`
pub(super) fn join_failed(line: Line<'_>) -> Reading<'_> {
    match scan::mgid(line.after, line.mgids).zip(number_after::<i32>(line.after, "status -", 10)) {
        Some((group, errno)) => entry(line, Logged::JoinFailed(-errno), Some(group)),
        None => Reading::Damaged,
    }
}

/// `ib0: enabling connected mode will cause ...` and `ib0: mtu > 2044 will cause ...`
pub(super) fn connected_mode(line: Line<'_>) -> Reading<'_> {
    entry(line, Logged::ConnectedMode(number_after(line.before, "mtu > ", 10)), None)
}

/// `ib0: packet len 4100 (> 2048) too long to send, dropping`
pub(super) fn too_long(line: Line<'_>) -> Reading<'_> {
    match after(line.before, "packet len ").map(|lengths| number_after::<u32>(lengths, "(> ", 10)) {
        // The driver counts its own header in the lengths that it logs.
        Some(Some(limit)) => {
            entry(line, Logged::TooLong(limit.saturating_sub(IPOIB_HEADER.into())), None)
        }
        Some(None) => Reading::Damaged,
        None => Reading::Unrelated,
    }
}

/// `ib0.8001: P_Key 0x8001 is not found`
pub(super) fn pkey_missing(line: Line<'_>) -> Reading<'_> {
    match number_after(line.before, "P_Key ", 16) {
        Some(pkey) => entry(line, Logged::PKeyMissing(PKey(pkey)), None),
        None => Reading::Unrelated,
    }
}
