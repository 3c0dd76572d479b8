//! Reading values as people write them.

use std::ops::RangeInclusive;

/// Text that is not a value of the wanted type. The message says what to write instead, and never
/// repeats the text, so it is safe to print.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidValue(pub(crate) String);

/// Reads a whole number within `range`, in decimal or in hexadecimal after `0x`.
pub fn parse_number<T>(text: &str, range: RangeInclusive<T>) -> Result<T, InvalidValue>
where
    T: TryFrom<u64> + PartialOrd + std::fmt::Display,
{
    let text = text.trim().to_ascii_lowercase();
    let number = match text.strip_prefix("0x") {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => text.parse().ok(),
    };
    // OpenSM reads 010 as eight, and most people as ten.
    if text.starts_with('0') && !text.starts_with("0x") && number.is_some_and(|number| number > 7) {
        return Err(InvalidValue(
            "a leading 0 is ambiguous: leave it out for decimal, or write 0x for hexadecimal"
                .into(),
        ));
    }
    number
        .and_then(|number| T::try_from(number).ok())
        .filter(|number| range.contains(number))
        .ok_or_else(|| {
            InvalidValue(format!(
                "write a whole number from {} to {}, in decimal or with 0x before hexadecimal",
                range.start(),
                range.end()
            ))
        })
}

/// Gives types the serde form of their `Display` and `FromStr`.
macro_rules! serde_as_text {
    ($($name:ty),+) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    )+};
}
pub(crate) use serde_as_text;

/// MTU and rate codes share a byte with a two-bit selector.
pub(crate) const CODE_MASK: u8 = 0x3f;

/// Reads back `code N`, the way an MTU or rate code with no known meaning is displayed.
pub(crate) fn unknown_code(text: &str) -> Option<u8> {
    parse_number(text.strip_prefix("code ")?, 0..=CODE_MASK).ok()
}
