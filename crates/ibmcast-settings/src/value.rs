//! The types of the settings' values, and how each is written.

use std::{fmt, num::NonZeroU16, str::FromStr, time::Duration};

use ibmcast_proto::{FlowLabel, HopLimit, Mtu, QKey, Rate, Sl, TClass, parse_number};
use serde::Serialize;

/// A value as a settings file would have it. `Display` gives its TOML.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(untagged)]
pub enum Written {
    /// Written bare.
    Number(u32),
    /// Written in quotes.
    Text(String),
}

impl Written {
    fn of(value: impl fmt::Display) -> Self {
        let text = value.to_string();
        text.parse().map_or(Self::Text(text), Self::Number)
    }
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Number(number) => write!(f, "{number}"),
            Self::Text(text) => write!(f, "\"{text}\""),
        }
    }
}

/// A type that a setting can have. Files and `-o` both hand over text, so `3` and `"3"` are one.
pub(crate) trait Value: Sized {
    /// Reads trimmed, lower-case text. The error says what to write instead.
    fn read(text: &str) -> Result<Self, String>;

    fn written(&self) -> Written;
}

/// Defines an enum whose values are written as fixed words.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $($(#[$doc])* #[serde(rename = $word)] $variant,)+
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(match self {
                    $(Self::$variant => $word,)+
                })
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                match text.trim().to_ascii_lowercase().as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("write one of {}", [$(stringify!($word)),+].join(", "))),
                }
            }
        }
    };
}
pub(crate) use keywords;

keywords! {
    /// How far the daemon acts on an interface. It beats rules and pins.
    Mode {
        /// Apply the policy.
        Enforce = "enforce",
        /// Decide and report as `Enforce` does, and then let every packet go.
        Permissive = "permissive",
        /// Report what would be decided, touching no packet and changing nothing at the SA.
        Observe = "observe",
        /// Leave the interface to the kernel.
        Off = "off",
    }
}

impl Mode {
    /// Whether the daemon decides about flows, joins for them and holds pins.
    pub fn acts(self) -> bool {
        matches!(self, Self::Enforce | Self::Permissive)
    }
}

impl Value for Mode {
    fn read(text: &str) -> Result<Self, String> {
        text.parse()
    }

    fn written(&self) -> Written {
        Written::of(self)
    }
}

/// A whole percentage from 0 to 100.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Percent(u8);

impl Percent {
    /// 50%
    pub const HALF: Self = Self(50);

    /// What is left of `total` without this share, rounded up.
    pub fn rest_of(self, total: u16) -> u16 {
        let share = u32::from(total) * u32::from(self.0) / 100;
        total - u16::try_from(share).unwrap_or(total)
    }
}

impl fmt::Display for Percent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.0)
    }
}

impl FromStr for Percent {
    type Err = String;

    /// The sign is required, since a bare 50 could as well mean fifty MLIDs.
    fn from_str(text: &str) -> Result<Self, String> {
        text.strip_suffix('%')
            .or((text == "0").then_some(text))
            .and_then(|number| parse_number(number, 0..=100).ok())
            .map(Self)
            .ok_or_else(|| "write a whole percentage from \"0%\" to \"100%\", with its sign".into())
    }
}

impl Value for Percent {
    fn read(text: &str) -> Result<Self, String> {
        text.parse()
    }

    fn written(&self) -> Written {
        Written::of(self)
    }
}

impl Value for bool {
    fn read(text: &str) -> Result<Self, String> {
        match text {
            "1" | "0x1" | "true" | "y" | "yes" | "on" => Ok(true),
            "0" | "0x0" | "false" | "n" | "no" | "off" => Ok(false),
            _ => Err("write 1 or 0".into()),
        }
    }

    fn written(&self) -> Written {
        Written::Number(u32::from(*self))
    }
}

impl Value for u32 {
    fn read(text: &str) -> Result<Self, String> {
        parse_number(text, 0..=Self::MAX).map_err(|advice| advice.to_string())
    }

    fn written(&self) -> Written {
        Written::Number(*self)
    }
}

fn read_time(text: &str, shortest: Duration, longest: Duration) -> Result<Duration, String> {
    match humantime::parse_duration(text) {
        Ok(duration) if (shortest..=longest).contains(&duration) => Ok(duration),
        Ok(_) => Err(format!("write a time from {} to {}", shortest.written(), longest.written())),
        Err(_) => Err("write a time with its unit, such as \"500ms\", \"5s\" or \"5m\"".into()),
    }
}

impl Value for Duration {
    /// The lower bound spares the SA, and the upper one keeps `Instant + Duration` from overflowing.
    fn read(text: &str) -> Result<Self, String> {
        read_time(text, Duration::from_millis(100), Duration::from_hours(30 * 24))
    }

    fn written(&self) -> Written {
        Written::of(humantime::format_duration(*self))
    }
}

/// How long a packet may be kept. It can be zero.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PacketDelay(pub Duration);

impl Value for PacketDelay {
    fn read(text: &str) -> Result<Self, String> {
        read_time(text, Duration::ZERO, Duration::from_secs(10)).map(Self)
    }

    fn written(&self) -> Written {
        self.0.written()
    }
}

/// The size of a multicast table.
impl Value for Option<NonZeroU16> {
    fn read(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(None),
            _ => parse_number(text, 1..=16_384)
                .map(NonZeroU16::new)
                .map_err(|advice| format!("{advice}, or \"auto\"")),
        }
    }

    fn written(&self) -> Written {
        self.map_or_else(|| Written::of("auto"), Written::of)
    }
}

impl Value for Option<Duration> {
    fn read(text: &str) -> Result<Self, String> {
        match text {
            "off" => Ok(None),
            _ => Duration::read(text).map(Some).map_err(|advice| format!("{advice}, or \"off\"")),
        }
    }

    fn written(&self) -> Written {
        self.map_or_else(|| Written::of("off"), |duration| duration.written())
    }
}

/// Makes group attributes settings that are either a value or "inherit".
macro_rules! inheritable {
    ($($attribute:ty),+) => {$(
        impl Value for Option<$attribute> {
            fn read(text: &str) -> Result<Self, String> {
                match text {
                    "inherit" => Ok(None),
                    _ => text.parse().map(Some).map_err(|advice| format!("{advice}; or write \"inherit\"")),
                }
            }

            fn written(&self) -> Written {
                self.map_or_else(|| Written::of("inherit"), Written::of)
            }
        }
    )+};
}

inheritable!(QKey, TClass, FlowLabel, Sl, Mtu, Rate, HopLimit);
