//! Scenarios on the real IPoIB driver and a real OpenSM. `make scenarios` runs them in the lab.

mod attributes;
mod bad_starts;
mod control;
mod doctor;
mod doctor_fabric;
mod doctor_support;
mod explain;
mod faults;
mod first_burst;
mod floods;
mod interfaces;
mod kernel_alone;
mod lab_faults;
mod lifecycle;
mod limits;
mod model;
mod other_sms;
mod partitions;
mod ping;
mod policy_create;
mod policy_join_existing;
mod repair;
mod rules;
mod soak;
mod support;
