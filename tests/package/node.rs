//! The host on which systemd runs, as its administrator sees it.

use std::fs;
use std::process::Command;

use ibmcast_lab::*;
use serde_json::Value;

pub(crate) const SETTINGS: &str = "/etc/ibmcast/ibmcast.toml";

/// How to drive one package manager. In `install` and `downgrade`, `#` is the release.
pub(crate) struct Manager {
    pub(crate) install: &'static str,
    pub(crate) downgrade: &'static str,
    pub(crate) remove: &'static str,
}

pub(crate) const DPKG: Manager = Manager {
    install: "/usr/bin/dpkg --force-depends -i /packages/*-#_amd64.deb",
    downgrade: "/usr/bin/dpkg --force-depends -i /packages/*-#_amd64.deb",
    remove: "/usr/bin/dpkg --purge ibmcast",
};

pub(crate) const RPM: Manager = Manager {
    install: "/usr/bin/rpm --nodeps -U /packages/*-#.x86_64.rpm",
    downgrade: "/usr/bin/rpm --nodeps -U --oldpackage /packages/*-#.x86_64.rpm",
    remove: "/usr/bin/rpm -e ibmcast && rm -f /etc/ibmcast/*.rpmsave && rmdir /etc/ibmcast",
};

/// A lab whose host 1 is systemd's own network namespace, so that the units run as shipped.
pub(crate) struct Node {
    pub(crate) lab: Lab,
    manager: &'static Manager,
}

impl Node {
    /// Has the package, and no adapter until [`Self::plug_in`].
    pub(crate) fn without_adapter(manager: &'static Manager) -> Self {
        let lab = Lab::builder().hosts(3).without_adapters().start();
        run("/bin/ip netns delete h1 && /bin/ip netns attach h1 1");
        run("journalctl --rotate --vacuum-time=1us");
        let node = Self { lab, manager };
        run(&manager.install.replace('#', "1"));
        node
    }

    pub(crate) fn plug_in(&self) {
        self.lab.add_adapters();
        self.lab.sm.start();
        self.lab.fabric.wait_until_active();
        self.lab.wait_for_hosts();
    }

    /// Has the package and a working fabric. Nothing is started.
    pub(crate) fn new(manager: &'static Manager) -> Self {
        let node = Self::without_adapter(manager);
        node.plug_in();
        node
    }

    /// Sends a first burst to a slow SA, of which the kernel alone would deliver 64.
    #[track_caller]
    pub(crate) fn assert_holds_a_burst(&self, group: &str) {
        let receiver = self.lab.host(2).listen(group);
        self.lab.fabric.delay_sa(millis(50));
        self.lab.host(1).send(group).burst(1000);
        crate::support::assert_whole(&receiver, 1000);
        self.lab.fabric.delay_sa(millis(0));
    }

    /// The links, qdiscs and filters that a daemon could have left. An empty `clsact` may stay.
    pub(crate) fn traces(&self) -> String {
        let host = self.lab.host(1);
        let qdiscs = host.tc("qdisc show");
        let qdiscs: String =
            qdiscs.split_inclusive('\n').filter(|line| !line.contains("clsact")).collect();
        host.ip("-brief link show") + &qdiscs + &host.tc("filter show dev ib1 egress")
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", try_run("journalctl -n 80 -o short-monotonic").stdout);
        }
        try_run(self.manager.remove);
    }
}

pub(crate) fn try_run(line: &str) -> Output {
    Output::of(Command::new("sh").args(["-c", line]))
}

#[track_caller]
pub(crate) fn run(line: &str) -> String {
    let output = try_run(line);
    assert!(output.success(), "{line}: {output:?}");
    output.stdout.trim().to_owned()
}

/// The packaged binary, not the one that the lab puts in /bin.
#[track_caller]
pub(crate) fn ibmcast(arguments: &str) -> String {
    run(&format!("/usr/bin/ibmcast {arguments}"))
}

pub(crate) fn status() -> Value {
    serde_json::from_str(&ibmcast("status --json")).unwrap()
}

pub(crate) fn write_settings(text: &str) {
    fs::write(SETTINGS, text).unwrap();
}

#[track_caller]
pub(crate) fn start_daemon() {
    run("systemctl start ibmcast");
    ibmcast("wait");
}

pub(crate) fn property(unit: &str, name: &str) -> String {
    run(&format!("systemctl show --value -p {name} {unit}"))
}

pub(crate) fn daemon_pid() -> String {
    property("ibmcast", "MainPID")
}

/// Waits until a daemon other than `old_pid` is ready.
#[track_caller]
pub(crate) fn await_new_daemon(old_pid: &str) {
    eventually(secs(10), "there is a new daemon", || {
        sleep(millis(200));
        ![old_pid, "0"].contains(&daemon_pid().as_str())
    });
    ibmcast("wait");
    assert_eq!(property("ibmcast", "ActiveState"), "active");
}

pub(crate) fn journal(filter: &str) -> String {
    run(&format!("journalctl --sync && journalctl -q {filter}"))
}
