//! Questions to a switch itself: subnet management packets (SMPs), routed by LID, with no M_Key.

use zerocopy::FromBytes;
use zerocopy::network_endian::U16;

use super::reply::{check_header, split};
use super::wire::{self, MAD_LEN, MadHeader, method};
use crate::{MalformedReply, Mlid};

const CLASS: u8 = 1;
const CLASS_VERSION: u8 = 1;
const SWITCH_INFO: u16 = 0x12;
const MULTICAST_FORWARDING_TABLE: u16 = 0x1b;
/// Where MulticastFDBTop is in SwitchInfo, in 16-bit words.
const TOP_WORD: usize = 9;

/// What follows the header of an SMP.
#[derive(FromBytes)]
#[repr(C)]
struct Body {
    key_and_reserved: [u8; 40],
    data: [U16; MftBlock::MLIDS],
}

/// The part of a switch's multicast table that one SMP holds: 32 MLIDs by 16 ports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MftBlock {
    number: u16,
    position: u8,
}

impl MftBlock {
    /// The rows of a block.
    pub const MLIDS: usize = 32;
    /// Its columns.
    pub const PORTS: u8 = 16;

    /// The block that says whether `mlid` goes out of `port`.
    pub const fn of(mlid: Mlid, port: u8) -> Self {
        Self { number: mlid.index() / Self::MLIDS as u16, position: port / Self::PORTS }
    }

    fn modifier(self) -> u32 {
        u32::from(self.position) << 28 | u32::from(self.number)
    }
}

/// The contents of an [`MftBlock`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PortMasks([u16; MftBlock::MLIDS]);

impl PortMasks {
    /// Whether `mlid` goes out of `port`, both of this block.
    pub const fn forwards(&self, mlid: Mlid, port: u8) -> bool {
        self.0[mlid.index() as usize % MftBlock::MLIDS] >> (port % MftBlock::PORTS) & 1 == 1
    }
}

/// A Get. Nothing here can change a switch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SwitchQuestion {
    /// Above which MLID does it ignore its table?
    Top,
    /// What is in this block of its table?
    Block(MftBlock),
}

/// A switch's answer to a [`SwitchQuestion`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SwitchAnswer {
    /// The highest LID that it forwards by its multicast table.
    Top(u16),
    /// The block.
    Block(PortMasks),
    /// It will not say.
    Refused,
}

impl SwitchQuestion {
    fn attribute_and_modifier(self) -> (u16, u32) {
        match self {
            Self::Top => (SWITCH_INFO, 0),
            Self::Block(block) => (MULTICAST_FORWARDING_TABLE, block.modifier()),
        }
    }

    /// The MAD that asks it, with transaction 0.
    pub fn encode(self) -> [u8; MAD_LEN] {
        let (attribute, modifier) = self.attribute_and_modifier();
        let header = MadHeader::request(CLASS, CLASS_VERSION, method::GET, attribute);
        wire::padded(&MadHeader { attribute_modifier: modifier.into(), ..header }, &[])
    }

    /// Reads `mad` as its answer.
    pub fn decode(self, mad: &[u8]) -> Result<SwitchAnswer, MalformedReply> {
        let (attribute, modifier) = self.attribute_and_modifier();
        let (header, rest) = split::<MadHeader>(mad)?;
        check_header(&header, CLASS, method::GET, attribute)?;
        let words = split::<Body>(rest)?.0.data.map(U16::get);
        match self {
            _ if header.status.get() != 0 => Ok(SwitchAnswer::Refused),
            _ if header.attribute_modifier.get() != modifier => Err(MalformedReply::Subject),
            // A switch without that field has 0 there, and uses all of its table.
            Self::Top if words[TOP_WORD] == 0 => Ok(SwitchAnswer::Top(u16::MAX)),
            Self::Top => Ok(SwitchAnswer::Top(words[TOP_WORD])),
            Self::Block(_) => Ok(SwitchAnswer::Block(PortMasks(words))),
        }
    }
}
