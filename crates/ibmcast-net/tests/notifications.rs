//! Membership notifications, which the lab's kernels are too old for. They are tried on the host's
//! kernel, on the loopback interface.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, UdpSocket};

use ibmcast_core::IfIndex;
use ibmcast_net::{Notification, Watcher};

const LOOPBACK: IfIndex = IfIndex(1);

/// Linux 6.14 announces them. On any kernel the watcher must know whether it does, since the daemon
/// then goes without its probe on the driver.
#[test]
fn joins_and_leaves_are_announced_exactly_where_the_watcher_says_so() {
    let mut watcher = Watcher::open().unwrap();
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    let version = release.split(['.', '-']).map_while(|part| part.parse::<u32>().ok());
    assert!(watcher.tells_of_receivers() || version.lt([6, 14]), "{release}");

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
        step().unwrap();
        let announced = pending(&mut watcher).contains(&Notification::Receivers(LOOPBACK));
        assert_eq!(announced, watcher.tells_of_receivers(), "{name}");
    }
}

/// The kernel queues a notification before the call that caused it returns.
fn pending(watcher: &mut Watcher) -> Vec<Notification> {
    std::iter::from_fn(|| watcher.read().ok()).collect()
}
