//! Sums up the SM's and the kernel's logs, in bounded memory.
//!
//! A line that starts with a time and is followed by another such is a message as it stands, and
//! is only searched. Any other goes through `transport`, and then `wrapped`.

mod ibdiagnet;
mod kernel;
mod ledger;
mod message;
mod opafm;
mod opensm;
pub(crate) mod scan;
mod stamp;
mod summary;
mod tally;
pub(crate) mod transport;
mod wrapped;

use memchr::memchr3_iter;

pub use stamp::Stamp;
pub use summary::{CauseSummary, GroupSummary, LineCounts, PortSummary, Summary};
pub use tally::Occurrences;

use ledger::Ledger;
use message::Messages;
use transport::{DECORATIONS, HostHeadings, undecorated};
use wrapped::Paragraph;

/// Reads any mixture of opensm.log, `dmesg` and journal text.
#[derive(Debug, Default)]
pub struct LogReader {
    messages: Messages,
    headings: HostHeadings,
    paragraph: Paragraph,
    ledger: Ledger,
    lines: u64,
    recognised: bool,
}

impl LogReader {
    /// Reads whole lines. The last needs no newline.
    pub fn read(&mut self, text: &[u8]) {
        let unterminated = text.last().is_some_and(|&last| last != b'\n');
        // The lines from `run` to `start` are plain, and the last of them starts at `latest`.
        let (mut run, mut latest, mut start) = (0, 0, 0);
        let mut decorated = false;
        let [escape, no_break] = DECORATIONS;
        for end in
            memchr3_iter(b'\n', escape, no_break, text).chain(unterminated.then_some(text.len()))
        {
            if text.get(end).is_some_and(|&byte| byte != b'\n') {
                decorated = true;
                continue;
            }
            let line = &text[start..end];
            self.lines += 1;
            if !self.recognised {
                self.recognise(line);
            }
            let is_plain = !std::mem::take(&mut decorated) && Stamp::starts(line);
            if is_plain && !opensm::is_notice(line) {
                latest = start;
            } else {
                self.read_run(&text[run..latest], &text[latest..start]);
                if is_plain {
                    self.pass_over()
                } else {
                    self.read_odd_line(line)
                }
                run = text.len().min(end + 1);
                latest = run;
            }
            start = end + 1;
        }
        self.read_run(&text[run..latest], &text[latest..]);
    }

    /// Ends a file: its last line does not run on into the next, nor does its last heading hold there.
    pub fn end_file(&mut self) {
        self.pass_over();
        self.headings = HostHeadings::default();
    }

    /// What the lines come to, the worst first.
    pub fn finish(mut self) -> Summary {
        self.end_file();
        self.ledger.into_summary(self.lines, self.recognised)
    }

    fn pass_over(&mut self) {
        self.end_paragraph();
        self.headings.interrupt();
        self.ledger.pass_over();
    }

    fn recognise(&mut self, line: &[u8]) {
        self.recognised |= opensm::wrote(line) || kernel::wrote(line) || opafm::wrote(line);
    }

    /// The `last` line of a run may yet be continued.
    fn read_run(&mut self, whole: &[u8], last: &[u8]) {
        if !last.is_empty() {
            self.end_paragraph();
            self.headings.interrupt();
            self.ledger.read_lines(whole, self.headings.host(), &self.messages);
            let last = last.strip_suffix(b"\n").unwrap_or(last);
            self.paragraph.push(last.strip_suffix(b"\r").unwrap_or(last));
        }
    }

    fn read_odd_line(&mut self, line: &[u8]) {
        let line = undecorated(line);
        if !self.recognised {
            self.recognise(&line);
        }
        let is_rule = HostHeadings::is_rule(&line);
        if is_rule || Paragraph::is_ended_by(&line) {
            self.end_paragraph();
        }
        self.headings.read(&line);
        if !is_rule {
            self.paragraph.push(&line);
        }
        if self.paragraph.is_full() {
            self.paragraph.read_older(self.headings.host(), &self.messages, &mut self.ledger);
        }
    }

    fn end_paragraph(&mut self) {
        self.paragraph.read_all(self.headings.host(), &self.messages, &mut self.ledger);
    }
}
