//! One exchange with the SA through the kernel's umad device.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;

use zerocopy::big_endian::{U16, U32, U64};
use zerocopy::{FromBytes, FromZeros, Immutable, IntoBytes};

use crate::record::RawRecord;
use crate::{Method, Record};

const SA_CLASS: u8 = 3;
const SA_CLASS_VERSION: u8 = 2;
const GSI_QKEY: u32 = 0x8001_0000;
const MAD_BYTES: usize = 256;
/// As in the fabric module's `faults.c`.
const OBSERVER_MARK: u16 = 0x1ab;
const TIMEOUT_MS: u32 = 2000;
/// Room for every membership that a full fabric can have.
const LONGEST_REPLY: usize = 1 << 20;

/// `struct ib_user_mad_reg_req`
#[derive(Default)]
#[repr(C)]
pub(crate) struct Registration {
    id: u32,
    method_mask: [u32; 4],
    qpn: u8,
    class: u8,
    class_version: u8,
    oui: [u8; 3],
    rmpp_version: u8,
}

#[allow(unsafe_code, unreachable_pub, reason = "nix declares ioctls as public and unsafe")]
mod ioctl {
    nix::ioctl_readwrite!(register_agent, 0x1b, 1, super::Registration);
    nix::ioctl_none!(enable_pkey, 0x1b, 3);
}

/// `struct ib_user_mad_hdr`, then the headers of an SA MAD.
#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Headers {
    agent: u32,
    errno: u32,
    timeout_ms: u32,
    retries: u32,
    length: u32,
    qpn: U32,
    qkey: U32,
    lid: U16,
    rest_of_address: [u8; 34],

    base_version: u8,
    class: u8,
    class_version: u8,
    method: u8,
    status: U16,
    class_specific: U16,
    tid: U64,
    attribute: U16,
    modifier_and_rmpp: [u8; 18],
    sm_key: U64,
    record_words: U16,
    reserved: U16,
    mask: U64,
}
const UMAD_HEADER_BYTES: usize = std::mem::offset_of!(Headers, base_version);

pub(crate) struct Request {
    pub(crate) method: Method,
    pub(crate) attribute: u16,
    pub(crate) mask: u64,
    pub(crate) sm_key: u64,
    /// Whether the fabric should spare it every fault and leave it out of the wire log.
    pub(crate) observer: bool,
    pub(crate) record: RawRecord,
}

pub(crate) struct Reply {
    pub(crate) status: u16,
    pub(crate) source_lid: u16,
    pub(crate) records: Vec<Record>,
}

/// Sends the request once from the adapter's port. `None` if no answer comes.
pub(crate) fn exchange(adapter: usize, request: &Request) -> io::Result<Option<Reply>> {
    // umad devices are numbered in the order of the fabric's ports.
    let mut device =
        File::options().read(true).write(true).open(format!("/dev/infiniband/umad{adapter}"))?;
    let headers = Headers {
        agent: register(&device)?,
        timeout_ms: TIMEOUT_MS,
        qpn: 1.into(),
        qkey: GSI_QKEY.into(),
        lid: sm_lid(adapter)?.into(),
        base_version: 1,
        class: SA_CLASS,
        class_version: SA_CLASS_VERSION,
        method: request.method.code(),
        class_specific: if request.observer { OBSERVER_MARK } else { 0 }.into(),
        tid: 1.into(),
        attribute: request.attribute.into(),
        sm_key: request.sm_key.into(),
        mask: request.mask.into(),
        ..Headers::new_zeroed()
    };
    let mut message = [headers.as_bytes(), request.record.as_bytes()].concat();
    message.resize(UMAD_HEADER_BYTES + MAD_BYTES, 0);
    device.write_all(&message)?;

    let mut reply = vec![0; LONGEST_REPLY];
    let length = device.read(&mut reply)?;
    let (headers, _) = Headers::read_from_prefix(&reply).expect("the buffer is longer");
    if headers.errno != 0 {
        return Ok(None);
    }
    let stride = size_of::<RawRecord>().max(usize::from(headers.record_words.get()) * 8);
    // The answer to a Get may end with its record, which can be shorter than a member's.
    let least = if request.method == Method::Get { size_of::<Headers>() + stride } else { 0 };
    let records = reply[size_of::<Headers>()..length.max(least)]
        .chunks(stride)
        .filter_map(|bytes| RawRecord::read_from_prefix(bytes).ok())
        .map(|(record, _)| record.into())
        .collect();
    Ok(Some(Reply { status: headers.status.get(), source_lid: headers.lid.get(), records }))
}

#[allow(unsafe_code, reason = "umad is set up by ioctl")]
fn register(device: &File) -> io::Result<u32> {
    let mut registration = Registration {
        qpn: 1,
        class: SA_CLASS,
        class_version: SA_CLASS_VERSION,
        rmpp_version: 1,
        ..Registration::default()
    };
    // SAFETY: the descriptor is an open umad device, and this request takes no argument.
    unsafe { ioctl::enable_pkey(device.as_raw_fd()) }?;
    // SAFETY: `Registration` has the layout that this request reads and writes, and outlives it.
    unsafe { ioctl::register_agent(device.as_raw_fd(), &raw mut registration) }?;
    Ok(registration.id)
}

/// Reads a file of the port's directory in sysfs.
pub(crate) fn port_attribute(adapter: usize, name: &str) -> io::Result<String> {
    let read = |path: String| fs::read_to_string(path).map(|text| text.trim().to_owned());
    let device = read(format!("/sys/class/infiniband_mad/umad{adapter}/ibdev"))?;
    let port = read(format!("/sys/class/infiniband_mad/umad{adapter}/port"))?;
    read(format!("/sys/class/infiniband/{device}/ports/{port}/{name}"))
}

pub(crate) fn sm_lid(adapter: usize) -> io::Result<u16> {
    let text = port_attribute(adapter, "sm_lid")?;
    u16::from_str_radix(text.trim_start_matches("0x"), 16).map_err(io::Error::other)
}
