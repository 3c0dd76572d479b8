//! The file in which one daemon leaves to the next its run-time pins, and what it has to undo.

use std::collections::BTreeSet;
use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use ibmcast_core::{IfIndex, Saved};
use serde::{Deserialize, Serialize};

use crate::replace::replace_file;
use crate::report::Reporter;

#[derive(Debug, Serialize, Deserialize)]
struct Contents {
    /// The jobs that made the pins did not outlast a reboot, even where this file does.
    boot_id: String,
    /// The numbers of the interfaces that were given a qdisc.
    #[serde(default)]
    qdiscs: Vec<u32>,
    #[serde(flatten)]
    saved: Saved,
}

/// What a daemon of the same boot would inherit from a state file with these bytes.
pub fn read_state_file(bytes: &[u8]) -> Option<Saved> {
    serde_json::from_slice(bytes).ok().map(|contents: Contents| contents.saved)
}

#[derive(Debug)]
pub(super) struct SavedFile {
    path: PathBuf,
    boot_id: String,
    /// Those last read or written. A write that failed counts, or it would be tried at every turn.
    qdiscs: BTreeSet<IfIndex>,
}

impl SavedFile {
    pub(super) fn beside(socket: &Path) -> Self {
        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self::in_boot(socket.with_extension("state.json"), boot_id.trim())
    }

    fn in_boot(path: PathBuf, boot_id: &str) -> Self {
        Self { path, boot_id: boot_id.to_owned(), qdiscs: BTreeSet::new() }
    }

    pub(super) fn has(&self, qdiscs: &BTreeSet<IfIndex>) -> bool {
        self.qdiscs == *qdiscs
    }

    /// A file that cannot be read is set aside rather than overwritten, and must not stop the daemon.
    pub(super) fn load(&mut self, reporter: &Reporter) -> (Saved, BTreeSet<IfIndex>) {
        let contents =
            fs::read(&self.path).and_then(|bytes| Ok(serde_json::from_slice::<Contents>(&bytes)?));
        match contents {
            Ok(contents) if contents.boot_id == self.boot_id => {
                self.qdiscs = contents.qdiscs.into_iter().map(IfIndex).collect();
                return (contents.saved, self.qdiscs.clone());
            }
            Ok(_) => {}
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(error) => {
                let aside = self.path.with_extension("unreadable");
                let _ = fs::rename(&self.path, &aside);
                let (path, aside) = (self.path.display(), aside.display());
                reporter.warn(format!(
                    "cannot read the pins in {path}: {error}; the file is now {aside}"
                ));
            }
        }
        Default::default()
    }

    pub(super) fn store(&mut self, saved: Saved, qdiscs: &BTreeSet<IfIndex>) -> anyhow::Result<()> {
        self.qdiscs.clone_from(qdiscs);
        let qdiscs = qdiscs.iter().map(|index| index.0).collect();
        let text = serde_json::to_vec(&Contents { boot_id: self.boot_id.clone(), qdiscs, saved })?;
        replace_file(&self.path, &text, 0o600).with_context(|| {
            format!("cannot write {}, so pins will not outlast a restart", self.path.display())
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// As version 0.1.0 writes it. Every later version must read it whole.
    const FIRST_FORMAT: &str = r#"{"boot_id":"b","qdiscs":[3],"pins":[{"interface":"ib0","group":"239.1.2.3","join":"full","tag":"42"}],"direct_joins":[["fe80::1","ff12:a01c:ffff::77","sendonly"]]}"#;

    #[test]
    fn the_first_format_is_read_whole_in_its_boot_and_ignored_in_another() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("control.state.json");
        fs::write(&path, FIRST_FORMAT).unwrap();
        let in_boot = |id: &str| SavedFile::in_boot(path.clone(), id);
        let reporter = Reporter::start().unwrap();

        assert_eq!(in_boot("other").load(&reporter), Default::default());
        let (saved, qdiscs) = in_boot("b").load(&reporter);
        in_boot("b").store(saved, &qdiscs).unwrap();

        assert_eq!(fs::read_to_string(&path).unwrap(), FIRST_FORMAT);
    }

    #[test]
    fn a_damaged_file_is_set_aside() {
        let directory = tempfile::tempdir().unwrap();
        let mut file = SavedFile::beside(&directory.path().join("control.sock"));
        fs::write(&file.path, &FIRST_FORMAT[..40]).unwrap();

        assert_eq!(file.load(&Reporter::start().unwrap()), Default::default());

        let aside = fs::read_to_string(directory.path().join("control.state.unreadable"));
        assert_eq!(aside.unwrap(), FIRST_FORMAT[..40]);
    }
}
