//! A group's rate.

use std::{cmp::Ordering, fmt, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de::Error as _};

use crate::text::{CODE_MASK, InvalidValue, unknown_code};

/// Each wire code with its speed in Mb/s, slowest first.
const SPEEDS: [(u8, u32); 23] = [
    (2, 2_500),
    (5, 5_000),
    (3, 10_000),
    (11, 14_000),
    (6, 20_000),
    (15, 25_000),
    (19, 28_000),
    (4, 30_000),
    (7, 40_000),
    (20, 50_000),
    (12, 56_000),
    (8, 60_000),
    (9, 80_000),
    (16, 100_000),
    (13, 112_000),
    (10, 120_000),
    (14, 168_000),
    (17, 200_000),
    (18, 300_000),
    (21, 400_000),
    (22, 600_000),
    (23, 800_000),
    (24, 1_200_000),
];

/// Spellings of Gb/s, in lower case. `ibv_devinfo`, sysfs and `saquery` each have their own.
const UNITS: [&str; 8] = ["gb/s", "gb/sec", "gbps", "gbit/s", "gbit/sec", "gbit", "gb", "g"];

/// A group's rate, kept as its wire code so that unknown codes survive. Rates order by speed,
/// which the codes do not; unknown ones come first.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Rate(u8);

impl Rate {
    /// The rate with this wire code. The selector in the top two bits is dropped.
    pub const fn from_code(code: u8) -> Self {
        Self(code & CODE_MASK)
    }

    /// The wire code, which is also what partitions.conf takes.
    pub const fn code(self) -> u8 {
        self.0
    }

    /// The speed in Mb/s, if the code is a known one.
    pub fn megabits_per_second(self) -> Option<u32> {
        let known = SPEEDS.iter().find(|&&(code, _)| code == self.0);
        known.map(|&(_, speed)| speed)
    }

    fn gigabits_per_second(self) -> Option<f64> {
        self.megabits_per_second().map(|speed| f64::from(speed) / 1000.0)
    }

    fn known() -> impl Iterator<Item = Self> {
        SPEEDS.iter().map(|&(code, _)| Self(code))
    }

    fn from_gigabits(number: &str) -> Option<Self> {
        let gigabits = number.trim().parse().ok()?;
        Self::known().find(|rate| rate.gigabits_per_second() == Some(gigabits))
    }
}

impl Ord for Rate {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.megabits_per_second(), self.0).cmp(&(other.megabits_per_second(), other.0))
    }
}

impl PartialOrd for Rate {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.gigabits_per_second() {
            Some(gigabits) => write!(f, "{gigabits}Gb/s"),
            None => write!(f, "code {}", self.0),
        }
    }
}

impl FromStr for Rate {
    type Err = InvalidValue;

    /// The unit is required: a bare 10 could be 10 Gb/s or the code for 120 Gb/s.
    fn from_str(text: &str) -> Result<Self, InvalidValue> {
        let text = text.trim().to_ascii_lowercase();
        let number = UNITS.iter().find_map(|unit| text.strip_suffix(unit));
        number.and_then(Self::from_gigabits).ok_or_else(|| InvalidValue(advice(&text)))
    }
}

fn advice(written: &str) -> String {
    let as_code = Rate::known().find(|rate| written.parse() == Ok(rate.0));
    match (Rate::from_gigabits(written), as_code) {
        (Some(speed), Some(code)) if speed != code => format!(
            "write the unit: \"{speed}\", or \"{code}\" if you mean code {} of partitions.conf",
            code.0
        ),
        (Some(speed), _) => format!("write the unit: \"{speed}\""),
        (None, Some(code)) => {
            format!("write the speed: code {} of partitions.conf is \"{code}\"", code.0)
        }
        (None, None) => {
            let speeds = Rate::known().filter_map(Rate::gigabits_per_second);
            let speeds: Vec<_> = speeds.map(|speed| speed.to_string()).collect();
            format!("write a rate such as \"40Gb/s\"; InfiniBand has {}", speeds.join(", "))
        }
    }
}

impl Serialize for Rate {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = String::deserialize(deserializer)?;
        match unknown_code(&text) {
            Some(code) => Ok(Self(code)),
            None => text.parse().map_err(D::Error::custom),
        }
    }
}
