//! Undoing what terminals, mail, the journal and parallel shells do to a line on its way here.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use serde::Deserialize;

/// The first bytes of a colour code, and of a no-break space.
pub(super) const DECORATIONS: [u8; 2] = [0x1b, 0xc2];
const LONGEST_HEADING: usize = 64;

/// The line as its program wrote it.
pub(crate) fn undecorated(line: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr2(DECORATIONS[0], DECORATIONS[1], line).is_some() {
        let text = String::from_utf8_lossy(line);
        let text = anstream::adapter::strip_str(&text).to_string().replace('\u{a0}', " ");
        return unwrapped(text.as_bytes()).into_owned().into();
    }
    unwrapped(line)
}

/// Without mail's quotation marks, or the journal's JSON.
fn unwrapped(mut line: &[u8]) -> Cow<'_, [u8]> {
    line = line.strip_suffix(b"\r").unwrap_or(line);
    while let Some(quoted) = line.trim_ascii_start().strip_prefix(b">") {
        line = quoted.strip_prefix(b" ").unwrap_or(quoted);
    }
    from_journal(line).map_or(line.into(), |text| text.into_bytes().into())
}

/// A line of `journalctl -o json`.
#[derive(Deserialize)]
struct JournalEntry {
    #[serde(rename = "MESSAGE")]
    message: String,
    #[serde(rename = "__REALTIME_TIMESTAMP")]
    microseconds: Option<String>,
    #[serde(rename = "_HOSTNAME", default)]
    host: String,
    #[serde(rename = "SYSLOG_IDENTIFIER", default)]
    program: String,
}

/// The entry as syslog would write it, with its time in UTC.
fn from_journal(line: &[u8]) -> Option<String> {
    /// The last second that has a year of four digits.
    const LATEST: Duration = Duration::from_secs(253_402_300_799);
    if !line.starts_with(b"{") {
        return None;
    }
    let JournalEntry { message, microseconds, host, program } =
        serde_json::from_slice(line).ok()?;
    let time = microseconds.and_then(|text| text.parse().ok()).map(Duration::from_micros);
    let time = time.filter(|time| *time <= LATEST);
    let time = time.map(|time| humantime::format_rfc3339_micros(UNIX_EPOCH + time).to_string());
    Some(format!("{} {host} {program}: {message}", time.unwrap_or_default()).replace('\n', " "))
}

/// `clush -b` and `dshbak` name the hosts once, between two rules of fifteen or sixteen dashes.
#[derive(Debug, Default)]
pub(super) struct HostHeadings {
    host: Vec<u8>,
    progress: Progress,
}

#[derive(Debug, Default)]
enum Progress {
    #[default]
    InText,
    AfterRule,
    AfterName(Vec<u8>),
}

impl HostHeadings {
    /// The hosts that the present lines are from, as the heading has them.
    pub(super) fn host(&self) -> &[u8] {
        &self.host
    }

    /// Whether this is a heading's rule, which ends the lines of the hosts before.
    pub(super) fn is_rule(line: &[u8]) -> bool {
        matches!(line.len(), 15 | 16) && line.iter().all(|&byte| byte == b'-')
    }

    pub(super) fn read(&mut self, line: &[u8]) {
        self.progress = match (std::mem::take(&mut self.progress), Self::is_rule(line)) {
            (Progress::AfterName(name), true) => {
                self.host = name;
                Progress::InText
            }
            (_, true) => Progress::AfterRule,
            (Progress::AfterRule, false) => {
                let name = line.iter().take_while(|&&byte| byte != b' ').take(LONGEST_HEADING);
                Progress::AfterName(name.copied().collect())
            }
            (_, false) => Progress::InText,
        };
    }

    /// A line that can be no part of a heading has come between.
    pub(super) fn interrupt(&mut self) {
        self.progress = Progress::InText;
    }
}
