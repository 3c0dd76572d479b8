//! Picking fields out of a line by their shape, since their order and wording vary.

use std::cell::RefCell;

use foldhash::HashMap;
use ibmcast_proto::Mgid;
use memchr::memchr_iter;

/// What follows the first `word`. Setting up a vectorised search costs more than a line saves.
pub(super) fn after<'a>(text: &'a [u8], word: &str) -> Option<&'a [u8]> {
    let word = word.as_bytes();
    memchr_iter(*word.first()?, text).find_map(|at| text[at..].strip_prefix(word))
}

/// The longest start of `text` whose bytes all `belong`, and the rest.
pub(super) fn span(text: &[u8], belong: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !belong(byte)).unwrap_or(text.len()))
}

/// The number that `text` starts with, and the rest.
pub(super) fn number(text: &[u8], radix: u32) -> Option<(u64, &[u8])> {
    let (mut value, mut rest) = (0_u64, text);
    while let Some(digit) = rest.first().and_then(|&byte| char::from(byte).to_digit(radix)) {
        value = value.checked_mul(radix.into())?.checked_add(digit.into())?;
        rest = &rest[1..];
    }
    (rest.len() < text.len()).then_some((value, rest))
}

/// The number after `word`: hexadecimal after `0x`, and otherwise in `radix`.
pub(super) fn number_after<T: TryFrom<u64>>(text: &[u8], word: &str, radix: u32) -> Option<T> {
    let text = after(text, word)?;
    let found = text.strip_prefix(b"0x").map_or_else(|| number(text, radix), |hex| number(hex, 16));
    found?.0.try_into().ok()
}

/// Reads MGIDs and remembers them: a log repeats a few, and parsing one is a quarter of a line's cost.
#[derive(Debug, Default)]
pub(super) struct Mgids(RefCell<HashMap<Box<[u8]>, Mgid>>);

impl Mgids {
    const REMEMBERED: usize = 4096;

    fn parse(&self, word: &[u8]) -> Option<Mgid> {
        let mut known = self.0.borrow_mut();
        if let Some(mgid) = known.get(word) {
            return Some(*mgid);
        }
        let address: std::net::Ipv6Addr = str::from_utf8(word).ok()?.parse().ok()?;
        let mgid = Mgid::from_octets(address.octets())?;
        if known.len() < Self::REMEMBERED {
            known.insert(word.into(), mgid);
        }
        Some(mgid)
    }
}

/// The first MGID, written as an IPv6 address or as two 64-bit halves.
pub(super) fn mgid(text: &[u8], mgids: &Mgids) -> Option<Mgid> {
    let text = after(text, "MGID").unwrap_or(text);
    memchr::memchr2_iter(b'f', b'F', text).find_map(|at| match &text[..at] {
        [.., b'0', b'x'] => {
            let (high, rest) = number(&text[at..], 16)?;
            let (low, _) = number(rest.strip_prefix(b" : 0x")?, 16)?;
            Mgid::from_octets((u128::from(high) << 64 | u128::from(low)).to_be_bytes())
        }
        [.., previous] if previous.is_ascii_alphanumeric() => None,
        _ => {
            let (word, _) = span(&text[at..], |byte| byte.is_ascii_hexdigit() || *byte == b':');
            mgids.parse(word)
        }
    })
}
