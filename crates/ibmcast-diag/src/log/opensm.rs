//! OpenSM's lines, and the one of ibdiagnet's that is taken for an error.

use std::collections::BTreeMap;

use ibmcast_proto::{ComponentMask, Gid, Mtu, Rate};
use memchr::memrchr;

use super::scan::{self, after, number, number_after, span};
use super::{Entry, Line, Origin, Reading, Stamp};
use crate::cause::{Detail, ErrCode, Logged};

const MISSING_GROUP: u16 = 0x1b11;
const NO_MLID: u16 = 0x1b19;
/// OpenSM has a thread or two for each processor.
const THREADS: usize = 1024;

pub(super) fn error(line: Line<'_>) -> Reading<'_> {
    let (code, text) = match number(line.after, 16) {
        Some((code, text))
            if line.after.len() - text.len() == 4
                && !text.first().is_some_and(u8::is_ascii_alphanumeric) =>
        {
            (code as u16, text)
        }
        _ if line.before.ends_with(b": ") && after(line.before, "->").is_some() => {
            return Reading::Damaged;
        }
        _ => return Reading::Unrelated,
    };
    let code = match code {
        0x1b30..=0x1b36 => {
            let values = number_after(text, "query ", 10).zip(number_after(text, "group ", 10));
            return Reading::Detail(Detail::Field(ErrCode(code), values));
        }
        // OpenSM before 3.2.2 used this code for a lack of MLIDs.
        0x1b23 if after(text, "mlid").is_some() => NO_MLID,
        0x1b00..=0x1bff => code,
        _ => {
            return Reading::Entry(Entry {
                what: Logged::Sm(ErrCode(code), None),
                group: None,
                origin: None,
            });
        }
    };
    let (origin, fields) = split_off_port(text);
    let group = fields.into_iter().find_map(|text| scan::mgid(text, line.mgids));
    let mut detail = None;
    if code == MISSING_GROUP {
        if group.is_none() {
            return Reading::Damaged;
        }
        // Where a line has two masks, the request's comes before the expected one.
        let mask = fields.into_iter().find_map(|text| number_after(after(text, "mask")?, "0x", 16));
        detail = mask.and_then(ComponentMask::new).map(Detail::Mask);
    }
    Reading::Entry(Entry { what: Logged::Sm(ErrCode(code), detail), group, origin })
}

/// The port, and the text on either side of it. A node description may hold anything, so no field
/// is looked for in it.
fn split_off_port(text: &[u8]) -> (Option<Origin<'_>>, [&[u8]; 2]) {
    let Some((start, (guid, rest))) =
        after(text, "ort 0x").and_then(|start| Some((start, number(start, 16)?)))
    else {
        return (port_by_gid(text), [text, b""]);
    };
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
    (Some(Origin::Port { guid, description }), [head, tail])
}

fn port_by_gid(text: &[u8]) -> Option<Origin<'_>> {
    let (word, _) = span(after(text, "PortGID: ")?, |byte| !byte.is_ascii_whitespace());
    let gid: Gid = str::from_utf8(word).ok()?.parse().ok()?;
    Some(Origin::Port { guid: gid.guid(), description: b"" })
}

/// `Port's RATE 2 is less than 3`: the reason for a 1B12, logged only when OpenSM is verbose.
pub(super) fn shortfall(line: Line<'_>) -> Reading<'_> {
    let codes = |word| {
        number_after(line.after, word, 16).zip(number_after(line.after, "is less than ", 16))
    };
    match (codes("RATE "), codes("MTU ")) {
        (Some((port, group)), _) => {
            Reading::Detail(Detail::Rate(Rate::from_code(port), Rate::from_code(group)))
        }
        (_, Some((port, group))) => {
            Reading::Detail(Detail::Mtu(Mtu::from_code(port), Mtu::from_code(group)))
        }
        _ => Reading::Unrelated,
    }
}

/// `Suboptimal rate for group. Lowest member rate:40Gbps > group-rate:10Gbps`
pub(super) fn suboptimal_rate(line: Line<'_>) -> Reading<'_> {
    let rate = |word| -> Option<Rate> {
        let (rate, _) =
            span(after(line.after, word)?.trim_ascii_start(), |byte| !byte.is_ascii_whitespace());
        str::from_utf8(rate).ok()?.parse().ok()
    };
    match rate("member rate:").zip(rate("group-rate:")) {
        Some((port, group)) => Reading::Entry(Entry {
            what: Logged::SuboptimalRate(port, group),
            group: None,
            origin: None,
        }),
        None => Reading::Damaged,
    }
}

/// Reasons that wait for the error that follows on their thread.
#[derive(Debug, Default)]
pub(super) struct Details(BTreeMap<u64, (Detail, Option<Stamp>)>);

type Unclaimed = (Entry<'static>, Option<Stamp>);

fn thread(line: Line<'_>) -> u64 {
    let id = memrchr(b'[', line.before).and_then(|at| number(&line.before[at + 1..], 16));
    id.map_or(0, |(id, _)| id)
}

/// A reason whose error is not in the text still says that a join was refused.
fn alone((detail, stamp): (Detail, Option<Stamp>)) -> Unclaimed {
    let code = if let Detail::Field(code, _) = detail { code } else { ErrCode(0x1b12) };
    (Entry { what: Logged::Sm(code, Some(detail)), group: None, origin: None }, stamp)
}

impl Details {
    /// Gives back the reason that had to make room, if any.
    pub(super) fn keep(&mut self, line: Line<'_>, detail: Detail) -> Option<Unclaimed> {
        let replaced = self.0.insert(thread(line), (detail, Stamp::find(line.before)));
        let excess =
            || (self.0.len() > THREADS).then(|| self.0.pop_first()).flatten().map(|(_, kept)| kept);
        replaced.or_else(excess).map(alone)
    }

    pub(super) fn complete(&mut self, line: Line<'_>, entry: &mut Entry<'_>) {
        if let Logged::Sm(ErrCode(0x1b12 | 0x1b1a | 0x1b1c), detail) = &mut entry.what {
            *detail = self.0.remove(&thread(line)).map(|(detail, _)| detail);
        }
    }

    pub(super) fn unclaimed(self) -> impl Iterator<Item = Unclaimed> {
        self.0.into_values().map(alone)
    }
}
