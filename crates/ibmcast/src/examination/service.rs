//! Whether a daemon runs, and whether one should.

use std::fs;
use std::path::Path;
use std::time::Duration;

use ibmcast_diag::doctor::Daemon;

use crate::control::Client;
use crate::exit::Exit;

/// With the waits for a silent SA, a hung daemon still keeps `doctor` under ten seconds.
const PATIENCE: Duration = Duration::from_secs(4);
const UNIT: &str = "ibmcast.service";
/// Where `systemctl enable` puts its links, without and with `--runtime`.
const UNIT_DIRECTORIES: [&str; 2] = ["/etc/systemd/system", "/run/systemd/system"];

pub(crate) fn visit_daemon(socket: &Path) -> Daemon {
    match Client::status_within(socket, PATIENCE) {
        Ok(status) => Daemon::Running(status),
        Err(failure) if failure.exit != Exit::NoDaemon => Daemon::Unwilling(failure.to_string()),
        Err(_) if Client::is_listened_to(socket) => Daemon::Hung,
        Err(_) if is_enabled() => Daemon::Stopped,
        Err(_) => Daemon::Unused,
    }
}

fn is_enabled() -> bool {
    let directories = || UNIT_DIRECTORIES.iter().map(Path::new);
    let is_masked = directories().any(|directory| {
        fs::read_link(directory.join(UNIT)).is_ok_and(|target| target == Path::new("/dev/null"))
    });
    let mut entries = directories().flat_map(fs::read_dir).flatten().flatten();
    !is_masked && entries.any(|entry| entry.path().join(UNIT).is_symlink())
}
