//! The device through which the gate hands packets to the daemon. It vanishes with the daemon.
//!
//! A tap and not a tun: a redirect keeps the link header only for a tap, and the gate writes its
//! note there.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::net::IpAddr;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::fs::OpenOptionsExt;
use std::time::Duration;

use ibmcast_core::{Destination, IfIndex, Packet, Sequence, Uid};
use zerocopy::FromBytes;

use crate::error::{Error, Step};
use crate::{Netlink, layout, reports};

/// Only one device can have this name, so only one daemon can run in a network namespace. No
/// pattern for real interfaces, such as `ib*`, may match it: a network manager would give it the
/// node's address.
const NAME: &str = "_mcast_gate";
/// Its name in version 0.1.0.
const FORMER_NAME: &str = "ibmcast";
/// The most that the kernel allows.
const QUEUE_LENGTH: u32 = 32_767;
const _: () = assert!(QUEUE_LENGTH > layout::ROOM);
const LARGEST_FRAME: usize = 65_536 + size_of::<layout::note>();

/// What the gate has to say.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Note {
    /// A packet that is now the daemon's to replay or drop.
    Diverted(IfIndex, Destination, Packet),
    /// A copy of a packet that passed with no open rule.
    Passed(IfIndex, Destination, Packet),
    /// A copy of a packet from a socket that has taken over a flow.
    Sender(IfIndex, Destination, Packet),
    /// The kernel sent an IGMP or MLD report, which names these groups as left.
    Report(IfIndex, Vec<IpAddr>),
    /// The gate took the daemon for hung, and has been passing everything.
    Stalled,
    /// A frame that is not the gate's.
    Stray,
}

/// The tap device.
#[derive(Debug)]
pub struct Tap {
    file: File,
    index: IfIndex,
    buffer: Vec<u8>,
}

impl Tap {
    /// Creates the device and brings it up.
    pub async fn create(netlink: &Netlink) -> Result<Self, Error> {
        const CREATE: &str = "create the tap device";
        let file = OpenOptions::new()
            .read(true)
            .write(true)
            .custom_flags(libc::O_NONBLOCK)
            .open("/dev/net/tun")
            .step_with_hint("open /dev/net/tun", "; run `modprobe tun`")?;
        let taken = |name| {
            let reason =
                format!("another ibmcast daemon is running here: the device `{name}` exists");
            Err(Error::new("start", reason))
        };
        if netlink.index_of(FORMER_NAME).await.is_ok() {
            return taken(FORMER_NAME);
        }
        match name_device(&file) {
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => return taken(NAME),
            outcome => outcome.step(CREATE)?,
        }
        let index = netlink.index_of(NAME).await.step(CREATE)?;
        netlink.bring_up_quietly(index, QUEUE_LENGTH).await.step(CREATE)?;
        Ok(Self { file, index, buffer: vec![0; LARGEST_FRAME] })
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
    pub fn read(&mut self) -> io::Result<Note> {
        let length = self.file.read(&mut self.buffer)?;
        Ok(self.buffer.get(..length).map_or(Note::Stray, Note::from))
    }
}

impl AsRawFd for Tap {
    fn as_raw_fd(&self) -> RawFd {
        self.file.as_raw_fd()
    }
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

impl From<&[u8]> for Note {
    fn from(frame: &[u8]) -> Self {
        parse(frame).unwrap_or(Self::Stray)
    }
}

fn parse(frame: &[u8]) -> Option<Note> {
    let (header, ip) = layout::note::read_from_prefix(frame).ok()?;
    if u32::from(u16::from_be(header.ethertype)) != layout::NOTE_ETHERTYPE {
        return None;
    }
    let index = IfIndex(header.ifindex);
    let address = match ip.first()? >> 4 {
        6 => IpAddr::from(*ip.get(24..)?.first_chunk::<16>()?),
        _ => IpAddr::from(*ip.get(16..)?.first_chunk::<4>()?),
    };
    let destination = Destination { address, control: header.control != 0 };
    let packet = || Packet {
        sender: Uid(header.uid),
        sequence: Sequence(header.sequence),
        // The note has no room for a time.
        first: (u32::from(header.kind) != layout::NOTE_DIVERTED).then(Duration::default),
        mark: header.mark,
        priority: header.priority,
        bytes: ip.into(),
    };
    match u32::from(header.kind) {
        layout::NOTE_NUDGE => Some(Note::Stalled),
        layout::NOTE_REPORT => Some(Note::Report(index, reports::groups_left(ip))),
        _ if !address.is_multicast() => None,
        layout::NOTE_DIVERTED | layout::NOTE_FIRST => {
            Some(Note::Diverted(index, destination, packet()))
        }
        layout::NOTE_PASSED => Some(Note::Passed(index, destination, packet())),
        layout::NOTE_SENDER => Some(Note::Sender(index, destination, packet())),
        _ => None,
    }
}
