//! Byte layouts and constants of the SA class.

use zerocopy::{
    FromBytes, Immutable, IntoBytes,
    network_endian::{U16, U32, U64},
};

use crate::text::CODE_MASK;
use crate::{FlowLabel, GroupAttributes, HopLimit, Mtu, QKey, Rate, Sl, TClass};

/// The size of one MAD. Only a table, reassembled from several, is longer.
pub const MAD_LEN: usize = 256;

const BASE_VERSION: u8 = 1;
pub(super) const SA_CLASS: u8 = 3;
const SA_CLASS_VERSION: u8 = 2;

pub(super) mod method {
    pub(crate) const GET: u8 = 0x01;
    pub(crate) const SET: u8 = 0x02;
    pub(crate) const GET_TABLE: u8 = 0x12;
    pub(crate) const DELETE: u8 = 0x15;
    pub(crate) const RESPONSE: u8 = 0x80;
}

pub(super) mod attribute {
    pub(crate) const CLASS_PORT_INFO: u16 = 0x01;
    pub(crate) const NODE_RECORD: u16 = 0x11;
    pub(crate) const PORT_INFO_RECORD: u16 = 0x12;
    pub(crate) const SWITCH_INFO_RECORD: u16 = 0x14;
    pub(crate) const SM_INFO_RECORD: u16 = 0x18;
    pub(crate) const LINK_RECORD: u16 = 0x20;
    pub(crate) const MEMBER_RECORD: u16 = 0x38;
}

/// Component mask bits, which say what fields of a request count.
pub(super) mod component {
    /// The LID that starts the records of links, ports, switches and SMs.
    pub(crate) const LID: u64 = 1 << 0;
    pub(crate) const PORT_NUMBER: u64 = 1 << 1;

    pub(crate) const MGID: u64 = 1 << 0;
    pub(crate) const PORT_GID: u64 = 1 << 1;
    pub(crate) const MLID: u64 = 1 << 3;
    pub(crate) const JOIN_STATE: u64 = 1 << 16;
    /// What Linux sends in an IPoIB join: all but MLID, scope, packet lifetime and proxy.
    pub(crate) const JOIN: u64 = 0x1_73f7;
}

/// The selector "exactly", in the top bits of the MTU and rate bytes.
const EXACTLY: u8 = 2 << 6;

/// The header that all MADs share.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct MadHeader {
    pub(super) base_version: u8,
    pub(super) class: u8,
    pub(super) class_version: u8,
    pub(super) method: u8,
    pub(super) status: U16,
    pub(super) class_specific: U16,
    /// The top half of the transaction ID, which the kernel overwrites.
    pub(super) agent: U32,
    pub(super) transaction: U32,
    pub(super) attribute: U16,
    pub(super) reserved: U16,
    pub(super) attribute_modifier: U32,
}

impl MadHeader {
    pub(super) fn request(class: u8, class_version: u8, method: u8, attribute: u16) -> Self {
        let attribute = attribute.into();
        Self {
            base_version: BASE_VERSION,
            class,
            class_version,
            method,
            attribute,
            ..Self::default()
        }
    }
}

/// A MAD of these parts, and zeros after them.
pub(super) fn padded(header: &MadHeader, parts: &[&[u8]]) -> [u8; MAD_LEN] {
    let mut mad = [0; MAD_LEN];
    let bytes = header.as_bytes().iter().chain(parts.iter().copied().flatten());
    mad.iter_mut().zip(bytes).for_each(|(place, byte)| *place = *byte);
    mad
}

pub(super) fn sa_request(
    method: u8,
    attribute: u16,
    header: &SaHeader,
    record: &[u8],
) -> [u8; MAD_LEN] {
    padded(
        &MadHeader::request(SA_CLASS, SA_CLASS_VERSION, method, attribute),
        &[header.as_bytes(), record],
    )
}

/// The same request with another transaction ID.
pub fn with_transaction(mut mad: [u8; MAD_LEN], transaction: u32) -> [u8; MAD_LEN] {
    const AT: usize = std::mem::offset_of!(MadHeader, transaction);
    mad[AT..AT + size_of::<u32>()].copy_from_slice(&transaction.to_be_bytes());
    mad
}

/// What follows the [`MadHeader`] in the SA class.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct SaHeader {
    pub(super) rmpp: [u8; 12],
    pub(super) sm_key: U64,
    /// The distance between the records of a table, in units of 8 bytes.
    pub(super) attribute_offset: U16,
    pub(super) reserved: U16,
    pub(super) component_mask: U64,
}

/// MCMemberRecord.
#[derive(Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct MemberRecord {
    pub(super) mgid: [u8; 16],
    pub(super) port_gid: [u8; 16],
    qkey: U32,
    pub(super) mlid: U16,
    mtu: u8,
    tclass: u8,
    pub(super) pkey: U16,
    rate: u8,
    packet_lifetime: u8,
    /// SL in 4 bits, FlowLabel in 20, HopLimit in 8.
    sl_flow_hop: U32,
    /// Scope in the high 4 bits, JoinState in the low.
    pub(super) scope_state: u8,
    proxy_and_reserved: [u8; 3],
}

impl MemberRecord {
    pub(super) fn attributes(&self) -> GroupAttributes {
        let sl_flow_hop = self.sl_flow_hop.get();
        GroupAttributes {
            qkey: QKey(self.qkey.get()),
            tclass: TClass(self.tclass),
            flow_label: FlowLabel::from_low_bits(sl_flow_hop >> 8),
            sl: Sl::from_low_bits(sl_flow_hop >> 28),
            mtu: Mtu::from_code(self.mtu),
            rate: Rate::from_code(self.rate),
            hop_limit: HopLimit(sl_flow_hop as u8),
        }
    }

    pub(super) fn has_lifetime(&self) -> bool {
        self.packet_lifetime & CODE_MASK != 0
    }

    pub(super) fn set_attributes(&mut self, attributes: GroupAttributes) {
        self.qkey.set(attributes.qkey.0);
        self.tclass = attributes.tclass.0;
        self.mtu = EXACTLY | attributes.mtu.code();
        self.rate = EXACTLY | attributes.rate.code();
        self.sl_flow_hop.set(
            u32::from(attributes.sl.get()) << 28
                | attributes.flow_label.get() << 8
                | u32::from(attributes.hop_limit.0),
        );
    }
}

/// The start of ClassPortInfo.
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct ClassPortInfo {
    base_version: u8,
    class_version: u8,
    capability_mask: U16,
    /// CapabilityMask2 in 27 bits, RespTimeValue in 5.
    capability_mask2_and_time: U32,
}

impl ClassPortInfo {
    pub(super) fn is_omni_path(&self) -> bool {
        self.base_version == 0x80
    }

    pub(super) fn has_send_only_full_member(&self) -> bool {
        const SEND_ONLY_FULL_MEMBER: u32 = 1 << 12;
        // opa-fm has had it since 10.11.1.3, and clears the bit in answers of this format.
        self.is_omni_path()
            || (self.capability_mask2_and_time.get() >> 5) & SEND_ONLY_FULL_MEMBER != 0
    }
}

/// LinkRecord.
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct LinkRecord {
    pub(super) from_lid: U16,
    pub(super) from_port: u8,
    pub(super) to_port: u8,
    pub(super) to_lid: U16,
}

/// NodeRecord.
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct NodeRecord {
    pub(super) lid: U16,
    reserved_and_versions: [u8; 4],
    pub(super) node_type: u8,
    ports: u8,
    system_and_node_guids: [U64; 2],
    pub(super) port_guid: U64,
    rest_of_node_info: [u8; 12],
    pub(super) description: [u8; 64],
}

impl NodeRecord {
    pub(super) const SWITCH: u8 = 2;
}

/// The start of PortInfoRecord.
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct PortInfoRecord {
    lid_port_and_options: [u8; 4],
    start_of_port_info: [u8; 34],
    /// M_KeyProtectBits in the top 2 bits.
    protection_and_lmc: u8,
}

impl PortInfoRecord {
    pub(super) fn protects_gets(&self) -> bool {
        self.protection_and_lmc >> 6 >= 2
    }
}

/// The start of SMInfoRecord.
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct SmInfoRecord {
    pub(super) lid: U16,
    reserved: U16,
    guid: U64,
    sm_key: U64,
    pub(super) activity_count: U32,
}

/// The start of SwitchInfoRecord.
#[derive(FromBytes)]
#[repr(C)]
pub(super) struct SwitchInfoRecord {
    pub(super) lid: U16,
    reserved: U16,
    linear_capacity: U16,
    random_capacity: U16,
    pub(super) multicast_capacity: U16,
}
