//! One error type, which says what could not be done and what would help.

use std::io;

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

impl Error {
    pub(crate) fn new(step: &'static str, reason: impl Into<String>) -> Self {
        Self { step, reason: reason.into(), hint: "" }
    }
}

pub(crate) trait Step<T>: Sized {
    /// Names the step that failed, with a `hint` for any failure but a lack of privilege.
    fn step_with_hint(self, step: &'static str, hint: &'static str) -> Result<T, Error>;

    fn step(self, step: &'static str) -> Result<T, Error> {
        self.step_with_hint(step, "")
    }
}

impl<T, E: std::error::Error + 'static> Step<T> for Result<T, E> {
    fn step_with_hint(self, step: &'static str, hint: &'static str) -> Result<T, Error> {
        self.map_err(|error| {
            let outermost: &dyn std::error::Error = &error;
            let causes = std::iter::successors(Some(outermost), |error| error.source());
            let root = causes.last().unwrap_or(outermost);
            let denied = root
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::PermissionDenied);
            Error { step, reason: root.to_string(), hint: if denied { PRIVILEGES } else { hint } }
        })
    }
}
