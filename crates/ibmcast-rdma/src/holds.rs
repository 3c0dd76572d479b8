//! Memberships through rdma_cm, which the kernel counts together with IPoIB's own and ends with the
//! process.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::path::Path;
use std::ptr::{self, NonNull};

use ibmcast_core::{HoldError, IfIndex};
use ibmcast_proto::{JoinState, Mgid, Mlid};
use rdma_mummy_sys as sys;

use crate::Error;
use crate::error::check_device;

/// `struct sockaddr_ib`, with which a join names its MGID as it is.
#[repr(C)]
#[derive(Default)]
struct GroupAddress {
    family: u16,
    pkey: u16,
    flow: u32,
    mgid: [u8; 16],
    service_and_scope: [u64; 3],
}

impl From<Mgid> for GroupAddress {
    fn from(mgid: Mgid) -> Self {
        Self { family: libc::AF_IB as u16, mgid: mgid.octets(), ..Self::default() }
    }
}

/// What rdma_cm has to say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HoldEvent {
    /// A hold stands, or has failed and been let go.
    Outcome(IfIndex, Mgid, Result<Mlid, HoldError>),
    /// The interface's adapter or address has changed, and its holds are no good.
    Unbound(IfIndex),
    /// Nothing of interest.
    Other,
}

/// One interface's rdma_cm id and what it has joined.
#[derive(Debug)]
struct Binding {
    id: NonNull<sys::rdma_cm_id>,
    /// An event names its hold only by the token that it was given.
    groups: BTreeMap<usize, Mgid>,
    tokens: HashMap<Mgid, usize>,
}

impl Binding {
    fn leave(&self, mgid: Mgid) {
        let mut address = GroupAddress::from(mgid);
        // SAFETY: the id is live, the address is a whole `sockaddr_ib`, and no event is unacknowledged.
        unsafe { sys::rdma_leave_multicast(self.id.as_ptr(), (&raw mut address).cast()) };
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        // librdmacm frees its record of a join only on a leave. It finds the newest first.
        self.groups.values().rev().for_each(|mgid| self.leave(*mgid));
        // SAFETY: the id is live and not used again. Events are acknowledged as soon as they are
        // read, so this does not block.
        unsafe { sys::rdma_destroy_id(self.id.as_ptr()) };
    }
}

/// Every hold of the daemon.
#[derive(Debug)]
pub struct Holds {
    channel: NonNull<sys::rdma_event_channel>,
    bindings: HashMap<IfIndex, Binding>,
    last_token: usize,
}

impl Holds {
    /// Opens rdma_cm. There must be an adapter by now.
    pub fn open() -> Result<Self, Error> {
        if !Path::new("/sys/class/misc/rdma_cm").exists() {
            return Err(Error::Module("rdma_ucm"));
        }
        check_device("rdma_cm")?;
        // SAFETY: it takes no argument.
        let channel = NonNull::new(unsafe { sys::rdma_create_event_channel() });
        let channel = channel.ok_or_else(|| match io::Error::last_os_error().raw_os_error() {
            Some(libc::EOPNOTSUPP) => Error::Library("librdmacm.so.1"),
            _ => Error::last("rdma_create_event_channel"),
        })?;
        let holds = Self { channel, bindings: HashMap::new(), last_token: 0 };
        // SAFETY: the descriptor is open as long as the channel is.
        unsafe { crate::set_nonblocking(holds.as_raw_fd()) }
            .map_err(|error| Error::Call("ioctl", error))?;
        Ok(holds)
    }

    /// Gets ready to hold groups on an interface, letting go of any that it held before.
    pub fn bind(&mut self, index: IfIndex) -> Result<(), Error> {
        self.unbind(index);
        let mut id = ptr::null_mut();
        let context = ptr::without_provenance_mut(index.0 as usize);
        // SAFETY: the channel is open, `id` is writable, and the context is never dereferenced.
        unsafe {
            sys::rdma_create_id(
                self.channel.as_ptr(),
                &raw mut id,
                context,
                sys::rdma_port_space::RDMA_PS_IPOIB,
            )
        };
        let id = NonNull::new(id).ok_or_else(|| Error::last("rdma_create_id"))?;
        let binding = Binding { id, groups: BTreeMap::new(), tokens: HashMap::new() };

        // For a link-local address rdma_cm goes by the scope alone. So this needs no address on the
        // interface, and works on a bond's slave.
        let mut address = libc::sockaddr_in6 {
            sin6_family: libc::AF_INET6 as u16,
            sin6_port: 0,
            sin6_flowinfo: 0,
            sin6_addr: libc::in6_addr {
                s6_addr: std::net::Ipv6Addr::new(0xfe80, 0, 0, 0, 0, 0, 0, 1).octets(),
            },
            sin6_scope_id: index.0,
        };
        // SAFETY: the id is live, and the address is a whole `sockaddr_in6`.
        if unsafe { sys::rdma_bind_addr(id.as_ptr(), (&raw mut address).cast()) } != 0 {
            return Err(Error::last("rdma_bind_addr"));
        }

        // This copies the Q_Key of the kernel's broadcast record to the id. It is zero while the
        // driver's join is on its way, and a hold on an id with Q_Key 0 raises a kernel warning.
        let mut attributes = MaybeUninit::<sys::ibv_qp_attr>::zeroed();
        let (attributes, mut mask) = (attributes.as_mut_ptr(), 0);
        // SAFETY: the id is live, and both outputs are plain data for which all zeros is valid.
        let joined = unsafe {
            (*attributes).qp_state = sys::ibv_qp_state::IBV_QPS_INIT;
            sys::rdma_init_qp_attr(id.as_ptr(), attributes, &raw mut mask) == 0
                && (*attributes).qkey != 0
        };
        if !joined {
            return Err(Error::NotJoined);
        }
        self.bindings.insert(index, binding);
        Ok(())
    }

    /// Lets go of all the interface's holds at once.
    pub fn unbind(&mut self, index: IfIndex) {
        self.bindings.remove(&index);
    }

    /// Starts a join, whose outcome [`read`](Self::read) will give.
    pub fn hold(&mut self, index: IfIndex, mgid: Mgid, state: JoinState) -> Result<(), HoldError> {
        // The kernel finds a hold by its address, so an id must never have two of one group.
        self.release(index, mgid);
        let binding = self.bindings.get_mut(&index).ok_or(HoldError::Voided)?;
        let mut address = GroupAddress::from(mgid);
        let flags = match state {
            JoinState::Full => sys::rdma_cm_mc_join_flags::RDMA_MC_JOIN_FLAG_FULLMEMBER,
            JoinState::SendOnly => {
                sys::rdma_cm_mc_join_flags::RDMA_MC_JOIN_FLAG_SENDONLY_FULLMEMBER
            }
        };
        let mask = sys::rdma_cm_join_mc_attr_mask::RDMA_CM_JOIN_MC_ATTR_ADDRESS
            | sys::rdma_cm_join_mc_attr_mask::RDMA_CM_JOIN_MC_ATTR_JOIN_FLAGS;
        let mut join = sys::rdma_cm_join_mc_attr_ex {
            comp_mask: mask.0,
            join_flags: flags.0,
            addr: (&raw mut address).cast(),
        };
        self.last_token += 1;
        let token = ptr::without_provenance_mut(self.last_token);
        // SAFETY: the id is live, the address is a whole `sockaddr_ib` that the library copies, and
        // the token is never dereferenced.
        if unsafe { sys::rdma_join_multicast_ex(binding.id.as_ptr(), &raw mut join, token) } != 0 {
            return Err(match io::Error::last_os_error().raw_os_error() {
                Some(libc::EOPNOTSUPP) => HoldError::Unsupported,
                Some(libc::EADDRNOTAVAIL | libc::ENODEV | libc::ENXIO) => HoldError::Voided,
                _ => HoldError::Unanswered,
            });
        }
        binding.groups.insert(self.last_token, mgid);
        binding.tokens.insert(mgid, self.last_token);
        Ok(())
    }

    /// Lets go of a hold, if there is one.
    pub fn release(&mut self, index: IfIndex, mgid: Mgid) {
        let Some(binding) = self.bindings.get_mut(&index) else {
            return;
        };
        let Some(token) = binding.tokens.remove(&mgid) else {
            return;
        };
        binding.groups.remove(&token);
        binding.leave(mgid);
    }

    /// The next event, or `WouldBlock`.
    pub fn read(&mut self) -> io::Result<HoldEvent> {
        use sys::rdma_cm_event_type as kind;
        let mut event = ptr::null_mut();
        // SAFETY: the channel is open. The event and its id are live until it is acknowledged, and
        // its parameters are plain data, zeroed where the kind does not use them.
        let (what, status, context, token, lid) = unsafe {
            if sys::rdma_get_cm_event(self.channel.as_ptr(), &raw mut event) != 0 {
                return Err(io::Error::last_os_error());
            }
            let datagram = &(*event).param.ud;
            let copy = (
                (*event).event,
                (*event).status,
                (*(*event).id).context.addr(),
                datagram.private_data.addr(),
                datagram.ah_attr.dlid,
            );
            sys::rdma_ack_cm_event(event);
            copy
        };
        let index = IfIndex(context as u32);
        let outcome = match (what, -status) {
            (kind::RDMA_CM_EVENT_MULTICAST_JOIN, _) => Mlid::new(lid).ok_or(HoldError::Refused),
            (kind::RDMA_CM_EVENT_MULTICAST_ERROR, libc::EINVAL) => Err(HoldError::Refused),
            (kind::RDMA_CM_EVENT_MULTICAST_ERROR, libc::ENETRESET)
            | (kind::RDMA_CM_EVENT_DEVICE_REMOVAL | kind::RDMA_CM_EVENT_ADDR_CHANGE, _) => {
                self.unbind(index);
                return Ok(HoldEvent::Unbound(index));
            }
            (kind::RDMA_CM_EVENT_MULTICAST_ERROR, _) => Err(HoldError::Unanswered),
            _ => return Ok(HoldEvent::Other),
        };
        let Some(&mgid) = self.bindings.get(&index).and_then(|binding| binding.groups.get(&token))
        else {
            return Ok(HoldEvent::Other);
        };
        if outcome.is_err() {
            self.release(index, mgid);
        }
        Ok(HoldEvent::Outcome(index, mgid, outcome))
    }
}

impl AsRawFd for Holds {
    fn as_raw_fd(&self) -> RawFd {
        // SAFETY: the channel is open until `self` is dropped.
        unsafe { self.channel.as_ref().fd }
    }
}

impl Drop for Holds {
    fn drop(&mut self) {
        self.bindings.clear();
        // SAFETY: the channel's ids are destroyed, and it is not used again.
        unsafe { sys::rdma_destroy_event_channel(self.channel.as_ptr()) };
    }
}
