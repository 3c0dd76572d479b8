//! What `status` says is wrong with the settings and the pins.

use ibmcast_core::Cause;
use ibmcast_core::status::{Explanation, Status};

use super::ListedPin;
use crate::daemon::SettingsSource;

/// The reason for a failed reload may quote a file, so only root gets it.
pub(super) fn settings_problems(
    source: &SettingsSource,
    status: &Status,
    pins: &[ListedPin],
    for_root: bool,
) -> Vec<Explanation> {
    let managed = status.interfaces.iter().map(|each| (each.name.as_str(), each.bond.as_deref()));
    let interfaces = managed.chain(status.unmanaged.iter().map(|each| (each.name.as_str(), None)));
    let failure = source.failure().map(|reason| Cause::ReloadFailed(for_root.then_some(reason)));
    let unmatched =
        source.in_force().unmatched(interfaces, pins.iter().map(|it| &*it.pin.interface));
    let causes = failure.into_iter().chain(unmatched.into_iter().map(Cause::from));
    causes.map(|cause| cause.explain(None)).collect()
}
