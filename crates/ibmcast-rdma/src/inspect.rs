//! What sysfs says of a port.

use std::path::{Path, PathBuf};

use ibmcast_proto::Rate;

use crate::PortName;
use crate::sysfs::attribute;

impl PortName {
    /// The adapter's name and the port's number.
    pub fn parts(&self) -> (&str, u8) {
        (&self.adapter, self.number)
    }

    fn attribute(&self, name: &str) -> Option<String> {
        let adapter = Path::new("/sys/class/infiniband").join(&self.adapter);
        attribute(&adapter.join(format!("ports/{}", self.number)), name)
    }

    /// The port's state as the kernel words it, such as `4: ACTIVE`.
    pub fn state(&self) -> String {
        self.attribute("state").unwrap_or_default()
    }

    /// The link's rate, from text such as `40 Gb/sec (4X QDR)`.
    pub fn rate(&self) -> Option<Rate> {
        self.attribute("rate")?.split('(').next()?.parse().ok()
    }

    /// One of the port's counters. A virtual function has none.
    pub fn counter(&self, name: &str) -> Option<u64> {
        self.attribute(&format!("counters/{name}"))?.parse().ok()
    }

    /// The device files that every user's RDMA programs must be able to open.
    pub fn shared_device_files(&self) -> Vec<PathBuf> {
        let verbs = self.device_name("infiniband_verbs", "uverbs");
        verbs
            .into_iter()
            .chain(["rdma_cm".into()])
            .map(|name| Path::new("/dev/infiniband").join(name))
            .collect()
    }
}
