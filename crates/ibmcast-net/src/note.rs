//! The frames that the gate sends to the daemon: a note, and an IP packet.

use std::net::IpAddr;
use std::time::Duration;

use bytes::Bytes;
use ibmcast_core::{Destination, IfIndex, Packet, Sequence, Uid};
use zerocopy::FromBytes;

use crate::{layout, reports};

pub(crate) const HEADER: usize = size_of::<layout::note>();
pub(crate) const LARGEST_FRAME: usize = HEADER + 65_536;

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

impl Note {
    /// `keep` gives the copy of the frame that a diverted packet is to live in.
    pub(crate) fn parse(frame: &[u8], keep: impl FnOnce() -> Bytes) -> Self {
        parse(frame, keep).unwrap_or(Self::Stray)
    }
}

impl From<&[u8]> for Note {
    fn from(frame: &[u8]) -> Self {
        Self::parse(frame, || Bytes::copy_from_slice(frame))
    }
}

fn split(frame: &[u8]) -> Option<(layout::note, &[u8])> {
    let (header, ip) = layout::note::read_from_prefix(frame).ok()?;
    (u32::from(u16::from_be(header.ethertype)) == layout::NOTE_ETHERTYPE).then_some((header, ip))
}

/// The frame that a buffer starts with, as long as its IP header says.
pub(crate) fn whole_frame(buffer: &[u8]) -> Option<&[u8]> {
    let length = match *split(buffer)?.1 {
        [0x60..=0x6f, _, _, _, high, low, ..] => 40 + usize::from(u16::from_be_bytes([high, low])),
        [_, _, high, low, ..] => u16::from_be_bytes([high, low]).into(),
        _ => return None,
    };
    buffer.get(..HEADER + length)
}

fn parse(frame: &[u8], keep: impl FnOnce() -> Bytes) -> Option<Note> {
    let (header, ip) = split(frame)?;
    let index = IfIndex(header.ifindex);
    let address = match ip.first()? >> 4 {
        6 => IpAddr::from(*ip.get(24..)?.first_chunk::<16>()?),
        _ => IpAddr::from(*ip.get(16..)?.first_chunk::<4>()?),
    };
    let destination = Destination { address, control: header.control != 0 };
    let packet = |bytes| Packet {
        sender: Uid(header.uid),
        sequence: Sequence(header.sequence),
        // The note has no room for a time.
        first: (u32::from(header.kind) != layout::NOTE_DIVERTED).then(Duration::default),
        mark: header.mark,
        priority: header.priority,
        bytes,
    };
    match u32::from(header.kind) {
        layout::NOTE_NUDGE => Some(Note::Stalled),
        layout::NOTE_REPORT => Some(Note::Report(index, reports::groups_left(ip))),
        _ if !address.is_multicast() => None,
        layout::NOTE_DIVERTED | layout::NOTE_FIRST => {
            Some(Note::Diverted(index, destination, packet(keep().slice(HEADER..))))
        }
        layout::NOTE_PASSED => {
            Some(Note::Passed(index, destination, packet(Bytes::copy_from_slice(ip))))
        }
        layout::NOTE_SENDER => {
            Some(Note::Sender(index, destination, packet(Bytes::copy_from_slice(ip))))
        }
        _ => None,
    }
}
