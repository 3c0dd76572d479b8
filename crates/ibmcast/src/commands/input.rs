//! The files that `explain` and `partitions check` read.

use std::fs::{self, File};
use std::io::{self, IsTerminal, Read};
use std::os::unix::fs::MetadataExt;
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

/// Whether standard output leads to this very file.
pub(super) fn is_also_the_output(path: &Path) -> bool {
    let identity = |path| {
        let file = fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
        Some((file.dev(), file.ino()))
    };
    identity(path).is_some_and(|input| identity(Path::new("/proc/self/fd/1")) == Some(input))
}
