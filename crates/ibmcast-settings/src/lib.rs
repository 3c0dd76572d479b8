//! Settings: the text of the files and `-o` options in, the values for each interface out.
//!
//! [`Settings::parse`] reads and checks everything once; [`Settings::for_interface`] then cannot
//! fail. `docs/settings.md` describes the format.
#![forbid(unsafe_code)]

mod checks;
mod command_line;
mod description;
mod error;
mod file;
mod group_name;
mod notes;
mod pin;
mod precedence;
mod printable;
mod rule;
mod scope;
mod scope_map;
mod setting;
mod unmatched;
mod value;

use std::{collections::BTreeSet, net::IpAddr, num::NonZeroU16, time::Duration};

use ibmcast_proto::{ChosenAttributes, Mgid};

pub use command_line::Override;
pub use description::{DescribedPin, DescribedRule, DescribedValue, Description};
pub use error::{Origin, SettingsError};
pub use group_name::GroupName;
pub use pin::{Join, Pin};
pub use printable::printable;
pub use rule::Policy;
pub use scope::InterfaceName;
pub use unmatched::Unmatched;
pub use value::{Mode, PacketDelay, Percent, Written};

use pin::ScopedPin;
use precedence::{Assignment, Target};
use rule::{Rule, RuleTable};

/// The contents of one settings file.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SourceFile {
    /// What messages call it, usually its path.
    pub name: String,
    /// Its TOML.
    pub text: String,
}

/// Everything that the administrator wrote, checked.
#[derive(Debug, Clone, Default)]
pub struct Settings {
    files: Vec<String>,
    /// In the order of reading.
    assignments: Vec<Assignment>,
    /// In the order of trying: the last file's first.
    rules: Vec<Rule>,
    /// In the order of reading.
    pins: Vec<ScopedPin>,
}

impl Settings {
    /// Reads `files`, weakest first, and then `overrides`. Stops at the first mistake.
    pub fn parse(files: &[SourceFile], overrides: &[Override]) -> Result<Self, SettingsError> {
        let mut settings = Self::default();
        for source in files {
            let contents = file::read(source)?;
            checks::every_rule_can_match(&contents.rules)?;
            checks::no_pins_disagree(&contents.pins)?;
            settings.files.push(printable(&source.name));
            settings.assignments.extend(contents.assignments);
            settings.rules.splice(..0, contents.rules);
            settings.pins.extend(contents.pins);
        }
        settings.assignments.extend(overrides.iter().map(Override::assignment));
        checks::no_rule_drops_a_pin(&settings.rules, &settings.pins)?;
        Ok(settings)
    }

    /// What applies to the interface `name`. A slave also answers to the name of its `bond`.
    pub fn for_interface(&self, name: &str, bond: Option<&str>) -> InterfaceSettings {
        self.resolve(&Target::interface(name, bond))
    }

    /// The interfaces that pins name in full rather than by a glob, each once.
    pub fn pinned_interfaces(&self) -> impl Iterator<Item = &str> {
        let names = self.pins.iter().filter_map(|pin| pin.scope.name());
        names.collect::<BTreeSet<_>>().into_iter()
    }

    /// The names of the files that were read, weakest first.
    pub fn files(&self) -> &[String] {
        &self.files
    }
}

/// The settings in force on one interface.
#[derive(Debug, Clone, PartialEq)]
pub struct InterfaceSettings {
    /// Whether a sender creates a missing group, where no rule says otherwise.
    pub create_sendonly_mcast_groups: bool,
    /// How far the daemon acts on this interface.
    pub mode: Mode,
    /// The share of the switches' multicast table that senders leave to receivers.
    pub mlid_reserve: Percent,
    /// The size of that table, where the SA is not to be asked or will not tell.
    pub mlid_capacity: Option<NonZeroU16>,
    /// The most sendonly groups that the interface takes without asking whether they exist.
    pub max_created_groups: u32,
    /// The longest that an allowed packet waits for the daemon or for the switches.
    pub max_packet_delay: PacketDelay,
    /// The longest wait between questions about a missing group that is being sent to.
    pub recheck_interval: Duration,
    /// How long a sendonly membership outlasts its last packet.
    pub sendonly_idle_timeout: Duration,
    /// How often memberships are compared with the SA's records, if at all.
    pub audit_interval: Option<Duration>,
    /// Whether to create the partition's broadcast group when it is missing.
    pub create_broadcast_group: bool,
    /// The group attributes that were chosen rather than left to inherit.
    pub attributes: ChosenAttributes,
    /// The groups to hold from start-up. Two entries can still be spellings of one MGID.
    pub pins: Vec<Pin>,
    rules: RuleTable,
}

impl InterfaceSettings {
    /// The action of the first rule that matches `destination`.
    pub fn rule_for(&self, destination: IpAddr) -> Option<Policy> {
        self.rules.get(destination)
    }

    /// Whether the policy is `create` for every destination.
    pub fn creates_every_group(&self) -> bool {
        self.create_sendonly_mcast_groups && !self.rules.restricts
    }

    /// Whether a rule may drop a destination of this IPoIB group. Countless IPv6 ones share it.
    pub fn may_drop(&self, mgid: Mgid) -> bool {
        match mgid.likely_address() {
            Some(IpAddr::V6(_)) => self.rules.drops_ipv6,
            address => address.and_then(|address| self.rule_for(address)) == Some(Policy::Drop),
        }
    }
}

impl Default for InterfaceSettings {
    fn default() -> Self {
        Self {
            create_sendonly_mcast_groups: true,
            mode: Mode::Enforce,
            mlid_reserve: Percent::HALF,
            mlid_capacity: None,
            max_created_groups: 1024,
            max_packet_delay: PacketDelay(Duration::from_secs(1)),
            recheck_interval: Duration::from_secs(5),
            sendonly_idle_timeout: Duration::from_mins(5),
            audit_interval: Some(Duration::from_mins(5)),
            create_broadcast_group: false,
            attributes: ChosenAttributes::default(),
            pins: Vec::new(),
            rules: RuleTable::default(),
        }
    }
}
