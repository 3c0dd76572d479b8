//! Lines that define groups in partitions.conf.

use std::collections::BTreeMap;

use ibmcast_core::cause::words::{group_name, partition_header};
use ibmcast_proto::{ChosenAttributes, GroupAttributes, Mgid, QKey};

use crate::cause::words::further_flags;

/// The flags that turn `inherited` into `wanted`, each after a comma.
fn flags(wanted: GroupAttributes, inherited: GroupAttributes) -> String {
    further_flags(&ChosenAttributes::from(wanted).differences(&inherited))
}

/// One definition, to be added to a file that names the partition's members. It has the
/// partition's `broadcast` group with its `values`, and `groups` with theirs.
pub fn suggest(
    broadcast: Mgid,
    values: GroupAttributes,
    groups: &BTreeMap<Mgid, GroupAttributes>,
) -> Vec<String> {
    let default = GroupAttributes::IPOIB_DEFAULT;
    let mut lines =
        vec![format!("{}, ipoib{} :", partition_header(broadcast.pkey()), flags(values, default))];
    for (&mgid, &wanted) in groups.iter().filter(|(mgid, _)| **mgid != broadcast) {
        // A group inherits all but TClass, and only an IP group gets a Q_Key by default.
        let qkey =
            if mgid.is_ipoib() || values.qkey != default.qkey { values.qkey } else { QKey(0) };
        let inherited = GroupAttributes { tclass: default.tclass, qkey, ..values };
        // The scope is always written, since OpenSM reads on into the comment if there is no flag.
        let line = format!("    mgid={mgid}, scope={}{}", mgid.scope(), flags(wanted, inherited));
        lines.push(if mgid.is_ipoib() { format!("{line}  # {}", group_name(mgid)) } else { line });
    }
    // Likewise after a semicolon that stands alone.
    lines.push("    NONE ;".into());
    lines
}
