//! Writing definitions that mean the same wherever they stand in a file.
//!
//! None leaves a bare MGID or a lone semicolon, after which OpenSM would read on.

use std::collections::BTreeMap;

use ibmcast_core::cause::words::group_name;
use ibmcast_proto::{ChosenAttributes, GroupAttributes, Mgid, PKey, QKey, Sl};

use super::subnet::{DEFAULT, Members, Membership};

/// What a group is to be.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Wanted {
    pub(super) pkey: PKey,
    /// With `qos TRUE`.
    pub(super) values: GroupAttributes,
    /// Without it, OpenSM takes an SL from an `mgid=` line and not from a header.
    pub(super) sl_without_qos: Sl,
}

/// The flags that turn `inherited` into `wanted`.
fn flags(wanted: GroupAttributes, inherited: GroupAttributes) -> Vec<String> {
    let differences = ChosenAttributes::from(wanted).differences(&inherited).into_iter();
    differences.filter_map(|difference| difference.partitions_flag).collect()
}

fn after_commas(flags: &[String]) -> String {
    flags.iter().map(|flag| format!(", {flag}")).collect()
}

/// A definition for a known P_Key adds to that partition, whatever its name.
fn title(pkey: PKey) -> String {
    match pkey.base() {
        DEFAULT => "Default=0x7fff".into(),
        base => format!("p{:04x}={base}", base.0),
    }
}

pub(super) fn of_member(membership: Membership, path_sl: Option<Sl>) -> String {
    let Membership { pkey, members, full, first_in_table } = membership;
    let kind = if full { "full" } else { "limited" };
    let member = match members {
        Members::OneHost(guid) => format!("{guid:#018x}={kind}"),
        Members::Manager => format!("SELF={kind}"),
        Members::AllHosts => format!("ALL_CAS={kind}"),
        Members::Switches => format!("ALL_SWITCHES={kind}"),
        Members::Nobody => "NONE".into(),
    };
    let flags = [first_in_table.then(|| "indx0".to_owned()), path_sl.map(|sl| format!("sl={sl}"))];
    let flags: Vec<_> = flags.into_iter().flatten().collect();
    format!("{}{} : {member} ;\n", title(pkey), after_commas(&flags))
}

/// One that only gives a partition a header.
pub(super) fn of_nobody(pkey: PKey, path_sl: Option<Sl>) -> String {
    let members = Members::Nobody;
    of_member(Membership { pkey, members, full: false, first_in_table: false }, path_sl)
}

/// One definition for each set of groups that can share a header.
pub(super) fn of_groups(groups: &BTreeMap<Mgid, Wanted>) -> String {
    let default = GroupAttributes::IPOIB_DEFAULT;
    let mut by_header: BTreeMap<String, String> = BTreeMap::new();
    for (mgid, &Wanted { pkey, values, sl_without_qos }) in groups {
        // Only an IP group gets a Q_Key by default, and no group inherits TClass.
        let plain = GroupAttributes {
            qkey: if mgid.is_ipoib() { default.qkey } else { QKey(0) },
            ..default
        };
        let sl = if sl_without_qos == values.sl { default.sl } else { values.sl };
        let inherited = GroupAttributes { tclass: default.tclass, sl, ..values };
        let header = format!("{}{}", title(pkey), after_commas(&flags(inherited, plain)));
        let own = after_commas(&flags(values, inherited));
        let name =
            if mgid.is_ipoib() { format!("  # {}", group_name(*mgid)) } else { String::new() };
        *by_header.entry(header).or_default() +=
            &format!("    mgid={mgid}, scope={}{own}{name}\n", mgid.scope());
    }
    by_header.iter().map(|(header, lines)| format!("{header} :\n{lines}    NONE ;\n")).collect()
}
