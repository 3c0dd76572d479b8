//! What people give to `explain` and `partitions`.

use ibmcast_diag::log::LogReader;
use ibmcast_diag::{partitions, value};

pub(crate) fn log(text: &[u8]) -> bool {
    let mut reader = LogReader::default();
    reader.read(text);
    reader.finish().lines.explained > 0
}

pub(crate) fn logs() -> Vec<Vec<u8>> {
    crate::texts(&["[ 1.5] ib0: P_Key 0x8001 is not found"])
}

pub(crate) fn partitions_file(file: &[u8]) -> bool {
    !partitions::check(file, false).groups.is_empty()
}

pub(crate) fn partitions_files() -> Vec<Vec<u8>> {
    crate::texts(&["Default=0x7fff, ipoib : ALL=full ;"])
}

pub(crate) fn value(text: &[u8]) -> bool {
    value::decode(&String::from_utf8_lossy(text)).is_some()
}

pub(crate) fn values() -> Vec<Vec<u8>> {
    crate::texts(&["1B11"])
}
