//! The device through which the gate hands packets to the daemon. It vanishes, with what is unread,
//! once nobody has it open.
//!
//! A tap and not a tun: a redirect keeps the link header only for a tap, and the gate writes its
//! note there.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;

use ibmcast_core::IfIndex;
use rustix::fs::{OFlags, fcntl_setfl};

use crate::error::{Error, Step};
use crate::{Netlink, Note, Spool, layout};

/// Only one device can have this name, so only one daemon can run in a network namespace. No
/// pattern for real interfaces, such as `ib*`, may match it: a network manager would give it the
/// node's address.
const NAME: &str = "_mcast_gate";
/// Its name in version 0.1.0.
const FORMER_NAME: &str = "ibmcast";
/// The most that the kernel allows.
const QUEUE_LENGTH: u32 = 32_767;
const _: () = assert!(QUEUE_LENGTH > layout::ROOM);
/// The device can outlive its daemon, so a daemon also has a lock on this.
const NAMESPACE: &str = "/proc/self/ns/net";
const CREATE: &str = "create the tap device";

/// The tap device.
#[derive(Debug)]
pub struct Tap {
    file: File,
    index: IfIndex,
    _presence: Option<File>,
}

impl Tap {
    /// Creates the device and brings it up.
    pub async fn create(netlink: &Netlink) -> Result<Self, Error> {
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open("/dev/net/tun")
            .step_with_hint("open /dev/net/tun", "; run `modprobe tun`")?;
        refuse_former_daemon(netlink).await?;
        match name_device(&file) {
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => return Err(taken(NAME)),
            outcome => outcome.step(CREATE)?,
        }
        Self::bring_up(file, netlink).await
    }

    /// Takes over the device of an earlier daemon, and adds what that left `unread`.
    pub async fn adopt(
        earlier: OwnedFd,
        netlink: &Netlink,
        spool: &mut Spool,
        unread: &mut Vec<Note>,
    ) -> Result<Self, Error> {
        let file = File::from(earlier);
        fcntl_setfl(&file, OFlags::NONBLOCK).step(CREATE)?;
        for _ in 0..=QUEUE_LENGTH {
            match spool.read(&file) {
                Ok(note) => unread.push(note),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                Err(_) => return Self::create(netlink).await,
            }
        }
        Self::bring_up(file, netlink).await
    }

    async fn bring_up(file: File, netlink: &Netlink) -> Result<Self, Error> {
        // Any user can have that lock, so it must not be a condition of starting.
        let presence = File::open(NAMESPACE).ok().filter(|it| it.try_lock_shared().is_ok());
        let index = netlink.index_of(NAME).await.step(CREATE)?;
        netlink.bring_up_quietly(index, QUEUE_LENGTH).await.step(CREATE)?;
        Ok(Self { file, index, _presence: presence })
    }

    /// Fails if a daemon runs in this network namespace.
    pub async fn ensure_unused(netlink: &Netlink) -> Result<(), Error> {
        refuse_former_daemon(netlink).await?;
        let is_locked = || !File::open(NAMESPACE).is_ok_and(|it| it.try_lock().is_ok());
        if netlink.index_of(NAME).await.is_ok() && is_locked() { Err(taken(NAME)) } else { Ok(()) }
    }

    /// The device's number.
    pub fn index(&self) -> IfIndex {
        self.index
    }

    /// Frames that the device has had no room for.
    pub fn drops(&self) -> u64 {
        /// The column of `/proc/net/dev`, after the name.
        const SENT_AND_DROPPED: usize = 11;
        let table = std::fs::read_to_string("/proc/net/dev").unwrap_or_default();
        let mut rows = table.lines().filter_map(|line| line.split_once(':'));
        let row = rows.find(|(name, _)| name.trim() == NAME).map_or("", |(_, row)| row);
        row.split_whitespace().nth(SENT_AND_DROPPED).and_then(|it| it.parse().ok()).unwrap_or(0)
    }

    /// Brings the device up again after someone took it down. False if it is gone.
    pub async fn keep_up(&self, netlink: &Netlink) -> Result<bool, Error> {
        match netlink.bring_up_quietly(self.index, QUEUE_LENGTH).await {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(false),
            outcome => outcome.map(|()| true).step("bring up the tap device"),
        }
    }

    /// The next note. Any error but `WouldBlock` means that the device has been deleted.
    pub fn read(&self, spool: &mut Spool) -> io::Result<Note> {
        spool.read(&self.file)
    }
}

impl AsFd for Tap {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl AsRawFd for Tap {
    fn as_raw_fd(&self) -> RawFd {
        self.file.as_raw_fd()
    }
}

fn taken(name: &str) -> Error {
    let reason = format!("another ibmcast daemon is running here: the device `{name}` exists");
    Error::new("start", reason)
}

async fn refuse_former_daemon(netlink: &Netlink) -> Result<(), Error> {
    netlink.index_of(FORMER_NAME).await.map_or(Ok(()), |_| Err(taken(FORMER_NAME)))
}

#[allow(unsafe_code)]
fn name_device(file: &File) -> io::Result<()> {
    // SAFETY: `ifreq` is plain data, for which all zeros is a valid value.
    let mut request: libc::ifreq = unsafe { std::mem::zeroed() };
    for (to, from) in request.ifr_name.iter_mut().zip(NAME.bytes()) {
        *to = from as libc::c_char;
    }
    request.ifr_ifru.ifru_flags =
        (libc::IFF_TAP | libc::IFF_NO_PI | libc::IFF_TUN_EXCL) as libc::c_short;
    // SAFETY: TUNSETIFF reads and writes one `ifreq`, the one that is passed.
    match unsafe { libc::ioctl(file.as_raw_fd(), libc::TUNSETIFF, &raw mut request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
