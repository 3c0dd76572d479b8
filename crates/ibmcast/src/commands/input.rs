//! The files that `explain` and `partitions check` read.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::ensure;
use ibmcast_core::printable;

pub(super) const STANDARD_INPUT: &str = "-";

/// What messages call the file.
pub(super) fn name(path: &Path) -> String {
    if path == STANDARD_INPUT {
        "standard input".into()
    } else {
        printable(&path.to_string_lossy())
    }
}

pub(super) fn open(path: &Path) -> anyhow::Result<Box<dyn Read>> {
    if path == STANDARD_INPUT {
        ensure!(!io::stdin().is_terminal(), "it is a terminal; name a file, or pipe one in");
        return Ok(Box::new(io::stdin().lock()));
    }
    ensure!(!path.is_dir(), "it is a directory; name a file");
    Ok(Box::new(File::open(path)?))
}
