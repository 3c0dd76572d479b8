//! Finding an interface's adapter, port and device files.

use std::fmt;
use std::fs;
use std::path::{Path, PathBuf};

use ibmcast_proto::Gid;

use crate::Error;
use crate::error::check_device;

/// An adapter's name and one of its ports.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct PortName {
    pub(crate) adapter: String,
    pub(crate) number: u8,
}

impl fmt::Display for PortName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.adapter, self.number)
    }
}

fn entries(directory: impl AsRef<Path>) -> impl Iterator<Item = (String, PathBuf)> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
}

pub(crate) fn attribute(directory: &Path, name: &str) -> Option<String> {
    Some(fs::read_to_string(directory.join(name)).ok()?.trim().to_owned())
}

impl PortName {
    /// Every RDMA port of this node, by name.
    pub fn all() -> Vec<Self> {
        let mut ports = Vec::new();
        for (adapter, path) in entries("/sys/class/infiniband") {
            let numbers = entries(path.join("ports")).filter_map(|(number, _)| number.parse().ok());
            ports.extend(numbers.map(|number| Self { adapter: adapter.clone(), number }));
        }
        ports.sort();
        ports
    }

    /// Goes by the GUID alone, since the subnet prefix changes when an SM first sets it.
    pub fn find(gid: Gid) -> Result<Self, Error> {
        // A ConnectX-8 can have a second device with the same GUID, which only sends SMPs.
        Self::with_guid_of(gid).min_by_key(|port| !port.has_verbs()).ok_or(Error::NoSuchPort(gid))
    }

    pub(crate) fn has_verbs(&self) -> bool {
        self.device_name("infiniband_verbs", "uverbs").is_some()
    }

    pub(crate) fn with_guid_of(gid: Gid) -> impl Iterator<Item = Self> {
        Self::all()
            .into_iter()
            .filter(move |port| port.gid().is_some_and(|it| it.guid() == gid.guid()))
    }

    /// Checks that `module` offers this port a device file in its `class`, and that we can open it.
    pub(crate) fn check_device(
        &self,
        class: &str,
        prefix: &str,
        module: &'static str,
    ) -> Result<(), Error> {
        let name = self.device_name(class, prefix);
        check_device(&name.ok_or(Error::Module(module))?)
    }

    pub(crate) fn device_name(&self, class: &str, prefix: &str) -> Option<String> {
        let number = self.number.to_string();
        let mut devices = entries(Path::new("/sys/class").join(class));
        let device = devices.find(|(name, path)| {
            name.starts_with(prefix)
                && attribute(path, "ibdev").as_ref() == Some(&self.adapter)
                && attribute(path, "port").is_none_or(|port| port == number)
        });
        device.map(|(name, _)| name)
    }
}
