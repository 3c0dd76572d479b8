//! The fixes that `explain` gives for what OpenSM and the kernel log.

use std::fs;

use ibmcast_lab::join_state::FULL;
use ibmcast_lab::*;
use serde_json::Value;

use super::daemon::{
    HOST_1, WITHOUT_HOST_1, WITHOUT_IPOIB, define_unjoinable_group, wait_for_the_table_to_empty,
};
use super::doctor::{send_a_large_packet, switch_to_connected_mode};
use super::site::{PARTITION, Site};
use super::trial::Subject::{Filling, Group, IpGroups, Partition};
use super::trial::{Action, Trial};
use crate::doctor_support::json;
use crate::support::*;

const ROUTERS: &str = "224.0.0.2";
const RDMA: Gid = Gid::new(0xff12, 0x1234, 0xffff, 0, 0, 0, 0, 9);
const NON_MEMBER: u8 = 4;

/// Explains what the SM logs during `action`.
fn sm_log(site: &mut Site, action: Action) -> Value {
    let old = site.lab.sm.log().len();
    action(site);
    let path = site.host().directory().join("excerpt");
    fs::write(&path, &site.lab.sm.log()[old..]).unwrap();
    json(&site.shell(1, &format!("ibmcast explain --json {}", path.display())))
}

/// Explains what the kernel logs during `action`.
fn kernel_log(site: &mut Site, action: Action) -> Value {
    site.run(1, "dmesg -c");
    action(site);
    json(&site.shell(1, "dmesg | ibmcast explain --json"))
}

fn join(site: &mut Site, group: Gid) {
    site.try_join(2, group, FULL);
}

fn reread(site: &mut Site) {
    site.lab.sm.reload();
    sleep(secs(1));
}

fn bounce(site: &mut Site, interface: &str) {
    site.run(
        1,
        &format!(
            "ip link set {interface} down && sleep 1 && ip link set {interface} up && sleep 3"
        ),
    );
}

fn define_child(site: &mut Site, partition: &str) {
    site.define(partition);
    site.add_child();
}

pub(super) fn trials() -> Vec<Trial> {
    vec![
        Trial::new(
            "sender-cannot-create",
            |site| sm_log(site, |site| join(site, mgid(NTP))),
            |_| {},
        )
        .changing(Group(mgid(NTP)))
        .common(),
        Trial::new("no-router", |site| sm_log(site, |site| join(site, mgid(ROUTERS))), |_| {})
            .changing(Group(mgid(ROUTERS))),
        Trial::new("missing-rdma-group", |site| sm_log(site, |site| join(site, RDMA)), |_| {})
            .changing(Group(RDMA)),
        Trial::new(
            "non-member-join",
            |site| sm_log(site, |site| _ = site.try_join(2, mgid(GROUP), NON_MEMBER)),
            |_| {},
        )
        .changing(Group(mgid(GROUP))),
        Trial::new(
            "join-refused",
            |site| sm_log(site, |site| bounce(site, "ib1")),
            |site| site.lab.fabric.slow_link(1, true),
        )
        .changing(IpGroups(0x7fff)),
        Trial::new(
            "not-in-partition",
            |site| sm_log(site, |site| _ = site.try_join(1, broadcast_mgid(PARTITION), FULL)),
            |site| define_child(site, WITHOUT_HOST_1),
        )
        .changing(HOST_1),
        Trial::new(
            "no-broadcast-group",
            |site| sm_log(site, |site| _ = site.try_join(0, broadcast_mgid(PARTITION), FULL)),
            |site| define_child(site, WITHOUT_IPOIB),
        )
        .changing(Group(broadcast_mgid(PARTITION))),
        Trial::new(
            "mlids-exhausted",
            |site| sm_log(site, |site| site.listen(GROUP)),
            |site| site.fill_table(2, 1030),
        )
        .by_hand(wait_for_the_table_to_empty)
        .changing(Filling)
        .changing(Group(mgid(GROUP))),
        Trial::new(
            "values-differ",
            |site| sm_log(site, |site| site.listen(GROUP)),
            define_unjoinable_group,
        )
        .changing(Group(mgid(GROUP))),
        Trial::new(
            "unrealizable",
            |site| sm_log(site, reread),
            |site| {
                site.define("tenant=0x5, ipoib, mtu=«4096|5» : ALL=full ;");
            },
        )
        .changing(Group(broadcast_mgid(PARTITION))),
        Trial::new(
            "partitions-rejected",
            |site| sm_log(site, reread),
            |site| {
                site.define("tenant=0x5, ipoib : «node1|0x0200000000000201»=full ;");
            },
        )
        .restoring()
        .changing(Partition(PARTITION)),
        Trial::new(
            "group-skipped",
            |site| sm_log(site, reread),
            |site| {
                site.define("Default=0x7fff :\n    mgid=ff12:401b::f01:203, rate=6\n    NONE ;");
            },
        )
        .changing(Group(mgid(GROUP))),
        Trial::new(
            "broadcast-join-refused",
            |site| kernel_log(site, |site| bounce(site, "ib1.8005")),
            |site| define_child(site, WITHOUT_IPOIB),
        )
        .changing(Group(broadcast_mgid(PARTITION))),
        Trial::new(
            "kernel-join-refused",
            |site| kernel_log(site, |site| site.listen(GROUP)),
            define_unjoinable_group,
        )
        .changing(Group(mgid(GROUP))),
        Trial::new(
            "multicast-too-long",
            |site| kernel_log(site, send_a_large_packet),
            switch_to_connected_mode,
        )
        .changing(Group(mgid(GROUP))),
        Trial::new(
            "sa-silent",
            |site| {
                kernel_log(site, |site| {
                    let _receiver = site.host().listen(GROUP);
                    sleep(secs(5));
                })
            },
            |site| {
                // Today's kernels log a join that times out only on request.
                let level = |value| {
                    format!("echo {value} >/sys/module/ib_ipoib/parameters/mcast_debug_level")
                };
                site.tamper(&level(1), &level(0));
                site.lab.sm.stop();
            },
        )
        .by_hand(|site| site.lab.sm.restart())
        .restoring()
        .changing(Group(mgid(GROUP))),
    ]
}
