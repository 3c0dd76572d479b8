//! Why multicast fails, from a log, a value, partitions.conf, a node's snapshot or probes. No I/O.
//!
//! The words are in [`cause`] and [`ibmcast_core::cause`]; the other modules decide which apply.
#![forbid(unsafe_code)]

pub mod cause;
pub mod doctor;
pub mod fabric;
pub mod log;
pub mod partitions;
pub mod ping;
pub mod value;
