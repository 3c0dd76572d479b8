//! Membership notifications, which the lab's kernels are too old for. They are tried on the host's
//! kernel, on the loopback interface of a network namespace made for the purpose.

use std::io::{self, Write};
use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};
use std::process::Command;

use ibmcast_core::IfIndex;
use ibmcast_net::{Notification, Watcher};

const LOOPBACK: IfIndex = IfIndex(1);
const INSIDE: &str = "IBMCAST_TEST_IN_NAMESPACE";
const FIRST_KERNEL: [u32; 2] = [6, 14];

#[test]
fn each_join_and_leave_is_announced() {
    if std::env::var_os(INSIDE).is_some() {
        return join_and_leave();
    }
    if let Some(reason) = obstacle() {
        // Past the harness, which hides what a passing test prints.
        return writeln!(io::stderr(), "membership notifications NOT TESTED: {reason}").unwrap();
    }
    let mut command = in_namespace();
    command.arg(std::env::current_exe().unwrap()).env(INSIDE, "");
    let output = command.output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{output:?}");
}

fn in_namespace() -> Command {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net"]);
    command
}

fn obstacle() -> Option<&'static str> {
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version = release.split(['.', '-']).map_while(|part| part.parse::<u32>().ok());
    if version.lt(FIRST_KERNEL) {
        return Some("they need Linux 6.14");
    }
    let allowed = in_namespace().arg("true").output();
    (!allowed.is_ok_and(|output| output.status.success())).then_some("unshare is not allowed")
}

/// The interface stays down, so that no report is sent and only netlink can tell.
fn join_and_leave() {
    let mut watcher = Watcher::open().unwrap();
    let (v4, v6) = (UdpSocket::bind("0.0.0.0:0"), UdpSocket::bind("[::]:0"));
    let (v4, v6) = (socket2::Socket::from(v4.unwrap()), v6.unwrap());
    let group_v4 = Ipv4Addr::new(239, 1, 2, 3);
    let group_v6 = Ipv6Addr::new(0xff05, 0, 0, 0, 0, 0, 1, 3);
    let interface = socket2::InterfaceIndexOrAddress::Index(LOOPBACK.0);
    let steps: [(&str, &dyn Fn() -> io::Result<()>); 4] = [
        ("IPv4 join", &|| v4.join_multicast_v4_n(&group_v4, &interface)),
        ("IPv6 join", &|| v6.join_multicast_v6(&group_v6, LOOPBACK.0)),
        ("IPv4 leave", &|| v4.leave_multicast_v4_n(&group_v4, &interface)),
        ("IPv6 leave", &|| v6.leave_multicast_v6(&group_v6, LOOPBACK.0)),
    ];
    for (name, step) in steps {
        assert_eq!(pending(&mut watcher), [], "before the {name}");
        step().unwrap();
        assert_eq!(pending(&mut watcher), [Notification::Receivers(LOOPBACK)], "{name}");
    }
}

/// The kernel queues a notification before the call that caused it returns.
fn pending(watcher: &mut Watcher) -> Vec<Notification> {
    std::iter::from_fn(|| watcher.read().ok()).collect()
}
