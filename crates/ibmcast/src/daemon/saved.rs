//! The file in which one daemon leaves to the next its run-time pins, and what it has to undo.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::Context;
use ibmcast_core::{PinSelector, PinTerms, RuntimePin, Saved};
use serde::{Deserialize, Serialize};

use crate::replace::replace_file;
use crate::report::Reporter;

#[derive(Debug, Serialize, Deserialize)]
struct Contents {
    /// The jobs that made the pins did not outlast a reboot, even where this file does.
    boot_id: String,
    #[serde(flatten)]
    saved: Saved,
    #[serde(flatten)]
    terms: PinTerms,
}

/// What a daemon of the same boot would inherit from a state file with these bytes.
pub fn read_state_file(bytes: &[u8]) -> Option<Saved> {
    serde_json::from_slice(bytes).ok().map(|contents: Contents| contents.saved)
}

/// Takes pins out of the file of a daemon that does not answer, so that the next does not hold them.
pub(crate) fn remove_saved_pins(
    socket: &Path,
    selector: &PinSelector,
) -> anyhow::Result<BTreeSet<RuntimePin>> {
    let file = SavedFile::beside(socket);
    let path = file.path.display();
    let failed = || format!("no daemon answers, and its pins in {path} cannot be changed");
    if !file.path.try_exists().with_context(failed)? {
        return Ok(BTreeSet::new());
    }
    // Several jobs can end at once. Only root can open this, so no user can hold up an epilog.
    let lock = File::options()
        .append(true)
        .create(true)
        .mode(0o600)
        .open(file.path.with_extension("lock"));
    let _lock = lock.and_then(|lock| lock.lock().map(|()| lock)).with_context(failed)?;
    let (mut saved, mut terms) = match file.read() {
        // The next daemon will set a damaged file aside.
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Default::default(),
        outcome => outcome.with_context(failed)?,
    };
    let removed: BTreeSet<_> = saved.pins.extract_if(.., |pin| selector.matches(pin)).collect();
    if !removed.is_empty() {
        terms.set_end(&removed, None);
        file.store(saved, terms).with_context(failed)?;
    }
    Ok(removed)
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

    fn read(&self) -> io::Result<(Saved, PinTerms)> {
        let bytes = match fs::read(&self.path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Default::default()),
            outcome => outcome?,
        };
        let Contents { boot_id, saved, terms } = serde_json::from_slice(&bytes)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        Ok(if boot_id == self.boot_id { (saved, terms) } else { Default::default() })
    }

    /// A file that cannot be read is set aside rather than overwritten, and must not stop the daemon.
    pub(super) fn load(&self, reporter: &Reporter) -> (Saved, PinTerms) {
        self.read().unwrap_or_else(|error| {
            let aside = self.path.with_extension("unreadable");
            let _ = fs::rename(&self.path, &aside);
            let (path, aside) = (self.path.display(), aside.display());
            reporter
                .warn(format!("cannot read the pins in {path}: {error}; the file is now {aside}"));
            Default::default()
        })
    }

    pub(super) fn store(&self, saved: Saved, terms: PinTerms) -> anyhow::Result<()> {
        let text = serde_json::to_vec(&Contents { boot_id: self.boot_id.clone(), saved, terms })?;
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
        let (saved, terms) = in_boot("b").load(&reporter);
        in_boot("b").store(saved, terms).unwrap();

        // Qdiscs are no longer deleted, and 0.1.0 reads a file without that list.
        let expected = FIRST_FORMAT.replace(r#""qdiscs":[3],"#, "");
        assert_eq!(fs::read_to_string(&path).unwrap(), expected);
    }

    /// With an end two minutes after the boot, and the interface behind the name.
    const SECOND_FORMAT: &str = r#"{"boot_id":"b","pins":[{"interface":"ib0","group":"239.1.2.3","join":"full","tag":"42"}],"direct_joins":[],"ends":[[{"secs":120,"nanos":0},{"interface":"ib0","group":"239.1.2.3","join":"full","tag":"42"}]],"anchors":{"ib0":{"index":3,"port_guid":1,"bond":false}}}"#;

    #[test]
    fn the_second_format_is_read_whole_and_its_ends_do_not_outlast_their_boot() {
        let directory = tempfile::tempdir().unwrap();
        let in_boot = |id: &str| SavedFile::in_boot(directory.path().join("state.json"), id);
        fs::write(in_boot("b").path, SECOND_FORMAT).unwrap();

        assert_eq!(in_boot("other").read().unwrap(), Default::default());
        let (saved, terms) = in_boot("b").read().unwrap();
        assert_eq!(terms.ends().map(|(_, end)| end.as_secs()).collect::<Vec<_>>(), [120]);
        in_boot("b").store(saved, terms).unwrap();
        assert_eq!(fs::read_to_string(in_boot("b").path).unwrap(), SECOND_FORMAT);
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
