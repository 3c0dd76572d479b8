//! The status of a refusal.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The whole 16-bit status field of a MAD: the SA's code in the high byte, and what all management
/// classes share in the low one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SaStatus(pub u16);

impl SaStatus {
    /// The method and attribute are not supported: see [`Request::found_no_sa`](crate::Request::found_no_sa).
    pub const UNSUPPORTED: Self = Self(0x000c);
    /// No MLID is left, or the port has reached a limit on its groups.
    pub const NO_RESOURCES: Self = Self(0x0100);
    /// Most refusals: a value that differs from the group's, a missing broadcast group, and more.
    pub const INVALID: Self = Self(0x0200);
    /// Nothing matches, or what does is in a partition that the port lacks.
    pub const NO_RECORDS: Self = Self(0x0300);
    /// A Get matches several records.
    pub const TOO_MANY_RECORDS: Self = Self(0x0400);
    /// The port's GID has the wrong subnet prefix.
    pub const INVALID_GID: Self = Self(0x0500);
    /// The group is missing and the join cannot create it: OpenSM's ERR 1B11.
    pub const INSUFFICIENT_COMPONENTS: Self = Self(0x0600);
    /// The SA's policy forbids the request.
    pub const DENIED: Self = Self(0x0700);

    /// Whether the SA discarded the request for now, so that it is worth sending again later.
    pub const fn is_busy(self) -> bool {
        self.0 & 1 != 0
    }

    fn meaning(self) -> &'static str {
        const REDIRECT: u16 = 0x0002;
        const FIELD_ERROR: u16 = 0x001c;
        match self {
            Self(0) => "success",
            _ if self.is_busy() => "the SA is busy",
            Self::UNSUPPORTED => "no SA runs at the SM's address, or it lacks this kind of request",
            Self::NO_RESOURCES => "no MLID is left, or this port has too many groups",
            Self::INVALID => "the SA finds the request invalid",
            Self::NO_RECORDS => "no such record",
            Self::TOO_MANY_RECORDS => "more than one record matches",
            Self::INVALID_GID => "the SA does not accept this port's GID",
            Self::INSUFFICIENT_COMPONENTS => "the request has too few fields to create the group",
            Self::DENIED => "the SA denies the request",
            Self(bits) if bits & REDIRECT != 0 => "the SA has moved to another address",
            Self(bits) => match (bits & FIELD_ERROR) >> 2 {
                1..=3 => "the SA does not support this kind of request",
                7 => "the SA finds a field invalid",
                _ => "the SA refuses for an unknown reason",
            },
        }
    }
}

impl fmt::Display for SaStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (status {:#06x})", self.meaning(), self.0)
    }
}
