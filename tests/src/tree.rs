//! A spine over four leaves, which keeps OpenSM as busy as a large fabric does.
//!
//! For each join OpenSM writes every block of 32 MLIDs that is in use, once for every 16 ports, to
//! every switch. Five switches of 254 ports take 80 SMPs a block, so the groups of absent hosts set
//! the number of SMPs, and a delay on each sets the time. OpenSM and the kernel need 29 µs of the
//! guest's processor for one, which is already near the larger fabric's slowest.

use std::fmt::Write;

const LEAVES: usize = 4;
/// A leaf's port to the spine.
const UPLINK: usize = 254;

/// The fabric that a tree plays. Adapter N is on leaf N % 4.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tree {
    /// No other groups and no delay: the shape alone, at little cost.
    Bare,
    /// 648 hosts: a join costs over 1386 SMPs, and its path is ready after 32 to 75 ms.
    Hosts648,
    /// 2048 hosts: a join costs over 6432 SMPs, and its path is ready after 125 to 212 ms.
    Hosts2048,
}

impl Tree {
    /// The size of its multicast tables, of which the absent hosts leave most free.
    pub const MLIDS: usize = 16_384;

    pub(crate) fn module_options(self) -> [String; 2] {
        let (least, most) = match self {
            Self::Bare | Self::Hosts2048 => (0, 0),
            Self::Hosts648 => (10, 100),
        };
        [format!("leaves={LEAVES}"), format!("smp_delay_us={least},{most}")]
    }

    /// The absent hosts' groups, for `partitions.conf`, in a partition that no adapter is in.
    pub(crate) fn other_groups(self) -> String {
        let blocks = match self {
            Self::Bare => return String::new(),
            Self::Hosts648 => 17,
            Self::Hosts2048 => 80,
        };
        let mut text = "\nAbsent=0x7ab5 :\n".to_owned();
        for group in 1..=blocks * 32 {
            writeln!(text, "mgid=ff15:ab5::{group:x}").expect("writing to a string");
        }
        text + "ALL_SWITCHES=full ;"
    }
}

/// A step of a multicast packet's way.
#[derive(Clone, Copy, Debug)]
pub enum Hop {
    /// From this adapter's leaf to the spine.
    UpFromLeafOf(usize),
    /// From the spine to this adapter's leaf.
    DownToLeafOf(usize),
    /// From its switch to this adapter.
    ToAdapter(usize),
}

impl Hop {
    /// As in the fabric module's `cables.c`.
    #[track_caller]
    pub(crate) fn switch_and_port(self, tree: Option<Tree>) -> (usize, usize) {
        match (self, tree) {
            (Self::ToAdapter(adapter), None) => (0, 1 + adapter),
            (_, None) => panic!("one switch has no hop {self:?}"),
            (Self::ToAdapter(adapter), _) => (1 + adapter % LEAVES, 1 + adapter / LEAVES),
            (Self::UpFromLeafOf(adapter), _) => (1 + adapter % LEAVES, UPLINK),
            (Self::DownToLeafOf(adapter), _) => (0, 1 + adapter % LEAVES),
        }
    }
}
