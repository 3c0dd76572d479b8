//! The numeric fields of a membership record.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::text::{InvalidValue, parse_number, serde_as_text};

/// Implements `Display` in the given format, and `FromStr` within the given range.
macro_rules! number_as_text {
    ($name:ident, $format:literal, $range:expr) => {
        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                write!(f, $format, self.0)
            }
        }

        impl FromStr for $name {
            type Err = InvalidValue;

            fn from_str(text: &str) -> Result<Self, InvalidValue> {
                parse_number(text, $range).map(Self)
            }
        }
    };
}

/// Defines a field that is narrower than the integer that carries it.
macro_rules! bit_field {
    ($(#[$doc:meta])* $name:ident($int:ident), $max:literal) => {
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub struct $name($int);

        impl $name {
            /// The value, if it fits the field.
            pub const fn new(value: $int) -> Option<Self> {
                if value <= $max { Some(Self(value)) } else { None }
            }

            /// The value as a number.
            pub const fn get(self) -> $int {
                self.0
            }

            pub(crate) const fn from_low_bits(bits: u32) -> Self {
                Self((bits & $max) as $int)
            }
        }

        impl<'de> Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::new($int::deserialize(deserializer)?).ok_or_else(|| {
                    serde::de::Error::custom(concat!(stringify!($name), " is above ", $max))
                })
            }
        }

        number_as_text!($name, "{}", 0..=$max);
    };
}

/// A local identifier: the address of a port or switch within the subnet.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Lid(pub u16);
number_as_text!(Lid, "{}", 0..=u16::MAX);

/// A multicast LID: a group's row in the switches' forwarding tables.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Mlid(u16);
number_as_text!(Mlid, "{:#06x}", Self::FIRST..=Self::LAST);

impl Mlid {
    const FIRST: u16 = 0xc000;
    // 0xffff is the permissive LID.
    const LAST: u16 = 0xfffe;

    /// The MLID, if `lid` is in the multicast range.
    pub const fn new(lid: u16) -> Option<Self> {
        match lid {
            Self::FIRST..=Self::LAST => Some(Self(lid)),
            _ => None,
        }
    }

    /// The LID as on the wire.
    pub const fn get(self) -> u16 {
        self.0
    }

    /// The row in the multicast table, counted from 0 at 0xc000.
    pub const fn index(self) -> u16 {
        self.0 - Self::FIRST
    }
}

/// A partition key. The top bit marks a full member; the rest names the partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PKey(pub u16);
number_as_text!(PKey, "{:#06x}", 0..=u16::MAX);

impl PKey {
    const FULL_MEMBER: u16 = 0x8000;

    /// The same partition with the full-member bit set.
    pub const fn full(self) -> Self {
        Self(self.0 | Self::FULL_MEMBER)
    }

    /// The same partition with the full-member bit clear.
    pub const fn base(self) -> Self {
        Self(self.0 & !Self::FULL_MEMBER)
    }

    /// Whether the full-member bit is set.
    pub const fn is_full(self) -> bool {
        self.0 & Self::FULL_MEMBER != 0
    }
}

/// A queue key, which every datagram sent to a group must carry.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QKey(pub u32);
number_as_text!(QKey, "{:#x}", 0..=u32::MAX);

serde_as_text!(Mlid, PKey, QKey);

/// The traffic class in a group's global route headers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TClass(pub u8);
number_as_text!(TClass, "{}", 0..=u8::MAX);

/// The number of routers that a group's packets may cross.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct HopLimit(pub u8);
number_as_text!(HopLimit, "{}", 0..=u8::MAX);

bit_field! {
    /// The 20-bit flow label in a group's global route headers.
    FlowLabel(u32), 0xf_ffff
}

bit_field! {
    /// A service level, from 0 to 15, which selects a virtual lane on each link.
    Sl(u8), 15
}

/// The way in which a port is a member of a group.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum JoinState {
    /// FullMember: sends and receives.
    Full,
    /// SendOnlyFullMember: sends, and like a full member creates the group and keeps it alive.
    SendOnly,
}

impl JoinState {
    /// The bit as on the wire.
    pub const fn bits(self) -> u8 {
        match self {
            Self::Full => 1,
            Self::SendOnly => 8,
        }
    }
}

impl fmt::Display for JoinState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Full => "full",
            Self::SendOnly => "sendonly",
        })
    }
}

/// All the ways in which a port is a member of a group, as on the wire. Besides those of
/// [`JoinState`] there are NonMember (2), which receives, and SendOnlyNonMember (4).
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct JoinBits(pub u8);

impl JoinBits {
    const NON_MEMBER: u8 = 2;

    /// Whether the port wants the group's packets.
    pub const fn receives(self) -> bool {
        self.0 & (JoinState::Full.bits() | Self::NON_MEMBER) != 0
    }

    /// Whether the group lasts for as long as this membership does.
    pub const fn keeps_group(self) -> bool {
        self.0 & (JoinState::Full.bits() | JoinState::SendOnly.bits()) != 0
    }
}
