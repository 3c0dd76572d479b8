//! The fixes of `doctor`'s own causes.

use std::process::Command;

use ibmcast_lab::*;
use serde_json::Value;

use super::daemon::{HOST_1, WITHOUT_HOST_1, wait_for_the_table_to_empty};
use super::site::{SPARE, Site};
use super::trial::Subject::{Filling, Group};
use super::trial::{Trial, doctor};
use crate::doctor_support::{ENABLE_UNIT, json};
use crate::support::*;

fn without_root(site: &mut Site) -> Value {
    let socket = site.host().directory().join("control.sock");
    let line = format!(
        "setpriv --reuid={} ibmcast doctor --json --socket {}",
        uid::ALICE,
        socket.display()
    );
    json(&site.host().try_run(&line))
}

/// The kernel shows a port's counters in the first network namespace only.
fn outside_the_hosts(_: &mut Site) -> Value {
    json(&Output::of(Command::new("ibmcast").args(["doctor", "--json"])))
}

fn missing(code: &'static str, files: &'static str) -> Trial {
    let hide = move |site: &mut Site| {
        let files = site.run(1, &format!("echo {files}"));
        let each = |action| {
            format!("for file in {}; do away=${{file%/*}}/../away; {action}; done", files.trim())
        };
        site.tamper(&each("mv $file $away"), &each("mv $away $file"));
    };
    Trial::new(code, doctor, hide).by_hand(Site::let_go).restoring()
}

pub(super) fn switch_to_connected_mode(site: &mut Site) {
    site.run(1, "echo connected >/sys/class/net/ib1/mode && ip link set ib1 mtu 8000");
}

pub(super) fn send_a_large_packet(site: &mut Site) {
    let _receiver = site.lab.host(0).listen(GROUP);
    site.host().send(GROUP).size(5000).burst(1);
    sleep(secs(1));
}

pub(super) fn trials() -> Vec<Trial> {
    vec![
        Trial::new("not-in-partition", doctor, |site| site.add_child())
            .followed_by("no-broadcast-group")
            .changing(HOST_1)
            .common(),
        Trial::new("not-in-partition", doctor, |site| {
            site.define(WITHOUT_HOST_1);
            site.add_child();
        })
        .changing(HOST_1),
        Trial::new("limited-member", doctor, |site| {
            site.define("tenant=0x5, ipoib : ALL, SELF=full ;");
            site.add_child();
        })
        .changing(HOST_1),
        Trial::new("no-infiniband", doctor, |site| {
            site.lab.sm.kill();
            site.run(1, "rmmod simib");
        })
        .by_hand(|site| {
            site.lab.add_adapters();
            site.lab.sm.start();
            site.lab.fabric.wait_until_active();
        })
        .restoring(),
        Trial::new("module-missing", doctor, |site| drop(site.run(1, "rmmod rdma_ucm"))),
        missing("device-missing", "/dev/infiniband/uverbs1"),
        missing("provider-missing", "/etc/libibverbs.d/rxe.driver"),
        missing("library-missing", "$(find /usr/lib /lib -name libibumad.so.3)"),
        Trial::new("device-permissions", doctor, |site| {
            drop(site.run(1, "chmod 600 /dev/infiniband/uverbs1"))
        }),
        Trial::new("not-root", without_root, |_| {}).by_hand(|site| site.start_agent("")),
        Trial::new("link-down", doctor, |site| site.lab.fabric.unplug(1))
            .by_hand(|site| site.lab.fabric.plug(1))
            .restoring(),
        Trial::new("no-sm", doctor, |site| {
            site.lab.sm.kill();
            site.lab.fabric.unplug(1);
            site.lab.fabric.plug(1);
        })
        .by_hand(|site| site.lab.sm.start())
        .restoring(),
        Trial::new("sa-silent", doctor, |site| site.lab.sm.stop())
            .by_hand(|site| site.lab.sm.restart())
            .restoring(),
        Trial::new("port-errors", outside_the_hosts, |site| {
            site.tamper(&format!("/bin/ip link set ib{SPARE} up"), "");
            site.lab.fabric.count_symbol_errors(4711);
        })
        .by_hand(|site| site.lab.fabric.count_symbol_errors(0)),
        Trial::new("interface-down", doctor, |site| site.host().link_down()),
        Trial::new("no-carrier", doctor, |site| {
            // The SA refuses the driver until it tries only every 16 s.
            site.host().link_down();
            sleep(secs(1));
            let broadcast = site.lab.sa.group(broadcast_mgid(0x7fff)).unwrap();
            let Record { rate, mtu, .. } = broadcast;
            let record = Record { rate, mtu, ..Record::new(mgid(GROUP), 1, join_state::FULL) };
            site.lab.sa.request(1, Method::Set, mask::KERNEL, record);
            site.lab.fabric.cap_groups_per_port(Some(1));
            site.host().link_up();
            sleep(secs(31));
            site.lab.fabric.cap_groups_per_port(None);
        })
        .changing(Group(mgid(GROUP))),
        Trial::new("connected-mode", doctor, switch_to_connected_mode),
        Trial::new("multicast-too-long", doctor, |site| {
            switch_to_connected_mode(site);
            send_a_large_packet(site);
        })
        .changing(Group(mgid(GROUP))),
        Trial::new("stale-pkey", doctor, |site| {
            site.define("tenant=0x5, ipoib, indx0 : ALL=full ;");
            sleep(secs(10));
            for host in [0, 2] {
                site.lab.host(host).link_down();
                site.lab.host(host).link_up();
            }
        }),
        Trial::new("membership-lost", doctor, |site| {
            site.listen(GROUP);
            site.lab.sa.leave(1, mgid(GROUP), join_state::FULL);
        })
        .changing(Group(mgid(GROUP))),
        Trial::new("mlids-low", doctor, |site| site.fill_table(1, 520))
            .by_hand(wait_for_the_table_to_empty)
            .changing(Filling),
        Trial::new("mlids-exhausted", doctor, |site| {
            // A port can count only the groups of its own partitions.
            site.define("closed=0x21 : SELF=full, 0x0200000000000201=full ;");
            site.fill_table(1, 1030);
        })
        .by_hand(wait_for_the_table_to_empty)
        .changing(Filling),
        Trial::new("pin-not-held", doctor, |site| {
            site.agent(1).write_settings(&pin("ib1", GROUP, "sendonly"));
        })
        .changing(Group(mgid(GROUP))),
        Trial::new("daemon-hung", doctor, |site| site.agent(1).signal(Signal::SIGSTOP))
            .by_hand(|site| site.start_agent("")),
        Trial::new("daemon-stopped", doctor, |site| site.tamper(ENABLE_UNIT[0], ENABLE_UNIT[1]))
            .by_hand(|site| site.start_agent("")),
        Trial::new("settings-invalid", doctor, |site| site.write_settings("mdoe = \"off\""))
            .by_hand(|site| site.write_settings("mode = \"off\"")),
    ]
}
