//! The file in which one daemon leaves to the next its run-time pins, and what it has to undo.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::Context;
use ibmcast_core::Saved;
use serde::{Deserialize, Serialize};

use crate::replace::replace_file;
use crate::report::Reporter;

#[derive(Debug, Serialize, Deserialize)]
struct Contents {
    /// The jobs that made the pins did not outlast a reboot, even where this file does.
    boot_id: String,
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
}

impl SavedFile {
    pub(super) fn beside(socket: &Path) -> Self {
        let boot_id = fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
        Self::in_boot(socket.with_extension("state.json"), boot_id.trim())
    }

    fn in_boot(path: PathBuf, boot_id: &str) -> Self {
        Self { path, boot_id: boot_id.to_owned() }
    }

    /// A file that cannot be read is set aside rather than overwritten, and must not stop the daemon.
    pub(super) fn load(&self, reporter: &Reporter) -> Saved {
        let contents =
            fs::read(&self.path).and_then(|bytes| Ok(serde_json::from_slice::<Contents>(&bytes)?));
        match contents {
            Ok(contents) if contents.boot_id == self.boot_id => return contents.saved,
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
        Saved::default()
    }

    pub(super) fn store(&self, saved: Saved) -> anyhow::Result<()> {
        let text = serde_json::to_vec(&Contents { boot_id: self.boot_id.clone(), saved })?;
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
        in_boot("b").store(in_boot("b").load(&reporter)).unwrap();

        // Qdiscs are no longer deleted, and 0.1.0 reads a file without that list.
        let expected = FIRST_FORMAT.replace(r#""qdiscs":[3],"#, "");
        assert_eq!(fs::read_to_string(&path).unwrap(), expected);
    }

    #[test]
    fn a_damaged_file_is_set_aside() {
        let directory = tempfile::tempdir().unwrap();
        let file = SavedFile::beside(&directory.path().join("control.sock"));
        fs::write(&file.path, &FIRST_FORMAT[..40]).unwrap();

        assert_eq!(file.load(&Reporter::start().unwrap()), Default::default());

        let aside = fs::read_to_string(directory.path().join("control.state.unreadable"));
        assert_eq!(aside.unwrap(), FIRST_FORMAT[..40]);
    }
}
