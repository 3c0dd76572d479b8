//! The fixes that `fabric` gives.

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use ibmcast_lab::*;
use serde_json::Value;

use super::site::{SPARE, Site};
use super::trial::Subject::Group;
use super::trial::Trial;
use crate::doctor_support::json;
use crate::support::GROUP;

fn check(site: &mut Site) -> Value {
    json(&site.shell(1, "ibmcast fabric check --json"))
}

fn groups(site: &mut Site) -> Value {
    json(&site.shell(1, "echo 1 | ibmcast fabric groups --sa-key-file - --json"))
}

pub(super) fn trials() -> Vec<Trial> {
    vec![
        Trial::new("tree-broken", check, |site| {
            let broadcast = site.lab.sa.group(broadcast_mgid(0xffff)).unwrap();
            site.lab.fabric.corrupt_forwarding(broadcast.mlid, Hop::ToAdapter(1));
            site.lab.fabric.stop_corrupting_forwarding();
        })
        .by_hand(|_| {}),
        Trial::new("groups-leaked", groups, |site| {
            let values = site.lab.sa.group(broadcast_mgid(0xffff)).unwrap();
            let Record { mgid, port_gid, join_state, .. } =
                Record::new(mgid(GROUP), SPARE, FULL | SENDONLY_FULL);
            let record = Record { mgid, port_gid, join_state, ..values };
            site.lab.sa.request(SPARE, Method::Set, mask::KERNEL, record);
            site.lab.sa.leave(SPARE, mgid, FULL);
        })
        .by_hand(|_| {})
        .changing(Group(mgid(GROUP))),
    ]
}
