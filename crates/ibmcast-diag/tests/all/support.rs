//! What the tests of logs share.

use ibmcast_core::Severity;
use ibmcast_diag::log::{LogReader, Summary};

pub(crate) const MODEL: &str = "Jul 23 14:28:22 063739 [ACCF6700] 0x01 -> mcmr_rcv_join_mgrp: ERR 1B11: Port 0x0002c90300001234 (node17 mlx4_0) failed to join non-existing multicast group with MGID ff12:401b:ffff::101, insufficient components specified for implicit create (comp_mask 0x10083)";

pub(crate) fn read(text: impl AsRef<[u8]>) -> Summary {
    let mut reader = LogReader::default();
    reader.read(text.as_ref());
    reader.finish()
}

pub(crate) fn codes(summary: &Summary) -> Vec<(&str, Severity)> {
    summary.causes.iter().map(|cause| (cause.code.as_str(), cause.severity)).collect()
}
