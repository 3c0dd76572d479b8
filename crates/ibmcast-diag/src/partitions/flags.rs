//! The flags that give a group its values, and numbers as C reads them.

use ibmcast_proto::{FlowLabel, GroupAttributes, Mtu, QKey, Rate, Sl, TClass};

use super::Findings;
use super::buffer::Item;
use crate::cause::Lint;

/// In the order that OpenSM tries them, each with what it takes.
const GROUP_FLAGS: [(&str, &str); 7] = [
    ("mtu", "a code: 4 is 2048 bytes and 5 is 4096"),
    ("rate", "a code: 3 is 10Gb/s, 7 is 40, 12 is 56, 16 is 100 and 17 is 200"),
    ("scope", "a number from 1 to 15"),
    ("Q_Key", "a number of 32 bits"),
    ("TClass", "a number from 0 to 255"),
    ("sl", "a number from 0 to 15"),
    ("FlowLabel", "a number from 0 to 0xfffff"),
];

/// A number at the start of a text.
#[derive(Debug, Clone, Copy)]
pub(super) struct Number<'a> {
    pub(super) value: u64,
    /// The whole text if it starts with no number.
    pub(super) rest: &'a str,
}

/// Reads as `strtoul` does, and reports a leading zero that changes the value.
pub(super) fn number<'a>(text: &'a str, findings: &mut Findings) -> Number<'a> {
    let signed = text.trim_start_matches(|c: char| c.is_ascii_whitespace());
    let unsigned = signed.strip_prefix(['+', '-']).unwrap_or(signed);
    let (radix, digits) = match unsigned.as_bytes() {
        [b'0', b'x' | b'X', digit, ..] if digit.is_ascii_hexdigit() => (16, &unsigned[2..]),
        [b'0', ..] => (8, unsigned),
        _ => (10, unsigned),
    };
    let rest = digits.trim_start_matches(|c: char| c.is_digit(radix));
    if rest.len() == digits.len() {
        return Number { value: 0, rest: text };
    }
    let value =
        u64::from_str_radix(&digits[..digits.len() - rest.len()], radix).unwrap_or(u64::MAX);
    if radix == 8 && value > 7 && rest.is_empty() {
        findings.add(&Lint::Octal { written: text.into(), read: value });
    }
    Number { value: if signed.starts_with('-') { value.wrapping_neg() } else { value }, rest }
}

/// The flag that was probably meant by one that OpenSM does not know.
pub(super) fn unknown(item: &Item) -> Lint {
    let plain = |name: &str| name.to_ascii_lowercase().replace(['_', '-'], "");
    let mut known =
        GROUP_FLAGS.map(|(name, _)| name).into_iter().chain(["ipoib", "defmember", "indx0"]);
    let meant = known.find(|name| *name != item.name && plain(name) == plain(&item.name));
    Lint::UnknownFlag { flag: item.name.clone(), meant }
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Flags {
    /// A Q_Key of 0 is yet to be replaced, for an IP group, by IPoIB's.
    pub(super) values: GroupAttributes,
    /// One bit for each scope that gets a copy of the group.
    pub(super) scopes: u16,
    /// Whether OpenSM takes the rate and the MTU. It puts its own in place of some bad ones.
    usable: (bool, bool),
}

impl Default for Flags {
    fn default() -> Self {
        Self {
            values: GroupAttributes { qkey: QKey(0), ..GroupAttributes::IPOIB_DEFAULT },
            scopes: 0,
            usable: (true, true),
        }
    }
}

impl Flags {
    pub(super) fn has_usable_rate_and_mtu(&self) -> bool {
        self.usable == (true, true)
    }

    /// False if `item` is not a group's flag. Any start of a flag's name stands for it.
    pub(super) fn apply(&mut self, item: &Item, findings: &mut Findings) -> bool {
        let Some(&(flag, valid)) =
            GROUP_FLAGS.iter().find(|(name, _)| name.starts_with(&item.name))
        else {
            return false;
        };
        let text = item.value.as_deref().unwrap_or_default();
        let Number { value, rest } = number(text, findings);
        let word_ends = !text.is_empty()
            && (rest.is_empty() || rest.starts_with(|c: char| c.is_ascii_whitespace()));
        let as_written = item.value.is_some() && self.set(flag, value, word_ends);
        if item.leftover {
            if let Some(value) = &item.value {
                findings.add(&Lint::StrayFlag(format!("{}={value}", item.name)));
            }
        } else if word_ends && !rest.trim().is_empty() {
            findings.add(&Lint::SpaceSeparated { flag: item.name.clone(), value: text.into() });
        } else if !(as_written && word_ends || item.name.is_empty() && item.value.is_none()) {
            findings.add(&Lint::BadValue { flag, value: text.into(), valid });
        } else if flag == "rate" && matches!(value, 10 | 14 | 20) {
            findings.add(&Lint::RateIsACode(self.values.rate));
        }
        true
    }

    /// Whether the value was taken as it is. Only SL and FlowLabel are checked for trailing text.
    fn set(&mut self, flag: &str, value: u64, word_ends: bool) -> bool {
        /// This bit of a code turns the selector "exactly" into "the best there is".
        const BEST: u64 = 0x40;
        let values = &mut self.values;
        match flag {
            "mtu" => {
                values.mtu = Mtu::from_code(value as u8);
                self.usable.1 = values.mtu.bytes().is_some() || value & BEST != 0;
                values.mtu.bytes().is_some() && value < BEST
            }
            "rate" => {
                values.rate = Rate::from_code(value as u8);
                let known = values.rate.megabits_per_second().is_some();
                self.usable.0 = known || value & BEST != 0;
                known && value < BEST
            }
            "scope" if (1..16).contains(&value) => {
                self.scopes |= 1 << value;
                true
            }
            "Q_Key" => {
                values.qkey = QKey(value as u32);
                u32::try_from(value).is_ok()
            }
            "TClass" => {
                values.tclass = TClass(value as u8);
                u8::try_from(value).is_ok()
            }
            "sl" if word_ends => {
                u8::try_from(value).ok().and_then(Sl::new).map(|sl| values.sl = sl).is_some()
            }
            "FlowLabel" if word_ends => {
                FlowLabel::new(value as u32).map(|label| values.flow_label = label).is_some()
            }
            _ => false,
        }
    }
}
