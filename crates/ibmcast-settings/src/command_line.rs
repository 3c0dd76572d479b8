//! Settings given with `-o`.

use std::str::FromStr;

use super::{Origin, error::bad_value, precedence::Assignment, scope::Scope, setting::Setting};
use crate::printable;

/// One `-o [IFACE:]KEY=VALUE`. IFACE may be a glob, and VALUE needs no quotes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Override {
    scope: Scope,
    setting: Setting,
}

impl Override {
    pub(crate) fn assignment(&self) -> Assignment {
        Assignment { scope: self.scope.clone(), setting: self.setting, origin: Origin::CommandLine }
    }

    fn parse(text: &str) -> Result<Self, String> {
        let (name, value) = text
            .split_once('=')
            .ok_or("write [IFACE:]KEY=VALUE, such as ib0:create_sendonly_mcast_groups=0")?;
        let (scope, key) = match name.split_once(':') {
            Some((interface, key)) => {
                let scope = interface.parse();
                (scope.map_err(|advice| bad_value("interface", interface, advice))?, key)
            }
            None => (Scope::All, name),
        };
        let setting = Setting::parse(key.trim(), value.trim().trim_matches(['"', '\'']))?;
        Ok(Self { scope, setting })
    }
}

impl FromStr for Override {
    /// A message that is safe to print.
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse(text).map_err(|message| printable(&message))
    }
}
