//! What can be missing on a node, each with its remedy.

use std::fs::OpenOptions;
use std::io;
use std::path::{Path, PathBuf};

use ibmcast_proto::Gid;

/// Why an adapter cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// No adapter has the interface's port.
    #[error("no adapter in /sys/class/infiniband has port {0}")]
    NoSuchPort(Gid),
    /// A kernel module is not loaded.
    #[error("the {0} module is not loaded; run `modprobe {0}`")]
    Module(&'static str),
    /// A device file is missing or not ours to open.
    #[error("cannot open {}: {reason}; {}", path.display(), device_advice(reason))]
    Device {
        /// The file.
        path: PathBuf,
        /// What opening it gave.
        reason: io::Error,
    },
    /// A C library is not installed.
    #[error("cannot load {0}; install rdma-core's libraries")]
    Library(&'static str),
    /// libibverbs has no driver for the adapter.
    #[error("libibverbs has no provider for {0}; install ibverbs-providers or the vendor's")]
    Provider(String),
    /// The kernel has no usable record of the broadcast group.
    #[error("the driver has not joined the broadcast group")]
    NotJoined,
    /// Anything else.
    #[error("{0} failed: {1}")]
    Call(&'static str, io::Error),
}

fn device_advice(reason: &io::Error) -> &'static str {
    match reason.kind() {
        io::ErrorKind::PermissionDenied => "run ibmcast as root",
        _ => "udev makes this file, and a container must be given it",
    }
}

impl Error {
    pub(crate) fn last(call: &'static str) -> Self {
        Self::Call(call, io::Error::last_os_error())
    }
}

/// Opens a device file, since the C libraries give one error for everything that can be wrong.
pub(crate) fn check_device(name: &str) -> Result<(), Error> {
    let path = Path::new("/dev/infiniband").join(name);
    match OpenOptions::new().read(true).write(true).open(&path) {
        Ok(_) => Ok(()),
        Err(reason) => Err(Error::Device { path, reason }),
    }
}
