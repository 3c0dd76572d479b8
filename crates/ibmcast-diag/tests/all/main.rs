//! The tests that need no lab.

mod catalogue;
mod doctor;
mod logs;
mod logs_in_transit;
mod logs_meanings;
mod partitions;
mod ping;
mod suggest;
mod support;
mod values;
