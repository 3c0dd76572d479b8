//! Asking another process's socket which groups it has joined. Linux lists groups by interface
//! only, and tells a socket's own to whoever has the socket.
#![allow(unsafe_code)]

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

use ibmcast_core::{IfIndex, Uid};
use libc::{c_int, socklen_t};
use rustix::fs::{fstat, getxattr, stat};
use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
use socket2::SockAddr;

const SIOCGSKNS: libc::Ioctl = 0x894c;
/// What the kernel charges a socket for one membership, at least.
const IPV4_MEMBERSHIP_BYTES: u32 = 48;
const IPV6_MEMBERSHIP_BYTES: u32 = 56;

/// `struct group_filter`, with no room for sources.
#[repr(C)]
struct GroupFilter {
    interface: u32,
    group: socket2::SockAddrStorage,
    mode: u32,
    sources: u32,
}

/// A copy of another process's descriptor. It keeps the socket open, so it is for a moment only.
#[derive(Debug)]
pub struct BorrowedSocket {
    socket: OwnedFd,
    ipv6: bool,
    /// Of the memory for its options, what no membership found so far explains.
    unexplained: u32,
}

impl BorrowedSocket {
    /// The socket, if it is a UDP or raw one of this network namespace and may have joined a group.
    ///
    /// This takes Linux 5.6 and `CAP_SYS_PTRACE`. The socket takes on the caller's `net_cls` and
    /// `net_prio` cgroups.
    pub fn of(pid: i32, descriptor: RawFd) -> io::Result<Option<Self>> {
        let mut name = [0; 16];
        let path = format!("/proc/{pid}/fd/{descriptor}");
        let length = getxattr(path, "system.sockprotoname", &mut name)?;
        let ipv6 = match &name[..length] {
            b"UDP\0" | b"RAW\0" => false,
            b"UDPv6\0" | b"RAWv6\0" => true,
            _ => return Ok(None),
        };
        let pid = Pid::from_raw(pid).ok_or(io::ErrorKind::InvalidInput)?;
        let process = pidfd_open(pid, PidfdFlags::empty())?;
        let socket = pidfd_getfd(process, descriptor, PidfdGetfdFlags::empty())?;
        let mut memory = [0_u32; libc::SK_MEMINFO_OPTMEM as usize + 1];
        get_option(&socket, libc::SOL_SOCKET, libc::SO_MEMINFO, &mut memory)?;
        let [.., unexplained] = memory;
        let borrowed = Self { socket, ipv6, unexplained };
        Ok((borrowed.may_have_more() && borrowed.is_in_our_namespace()?).then_some(borrowed))
    }

    fn is_in_our_namespace(&self) -> io::Result<bool> {
        // SAFETY: the request takes no argument, and returns a new descriptor, which is ours to own.
        let namespace = unsafe {
            match libc::ioctl(self.socket.as_raw_fd(), SIOCGSKNS) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => OwnedFd::from_raw_fd(descriptor),
            }
        };
        Ok(fstat(namespace)?.st_ino == stat("/proc/self/ns/net")?.st_ino)
    }

    /// The user who opened it.
    pub fn owner(&self) -> io::Result<Uid> {
        Ok(Uid(fstat(&self.socket)?.st_uid))
    }

    /// Whether it may have joined a group besides those that have been found.
    pub fn may_have_more(&self) -> bool {
        self.unexplained >= IPV4_MEMBERSHIP_BYTES
    }

    /// Whether it has joined the group on that interface. Each is to be asked about once.
    pub fn has_joined(&mut self, index: IfIndex, group: IpAddr) -> bool {
        let (level, bytes) = match group {
            IpAddr::V4(_) => (libc::SOL_IP, IPV4_MEMBERSHIP_BYTES),
            IpAddr::V6(_) if self.ipv6 => (libc::SOL_IPV6, IPV6_MEMBERSHIP_BYTES),
            IpAddr::V6(_) => return false,
        };
        let group = SockAddr::from(SocketAddr::new(group, 0)).as_storage();
        let mut filter = GroupFilter { interface: index.0, group, mode: 0, sources: 0 };
        let joined = get_option(&self.socket, level, libc::MCAST_MSFILTER, &mut filter).is_ok();
        if joined {
            self.unexplained = self.unexplained.saturating_sub(bytes);
        }
        joined
    }
}

/// `T` is made of integers only.
fn get_option<T>(socket: &OwnedFd, level: c_int, option: c_int, value: &mut T) -> io::Result<()> {
    let mut length = size_of::<T>() as socklen_t;
    // SAFETY: `value` is live for the call, the kernel writes no more than `length`, and any bytes
    // are a valid `T`.
    let result = unsafe {
        let value = std::ptr::from_mut(value).cast();
        libc::getsockopt(socket.as_raw_fd(), level, option, value, &raw mut length)
    };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
