//! The component mask of a membership request, as it appears in an SM's log.

use std::fmt;

/// The fields of an MCMemberRecord, from bit 0 up.
const FIELDS: [&str; 18] = [
    "MGID",
    "PortGID",
    "Q_Key",
    "MLID",
    "MTUSelector",
    "MTU",
    "TClass",
    "P_Key",
    "RateSelector",
    "Rate",
    "PacketLifeTimeSelector",
    "PacketLifeTime",
    "SL",
    "FlowLabel",
    "HopLimit",
    "Scope",
    "JoinState",
    "ProxyJoin",
];

/// What a join must carry to create its group, in the order that the specification names them.
const NEEDED_TO_CREATE: [&str; 8] =
    ["MGID", "PortGID", "JoinState", "P_Key", "Q_Key", "TClass", "FlowLabel", "SL"];

/// Which fields of a membership request count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ComponentMask(u32);

impl ComponentMask {
    /// The mask, if every bit of it stands for a field.
    pub fn new(bits: u64) -> Option<Self> {
        u32::try_from(bits).ok().filter(|bits| bits >> FIELDS.len() == 0).map(Self)
    }

    /// The names of the fields that it has.
    pub fn fields(self) -> Vec<&'static str> {
        let present = FIELDS.into_iter().enumerate().filter(|(bit, _)| self.0 >> bit & 1 == 1);
        present.map(|(_, name)| name).collect()
    }

    /// The names of the fields without which a join cannot create a group.
    pub fn lacks_to_create(self) -> Vec<&'static str> {
        let fields = self.fields();
        NEEDED_TO_CREATE.into_iter().filter(|name| !fields.contains(name)).collect()
    }

    /// The software that is known to send this mask.
    pub fn usual_sender(self) -> Option<&'static str> {
        Some(match self.0 {
            0x1_0083 => "Linux's broadcast join, or a sender on FreeBSD or on Linux before 4.3",
            0x1_30c7 => "rdma_cm in the UDP port space",
            0x1_73f7 => "Linux IPoIB, or rdma_cm in the IPoIB port space",
            0x1_b3f7 => "ibacm",
            _ => return None,
        })
    }
}

impl fmt::Display for ComponentMask {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:#x}", self.0)
    }
}
