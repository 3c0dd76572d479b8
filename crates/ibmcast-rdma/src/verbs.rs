//! A port's state and events, through libibverbs. Nothing else shows that a new SM has taken over.

use std::ffi::CStr;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::ptr::NonNull;

use ibmcast_core::PortState;
use ibmcast_proto::{Gid, Lid, Mtu, PKey, Sl};
use rdma_mummy_sys as sys;

use crate::umad::Route;
use crate::{Error, PortName};

/// What happened to a port.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PortEvent {
    /// The SA has forgotten its memberships.
    Reset,
    /// Its state may be different.
    Changed,
    /// The adapter is gone or broken.
    Lost,
    /// Something about another port, or about nothing that matters here.
    Other,
}

/// A port's state, with what it takes to address the SA.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PortDetails {
    /// What the core needs. Its P_Keys are the whole table, empty entries included.
    pub state: PortState,

    /// The port itself.
    pub gid: Gid,
    pub(crate) sm_sl: Option<Sl>,
}

impl PortDetails {
    pub(crate) fn route_to_sa(&self) -> Route {
        Route::to_sa(self.gid, self.state.sm_lid, self.sm_sl, &self.state.pkeys)
    }
}

/// An open adapter, watched for the events of one port.
#[derive(Debug)]
pub struct PortWatcher {
    context: NonNull<sys::ibv_context>,
    name: PortName,
}

impl PortWatcher {
    /// Opens the port's adapter.
    pub fn open(name: &PortName) -> Result<Self, Error> {
        name.check_device("infiniband_verbs", "uverbs", "ib_uverbs")?;
        let mut count = 0;
        // SAFETY: the function writes one int, to the one that is passed.
        let list = unsafe { sys::ibv_get_device_list(&raw mut count) };
        if list.is_null() {
            return Err(match io::Error::last_os_error().raw_os_error() {
                Some(libc::EOPNOTSUPP) => Error::Library("libibverbs.so.1"),
                _ => Error::last("ibv_get_device_list"),
            });
        }
        // SAFETY: the list has `count` valid devices, with terminated names, until it is freed. A
        // device that is open stays valid after that.
        let opened = unsafe {
            let devices = std::slice::from_raw_parts(list, usize::try_from(count).unwrap_or(0));
            let named = |device: &&*mut sys::ibv_device| {
                CStr::from_ptr(sys::ibv_get_device_name(**device)).to_bytes()
                    == name.adapter.as_bytes()
            };
            let opened = match devices.iter().find(named) {
                Some(device) => NonNull::new(sys::ibv_open_device(*device))
                    .ok_or_else(|| Error::last("ibv_open_device")),
                None => Err(Error::Provider(name.adapter.clone())),
            };
            sys::ibv_free_device_list(list);
            opened
        };
        let watcher = Self { context: opened?, name: name.clone() };
        // SAFETY: the descriptor is open as long as the context is.
        unsafe { crate::set_nonblocking(watcher.as_raw_fd()) }
            .map_err(|error| Error::Call("ioctl", error))?;
        Ok(watcher)
    }

    /// The port as it is now.
    pub fn query(&self) -> Result<PortDetails, Error> {
        let (context, number) = (self.context.as_ptr(), self.name.number);
        let mut attributes = MaybeUninit::<sys::ibv_port_attr>::zeroed();
        let mut gid = sys::ibv_gid { raw: [0; 16] };
        // SAFETY: the context is open, and each call fills in the plain data that it is given, for
        // which all zeros is valid too.
        let (attributes, gid) = unsafe {
            if sys::ibv_query_port(context, number, attributes.as_mut_ptr()) != 0
                || sys::ibv_query_gid(context, number, 0, &raw mut gid) != 0
            {
                return Err(Error::last("querying the port"));
            }
            (attributes.assume_init(), gid.raw)
        };
        let pkeys = (0..attributes.pkey_tbl_len).map(|index| {
            let mut pkey = 0;
            // SAFETY: the context is open, and the call writes one P_Key or, failing, nothing.
            unsafe { sys::ibv_query_pkey(context, number, index.into(), &raw mut pkey) };
            PKey(u16::from_be(pkey))
        });
        let state = PortState {
            name: self.name.to_string(),
            active: attributes.state == sys::ibv_port_state::IBV_PORT_ACTIVE,
            lid: Lid(attributes.lid),
            sm_lid: Lid(attributes.sm_lid),
            rate: self.name.rate(),
            mtu: Mtu::from_code(attributes.active_mtu as u8),
            pkeys: pkeys.collect(),
        };
        Ok(PortDetails { state, gid: Gid::from_octets(gid), sm_sl: Sl::new(attributes.sm_sl) })
    }

    /// The next event, or `WouldBlock`.
    pub fn read(&mut self) -> io::Result<PortEvent> {
        use sys::ibv_event_type as Kind;
        const RESETS: [u32; 4] = [
            Kind::IBV_EVENT_PORT_ERR as u32,
            Kind::IBV_EVENT_PORT_ACTIVE as u32,
            Kind::IBV_EVENT_LID_CHANGE as u32,
            Kind::IBV_EVENT_CLIENT_REREGISTER as u32,
        ];
        const CHANGES: [u32; 3] = [
            Kind::IBV_EVENT_SM_CHANGE as u32,
            Kind::IBV_EVENT_PKEY_CHANGE as u32,
            Kind::IBV_EVENT_GID_CHANGE as u32,
        ];
        let mut event = MaybeUninit::<sys::ibv_async_event>::zeroed();
        let event = event.as_mut_ptr();
        // SAFETY: the context is open and `event` is writable. The kind is read as a number, since a
        // newer kernel may send one that the enum lacks, and any bits are a valid port number.
        let (kind, port) = unsafe {
            if sys::ibv_get_async_event(self.context.as_ptr(), event) != 0 {
                let error = io::Error::last_os_error();
                return if error.kind() == io::ErrorKind::WouldBlock {
                    Err(error)
                } else {
                    Ok(PortEvent::Lost)
                };
            }
            sys::ibv_ack_async_event(event);
            ((&raw const (*event).event_type).cast::<u32>().read(), (*event).element.port_num)
        };
        Ok(match kind {
            _ if kind == Kind::IBV_EVENT_DEVICE_FATAL as u32 => PortEvent::Lost,
            _ if port != i32::from(self.name.number) => PortEvent::Other,
            _ if RESETS.contains(&kind) => PortEvent::Reset,
            _ if CHANGES.contains(&kind) => PortEvent::Changed,
            _ => PortEvent::Other,
        })
    }
}

impl AsRawFd for PortWatcher {
    fn as_raw_fd(&self) -> RawFd {
        // SAFETY: the context is open until `self` is dropped.
        unsafe { self.context.as_ref().async_fd }
    }
}

impl Drop for PortWatcher {
    fn drop(&mut self) {
        // SAFETY: the context is open, owns no other object, and is not used again.
        unsafe { sys::ibv_close_device(self.context.as_ptr()) };
    }
}
