//! Why multicast fails, from a log, a value, partitions.conf, a node's snapshot or probes. No I/O.
//!
//! The words are all in [`ibmcast_core::cause`]; this crate decides which of them apply.
#![forbid(unsafe_code)]

pub mod doctor;
pub mod log;
pub mod partitions;
pub mod ping;
pub mod value;
