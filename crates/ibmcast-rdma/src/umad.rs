//! Sending and receiving management datagrams through libibumad, which no crate covers.

use std::ffi::{CString, c_char, c_int, c_long, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::sync::OnceLock;
use std::time::Duration;

use ibmcast_proto::{Gid, Guid, Lid, PKey, Sl};
use libloading::Library;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::{Error, PortName};

const LIBRARY: &str = "libibumad.so.3";
/// Where the LID is in `ib_mad_addr_t`, in 16-bit words.
const LID_WORD: usize = 4;
/// Its size in 32-bit words, and where its GID is in bytes.
const ADDRESS_WORDS: usize = 11;
const GID_BYTE: usize = 16;
/// The GUID that stands for the SA in every subnet.
const SA_GUID: Guid = Guid(0x0200_0000_0000_0002);

macro_rules! functions {
    ($(fn $name:ident($($argument:ty),*) -> $result:ty;)*) => {
        #[derive(Debug)]
        struct Functions {
            $($name: unsafe extern "C" fn($($argument),*) -> $result,)*
            _library: Library,
        }

        impl Functions {
            fn load() -> Option<Self> {
                // SAFETY: the library has no initialiser with preconditions, the types are those
                // of <infiniband/umad.h>, and it stays loaded for as long as the pointers are kept.
                unsafe {
                    let library = Library::new(LIBRARY).ok()?;
                    Some(Self { $($name: *library.get(stringify!($name)).ok()?,)* _library: library })
                }
            }
        }
    };
}

functions! {
    fn umad_open_port(*const c_char, c_int) -> c_int;
    fn umad_close_port(c_int) -> c_int;
    fn umad_get_fd(c_int) -> c_int;
    fn umad_register(c_int, c_int, c_int, u8, *mut c_long) -> c_int;
    fn umad_size() -> usize;
    fn umad_set_addr(*mut c_void, c_int, c_int, c_int, c_int) -> c_int;
    fn umad_set_grh(*mut c_void, *mut c_void) -> c_int;
    fn umad_set_pkey(*mut c_void, c_int) -> c_int;
    fn umad_get_mad_addr(*mut c_void) -> *const u16;
    fn umad_status(*mut c_void) -> c_int;
    fn umad_send(c_int, c_int, *mut c_void, c_int, c_int, c_int) -> c_int;
    fn umad_recv(c_int, *mut c_void, *mut c_int, c_int) -> c_int;
}

/// A management class, and the queue pair that serves it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Class {
    number: c_int,
    version: c_int,
    /// With 1 the kernel puts a table's segments together.
    rmpp_version: u8,
    queue_pair: c_int,
    qkey: c_int,
}

impl Class {
    pub(crate) const SA: Self = Self {
        number: 3,
        version: 2,
        rmpp_version: 1,
        queue_pair: 1,
        qkey: 0x8001_0000_u32.cast_signed(),
    };
    /// Subnet management packets that are routed by LID.
    pub(crate) const SMP: Self =
        Self { number: 1, version: 1, rmpp_version: 0, queue_pair: 0, qkey: 0 };
}

/// How long the kernel waits for an answer, and how often it asks again, before it returns a request.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Patience {
    pub(crate) each_try_ms: c_int,
    pub(crate) retries: c_int,
}

/// Where a request goes.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Route {
    pub(crate) lid: Lid,
    pub(crate) sl: u8,
    pub(crate) pkey_index: u16,
    /// For a port that sends nothing without a global route header (GRH).
    pub(crate) gid: Option<Gid>,
}

impl Route {
    /// `pkeys` is the port's whole table.
    pub(crate) fn to_sa(port: Gid, lid: Lid, sl: Option<Sl>, pkeys: &[PKey]) -> Self {
        const DEFAULT_PARTITION: [PKey; 2] = [PKey(0xffff), PKey(0x7fff)];
        let index_of = |wanted: &PKey| pkeys.iter().position(|pkey| pkey == wanted);
        let index = DEFAULT_PARTITION.iter().find_map(index_of).unwrap_or(0);
        Self {
            lid,
            sl: sl.map_or(0, Sl::get),
            pkey_index: u16::try_from(index).unwrap_or(0),
            gid: Some(port.with_guid(SA_GUID)),
        }
    }
}

/// An answer, or a request of ours that has come back for want of one.
#[derive(Debug)]
pub(crate) struct Received {
    /// Who answered; none for a request that has come back.
    pub(crate) from: Option<Lid>,
    pub(crate) mad: Vec<u8>,
}

#[derive(Debug)]
pub(crate) struct Umad {
    call: &'static Functions,
    port: c_int,
    agent: c_int,
    class: Class,
    needs_grh: bool,
    header_len: usize,
}

/// Room for the library's header and a MAD, aligned as the header needs.
struct Buffer(Vec<u64>);

impl Buffer {
    fn new(length: usize) -> Self {
        Self(vec![0; length.div_ceil(size_of::<u64>())])
    }

    fn bytes(&mut self) -> &mut [u8] {
        zerocopy::IntoBytes::as_mut_bytes(self.0.as_mut_slice())
    }

    fn pointer(&mut self) -> *mut c_void {
        self.0.as_mut_ptr().cast()
    }
}

fn checked(result: c_int) -> io::Result<c_int> {
    if result < 0 { Err(io::Error::from_raw_os_error(-result)) } else { Ok(result) }
}

impl Umad {
    pub(crate) fn open(name: &PortName, class: Class) -> Result<Self, Error> {
        static FUNCTIONS: OnceLock<Option<Functions>> = OnceLock::new();
        name.check_device("infiniband_mad", "umad", "ib_umad")?;
        let call =
            FUNCTIONS.get_or_init(Functions::load).as_ref().ok_or(Error::Library(LIBRARY))?;
        let adapter = CString::new(name.adapter.as_str()).unwrap_or_default();
        // SAFETY: the name is terminated and live for the call.
        let port = checked(unsafe { (call.umad_open_port)(adapter.as_ptr(), name.number.into()) });
        let port = port.map_err(|error| Error::Call("umad_open_port", error))?;
        // SAFETY: it takes no argument. Its result is final only once a port has been opened.
        let header_len = unsafe { (call.umad_size)() };
        let mut umad = Self { call, port, agent: 0, class, needs_grh: false, header_len };
        // SAFETY: the port is open, and a null mask asks for answers only.
        let agent = unsafe {
            (call.umad_register)(
                port,
                class.number,
                class.version,
                class.rmpp_version,
                std::ptr::null_mut(),
            )
        };
        umad.agent = checked(agent).map_err(|error| Error::Call("umad_register", error))?;
        Ok(umad)
    }

    /// A port that requires a GRH, as some virtual functions do, finds any other address invalid.
    pub(crate) fn send(&mut self, route: Route, mad: &[u8], patience: Patience) -> io::Result<()> {
        let usual = Route { gid: route.gid.filter(|_| self.needs_grh), ..route };
        match self.send_once(usual, mad, patience) {
            Err(error) if error.kind() == io::ErrorKind::InvalidInput && usual.gid != route.gid => {
                self.send_once(route, mad, patience).inspect(|()| self.needs_grh = true)
            }
            outcome => outcome,
        }
    }

    fn send_once(&self, route: Route, mad: &[u8], patience: Patience) -> io::Result<()> {
        let mut buffer = Buffer::new(self.header_len + mad.len());
        buffer.bytes()[self.header_len..][..mad.len()].copy_from_slice(mad);
        let (umad, length) =
            (buffer.pointer(), c_int::try_from(mad.len()).map_err(io::Error::other)?);
        if let Some(gid) = route.gid {
            let mut address = [0_u32; ADDRESS_WORDS];
            zerocopy::IntoBytes::as_mut_bytes(&mut address)[GID_BYTE..][..size_of::<Gid>()]
                .copy_from_slice(&gid.octets());
            // SAFETY: the buffer starts with a header, and `address` is an `ib_mad_addr_t`.
            unsafe { (self.call.umad_set_grh)(umad, address.as_mut_ptr().cast()) };
        }
        // SAFETY: the buffer holds a header and `length` more bytes, and the port is open.
        let result = unsafe {
            (self.call.umad_set_addr)(
                umad,
                route.lid.0.into(),
                self.class.queue_pair,
                route.sl.into(),
                self.class.qkey,
            );
            (self.call.umad_set_pkey)(umad, route.pkey_index.into());
            (self.call.umad_send)(
                self.port,
                self.agent,
                umad,
                length,
                patience.each_try_ms,
                patience.retries,
            )
        };
        // It returns EIO for every failure, and leaves the reason in errno.
        if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
    }

    /// Blocks until there is something to read, for `limit` at most. An error only ends it early.
    pub(crate) fn wait(&self, limit: Duration) {
        // SAFETY: the descriptor is open as long as `self` is.
        let descriptor = unsafe { BorrowedFd::borrow_raw(self.as_raw_fd()) };
        let limit = Timespec::try_from(limit).unwrap_or_default();
        let _ = poll(&mut [PollFd::new(&descriptor, PollFlags::IN)], Some(&limit));
    }

    /// The next datagram, or `WouldBlock`.
    pub(crate) fn receive(&self) -> io::Result<Received> {
        let mut room = ibmcast_proto::MAD_LEN;
        loop {
            let mut buffer = Buffer::new(self.header_len + room);
            let mut length = c_int::try_from(room).map_err(io::Error::other)?;
            // SAFETY: the buffer has room for a header and `length` more bytes, and the port is open.
            let outcome = checked(unsafe {
                (self.call.umad_recv)(self.port, buffer.pointer(), &raw mut length, 0)
            });
            let length = usize::try_from(length).unwrap_or(0);
            match outcome {
                // A table stays queued until it is read with room for all of it.
                Err(error) if error.raw_os_error() == Some(libc::ENOSPC) && length > room => {
                    room = length
                }
                Err(error) => return Err(error),
                Ok(_) => {
                    // SAFETY: the buffer starts with a header, which the address points into.
                    let from = unsafe {
                        let answered = (self.call.umad_status)(buffer.pointer()) == 0;
                        let lid =
                            (self.call.umad_get_mad_addr)(buffer.pointer()).add(LID_WORD).read();
                        answered.then_some(Lid(u16::from_be(lid)))
                    };
                    let mad = buffer.bytes()[self.header_len..][..length.min(room)].to_vec();
                    return Ok(Received { from, mad });
                }
            }
        }
    }
}

impl AsRawFd for Umad {
    fn as_raw_fd(&self) -> RawFd {
        // SAFETY: the port is open until `self` is dropped.
        unsafe { (self.call.umad_get_fd)(self.port) }
    }
}

impl Drop for Umad {
    fn drop(&mut self) {
        // SAFETY: the port is open and is not used again.
        unsafe { (self.call.umad_close_port)(self.port) };
    }
}
