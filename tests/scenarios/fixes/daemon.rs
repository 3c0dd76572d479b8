//! The fixes of the daemon's causes, as `status` or `doctor` gives them.

use ibmcast_lab::join_state::FULL;
use ibmcast_lab::*;
use serde_json::Value;

use super::site::{PARTITION, Site};
use super::trial::Subject::{Filling, Group, IpGroups, Member};
use super::trial::{Trial, doctor, status};
use crate::support::*;

pub(super) const WITHOUT_IPOIB: &str = "tenant=0x5 : SELF=full, 0x0200000000000201=full ;";
pub(super) const WITHOUT_HOST_1: &str = "tenant=0x5, ipoib : SELF=full, 0x0200000000000202=full ;";
pub(super) const HOST_1: super::trial::Subject = Member { adapter: 1, pkey: PARTITION };

/// What the daemon says of a flow to a group that nobody receives.
fn flow(site: &mut Site) -> Value {
    site.host().send(GROUP).burst(1);
    sleep(secs(1));
    let entry = entry(site.agent(1), GROUP);
    assert!(entry["state"] != "open" || site.lab.sa.group(mgid(GROUP)).is_some(), "{entry}");
    entry
}

/// The daemon learns of the SA only when it has something to ask.
fn after_a_request(site: &mut Site) -> Value {
    site.host().send(&format!("239.200.0.{}", now().as_secs() % 250)).burst(1);
    sleep(secs(10));
    status(site)
}

fn refused(code: &'static str, settings: String) -> Trial {
    Trial::new(code, flow, move |site| site.start_agent(&settings)).changing(Group(mgid(GROUP)))
}

pub(super) fn define_unjoinable_group(site: &mut Site) {
    site.define("Default=0x7fff :\n    mgid=ff12:401b::f01:203, sl=2\n    NONE ;");
}

pub(super) fn wait_for_the_table_to_empty(_: &mut Site) {
    // The sender has stopped, and the driver leaves within 90 s.
    sleep(secs(100));
}

pub(super) fn trials() -> Vec<Trial> {
    vec![
        refused("no-listener", format!("{JOIN_EXISTING}[interface.ib1]\nmlid_reserve = \"40%\""))
            .common(),
        refused("would-refuse", format!("mode = \"permissive\"\n{JOIN_EXISTING}")),
        refused("no-listener-by-rule", rule("239.0.0.0/8", "join-existing")),
        refused("mlid-reserve", format!("mlid_reserve = \"100%\"\n{}", routers())),
        refused("max-created-groups", format!("max_created_groups = 0\n{}", routers())),
        Trial::new("creation-refused", doctor, |site| {
            site.fill_table(2, 1030);
            site.listen(GROUP);
        })
        .by_hand(wait_for_the_table_to_empty)
        .changing(Filling)
        .changing(Group(mgid(GROUP))),
        Trial::new("many-received-groups", status, |site| {
            site.hold(site.host().send("239.200.0.0").receive(200));
        })
        .by_hand(Site::let_go)
        .changing(Filling),
        Trial::new("unjoinable", doctor, |site| {
            define_unjoinable_group(site);
            site.listen(GROUP);
        })
        .only(0)
        .changing(Group(mgid(GROUP))),
        Trial::new("unjoinable", doctor, |site| {
            let broadcast = site.lab.sa.group(broadcast_mgid(0x7fff)).unwrap();
            // OpenSM compares every value but these two with the broadcast group's.
            let odd = Record { mtu: 3, rate: broadcast.rate, ..Record::new(mgid(GROUP), 2, FULL) };
            site.lab.sa.request(2, Method::Set, mask::KERNEL, odd);
            site.listen(GROUP);
        })
        .only(1)
        .by_hand(|site| assert_eq!(site.lab.sa.leave(2, mgid(GROUP), FULL), status::OK))
        .changing(Group(mgid(GROUP))),
        Trial::new("mlid-changed", status, |site| {
            site.start_agent("audit_interval = \"30s\"");
            site.listen(GROUP);
            sleep(secs(3));
            site.lab.sa.leave(1, mgid(GROUP), FULL);
            let takers = [NTP, GROUP].map(|group| site.lab.host(2).listen(group));
            site.hold(takers);
            sleep(secs(60));
        })
        .by_hand(|site| {
            site.let_go();
            let receivers = [(2, NTP), (2, GROUP), (1, GROUP)];
            site.hold(receivers.map(|(host, group)| site.lab.host(host).listen(group)));
        }),
        Trial::new("pin-elsewhere", doctor, |site| {
            site.start_agent(&pin("ib1", "ff12:401b:8001::f01:203", "full"))
        })
        .by_hand(|site| site.reload(&pin("ib1", "ff12:401b::f01:203", "full")))
        .changing(Group(mgid(GROUP))),
        Trial::new("not-in-partition", status, |site| {
            site.define(WITHOUT_HOST_1);
            site.add_child();
        })
        .changing(HOST_1),
        Trial::new("no-broadcast-group", doctor, |site| {
            site.define(WITHOUT_IPOIB);
            site.add_child();
        })
        .changing(Group(broadcast_mgid(PARTITION))),
        Trial::new("values-inherited", doctor, |site| site.write_settings("sl = 3\nqkey = 0x1234"))
            .by_hand(|site| site.write_settings(""))
            .changing(IpGroups(0x7fff)),
        Trial::new("link-too-slow", doctor, |site| site.lab.fabric.slow_link(1, true))
            .by_hand(|site| site.lab.fabric.slow_link(1, false))
            .changing(IpGroups(0x7fff)),
        Trial::new("mtu-too-small", doctor, |site| site.lab.fabric.small_mtu(1, true))
            .by_hand(|site| site.lab.fabric.small_mtu(1, false))
            .changing(IpGroups(0x7fff)),
        Trial::new("port-down", status, |site| site.lab.fabric.unplug(1))
            .by_hand(|site| site.lab.fabric.plug(1))
            .restoring(),
        Trial::new("no-sm", doctor, |site| assert_eq!(site.lab.sm.kill(), 0))
            .by_hand(|site| site.lab.sm.start())
            .restoring(),
        Trial::new("sa-silent", after_a_request, |site| {
            site.agent(1);
            site.lab.sm.stop();
        })
        .by_hand(|site| site.lab.sm.restart())
        .restoring()
        .changing(Filling),
        Trial::new("no-sendonly-joins", doctor, |site| site.lab.fabric.refuse_sendonly_full(true))
            .by_hand(|site| {
                site.lab.fabric.refuse_sendonly_full(false);
                site.lab.sm.restart();
            }),
        Trial::new("switches-too-late", doctor, |site| site.lab.fabric.play_opa_fm(true)),
        Trial::new("reload-failed", status, |site| {
            site.agent(1).write_settings("mdoe = \"off\"");
            assert!(!site.shell(1, "ibmcast reload").success());
        })
        .by_hand(|site| site.reload("mode = \"off\"")),
        Trial::new("section-without-interface", status, |site| {
            site.start_agent("[interface.ib0]\nmode = \"off\"")
        })
        .by_hand(|site| site.reload("[interface.ib1]\nmode = \"off\"")),
        Trial::new("pin-without-interface", status, |site| {
            site.start_agent(&pin("ib0", GROUP, "full"))
        })
        .by_hand(|site| site.reload(&pin("ib1", GROUP, "full")))
        .changing(Group(mgid(GROUP))),
    ]
}

/// Pins what the kernel itself sends to, so that a limit refuses only the trial's group.
fn routers() -> String {
    ["224.0.0.22", "ff02::16", "ff02::2"].map(|group| pin("ib1", group, "sendonly")).concat()
}
