//! One error type, which says what could not be done and what would help.

use std::io;

use aya::programs::ProgramError;
use rustix::thread::{CapabilitySet, capabilities};

/// A step that the kernel refused.
#[derive(Debug, Clone, thiserror::Error)]
#[error("cannot {step}: {reason}{hint}")]
pub struct Error {
    step: &'static str,
    reason: String,
    hint: &'static str,
}

const PRIVILEGES: &str =
    "; run ibmcast as root, or with CAP_NET_ADMIN, CAP_NET_RAW and CAP_SYS_ADMIN";
const LOCKDOWN: &str = "; the kernel is locked down for confidentiality, which forbids that";
const CONFINED: &str = "; no capability is missing, so look at SELinux, AppArmor, seccomp, lockdown or a user namespace";
const VERIFIER: &str = "; this is a fault of ibmcast on this kernel, which no setting mends";

impl Error {
    pub(crate) fn new(step: &'static str, reason: impl Into<String>) -> Self {
        Self { step, reason: reason.into(), hint: "" }
    }
}

/// What bears on a refusal, besides its error number.
#[derive(Debug, Clone, Copy)]
struct Standing {
    privileged: bool,
    locked_down: bool,
}

impl Standing {
    fn read() -> Self {
        let needed = CapabilitySet::NET_ADMIN | CapabilitySet::NET_RAW | CapabilitySet::SYS_ADMIN;
        let lockdown = std::fs::read_to_string("/sys/kernel/security/lockdown");
        Self {
            privileged: capabilities(None).is_ok_and(|sets| sets.effective.contains(needed)),
            locked_down: lockdown.is_ok_and(|modes| modes.contains("[confidentiality]")),
        }
    }
}

/// The verifier's complaint is the last line of its log, before the statistics.
fn complaint(log: &str) -> Option<&str> {
    let is_statistics = |line: &str| {
        ["processed ", "verification time ", "stack depth "].iter().any(|it| line.starts_with(it))
    };
    log.lines().rfind(|line| !line.is_empty() && !is_statistics(line))
}

fn explain(
    error: &(dyn std::error::Error + 'static),
    step: &'static str,
    hint: &'static str,
    standing: impl FnOnce() -> Standing,
) -> Error {
    let of_program = error.downcast_ref::<ProgramError>();
    if let Some(ProgramError::LoadError { verifier_log, .. }) = of_program
        && let Some(complaint) = complaint(&verifier_log.to_string())
    {
        let reason = format!("the kernel's verifier rejects it: {complaint}");
        return Error {
            step,
            reason,
            hint: if standing().privileged { VERIFIER } else { PRIVILEGES },
        };
    }
    let root = std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error);
    let denied = root
        .downcast_ref::<io::Error>()
        .is_some_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
    let hint = match denied.then(standing) {
        None => hint,
        Some(Standing { privileged: false, .. }) => PRIVILEGES,
        Some(Standing { locked_down: true, .. }) if of_program.is_some() => LOCKDOWN,
        Some(_) => CONFINED,
    };
    Error { step, reason: root.to_string(), hint }
}

pub(crate) trait Step<T>: Sized {
    /// Names the step that failed, with a `hint` for any failure but a denial.
    fn step_with_hint(self, step: &'static str, hint: &'static str) -> Result<T, Error>;

    fn step(self, step: &'static str) -> Result<T, Error> {
        self.step_with_hint(step, "")
    }
}

impl<T, E: std::error::Error + 'static> Step<T> for Result<T, E> {
    fn step_with_hint(self, step: &'static str, hint: &'static str) -> Result<T, Error> {
        self.map_err(|error| explain(&error, step, hint, Standing::read))
    }
}

#[cfg(test)]
mod tests {
    use aya_obj::VerifierLog;

    use super::*;

    fn refusal(log: &str, privileged: bool, locked_down: bool) -> String {
        let (io_error, verifier_log) =
            (io::ErrorKind::PermissionDenied.into(), VerifierLog::new(log.into()));
        let error = ProgramError::LoadError { io_error, verifier_log };
        explain(&error, "load it", "", || Standing { privileged, locked_down }).to_string()
    }

    #[test]
    fn root_is_told_of_the_verifier_or_of_lockdown_and_never_to_be_root() {
        let log = "307: (61) r2 = *(u32 *)(r0 +12)\nR0 invalid mem access 'inv'\n\
                   verification time 90 usec\nstack depth 64\nprocessed 210 insns (limit 1000000)\n";
        let rejected = refusal(log, true, true);
        assert!(
            rejected.contains("verifier rejects it: R0 invalid mem access 'inv'; this is a fault")
        );
        assert!(refusal("", true, true).ends_with(LOCKDOWN));
        assert!(refusal("", true, false).ends_with(CONFINED));
        assert!(refusal("", false, true).ends_with(PRIVILEGES));
    }
}
