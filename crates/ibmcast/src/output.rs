//! Tables and JSON, as every command prints them.

use std::fmt::{Display, Write as _};
use std::io::{self, Write};

use ibmcast_core::printable;
use ibmcast_core::status::Sender;
use serde::Serialize;
use tabwriter::TabWriter;

/// Standard output. When a reader such as `head` has had enough, a report still runs to its end and
/// gives its true exit status; only flushing fails, which ends a stream.
#[derive(Debug, Default)]
pub(crate) struct Stdout {
    closed: bool,
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match io::stdout().write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
                self.closed = true;
                Ok(bytes.len())
            }
            outcome => outcome,
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        if self.closed { Err(io::ErrorKind::BrokenPipe.into()) } else { io::stdout().flush() }
    }
}

/// Aligned columns with no rules, one line to a row, and a final newline. No cell has a tab.
pub(crate) fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut text = header.join("\t") + "\n";
    for row in rows {
        row.iter().for_each(|cell| text.extend([cell, "\t"]));
        text.pop();
        text.push('\n');
    }
    let mut aligned = TabWriter::new(Vec::new());
    // Writing to memory cannot fail.
    let _ = aligned.write_all(text.as_bytes());
    String::from_utf8(aligned.into_inner().unwrap_or_default()).unwrap_or_default()
}

pub(crate) fn write_json(value: &impl Serialize, out: &mut dyn Write) -> io::Result<()> {
    // The serializer writes a few bytes at a time, which is slow through `dyn`.
    let mut buffered = io::BufWriter::with_capacity(64 << 10, out);
    serde_json::to_writer_pretty(&mut buffered, value)?;
    writeln!(buffered)?;
    buffered.into_inner().map(drop).map_err(io::IntoInnerError::into_error)
}

/// A table cell for a value that may be unknown.
pub(crate) fn cell(value: Option<impl Display>) -> String {
    value.map_or_else(|| "-".to_owned(), |value| value.to_string())
}

/// `ntpd[812] (ntp, ntpsec.service)`, or as much of that as is known.
pub(crate) fn describe_sender(sender: &Sender) -> String {
    let Some(uid) = sender.uid else {
        return "the kernel".into();
    };
    let mut owner = sender.user.clone().unwrap_or_else(|| format!("uid {}", uid.0));
    if let Some(unit) = job_of(sender) {
        let _ = write!(owner, ", {unit}");
    }
    printable(&match (&sender.process, sender.pid) {
        (Some(process), Some(pid)) => format!("{process}[{pid}] ({owner})"),
        _ => owner,
    })
}

/// The telling part of its cgroup's path: a batch job's name, or else the last part.
pub(crate) fn job_of(sender: &Sender) -> Option<&str> {
    let mut parts = sender.cgroup.as_deref()?.rsplit('/').filter(|part| !part.is_empty());
    parts.clone().find(|part| part.starts_with("job_")).or_else(|| parts.next())
}

/// Ends a sentence about received groups with who receives them, or so many of them.
pub(crate) fn received_by(receiver: &Sender, groups: Option<usize>) -> String {
    let share = groups.map(|groups| format!(", {groups} of them")).unwrap_or_default();
    format!("{share} by {}", describe_sender(receiver))
}
