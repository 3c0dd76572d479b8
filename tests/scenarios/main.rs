//! Scenarios on the real IPoIB driver and a real OpenSM. `make scenarios` runs them in the lab.

mod bad_starts;
mod first_burst;
mod kernel_alone;
mod lab_faults;
mod lifecycle;
mod limits;
mod policy_create;
mod policy_join_existing;
mod support;
