//! A line's time, in the forms of OpenSM, syslog, the journal and `dmesg`.

use std::fmt;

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
pub struct Stamp {
    /// Since the start of the year, or with no date since boot.
    microseconds: i64,
    /// The month from 0, and the day from 1.
    date: Option<(u8, u8)>,
}

impl Stamp {
    pub(super) fn find(text: &[u8]) -> Option<Self> {
        memchr_iter(b':', text)
            .find_map(|colon| Self::calendar(text, colon))
            .or_else(|| Self::since_boot(text))
    }

    /// The time of day whose first colon is at `colon`, with the date before it.
    fn calendar(text: &[u8], colon: usize) -> Option<Self> {
        let (date, time) = text.split_at(colon.checked_sub(2)?);
        let (hour, time) = bounded(time, 23)?;
        let (minute, time) = bounded(time.strip_prefix(b":")?, 59)?;
        let (second, rest) = bounded(time.strip_prefix(b":")?, 60)?;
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
        Some(Self { microseconds, date: Some((month, day)) })
    }

    fn since_boot(text: &[u8]) -> Option<Self> {
        let (seconds, rest) = bounded(after(text, "[")?.trim_ascii_start(), u32::MAX.into())?;
        Some(Self {
            microseconds: seconds * SECOND + microseconds(rest.strip_prefix(b".")?),
            date: None,
        })
    }

    /// How much later this is than `other`, if both are on one clock. Of the ways to supply the
    /// missing years, this takes the one that puts them closest.
    pub(super) fn seconds_after(self, other: Self) -> Option<f64> {
        let difference = self.microseconds - other.microseconds;
        let difference = match (self.date, other.date) {
            (Some(_), Some(_)) => (difference + YEAR / 2).rem_euclid(YEAR) - YEAR / 2,
            (None, None) => difference,
            _ => return None,
        };
        Some(difference as f64 / SECOND as f64)
    }
}

fn bounded(text: &[u8], most: u64) -> Option<(i64, &[u8])> {
    number(text, 10)
        .filter(|(value, _)| *value <= most)
        .map(|(value, rest)| (value.cast_signed(), rest))
}

fn microseconds(fraction: &[u8]) -> i64 {
    let (digits, _) = span(fraction, u8::is_ascii_digit);
    digits.iter().chain(b"000000").take(6).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0'))
}

/// From text that ends in `Jul 23 `, `Jul  3 ` or `2024-07-23T`.
fn month_and_day(text: &[u8]) -> Option<(u8, u8)> {
    let text = text.strip_suffix(b"T").unwrap_or(text).trim_ascii_end();
    let (text, day) = text.split_at(text.iter().rposition(|byte| !byte.is_ascii_digit())? + 1);
    let month = match text.trim_ascii_end() {
        [.., b'-', tens, units, b'-'] => {
            bounded(&[*tens, *units], 12)?.0.checked_sub(1)?.try_into().ok()?
        }
        text => MONTHS.iter().position(|month| text.ends_with(month.as_bytes()))? as u8,
    };
    Some((month, bounded(day, 31).filter(|(day, _)| *day > 0)?.0 as u8))
}

impl fmt::Display for Stamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Some((month, day)) = self.date else {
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
