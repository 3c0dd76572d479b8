//! OpenSM's lines.

use std::collections::BTreeMap;

use ibmcast_proto::{ComponentMask, Gid, Mlid, Mtu, PKey, Rate};
use memchr::memrchr;

use super::Stamp;
use super::message::{Entry, Line, Origin, Reading};
use super::scan::{self, after, ends_field, number, number_after, span};
use crate::cause::{Detail, ErrCode, Logged};

/// OpenSM has a thread or two for each processor.
const THREADS: usize = 1024;

/// Whether the text has the arrow of opensm.log, after a thread or a level, or OpenSM's name in syslog.
pub(super) fn wrote(text: &[u8]) -> bool {
    let is_arrow = |at: usize| {
        matches!(text[..at], [b'-'] | [.., b']', b' ', b'-'] | [.., b'0', b'x', _, _, b' ', b'-'])
    };
    memchr::memchr_iter(b'>', text).any(is_arrow)
        || ["OpenSM[", "opensm[", "opensm: "].iter().any(|name| after(text, name).is_some())
}

/// Whether the line has the level of notices. They fill most logs, and none is a known message.
#[inline]
pub(super) fn is_notice(line: &[u8]) -> bool {
    const THREAD_END: usize = "Jul 23 14:28:22 063739 [ACCF6700".len();
    line.get(THREAD_END..).is_some_and(|rest| rest.starts_with(b"] 0x02 -> "))
}

/// An excerpt may lack all that comes before the function's name, or before `ERR`.
fn is_excerpt(before: &[u8], code: Option<ErrCode>) -> bool {
    let function =
        before.strip_suffix(b": ").and_then(|text| text.rsplit(|&byte| byte == b' ').next());
    let is_function = |name: &[u8]| {
        name.contains(&b'_') && name.iter().all(|byte| byte.is_ascii_lowercase() || *byte == b'_')
    };
    Stamp::find(before).is_none()
        && (function.is_some_and(is_function) || code.is_some_and(|code| code.0 >> 8 == 0x1b))
}

pub(super) fn error(line: Line<'_>) -> Reading<'_> {
    let coded = number(line.after, 16).filter(|(_, text)| {
        line.after.len() - text.len() == 4 && !text.first().is_some_and(u8::is_ascii_alphanumeric)
    });
    let coded = coded.map(|(code, text)| (ErrCode(code as u16), text));
    if !wrote(line.before) && !is_excerpt(line.before, coded.map(|(code, _)| code)) {
        return Reading::Unrelated;
    }
    let Some((code, text)) = coded else {
        return if line.before.ends_with(b": ") { Reading::Damaged } else { Reading::Unrelated };
    };
    let entry = match code.0 {
        0x1b30..=0x1b36 => {
            let values = number_after(text, "query ", 10).zip(number_after(text, "group ", 10));
            return Reading::Detail(Detail::Field(code, values));
        }
        // OpenSM before 3.2.2 used this code for a lack of MLIDs.
        0x1b23 if after(text, "mlid").is_some() => refusal(ErrCode::NO_MLID, text, line),
        0x1b00..=0x1bff => refusal(code, text, line),
        _ if code.is_about_routing() => {
            let mlid =
                ["MLID ", "mlid ", "group "].iter().find_map(|word| number_after(text, word, 16));
            let what = Logged::Sm(code, mlid.and_then(Mlid::new).map(Detail::Mlid));
            Some(Entry { what, group: None, origin: port_or_node(text) })
        }
        _ if code.is_about_pkeys() => {
            let pkey = number_after(text, "Key 0x", 16).map(|pkey| Detail::PKey(PKey(pkey)));
            Some(Entry { what: Logged::Sm(code, pkey), group: None, origin: port_or_node(text) })
        }
        _ => Some(Entry::bare(Logged::Sm(code, None))),
    };
    entry.map_or(Reading::Damaged, Reading::Entry)
}

/// `None` if a field is cut short.
fn refusal<'a>(code: ErrCode, text: &'a [u8], line: Line<'a>) -> Option<Entry<'a>> {
    let (origin, fields) = split_off_port(text)?;
    let group = fields.into_iter().find_map(|text| scan::mgid(text, line.mgids));
    let announces_group = || {
        matches!(code.0, 0x1b10..=0x1b14 | 0x1b1a | 0x1b1c | 0x1b25)
            && after(text, "MGID").is_some()
    };
    if group.is_none() && (code == ErrCode::MISSING_GROUP || announces_group()) {
        return None;
    }
    let mut detail = None;
    // Where a line has two masks, the request's comes before the expected one.
    if code == ErrCode::MISSING_GROUP
        && let Some(mask) = fields.into_iter().find_map(|text| after(text, "mask"))
    {
        let (mask, _) = number(after(mask, "0x")?, 16).filter(|(_, rest)| ends_field(rest))?;
        detail = ComponentMask::new(mask).map(Detail::Mask);
    }
    Some(Entry { what: Logged::Sm(code, detail), group, origin })
}

/// `for port 0x...`, or `for node 0x... port 1 (NAME)`
fn port_or_node(text: &[u8]) -> Option<Origin<'_>> {
    let (guid, rest) = number(after(text, " port 0x").or_else(|| after(text, " node 0x"))?, 16)?;
    let description = after(rest, "(").and_then(|inside| inside.strip_suffix(b")"));
    Some(Origin::Port { guid, description: description.unwrap_or_default() })
}

/// The port, and the text on either side of it. A node description may hold anything, so no field
/// is looked for in it. `None` if the GUID is cut short.
fn split_off_port(text: &[u8]) -> Option<(Option<Origin<'_>>, [&[u8]; 2])> {
    let Some(start) = after(text, "ort 0x") else {
        return Some((port_by_gid(text), [text, b""]));
    };
    let is_whole = |rest: &[u8]| start.len() - rest.len() == 16 || ends_field(rest);
    let (guid, rest) = number(start, 16).filter(|(_, rest)| is_whole(rest))?;
    let head = &text[..text.len() - start.len()];
    let (description, tail) = match rest.strip_prefix(b" (") {
        Some(inside) => {
            // The newest 1B11 ends in parentheses of its own.
            let mask = memrchr(b'(', inside).filter(|&at| inside[at..].starts_with(b"(comp_mask"));
            let end = memrchr(b')', &inside[..mask.unwrap_or(inside.len())]);
            end.map_or((&b""[..], inside), |end| inside.split_at(end))
        }
        None => (&b""[..], rest),
    };
    Some((Some(Origin::Port { guid, description }), [head, tail]))
}

fn port_by_gid(text: &[u8]) -> Option<Origin<'_>> {
    let (word, _) = span(after(text, "PortGID: ")?, |byte| !byte.is_ascii_whitespace());
    let gid: Gid = str::from_utf8(word).ok()?.parse().ok()?;
    Some(Origin::Port { guid: gid.guid(), description: b"" })
}

/// `Port's RATE 2 is less than 3`: the reason for a 1B12, logged only when OpenSM is verbose.
pub(super) fn slow_port(line: Line<'_>) -> Reading<'_> {
    shortfall(line, |port, group| Detail::Rate(Rate::from_code(port), Rate::from_code(group)))
}

/// `Port's MTU 3 is less than 4`, likewise.
pub(super) fn small_port(line: Line<'_>) -> Reading<'_> {
    shortfall(line, |port, group| Detail::Mtu(Mtu::from_code(port), Mtu::from_code(group)))
}

fn shortfall(line: Line<'_>, detail: fn(u8, u8) -> Detail) -> Reading<'_> {
    let port = number(line.after, 16).and_then(|(code, _)| code.try_into().ok());
    match port.zip(number_after(line.after, "is less than ", 16)) {
        Some((port, group)) => Reading::Detail(detail(port, group)),
        None => Reading::Unrelated,
    }
}

/// `PARSE ERROR: line 7: bad PortGUID`, which OpenSM also writes bare to its standard error.
pub(super) fn parse_error(line: Line<'_>) -> Reading<'_> {
    if line.after.starts_with(b" partition conf file") {
        return Reading::Entry(Entry::bare(Logged::GroupSkipped("its mgid= is not an MGID")));
    }
    if !line.before.is_empty() && !wrote(line.before) && !is_excerpt(line.before, None) {
        return Reading::Unrelated;
    }
    let number = line.after.strip_prefix(b": line ").and_then(|text| number(text, 10));
    match number.filter(|(_, rest)| rest.starts_with(b":")).and_then(|(at, _)| at.try_into().ok()) {
        Some(at) => Reading::Entry(Entry::bare(Logged::FileRejected(Some(at)))),
        None => Reading::Damaged,
    }
}

/// `Partition configuration in error; retrying with default config`
pub(super) fn retreat(line: Line<'_>) -> Reading<'_> {
    match line.before.ends_with(b"configuration in error") {
        true => Reading::Entry(Entry::bare(Logged::FileRejected(None))),
        false => Reading::Unrelated,
    }
}

/// `IP MC group (MGID) specified with invalid rate (7): ...` and `Failed to create MC group (MGID) ...`
pub(super) fn skipped_group(line: Line<'_>) -> Reading<'_> {
    let reason = match after(line.after, "specified with invalid ") {
        Some([b'r', ..]) => "its rate is not that of its definition's header",
        Some([b'm', ..]) => "its MTU is not that of its definition's header",
        Some([b'p', ..]) => "its P_Key field is another partition's",
        _ if line.before.ends_with(b"Failed to create ") => "the SA refused it",
        _ if line.before.ends_with(b"IP ") => return Reading::Damaged,
        _ => return Reading::Unrelated,
    };
    let Some(written) = scan::mgid(line.after, line.mgids) else {
        return Reading::Damaged;
    };
    let partition =
        number_after(line.after, "partition pkey = ", 16).filter(|_| written.is_ipoib());
    let group = partition.map_or(written, |pkey| written.with_pkey(PKey(pkey).full()));
    Reading::Entry(Entry { what: Logged::GroupSkipped(reason), group: Some(group), origin: None })
}

/// Reasons that wait for the error that follows on their thread.
#[derive(Debug, Default)]
pub(super) struct Details(BTreeMap<u64, (Detail, Option<Stamp>)>);

type Unclaimed = (Entry<'static>, Option<Stamp>);

fn thread(head: &[u8]) -> u64 {
    let id = memrchr(b'[', head).and_then(|at| number(&head[at + 1..], 16));
    id.map_or(0, |(id, _)| id)
}

/// A reason whose error is not in the text still says that a join was refused.
fn alone((detail, stamp): (Detail, Option<Stamp>)) -> Unclaimed {
    let code = if let Detail::Field(code, _) = detail { code } else { ErrCode::PORT_FALLS_SHORT };
    (Entry::bare(Logged::Sm(code, Some(detail))), stamp)
}

impl Details {
    /// Gives back the reason that had to make room, if any.
    pub(super) fn keep(&mut self, head: &[u8], detail: Detail) -> Option<Unclaimed> {
        let replaced = self.0.insert(thread(head), (detail, Stamp::find(head)));
        let excess =
            || (self.0.len() > THREADS).then(|| self.0.pop_first()).flatten().map(|(_, kept)| kept);
        replaced.or_else(excess).map(alone)
    }

    pub(super) fn complete(&mut self, head: &[u8], entry: &mut Entry<'_>) {
        if let Logged::Sm(ErrCode(0x1b12 | 0x1b1a | 0x1b1c), detail) = &mut entry.what {
            *detail = self.0.remove(&thread(head)).map(|(detail, _)| detail);
        }
    }

    pub(super) fn unclaimed(self) -> impl Iterator<Item = Unclaimed> {
        self.0.into_values().map(alone)
    }
}
