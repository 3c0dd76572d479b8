//! One module for each command.

pub(crate) mod clean_up;
pub(crate) mod config;
pub(crate) mod doctor;
pub(crate) mod explain;
pub(crate) mod fabric;
mod findings;
mod input;
pub(crate) mod manuals;
pub(crate) mod metrics;
pub(crate) mod partitions;
pub(crate) mod pin;
pub(crate) mod ping;
pub(crate) mod reload;
pub(crate) mod run;
pub(crate) mod status;
pub(crate) mod wait;
pub(crate) mod watch;
