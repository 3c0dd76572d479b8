//! A group's maximum transfer unit.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use crate::text::{CODE_MASK, InvalidValue, parse_number, unknown_code};

/// IPoIB's own header, by which an interface's MTU is smaller than its broadcast group's.
pub const IPOIB_HEADER: u16 = 4;

/// A group's MTU, kept as its wire code so that unknown codes survive. Its serde form is the
/// number of bytes, or `"code N"`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Mtu(u8);

/// By size, with unknown codes first, so that no port is too small for one. Omni-Path's groups have
/// such codes, while its ports report 4096 at most.
impl Ord for Mtu {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.bytes(), self.0).cmp(&(other.bytes(), other.0))
    }
}

impl PartialOrd for Mtu {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Mtu {
    /// The MTU with this wire code. The selector in the top two bits is dropped.
    pub const fn from_code(code: u8) -> Self {
        Self(code & CODE_MASK)
    }

    /// The wire code, which is also what partitions.conf takes.
    pub const fn code(self) -> u8 {
        self.0
    }

    /// The MTU of this many bytes, if InfiniBand has one.
    pub fn from_bytes(bytes: u16) -> Option<Self> {
        (0..=CODE_MASK).map(Self).find(|mtu| mtu.bytes() == Some(bytes))
    }

    /// The size in bytes, if the code is a known one.
    pub const fn bytes(self) -> Option<u16> {
        match self.0 {
            1..=5 => Some(128 << self.0),
            _ => None,
        }
    }
}

impl fmt::Display for Mtu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.bytes() {
            Some(bytes) => write!(f, "{bytes}"),
            None => write!(f, "code {}", self.0),
        }
    }
}

impl FromStr for Mtu {
    type Err = InvalidValue;

    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let bytes = match text.trim().to_ascii_lowercase().as_str() {
            "1k" => 1024,
            "2k" => 2048,
            "4k" => 4096,
            number => parse_number(number, 0..=u16::MAX).unwrap_or(0),
        };
        Self::from_bytes(bytes).ok_or_else(|| InvalidValue(advice(bytes)))
    }
}

fn advice(written: u16) -> String {
    let as_code = u8::try_from(written).ok().and_then(|code| Mtu(code).bytes());
    if let Some(bytes) = as_code {
        format!("write the MTU in bytes: code {written} of partitions.conf is {bytes}")
    } else if let Some(mtu) = Mtu::from_bytes(written.saturating_add(IPOIB_HEADER)) {
        format!("write {mtu}: a group's MTU includes IPoIB's {IPOIB_HEADER}-byte header")
    } else {
        "write 256, 512, 1024, 2048 or 4096".into()
    }
}

impl Serialize for Mtu {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.bytes() {
            Some(bytes) => serializer.serialize_u16(bytes),
            None => serializer.collect_str(self),
        }
    }
}

impl<'de> Deserialize<'de> for Mtu {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Form {
            Bytes(u16),
            Code(String),
        }

        match Form::deserialize(deserializer)? {
            Form::Bytes(bytes) => Self::from_bytes(bytes),
            Form::Code(text) => unknown_code(&text).map(Self),
        }
        .ok_or_else(|| D::Error::custom("not an InfiniBand MTU"))
    }
}
