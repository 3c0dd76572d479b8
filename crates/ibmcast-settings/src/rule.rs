//! Rules, which choose a policy by IP destination.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr, Ipv6Addr},
    ops::RangeInclusive,
    str::FromStr,
};

use ibmcast_proto::Mgid;
use ipnet::IpNet;
use rangemap::RangeInclusiveMap;

use super::{Origin, scope::Scope, value::keywords};
use crate::group_name::NOT_MULTICAST;

const MULTICAST: [IpNet; 2] = [
    IpNet::new_assert(IpAddr::V4(Ipv4Addr::new(224, 0, 0, 0)), 4),
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(0xff00, 0, 0, 0, 0, 0, 0, 0)), 8),
];
const SOLICITED_NODE: IpNet =
    IpNet::new_assert(IpAddr::V6(Ipv6Addr::new(0xff02, 0, 0, 0, 0, 1, 0xff00, 0)), 104);

keywords! {
    /// What a send to a group may do.
    Policy {
        /// Join the group, creating it if it is missing.
        Create = "create",
        /// Join the group only if it exists.
        JoinExisting = "join-existing",
        /// Discard the packets.
        Drop = "drop",
    }
}

/// One `[[rule]]`.
#[derive(Debug, Clone)]
pub(crate) struct Rule {
    pub(crate) groups: Vec<Groups>,
    pub(crate) scope: Scope,
    pub(crate) action: Policy,
    pub(crate) origin: Origin,
}

/// One entry of a rule's `groups`: a multicast address or prefix.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Groups(IpNet);

impl Groups {
    pub(crate) fn positions(self) -> RangeInclusive<u128> {
        position(self.0.network())..=position(self.0.broadcast())
    }

    pub(crate) fn are_solicited_node(self) -> bool {
        SOLICITED_NODE.contains(&self.0)
    }
}

/// Puts both address families on one line, where a prefix is a range.
pub(crate) fn position(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(v4) => v4.to_ipv6_mapped().to_bits(),
        IpAddr::V6(v6) => v6.to_bits(),
    }
}

impl FromStr for Groups {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        // ipnet's own parser would read the ambiguous 239.010.0.0 as decimal.
        let (address, length) = match text.split_once('/') {
            Some((address, length)) => (address, Some(length)),
            None => (text, None),
        };
        let prefix = address.parse::<IpAddr>().ok().and_then(|address| match length {
            Some(length) => IpNet::new(address, length.parse().ok()?).ok(),
            None => Some(address.into()),
        });
        let prefix = prefix.ok_or(
            "write each address or prefix as a string of its own, such as [\"224.0.1.1\", \"239.0.0.0/8\"]",
        )?;
        if let Some(mgid) = address.parse().ok().filter(|mgid: &Mgid| mgid.is_ipoib()) {
            let instead = mgid.ipv4_address().map(|address| format!(": write \"{address}\""));
            return Err(format!(
                "that is an MGID, and a rule matches IP destinations{}",
                instead.unwrap_or_default()
            ));
        }
        let groups = MULTICAST.into_iter().find_map(|all| {
            if prefix.contains(&all) { Some(all) } else { all.contains(&prefix).then_some(prefix) }
        });
        let groups = groups.ok_or(NOT_MULTICAST)?;
        if prefix != prefix.trunc() {
            return Err(format!(
                "it has bits beyond its length: write \"{}\", or \"{}\" for the one group",
                prefix.trunc(),
                prefix.addr()
            ));
        }
        Ok(Self(groups))
    }
}

impl fmt::Display for Groups {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.prefix_len() == self.0.max_prefix_len() {
            self.0.addr().fmt(f)
        } else {
            self.0.fmt(f)
        }
    }
}

/// One interface's rules, flattened so that a lookup is a single search however many there are.
/// Two tables are equal if they decide alike.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct RuleTable {
    actions: RangeInclusiveMap<u128, Policy>,
    /// Some destination's action is not `create`.
    pub(crate) restricts: bool,
    /// Some IPv6 destination's action is `drop`.
    pub(crate) drops_ipv6: bool,
}

impl RuleTable {
    pub(crate) fn new<'a>(in_order_of_trying: impl DoubleEndedIterator<Item = &'a Rule>) -> Self {
        let mut table = RangeInclusiveMap::new();
        // Backwards, so that an earlier rule overwrites a later one.
        for rule in in_order_of_trying.rev() {
            table.extend(rule.groups.iter().map(|groups| (groups.positions(), rule.action)));
        }
        let [_, ipv6] = MULTICAST.map(|all| Groups(all).positions());
        Self {
            restricts: table.iter().any(|(_, action)| *action != Policy::Create),
            drops_ipv6: table.overlapping(ipv6).any(|(_, action)| *action == Policy::Drop),
            actions: table,
        }
    }

    pub(crate) fn get(&self, destination: IpAddr) -> Option<Policy> {
        self.actions.get(&position(destination)).copied()
    }
}
