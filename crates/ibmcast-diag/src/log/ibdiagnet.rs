//! ibdiagnet's lines about IPoIB's groups.

use ibmcast_proto::{Mtu, Rate};

use super::message::{Entry, Line, Origin, Reading};
use super::scan::{after, number_after, span};
use crate::cause::{Detail, Logged};

fn word_after<'a>(text: &'a [u8], label: &str) -> Option<&'a [u8]> {
    Some(span(after(text, label)?.trim_ascii_start(), |byte| !byte.is_ascii_whitespace()).0)
}

fn rate(text: &[u8], label: &str) -> Option<Rate> {
    str::from_utf8(word_after(text, label)?).ok()?.parse().ok()
}

fn mtu(text: &[u8], label: &str) -> Option<Mtu> {
    let (digits, _) = span(word_after(text, label)?, u8::is_ascii_digit);
    str::from_utf8(digits).ok()?.parse().ok()
}

/// `Suboptimal rate for group. Lowest member rate:40Gbps > group-rate:10Gbps`
pub(super) fn suboptimal_rate(line: Line<'_>) -> Reading<'_> {
    match rate(line.after, "member rate:").zip(rate(line.after, "group-rate:")) {
        Some((port, group)) => Reading::Entry(Entry::bare(Logged::SuboptimalRate(port, group))),
        None => Reading::Damaged,
    }
}

/// `Port n1/P1 lid=0x0009 guid=0x... dev=4099 can not join due to rate:2.5Gbps < group:10Gbps`
pub(super) fn cannot_join(line: Line<'_>) -> Reading<'_> {
    if !line.before.ends_with(b"not ") {
        return Reading::Unrelated;
    }
    let text = line.after.to_ascii_lowercase();
    let rates = rate(&text, "rate:").zip(rate(&text, "group:"));
    let mtus = mtu(&text, "mtu:").zip(mtu(&text, "group:"));
    let detail = match (rates, mtus) {
        (Some((port, group)), _) => Detail::Rate(port, group),
        (_, Some((port, group))) => Detail::Mtu(port, group),
        _ if text.starts_with(b"rate") || text.starts_with(b"mtu") => return Reading::Damaged,
        _ if after(line.before, "guid=").is_some() => return Reading::Damaged,
        _ => return Reading::Unrelated,
    };
    let description = word_after(line.before, "Port ").unwrap_or_default();
    let origin =
        number_after(line.before, "guid=", 16).map(|guid| Origin::Port { guid, description });
    Reading::Entry(Entry { what: Logged::CannotJoin(detail), group: None, origin })
}
