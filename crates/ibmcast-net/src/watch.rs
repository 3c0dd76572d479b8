//! Hearing of changes. A notification is only a reason to read the truth, so one lost costs nothing.

use std::io;
use std::os::fd::{AsRawFd, RawFd};

use ibmcast_core::IfIndex;
use netlink_proto::sys::Socket;

use crate::error::{Error, Step};

const GROUPS: [u32; 2] = [libc::RTNLGRP_LINK, libc::RTNLGRP_TC];
/// IPv4 and IPv6 memberships, which Linux announces since 6.14.
const MEMBERSHIP_GROUPS: [u32; 2] = [37, 38];
const RTM_NEWMULTICAST: u16 = 56;
const RTM_DELMULTICAST: u16 = 57;

/// What may have changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Notification {
    /// An interface.
    Link {
        /// Which.
        index: IfIndex,
        /// Whether it is an InfiniBand one.
        infiniband: bool,
    },
    /// This interface has lost a tc filter, or lost or gained a qdisc.
    Filters(IfIndex),
    /// This interface's receivers.
    Receivers(IfIndex),
    /// Anything, as when notifications were lost.
    Anything,
    /// Nothing of interest.
    Other,
}

/// A subscription to rtnetlink's notifications.
#[derive(Debug)]
pub struct Watcher {
    socket: Socket,
    tells_of_receivers: bool,
}

impl Watcher {
    /// Subscribes.
    pub fn open() -> Result<Self, Error> {
        const SUBSCRIBE: &str = "subscribe to rtnetlink";
        let socket = Socket::new(libc::NETLINK_ROUTE).step(SUBSCRIBE)?;
        socket.bind_auto().step(SUBSCRIBE)?;
        socket.set_nonblocking(true).step(SUBSCRIBE)?;
        for group in GROUPS {
            socket.add_membership(group).step(SUBSCRIBE)?;
        }
        let tells_of_receivers =
            MEMBERSHIP_GROUPS.into_iter().all(|group| socket.add_membership(group).is_ok());
        Ok(Self { socket, tells_of_receivers })
    }

    /// Whether this kernel sends [`Notification::Receivers`].
    pub fn tells_of_receivers(&self) -> bool {
        self.tells_of_receivers
    }

    /// The next notification, or `WouldBlock`.
    pub fn read(&mut self) -> io::Result<Notification> {
        // A netlink header, then the start of ifinfomsg, tcmsg or ifaddrmsg: each has the index at 4.
        let mut start = [0; 24];
        match self.socket.recv(&mut start, 0) {
            Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => {
                return Ok(Notification::Anything);
            }
            outcome => outcome?,
        };
        let [_, _, _, _, kind_0, kind_1, .., link_0, link_1, a, b, c, d] = start;
        let index = IfIndex(u32::from_ne_bytes([a, b, c, d]));
        Ok(match u16::from_ne_bytes([kind_0, kind_1]) {
            libc::RTM_NEWLINK | libc::RTM_DELLINK => {
                let infiniband = u16::from_ne_bytes([link_0, link_1]) == libc::ARPHRD_INFINIBAND;
                Notification::Link { index, infiniband }
            }
            libc::RTM_NEWQDISC | libc::RTM_DELQDISC | libc::RTM_DELTFILTER => {
                Notification::Filters(index)
            }
            RTM_NEWMULTICAST | RTM_DELMULTICAST => Notification::Receivers(index),
            _ => Notification::Other,
        })
    }
}

impl AsRawFd for Watcher {
    fn as_raw_fd(&self) -> RawFd {
        self.socket.as_raw_fd()
    }
}
