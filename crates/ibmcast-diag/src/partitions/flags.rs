//! The flags that give a group its values, and numbers as C reads them.

use ibmcast_core::Severity;
use ibmcast_proto::{
    ChosenAttributes, FlowLabel, GroupAttributes, Mgid, Mtu, QKey, Rate, Sl, TClass,
};

use super::Findings;
use super::buffer::Item;
use crate::cause::{Lint, Loss};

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

/// The group flag that `name` stands for, as any start of its name does, and what it takes.
pub(super) fn group_flag(name: &str) -> Option<(&'static str, &'static str)> {
    GROUP_FLAGS.into_iter().find(|(flag, _)| flag.starts_with(name))
}

fn as_item(word: &str) -> Item {
    let (name, value) =
        word.split_once('=').map_or((word, None), |(name, value)| (name, Some(value)));
    Item { name: name.into(), value: value.map(Into::into), leftover: false }
}

/// The values that flags such as `rate=7` choose, or what to write instead.
pub fn parse_flags<'a>(words: impl Iterator<Item = &'a str>) -> Result<ChosenAttributes, String> {
    let (mut flags, mut chosen) = (Flags::default(), ChosenAttributes::default());
    for item in words.map(|word| as_item(word.trim())) {
        let mut mistakes = Findings::default();
        flags.apply(&item, &mut mistakes);
        let values = flags.values;
        match item.name.as_str() {
            "mtu" => chosen.mtu = Some(values.mtu),
            "rate" => chosen.rate = Some(values.rate),
            "Q_Key" => chosen.qkey = Some(values.qkey),
            "TClass" => chosen.tclass = Some(values.tclass),
            "sl" => chosen.sl = Some(values.sl),
            "FlowLabel" => chosen.flow_label = Some(values.flow_label),
            _ => return Err("the flags are rate, mtu, sl, Q_Key, TClass and FlowLabel".into()),
        }
        let mut mistakes = mistakes.found.into_iter().map(|mistake| mistake.explanation);
        if let Some(mistake) = mistakes.find(|mistake| mistake.severity >= Severity::Warning) {
            return Err(format!("{}: {}", mistake.text, mistake.fix.unwrap_or_default()));
        }
    }
    Ok(chosen)
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Flags {
    /// A Q_Key of 0 is yet to be replaced, for an IP group, by IPoIB's.
    pub(super) values: GroupAttributes,
    /// One bit for each scope that gets a copy of the group.
    pub(super) scopes: u16,
    /// Whether OpenSM takes the rate and the MTU. It puts its own in place of some bad ones.
    usable: (bool, bool),
    in_header: bool,
}

impl Default for Flags {
    fn default() -> Self {
        Self {
            values: GroupAttributes { qkey: QKey(0), ..GroupAttributes::IPOIB_DEFAULT },
            scopes: 0,
            usable: (true, true),
            in_header: true,
        }
    }
}

impl Flags {
    /// What an `mgid=` line starts with under this header.
    pub(super) fn inherited(self) -> Self {
        Self {
            values: GroupAttributes { tclass: TClass(0), ..self.values },
            in_header: false,
            ..self
        }
    }

    /// For a flag that OpenSM does not know, with the one that was probably meant.
    pub(super) fn unknown(&self, item: &Item) -> Lint {
        let plain = |name: &str| name.to_ascii_lowercase().replace(['_', '-'], "");
        let mut known =
            GROUP_FLAGS.map(|(name, _)| name).into_iter().chain(["ipoib", "defmember", "indx0"]);
        let meant = known.find(|name| *name != item.name && plain(name) == plain(&item.name));
        let as_meant = meant.map(|name| Item {
            name: name.into(),
            value: item.value.clone(),
            leftover: false,
        });
        let loss = as_meant.map_or(Loss::Value, |item| self.loss([item]));
        Lint::UnknownFlag { flag: item.name.clone(), meant, loss }
    }

    /// What these flags would have changed, had OpenSM taken them.
    fn loss(&self, ignored: impl IntoIterator<Item = Item>) -> Loss {
        let (mut meant, mut mistakes, mut all_known) = (*self, Findings::default(), true);
        for item in ignored {
            all_known &= meant.apply(&item, &mut mistakes);
        }
        let in_force = |Self { mut values, scopes, .. }| {
            if values.qkey == QKey(0) {
                values.qkey = GroupAttributes::IPOIB_DEFAULT.qkey;
            }
            (values, if scopes == 0 { 1 << Mgid::LINK_LOCAL } else { scopes })
        };
        if self.in_header && meant.values.tclass != self.values.tclass {
            Loss::HeaderTClass
        } else if all_known && mistakes.found.is_empty() && in_force(meant) == in_force(*self) {
            Loss::Nothing
        } else {
            Loss::Value
        }
    }

    pub(super) fn has_usable_rate_and_mtu(&self) -> bool {
        self.usable == (true, true)
    }

    /// False if `item` is not a group's flag.
    pub(super) fn apply(&mut self, item: &Item, findings: &mut Findings) -> bool {
        let Some((flag, valid)) = group_flag(&item.name) else {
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
            let loss = self.loss(rest.split_whitespace().map(as_item));
            findings.add(&Lint::SpaceSeparated {
                flag: item.name.clone(),
                value: text.into(),
                loss,
            });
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
