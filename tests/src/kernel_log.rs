//! What the guest's kernel says during a scenario.

use std::fs::File;
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

const TROUBLE: [&str; 4] = ["WARNING:", "BUG:", "kernel BUG", "Oops"];

#[derive(Debug)]
pub(crate) struct KernelLog(File);

impl KernelLog {
    pub(crate) fn from_now_on() -> Self {
        let mut file = File::options()
            .read(true)
            .custom_flags(libc::O_NONBLOCK)
            .open("/dev/kmsg")
            .expect("opening the kernel's log");
        file.seek(SeekFrom::End(0)).expect("skipping older messages");
        Self(file)
    }

    pub(crate) fn new_lines(&mut self) -> Vec<String> {
        let mut lines = Vec::new();
        let mut buffer = [0; 8192];
        loop {
            match self.0.read(&mut buffer) {
                Ok(length) => {
                    // A record is "priority,sequence,time,flags;text", then lines of metadata.
                    let record = String::from_utf8_lossy(&buffer[..length]);
                    let text = record.split_once(';').and_then(|(_, rest)| rest.lines().next());
                    lines.extend(text.map(str::to_owned));
                }
                // Older records were overwritten. The runner still sees warnings on the console.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                Err(_) => return lines,
            }
        }
    }
}

pub(crate) fn is_trouble(line: &str) -> bool {
    TROUBLE.iter().any(|sign| line.contains(sign))
}
