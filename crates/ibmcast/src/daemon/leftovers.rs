//! Removing what a killed daemon left on the interfaces, on kernels without tcx.

use ibmcast_net::{Error, Filter, Netlink, Tap};

/// Fails while a daemon runs.
pub(crate) async fn remove_leftovers() -> anyhow::Result<()> {
    let netlink = Netlink::connect()?;
    Tap::ensure_unused(&netlink).await?;
    Ok(remove_filters(&netlink).await?)
}

/// Tries every interface, and gives the first error.
pub(super) async fn remove_filters(netlink: &Netlink) -> Result<(), Error> {
    let mut outcome = Ok(());
    for link in netlink.ipoib_links().await? {
        outcome = outcome.and(Filter::remove(link.index, netlink).await);
    }
    outcome
}
