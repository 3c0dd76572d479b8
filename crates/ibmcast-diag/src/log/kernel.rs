//! The IPoIB driver's lines, from `dmesg`, syslog or the journal.

use std::hash::BuildHasher;

use foldhash::HashSet;
use ibmcast_proto::{IPOIB_HEADER, Mgid, PKey};

use super::Stamp;
use super::message::{Entry, Line, Origin, Reading};
use super::scan::{self, after, number, number_after, span};
use crate::cause::Logged;

/// No join fails with these, and each is the start of a status that is common.
const CUT_STATUSES: [u64; 3] = [1, 2, 10];
const MOST_ATTACHMENTS: usize = 4096;

pub(super) fn wrote(line: &[u8]) -> bool {
    after(line, "kernel: ").is_some()
        || Stamp::find(line).is_some_and(Stamp::is_since_boot)
        || line.starts_with(b"[") && Stamp::starts(line)
}

/// The word before the last `end`, which has a colon.
#[inline]
fn word_before<'a>(text: &'a [u8], end: &str) -> Option<&'a [u8]> {
    let colon = end.find(':')?;
    let mut ends = memchr::memrchr_iter(b':', text).filter_map(|at| at.checked_sub(colon));
    let text = &text[..ends.find(|&at| text[at..].starts_with(end.as_bytes()))?];
    text.rsplit(|byte| matches!(byte, b' ' | b'\t' | b']' | b';')).next()
}

/// The host or file that `pdsh`, `clush` and `grep` put first, where another name follows it.
fn first_name(text: &[u8]) -> Option<&[u8]> {
    let (name, rest) = span(text, |byte| byte.is_ascii_alphanumeric() || b"-_./".contains(byte));
    let rest = rest.strip_prefix(b":").filter(|rest| matches!(rest, [b' ' | b'[', ..]))?;
    (name != b"kernel" && after(rest, ": ").is_some()).then_some(name)
}

fn entry(line: Line<'_>, what: Logged, group: Option<Mgid>) -> Reading<'_> {
    let in_syslog = word_before(line.before, " kernel:").filter(|host| !host.contains(&b':'));
    let host = in_syslog.or_else(|| first_name(line.before)).unwrap_or(line.host);
    let origin = word_before(line.before, ": ").map(|name| Origin::Interface { host, name });
    Reading::Entry(Entry { what, group, origin })
}

/// `ib0: multicast join failed for ff12:401b:ffff:0000:0000:0000:ffff:ffff, status -22`
pub(super) fn join_failed(line: Line<'_>) -> Reading<'_> {
    let errno = after(line.after, "status -").and_then(|digits| number(digits, 10));
    let errno = errno.filter(|(errno, rest)| {
        scan::ends_field(rest) || matches!(*rest, b"" | b".") && !CUT_STATUSES.contains(errno)
    });
    let status = errno.and_then(|(errno, _)| i32::try_from(errno).ok()).map(|errno| -errno);
    let sendonly = line.before.ends_with(b"sendonly ");
    match scan::mgid(line.after, line.mgids).zip(status) {
        Some((group, status)) => entry(line, Logged::JoinFailed { status, sendonly }, Some(group)),
        None => Reading::Damaged,
    }
}

/// `ib0: failed to attach to multicast group, ret = -22` and `ib0: couldn't attach QP to multicast group MGID`
pub(super) fn attach_failed(line: Line<'_>) -> Reading<'_> {
    entry(line, Logged::AttachFailed, scan::mgid(line.after, line.mgids))
}

/// Attachments whose failure the driver is about to report once more, as a failed join.
#[derive(Debug, Default)]
pub(super) struct FailedAttachments(HashSet<u64>);

impl FailedAttachments {
    pub(super) fn complete(&mut self, entry: &mut Entry<'_>) {
        let key = || foldhash::fast::FixedState::default().hash_one((entry.origin, entry.group));
        match entry.what {
            Logged::AttachFailed if entry.group.is_some() => {
                if self.0.len() >= MOST_ATTACHMENTS {
                    self.0.clear();
                }
                self.0.insert(key());
            }
            Logged::JoinFailed { .. } if !self.0.is_empty() && self.0.remove(&key()) => {
                entry.what = Logged::AttachFailed;
            }
            _ => {}
        }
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

/// `ib0.8001: P_Key 0x8001 is not found`, which other stacks write without `is`
pub(super) fn pkey_missing(line: Line<'_>) -> Reading<'_> {
    let missing = number(line.after, 16).filter(|(_, rest)| {
        let verdict = rest.strip_prefix(b" is").unwrap_or(rest);
        verdict.starts_with(b" not found") || verdict.starts_with(b" Invalid")
    });
    match missing.and_then(|(pkey, _)| pkey.try_into().ok()) {
        Some(pkey) => entry(line, Logged::PKeyMissing(PKey(pkey)), None),
        None => Reading::Unrelated,
    }
}
