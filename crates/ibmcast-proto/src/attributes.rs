//! The values that a group is created with, and that every member must agree to.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use crate::{FlowLabel, HopLimit, Mtu, QKey, Rate, Sl, TClass};

/// The attributes of a group. Linux refuses an IPoIB group whose attributes differ from its
/// broadcast group's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each field's type says what it is")]
pub struct GroupAttributes {
    pub qkey: QKey,
    pub tclass: TClass,
    pub flow_label: FlowLabel,
    pub sl: Sl,
    pub mtu: Mtu,
    pub rate: Rate,
    pub hop_limit: HopLimit,
}

impl GroupAttributes {
    /// What OpenSM gives a broadcast group by default: Q_Key 0xb1b, MTU 2048 and 10 Gb/s.
    pub const IPOIB_DEFAULT: Self = Self {
        qkey: QKey(0xb1b),
        tclass: TClass(0),
        flow_label: FlowLabel::from_low_bits(0),
        sl: Sl::from_low_bits(0),
        mtu: Mtu::from_code(4),
        rate: Rate::from_code(3),
        hop_limit: HopLimit(0),
    };
}

/// The attributes that an administrator chose. `None` inherits.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each field's type says what it is")]
pub struct ChosenAttributes {
    pub qkey: Option<QKey>,
    pub tclass: Option<TClass>,
    pub flow_label: Option<FlowLabel>,
    pub sl: Option<Sl>,
    pub mtu: Option<Mtu>,
    pub rate: Option<Rate>,
    pub hop_limit: Option<HopLimit>,
}

impl From<GroupAttributes> for ChosenAttributes {
    fn from(all: GroupAttributes) -> Self {
        Self {
            qkey: Some(all.qkey),
            tclass: Some(all.tclass),
            flow_label: Some(all.flow_label),
            sl: Some(all.sl),
            mtu: Some(all.mtu),
            rate: Some(all.rate),
            hop_limit: Some(all.hop_limit),
        }
    }
}

impl ChosenAttributes {
    /// The chosen values, and `base` for the rest.
    pub fn over(self, base: GroupAttributes) -> GroupAttributes {
        GroupAttributes {
            qkey: self.qkey.unwrap_or(base.qkey),
            tclass: self.tclass.unwrap_or(base.tclass),
            flow_label: self.flow_label.unwrap_or(base.flow_label),
            sl: self.sl.unwrap_or(base.sl),
            mtu: self.mtu.unwrap_or(base.mtu),
            rate: self.rate.unwrap_or(base.rate),
            hop_limit: self.hop_limit.unwrap_or(base.hop_limit),
        }
    }

    /// The chosen values, and whatever `weaker` chose for the rest.
    pub fn or(self, weaker: Self) -> Self {
        Self {
            qkey: self.qkey.or(weaker.qkey),
            tclass: self.tclass.or(weaker.tclass),
            flow_label: self.flow_label.or(weaker.flow_label),
            sl: self.sl.or(weaker.sl),
            mtu: self.mtu.or(weaker.mtu),
            rate: self.rate.or(weaker.rate),
            hop_limit: self.hop_limit.or(weaker.hop_limit),
        }
    }

    /// Whether nothing was chosen.
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Each chosen value that `actual` does not have.
    pub fn differences(&self, actual: &GroupAttributes) -> Vec<Difference> {
        self.unlike(Self::from(*actual))
    }

    /// The partitions.conf flags that give the chosen values.
    pub fn as_flags(&self) -> Vec<String> {
        self.unlike(Self::default()).into_iter().filter_map(|each| each.partitions_flag).collect()
    }

    fn unlike(&self, actual: Self) -> Vec<Difference> {
        // OpenSM silently ignores a flag in any other case, and has none for HopLimit.
        [
            differ("qkey", self.qkey, actual.qkey, |v| Some(format!("Q_Key={v}"))),
            differ("tclass", self.tclass, actual.tclass, |v| Some(format!("TClass={v}"))),
            differ("flow_label", self.flow_label, actual.flow_label, |v| {
                Some(format!("FlowLabel={v}"))
            }),
            differ("sl", self.sl, actual.sl, |v| Some(format!("sl={v}"))),
            differ("mtu", self.mtu, actual.mtu, |v| Some(format!("mtu={}", v.code()))),
            differ("rate", self.rate, actual.rate, |v| Some(format!("rate={}", v.code()))),
            differ("hop_limit", self.hop_limit, actual.hop_limit, |_| None),
        ]
        .into_iter()
        .flatten()
        .collect()
    }
}

/// An attribute whose configured value is not the group's.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Difference {
    /// The name of the setting.
    pub setting: &'static str,
    /// The value that was asked for.
    pub configured: String,
    /// The value that the group has.
    pub actual: String,
    /// The partitions.conf flag that gives the configured value, such as `sl=3`, if there is one.
    pub partitions_flag: Option<String>,
}

fn differ<T: PartialEq + Display>(
    setting: &'static str,
    configured: Option<T>,
    actual: Option<T>,
    flag: impl FnOnce(T) -> Option<String>,
) -> Option<Difference> {
    let configured = configured.filter(|configured| Some(configured) != actual.as_ref())?;
    Some(Difference {
        setting,
        configured: configured.to_string(),
        actual: actual.map(|actual| actual.to_string()).unwrap_or_default(),
        partitions_flag: flag(configured),
    })
}
