//! A packet socket for IPoIB, whose 20-byte addresses outgrow the C library's structures.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::AsRawFd;

use ibmcast_core::IfIndex;
use ibmcast_proto::Mgid;
use libc::c_int;
use socket2::{Domain, Socket, Type};
use zerocopy::{Immutable, IntoBytes};

use crate::error::{Error, Step};

const ADDRESS_LEN: u8 = 20;

/// `struct sockaddr_ll`
#[repr(C)]
#[derive(IntoBytes, Immutable)]
struct LinkAddress {
    family: u16,
    protocol: [u8; 2],
    ifindex: u32,
    hardware_type: u16,
    packet_type: u8,
    length: u8,
    address: [u8; 20],
}

/// `struct packet_mreq`
#[repr(C)]
#[derive(IntoBytes, Immutable)]
struct Membership {
    ifindex: u32,
    kind: u16,
    length: u16,
    address: [u8; 20],
}

/// It receives nothing, and never blocks.
#[derive(Debug)]
pub(crate) struct PacketSocket {
    socket: Socket,
    pub(crate) cookie: u64,
    mark: u32,
    priority: u32,
}

fn checked(result: isize) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

impl PacketSocket {
    pub(crate) fn open() -> Result<Self, Error> {
        const OPEN: &str = "open a packet socket";
        let socket = Socket::new(Domain::PACKET, Type::DGRAM.nonblocking(), None).step(OPEN)?;
        let cookie = socket.cookie().step(OPEN)?;
        Ok(Self { socket, cookie, mark: 0, priority: 0 })
    }

    /// Makes the next packets look to filters and queues as their sender's did.
    pub(crate) fn impersonate(&mut self, mark: u32, priority: u32) -> io::Result<()> {
        if (mark, priority) != (self.mark, self.priority) {
            self.socket.set_mark(mark)?;
            self.socket.set_priority(priority)?;
            (self.mark, self.priority) = (mark, priority);
        }
        Ok(())
    }

    pub(crate) fn send(&self, index: IfIndex, mgid: Mgid, packet: &[u8]) -> io::Result<()> {
        let ipv6 = packet.first().is_some_and(|first| first >> 4 == 6);
        let to = LinkAddress {
            family: libc::AF_PACKET as u16,
            protocol: (if ipv6 { libc::ETH_P_IPV6 } else { libc::ETH_P_IP } as u16).to_be_bytes(),
            ifindex: index.0,
            hardware_type: libc::ARPHRD_INFINIBAND,
            packet_type: 0,
            length: ADDRESS_LEN,
            address: mgid.link_address(),
        };
        let to = to.as_bytes();
        // SAFETY: both buffers are live for the call, and the kernel reads only the lengths given.
        checked(unsafe {
            let fd = self.socket.as_raw_fd();
            libc::sendto(
                fd,
                packet.as_ptr().cast(),
                packet.len(),
                0,
                to.as_ptr().cast(),
                to.len() as u32,
            )
        })
    }

    /// Whether a packet of this socket still waits in a queue, the driver's included.
    pub(crate) fn has_unsent(&self) -> bool {
        let mut bytes: c_int = 0;
        // SAFETY: SIOCOUTQ writes one int, to the one that is passed.
        unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::TIOCOUTQ, &raw mut bytes) };
        bytes > 0
    }

    /// Lets this many bytes wait in queues, whatever `net.core.wmem_max` says.
    pub(crate) fn force_send_buffer(&self, bytes: c_int) -> io::Result<()> {
        self.set_option(libc::SOL_SOCKET, libc::SO_SNDBUFFORCE, bytes.as_bytes())
    }

    /// Adds a group to the interface's list or takes it off. Closing the socket takes all off.
    pub(crate) fn set_membership(
        &self,
        index: IfIndex,
        mgid: Mgid,
        member: bool,
    ) -> io::Result<()> {
        let membership = Membership {
            ifindex: index.0,
            kind: libc::PACKET_MR_MULTICAST as u16,
            length: ADDRESS_LEN.into(),
            address: mgid.link_address(),
        };
        let option =
            if member { libc::PACKET_ADD_MEMBERSHIP } else { libc::PACKET_DROP_MEMBERSHIP };
        self.set_option(libc::SOL_PACKET, option, membership.as_bytes())
    }

    fn set_option(&self, level: c_int, option: c_int, value: &[u8]) -> io::Result<()> {
        // SAFETY: `value` is live for the call, and the kernel reads only the length given.
        let result = unsafe {
            libc::setsockopt(
                self.socket.as_raw_fd(),
                level,
                option,
                value.as_ptr().cast(),
                value.len() as u32,
            )
        };
        checked(result as isize)
    }
}
