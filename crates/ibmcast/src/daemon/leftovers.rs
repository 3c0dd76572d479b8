//! Removing what a killed daemon left on the interfaces, on kernels without tcx.

use std::path::Path;

use ibmcast_core::printable;

use super::network::Network;
use super::saved::SavedFile;
use crate::report::Reporter;

/// Keeps the pins. Fails while a daemon runs, since only one process can have the tap.
pub(crate) async fn remove_leftovers(socket: &Path, reporter: &Reporter) -> anyhow::Result<()> {
    let mut network = Network::open().await?;
    let mut file = SavedFile::beside(socket);
    let (saved, qdiscs) = file.load(reporter);
    network.own_qdiscs = qdiscs;
    network.detach_all(reporter).await;
    if !file.has(&network.own_qdiscs) {
        file.store(saved, &network.own_qdiscs)?;
    }
    Ok(())
}

impl Network {
    /// Removes every gate, whichever daemon attached it.
    pub(super) async fn detach_all(&mut self, reporter: &Reporter) {
        for link in self.links().await.unwrap_or_default() {
            match self.detach(link.index).await {
                Ok(true) => {}
                Ok(false) => reporter.info(format!(
                    "{}: an empty clsact qdisc stays, since deleting it would drop packets of this busy interface",
                    printable(&link.name)
                )),
                Err(error) => reporter.warn(error),
            }
        }
    }
}
