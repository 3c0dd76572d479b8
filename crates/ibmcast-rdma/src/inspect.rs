//! What sysfs says of a port.

use std::io;
use std::path::{Path, PathBuf};

use ibmcast_proto::{Gid, Lid, PKey, Rate, Sl};

use crate::sysfs::attribute;
use crate::{Error, PortName};

/// What it takes to ask the SA. Unlike a [`PortDetails`](crate::PortDetails), it needs no verbs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PortAddress {
    /// The port itself.
    pub gid: Gid,
    /// Its whole P_Key table.
    pub pkeys: Vec<PKey>,
    /// Where its SM is.
    pub sm_lid: Lid,
    pub(crate) sm_sl: Option<Sl>,
}

impl PortName {
    /// The port's addresses as they are now.
    pub fn address(&self) -> Result<PortAddress, Error> {
        let pkey = |index: usize| self.attribute(&format!("pkeys/{index}"))?.parse().ok();
        let read = || {
            Some(PortAddress {
                gid: self.gid()?,
                pkeys: (0..).map_while(pkey).collect(),
                sm_lid: self.attribute("sm_lid")?.parse().ok()?,
                sm_sl: self.attribute("sm_sl")?.parse().ok(),
            })
        };
        read()
            .ok_or_else(|| Error::Call("reading the port in sysfs", io::ErrorKind::NotFound.into()))
    }

    /// The adapter's name and the port's number.
    pub fn parts(&self) -> (&str, u8) {
        (&self.adapter, self.number)
    }

    fn attribute(&self, name: &str) -> Option<String> {
        let adapter = Path::new("/sys/class/infiniband").join(&self.adapter);
        attribute(&adapter.join(format!("ports/{}", self.number)), name)
    }

    pub(crate) fn gid(&self) -> Option<Gid> {
        self.attribute("gids/0")?.parse().ok()
    }

    /// The port's state as the kernel words it, such as `4: ACTIVE`.
    pub fn state(&self) -> String {
        self.attribute("state").unwrap_or_default()
    }

    /// Whether it can ask an SA. That leaves out RoCE, iWARP, and a device that is only for SMPs,
    /// whose twin has the verbs.
    pub fn reaches_an_sa(&self) -> bool {
        self.state().ends_with(": ACTIVE")
            && self.attribute("link_layer").is_some_and(|layer| layer == "InfiniBand")
            && (self.has_verbs()
                || self.gid().is_some_and(|gid| Self::find(gid).is_ok_and(|it| !it.has_verbs())))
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
