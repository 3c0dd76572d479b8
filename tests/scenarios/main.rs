//! Scenarios on the real IPoIB driver and a real OpenSM. `make scenarios` runs them in the lab.

mod kernel_alone;
mod lab_faults;
