//! A line's time, in the forms of OpenSM, syslog, the journal and `dmesg`.

use std::fmt;
use std::hash::BuildHasher;

use memchr::memchr_iter;
use serde::{Serialize, Serializer};

use super::scan::{after, number, span};

const MONTHS: [&str; 12] =
    ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
const DAYS_BEFORE: [i64; 12] = [0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334];
const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;
const YEAR: i64 = 365 * DAY;

/// When a line was written. Most logs have no year, so none is kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
// Each port of each group keeps two, and a long log's time goes into fetching them from memory.
#[repr(Rust, packed(4))]
pub struct Stamp {
    /// Since the start of the year, or with no date since boot.
    microseconds: i64,
    clock: Clock,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Clock {
    /// The month from 0, and the day from 1.
    Calendar(u8, u8),
    /// Each host has its own; this is a hash of its name.
    SinceBoot(u16),
}

impl Stamp {
    /// Whether the line starts with a time, by a glance that most lines of a log pass.
    #[inline]
    pub(super) fn starts(line: &[u8]) -> bool {
        let behind_host = || {
            let (_, rest) = span(line, |byte| !matches!(byte, b':' | b' '));
            rest.strip_prefix(b": ").is_some_and(Self::has_shape)
        };
        // OpenSM indents its dumps by two tabs, and no wrap does.
        Self::has_shape(line) || line.starts_with(b"\t\t") || behind_host()
    }

    #[inline]
    fn has_shape(text: &[u8]) -> bool {
        match text {
            [b'A'..=b'Z', _, _, b' ', _, _, b' ', _, _, b':', _, _, b':', ..]
            | [_, _, _, _, b'-', _, _, b'-', _, _, b'T' | b' ', _, _, b':', ..]
            | [b'[', _, _, _, b' ', _, _, _, b' ', _, _, b' ', _, _, b':', ..] => true,
            [b'[', rest @ ..] => {
                span(rest, |byte| matches!(byte, b' ' | b'0'..=b'9')).1.starts_with(b".")
            }
            _ => false,
        }
    }

    pub(super) fn is_since_boot(self) -> bool {
        matches!(self.clock, Clock::SinceBoot(_))
    }

    pub(super) fn on_host(self, host: &[u8]) -> Self {
        match self.clock {
            Clock::SinceBoot(_) if !host.is_empty() => {
                let hash = foldhash::fast::FixedState::default().hash_one(host);
                Self { clock: Clock::SinceBoot(hash as u16), ..self }
            }
            _ => self,
        }
    }

    pub(super) fn find(text: &[u8]) -> Option<Self> {
        /// In `Jul 23 14:28:22`, with which most lines start.
        const USUAL_COLON: usize = 9;
        (text.get(USUAL_COLON) == Some(&b':'))
            .then(|| Self::calendar(text, USUAL_COLON))
            .flatten()
            .or_else(|| memchr_iter(b':', text).find_map(|colon| Self::calendar(text, colon)))
            .or_else(|| Self::since_boot(text))
    }

    /// The time of day whose first colon is at `colon`, with the date before it.
    fn calendar(text: &[u8], colon: usize) -> Option<Self> {
        let (date, time) = text.split_at(colon.checked_sub(2)?);
        let ([h1, h2, _, m1, m2, b':', s1, s2], rest) = time.split_first_chunk()? else {
            return None;
        };
        let (hour, minute, second) =
            (pair(*h1, *h2, 23)?, pair(*m1, *m2, 59)?, pair(*s1, *s2, 60)?);
        let (month, day) = month_and_day(date)?;
        let fraction = match rest {
            [b'.' | b',', digits @ ..] => microseconds(digits),
            // OpenSM's six digits, and not the year of `dmesg -T`.
            [b' ', digits @ ..] if span(digits, u8::is_ascii_digit).0.len() == 6 => {
                microseconds(digits)
            }
            _ => 0,
        };
        let days = DAYS_BEFORE.get(usize::from(month))? + i64::from(day) - 1;
        let microseconds = days * DAY + ((hour * 60 + minute) * 60 + second) * SECOND + fraction;
        Some(Self { microseconds, clock: Clock::Calendar(month, day) })
    }

    fn since_boot(text: &[u8]) -> Option<Self> {
        let (seconds, rest) = bounded(after(text, "[")?.trim_ascii_start(), u32::MAX.into())?;
        Some(Self {
            microseconds: seconds * SECOND + microseconds(rest.strip_prefix(b".")?),
            clock: Clock::SinceBoot(0),
        })
    }

    /// How much later this is than `other`, if both are on one clock. Of the ways to supply the
    /// missing years, this takes the one that puts them closest.
    pub(super) fn microseconds_after(self, other: Self) -> Option<i64> {
        let difference = self.microseconds - other.microseconds;
        match (self.clock, other.clock) {
            (Clock::Calendar(..), Clock::Calendar(..)) if difference.abs() < YEAR / 2 => {
                Some(difference)
            }
            (Clock::Calendar(..), Clock::Calendar(..)) => {
                Some(difference - YEAR * difference.signum())
            }
            (one, other) => (one == other).then_some(difference),
        }
    }
}

fn pair(tens: u8, units: u8, most: i64) -> Option<i64> {
    let digits = tens.is_ascii_digit() && units.is_ascii_digit();
    digits.then(|| i64::from((tens - b'0') * 10 + (units - b'0'))).filter(|value| *value <= most)
}

fn bounded(text: &[u8], most: u64) -> Option<(i64, &[u8])> {
    number(text, 10)
        .filter(|(value, _)| *value <= most)
        .map(|(value, rest)| (value.cast_signed(), rest))
}

fn microseconds(fraction: &[u8]) -> i64 {
    let (digits, _) = span(fraction, u8::is_ascii_digit);
    let digits = &digits[..digits.len().min(6)];
    let value = digits.iter().fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'));
    value * 10_i64.pow(6 - digits.len() as u32)
}

/// From text that ends in `Jul 23 `, `Jul  3 ` or `2024-07-23T`.
fn month_and_day(text: &[u8]) -> Option<(u8, u8)> {
    let text = text.strip_suffix(b"T").unwrap_or(text).trim_ascii_end();
    let (text, day) = text.split_at(text.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
    let month = match text.trim_ascii_end() {
        [.., b'-', tens, units, b'-'] => (pair(*tens, *units, 12)? - 1).try_into().ok()?,
        text => {
            let name = text.last_chunk::<3>()?;
            MONTHS.iter().position(|month| month.as_bytes() == name)? as u8
        }
    };
    Some((month, bounded(day, 31).filter(|(day, _)| *day > 0)?.0 as u8))
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Clock::Calendar(month, day) = self.clock else {
            return write!(
                f,
                "boot+{}.{:03}s",
                self.microseconds / SECOND,
                self.microseconds % SECOND / 1000
            );
        };
        let second = self.microseconds % DAY / SECOND;
        let month = MONTHS[usize::from(month)];
        write!(
            f,
            "{month} {day:02} {:02}:{:02}:{:02}",
            second / 3600,
            second / 60 % 60,
            second % 60
        )
    }
}

impl Serialize for Stamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
