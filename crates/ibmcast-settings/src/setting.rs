//! The list of settings.

use std::{fmt, num::NonZeroU16, time::Duration};

use ibmcast_proto::{ChosenAttributes, FlowLabel, HopLimit, Mtu, QKey, Rate, Sl, TClass};

use super::{
    InterfaceSettings, Mode, PacketDelay, Percent, Written,
    error::{bad_value, unknown_key},
    value::Value,
};

/// Defines [`Setting`]. Each key is the name of the field that it sets: one of `InterfaceSettings`
/// in the first block, one of its `attributes` in the second.
macro_rules! settings {
    (
        { $($key:ident: $variant:ident($type:ty),)+ }
        { $($attribute_key:ident: $attribute_variant:ident($attribute_type:ty),)+ }
    ) => {
        /// A key with a value of its type.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub(crate) enum Setting {
            $($variant($type),)+
            $($attribute_variant(Option<$attribute_type>),)+
        }

        impl Setting {
            pub(crate) const KEYS: &[&str] = &[$(stringify!($key),)+ $(stringify!($attribute_key),)+];
            pub(crate) const ATTRIBUTE_KEYS: &[&str] = &[$(stringify!($attribute_key),)+];

            /// Reads `key = text`. The error is a whole message but for its place.
            pub(crate) fn parse(key: &str, text: &str) -> Result<Self, String> {
                let plain = text.trim().to_lowercase();
                match key {
                    $(stringify!($key) => Value::read(&plain).map(Self::$variant),)+
                    $(stringify!($attribute_key) => Value::read(&plain).map(Self::$attribute_variant),)+
                    _ => return Err(unknown_key(key, Self::KEYS)),
                }
                .map_err(|advice| bad_value(key, text, advice))
            }

            /// Every setting with its default value, in the order of [`Self::KEYS`].
            pub(crate) fn defaults() -> Vec<Self> {
                let defaults = InterfaceSettings::default();
                vec![
                    $(Self::$variant(defaults.$key),)+
                    $(Self::$attribute_variant(defaults.attributes.$attribute_key),)+
                ]
            }

            pub(crate) fn key(self) -> &'static str {
                match self {
                    $(Self::$variant(_) => stringify!($key),)+
                    $(Self::$attribute_variant(_) => stringify!($attribute_key),)+
                }
            }

            pub(crate) fn value(self) -> Written {
                match self {
                    $(Self::$variant(value) => value.written(),)+
                    $(Self::$attribute_variant(value) => value.written(),)+
                }
            }

            pub(crate) fn apply(self, to: &mut InterfaceSettings) {
                match self {
                    $(Self::$variant(value) => to.$key = value,)+
                    $(Self::$attribute_variant(value) => to.attributes.$attribute_key = value,)+
                }
            }

            /// The attributes that were chosen, as settings.
            pub(crate) fn of_attributes(chosen: ChosenAttributes) -> impl Iterator<Item = Self> {
                [$(chosen.$attribute_key.map(|value| Self::$attribute_variant(Some(value))),)+]
                    .into_iter()
                    .flatten()
            }
        }
    };
}

settings! {
    {
        create_sendonly_mcast_groups: CreateSendonlyMcastGroups(bool),
        mode: Mode(Mode),
        mlid_reserve: MlidReserve(Percent),
        mlid_capacity: MlidCapacity(Option<NonZeroU16>),
        max_created_groups: MaxCreatedGroups(u32),
        max_packet_delay: MaxPacketDelay(PacketDelay),
        recheck_interval: RecheckInterval(Duration),
        sendonly_idle_timeout: SendonlyIdleTimeout(Duration),
        audit_interval: AuditInterval(Option<Duration>),
        create_broadcast_group: CreateBroadcastGroup(bool),
    }
    {
        qkey: QKey(QKey),
        tclass: TClass(TClass),
        flow_label: FlowLabel(FlowLabel),
        sl: Sl(Sl),
        mtu: Mtu(Mtu),
        rate: Rate(Rate),
        hop_limit: HopLimit(HopLimit),
    }
}

impl Setting {
    /// The group attribute that this chooses; empty if it inherits or is another kind of setting.
    pub(crate) fn chosen_attribute(self) -> ChosenAttributes {
        let mut settings = InterfaceSettings::default();
        self.apply(&mut settings);
        settings.attributes
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} = {}", self.key(), self.value())
    }
}
