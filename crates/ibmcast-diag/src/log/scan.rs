//! Picking fields out of a line by their shape, since their order and wording vary.

use std::cell::RefCell;

use foldhash::HashMap;
use ibmcast_proto::Mgid;
use memchr::memchr_iter;

/// What follows the first `word`. Setting up a vectorised search costs more than a line saves.
#[inline]
pub(super) fn after<'a>(text: &'a [u8], word: &str) -> Option<&'a [u8]> {
    let word = word.as_bytes();
    let rare = word.iter().position(|letter| matches!(letter, b'k' | b'x')).unwrap_or(0);
    let mut starts = memchr_iter(*word.get(rare)?, text).filter_map(|at| at.checked_sub(rare));
    starts.find_map(|at| text[at..].strip_prefix(word))
}

/// The longest start of `text` whose bytes all `belong`, and the rest.
pub(super) fn span(text: &[u8], belong: impl Fn(&u8) -> bool) -> (&[u8], &[u8]) {
    text.split_at(text.iter().position(|byte| !belong(byte)).unwrap_or(text.len()))
}

/// Each byte's value as a hexadecimal digit, or 16. A fifth of a line's cost is in its digits.
const DIGITS: [u8; 256] = {
    let (mut digits, mut byte) = ([16; 256], 0_u8);
    while byte < 128 {
        if let Some(digit) = (byte as char).to_digit(16) {
            digits[byte as usize] = digit as u8;
        }
        byte += 1;
    }
    digits
};

/// The number that `text` starts with, and the rest. None that is read here has over sixteen digits.
#[inline]
pub(super) fn number(text: &[u8], radix: u8) -> Option<(u64, &[u8])> {
    let (mut value, mut length) = (0_u64, 0);
    for digit in
        text.iter().map(|&byte| DIGITS[usize::from(byte)]).take_while(|&digit| digit < radix)
    {
        value = value.wrapping_mul(radix.into()).wrapping_add(digit.into());
        length += 1;
    }
    (1..=16).contains(&length).then(|| (value, &text[length..]))
}

/// The number after `word`: hexadecimal after `0x`, and otherwise in `radix`.
pub(super) fn number_after<T: TryFrom<u64>>(text: &[u8], word: &str, radix: u8) -> Option<T> {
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
        let mgid = written_mgid(str::from_utf8(word).ok()?)?;
        if known.len() < Self::REMEMBERED {
            known.insert(word.into(), mgid);
        }
        Some(mgid)
    }
}

/// An MGID like an IPv6 address, or as the sixteen bytes that FreeBSD prints, or the twenty of `ip`.
pub(crate) fn written_mgid(word: &str) -> Option<Mgid> {
    if let Ok(address) = word.parse::<std::net::Ipv6Addr>() {
        return Mgid::from_octets(address.octets());
    }
    let byte = |digits: &str| u8::from_str_radix(digits, 16).ok().filter(|_| digits.len() == 2);
    let bytes: Vec<u8> = word.split(':').map(byte).collect::<Option<_>>()?;
    bytes
        .as_slice()
        .try_into()
        .ok()
        .map_or_else(|| Mgid::from_link_address(&bytes), Mgid::from_octets)
}

/// An MGID as two halves of sixteen digits, from the first's digits on.
pub(crate) fn mgid_in_halves(text: &[u8]) -> Option<Mgid> {
    fn half(text: &[u8]) -> Option<(u64, &[u8])> {
        number(text, 16).filter(|(_, rest)| text.len() - rest.len() == 16)
    }
    let (high, rest) = half(text)?;
    let (_, rest) = span(rest, |byte| matches!(byte, b' ' | b':'));
    let (low, _) = half(rest.strip_prefix(b"0x").unwrap_or(rest))?;
    Mgid::from_octets((u128::from(high) << 64 | u128::from(low)).to_be_bytes())
}

/// Whether a field that `rest` follows is whole. At a line's end, a pager's mark or an ellipsis, it
/// may have been cut, and would then be read as another value.
pub(super) fn ends_field(rest: &[u8]) -> bool {
    matches!(rest, [b',' | b' ' | b')' | b';' | b']' | b'"', ..]) && rest != b" >"
}

/// The first MGID that is whole.
pub(super) fn mgid(text: &[u8], mgids: &Mgids) -> Option<Mgid> {
    /// With every digit written, as the kernel does.
    const FULL_LENGTH: usize = 39;
    let text = after(text, "MGID").unwrap_or(text);
    memchr::memchr2_iter(b'f', b'F', text).find_map(|at| match &text[..at] {
        _ if !matches!(text.get(at + 1), Some(b'f' | b'F')) => None,
        [.., b'0', b'x'] => mgid_in_halves(&text[at..]),
        [.., previous] if previous.is_ascii_alphanumeric() => None,
        [.., previous, b':'] if previous.is_ascii_hexdigit() || *previous == b':' => None,
        _ => {
            let (word, rest) =
                span(&text[at..], |&byte| (DIGITS[usize::from(byte)] < 16) | (byte == b':'));
            mgids.parse(word).filter(|_| ends_field(rest) || word.len() >= FULL_LENGTH)
        }
    })
}
