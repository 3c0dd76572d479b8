//! What crossed the fabric, as the fabric module logged it.

use std::fmt;
use std::time::Duration;

use zerocopy::big_endian::{U16, U64};
use zerocopy::{FromBytes, IntoBytes};

use crate::record::RawRecord;
use crate::{Gid, Record};

/// The attribute ID of MCMemberRecord.
pub const MEMBER_RECORD: u16 = 0x38;
/// The attribute ID of SMInfoRecord, which has the SM's activity count.
pub const SM_INFO_RECORD: u16 = 0x18;

/// The method of an SA message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// Asks for one record.
    Get,
    /// Joins.
    Set,
    /// Asks for all records that match.
    GetTable,
    /// Leaves.
    Delete,
    /// Answers a Get or a Set.
    GetResp,
    /// Answers a GetTable.
    GetTableResp,
    /// Answers a Delete.
    DeleteResp,
    /// Any other, by its code.
    Other(u8),
}

impl Method {
    pub(crate) fn code(self) -> u8 {
        match self {
            Self::Get => 0x01,
            Self::Set => 0x02,
            Self::GetTable => 0x12,
            Self::Delete => 0x15,
            Self::GetResp => 0x81,
            Self::GetTableResp => 0x92,
            Self::DeleteResp => 0x95,
            Self::Other(code) => code,
        }
    }

    fn from_code(code: u8) -> Self {
        use Method::*;
        let named = [Get, Set, GetTable, Delete, GetResp, GetTableResp, DeleteResp];
        named.into_iter().find(|method| method.code() == code).unwrap_or(Other(code))
    }

    /// Whether this is an answer, not a request.
    pub fn is_answer(self) -> bool {
        self.code() & 0x80 != 0
    }
}

/// A request to the SA, or its answer.
#[derive(Clone, Copy, Debug)]
pub struct SaMessage {
    /// When it was sent, before any delay that the fabric adds. See [`crate::now`].
    pub time: Duration,
    /// The adapter that asked, in answers too.
    pub adapter: usize,
    /// Its method.
    pub method: Method,
    /// Its attribute ID.
    pub attribute: u16,
    /// The transaction ID, which a request shares with its retries and its answer.
    pub tid: u64,
    /// The component mask.
    pub mask: u64,
    /// See [`crate::status`].
    pub status: u16,
    /// Whether the fabric was told to lose it.
    pub lost: bool,
    /// Its first record; meaningful if the attribute is [`MEMBER_RECORD`].
    pub record: Record,
}

/// A multicast packet at its first switch.
#[derive(Clone, Debug)]
pub struct Packet {
    /// When it crossed.
    pub time: Duration,
    /// The adapter that sent it.
    pub adapter: usize,
    /// The adapters that the switches copied it to.
    pub to: Vec<usize>,
    /// Its payload in bytes, IPoIB's header included.
    pub length: usize,
    /// Its headers. They have no MTU, rate or JoinState, so those are 0.
    pub headers: Record,
}

/// A change to a switch's multicast forwarding table.
#[derive(Clone, Debug)]
pub struct Forwarding {
    /// When the switch took it.
    pub time: Duration,
    /// The switch: 0 is the only one or the spine, and the leaves follow.
    pub switch: usize,
    /// The entry that changed.
    pub mlid: u16,
    /// The adapters on this switch that it now forwards to.
    pub to: Vec<usize>,
    /// For each adapter, a bit for each that its packets now reach through all the switches.
    reach: [u16; 16],
}

/// One entry of the wire log.
#[derive(Clone, Debug)]
pub enum Event {
    /// A request to the SA, or its answer.
    Sa(SaMessage),
    /// A multicast packet; logged after [`crate::Fabric::log_packets`].
    Packet(Packet),
    /// A change to a switch's multicast forwarding table.
    Forwarding(Forwarding),
}

/// `struct event` of the fabric module's `wire.c`.
#[derive(FromBytes)]
#[repr(C)]
struct RawEvent {
    time_ns: U64,
    tid: U64,
    mask: U64,
    kind: u8,
    link: u8,
    method: u8,
    lost: u8,
    attribute: U16,
    status: U16,
    links: U16,
    length: U16,
    record: RawRecord,
}

pub(crate) fn decode(log: &[u8]) -> impl Iterator<Item = Event> {
    log.chunks(size_of::<RawEvent>()).map(|bytes| {
        let raw = RawEvent::read_from_bytes(bytes).expect("a whole event");
        let time = Duration::from_nanos(raw.time_ns.get());
        let adapter = raw.link.into();
        let record = Record::from(raw.record);
        let to = (0..16).filter(|link| raw.links.get() >> link & 1 == 1).collect();
        match raw.kind {
            0 => Event::Sa(SaMessage {
                time,
                adapter,
                method: Method::from_code(raw.method),
                attribute: raw.attribute.get(),
                tid: raw.tid.get(),
                mask: raw.mask.get(),
                status: raw.status.get(),
                lost: raw.lost != 0,
                record,
            }),
            1 => Event::Packet(Packet {
                time,
                adapter,
                to,
                length: raw.length.get().into(),
                headers: record,
            }),
            2 => {
                let (reach, _) =
                    <[U16; 16]>::read_from_prefix(raw.record.as_bytes()).expect("GIDs");
                let (switch, reach) = (raw.link.into(), reach.map(U16::get));
                Event::Forwarding(Forwarding { time, switch, mlid: record.mlid, to, reach })
            }
            kind => panic!("unknown kind of event in the wire log: {kind}"),
        }
    })
}

impl Event {
    /// When it happened. See [`crate::now`].
    pub fn time(&self) -> Duration {
        match self {
            Self::Sa(SaMessage { time, .. })
            | Self::Packet(Packet { time, .. })
            | Self::Forwarding(Forwarding { time, .. }) => *time,
        }
    }

    fn adapter(&self) -> Option<usize> {
        match self {
            Self::Sa(SaMessage { adapter, .. }) | Self::Packet(Packet { adapter, .. }) => {
                Some(*adapter)
            }
            Self::Forwarding(_) => None,
        }
    }

    fn mgid(&self) -> Option<Gid> {
        match self {
            Self::Sa(message) if message.attribute == MEMBER_RECORD => Some(message.record.mgid),
            Self::Packet(packet) => Some(packet.headers.mgid),
            _ => None,
        }
    }
}

impl fmt::Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "[{:12.6}] ", self.time().as_secs_f64())?;
        match self {
            Self::Sa(SaMessage {
                adapter, method, attribute, mask, status, lost, record, ..
            }) => {
                write!(f, "adapter {adapter} {method:?} ")?;
                if *attribute == MEMBER_RECORD {
                    write!(
                        f,
                        "{} state={} mlid={:#x}",
                        record.mgid, record.join_state, record.mlid
                    )?;
                } else {
                    write!(f, "attribute={attribute:#x}")?;
                }
                write!(
                    f,
                    " mask={mask:#x} status={status:#x}{}",
                    if *lost { " (lost)" } else { "" }
                )
            }
            Self::Packet(Packet { adapter, to, length, headers, .. }) => {
                write!(
                    f,
                    "adapter {adapter} sends {length} bytes to {} mlid={:#x}, reaching {to:?}",
                    headers.mgid, headers.mlid
                )
            }
            Self::Forwarding(Forwarding { switch, mlid, to, .. }) => {
                write!(f, "switch {switch} forwards {mlid:#x} to {to:?}")
            }
        }
    }
}

/// A stretch of the wire log, to narrow down and then read.
#[derive(Clone, Debug)]
pub struct Wire {
    /// The events, oldest first.
    pub events: Vec<Event>,
}

impl Wire {
    /// Keeps what happened at or after a reading of [`crate::now`].
    pub fn since(mut self, time: Duration) -> Self {
        self.events.retain(|event| event.time() >= time);
        self
    }

    /// Keeps an adapter's requests, the answers to them, and its packets.
    pub fn of(mut self, adapter: usize) -> Self {
        self.events.retain(|event| event.adapter() == Some(adapter));
        self
    }

    /// Keeps the SA messages and packets that name a group.
    pub fn about(mut self, mgid: Gid) -> Self {
        self.events.retain(|event| event.mgid() == Some(mgid));
        self
    }

    /// The SA messages with this method.
    pub fn messages(&self, method: Method) -> Vec<SaMessage> {
        self.sa_messages().filter(|message| message.method == method).collect()
    }

    /// All requests to the SA.
    pub fn requests(&self) -> Vec<SaMessage> {
        self.sa_messages().filter(|message| !message.method.is_answer()).collect()
    }

    /// All answers from the SA.
    pub fn answers(&self) -> Vec<SaMessage> {
        self.sa_messages().filter(|message| message.method.is_answer()).collect()
    }

    /// The multicast packets.
    pub fn packets(&self) -> Vec<Packet> {
        let packets = self.events.iter().filter_map(|event| match event {
            Event::Packet(packet) => Some(packet.clone()),
            _ => None,
        });
        packets.collect()
    }

    /// The changes to the switches' multicast forwarding tables.
    pub fn forwarding(&self) -> Vec<Forwarding> {
        let changes = self.events.iter().filter_map(|event| match event {
            Event::Forwarding(change) => Some(change.clone()),
            _ => None,
        });
        changes.collect()
    }

    /// When the switches first carried the MLID from one adapter to another: the time at which the
    /// last one on that path was written. MLIDs are used again, so start with [`Self::since`].
    pub fn path_ready(&self, mlid: u16, from: usize, to: usize) -> Option<Duration> {
        let opens = |change: &Forwarding| change.mlid == mlid && change.reach[from] >> to & 1 == 1;
        self.forwarding().into_iter().find(opens).map(|change| change.time)
    }

    fn sa_messages(&self) -> impl Iterator<Item = SaMessage> {
        self.events.iter().filter_map(|event| match event {
            Event::Sa(message) => Some(*message),
            _ => None,
        })
    }
}

impl fmt::Display for Wire {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.events.iter().try_for_each(|event| writeln!(f, "{event}"))
    }
}
