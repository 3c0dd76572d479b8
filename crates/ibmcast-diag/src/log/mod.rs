//! Sums up the SM's and the kernel's logs, in bounded memory.

mod kernel;
mod opensm;
mod scan;
mod stamp;
mod summary;
mod tally;

use aho_corasick::AhoCorasick;
use ibmcast_proto::Mgid;
use memchr::{memchr, memchr_iter, memrchr};

pub use stamp::Stamp;
pub use summary::{CauseSummary, GroupSummary, LineCounts, PortSummary, Summary};
pub use tally::Occurrences;

use opensm::Details;
use scan::Mgids;
use tally::Tallies;

use crate::cause::Logged;

/// What one line reports.
#[derive(Debug, Clone, Copy)]
struct Entry<'a> {
    what: Logged,
    group: Option<Mgid>,
    origin: Option<Origin<'a>>,
}

/// Whom a line is about.
#[derive(Debug, Clone, Copy)]
enum Origin<'a> {
    Port { guid: u64, description: &'a [u8] },
    Interface { host: &'a [u8], name: &'a [u8] },
}

/// A line, divided at the words that made it worth reading.
#[derive(Debug, Clone, Copy)]
struct Line<'a> {
    before: &'a [u8],
    after: &'a [u8],
    mgids: &'a Mgids,
}

#[derive(Debug)]
enum Reading<'a> {
    Entry(Entry<'a>),
    /// It gives the reason for the next error of its thread.
    Detail(crate::cause::Detail),
    Unrelated,
    Damaged,
}

type LineReader = for<'a> fn(Line<'a>) -> Reading<'a>;

/// Lines are found by these words, so that the others cost no more than a search.
const MARKERS: [(&str, LineReader); 8] = [
    ("ERR ", opensm::error),
    ("Port's ", opensm::shortfall),
    ("Suboptimal rate", opensm::suboptimal_rate),
    ("multicast join failed", kernel::join_failed),
    ("will cause multicast packet drops", kernel::connected_mode),
    ("too long to send", kernel::too_long),
    (" is not found", kernel::pkey_missing),
    (" is Invalid", kernel::pkey_missing),
];

/// Reads any mixture of opensm.log, `dmesg` and journal text.
#[derive(Debug)]
pub struct LogReader {
    markers: AhoCorasick,
    mgids: Mgids,
    details: Details,
    tallies: Tallies,
    lines: LineCounts,
}

impl Default for LogReader {
    fn default() -> Self {
        Self {
            markers: AhoCorasick::builder()
                .match_kind(aho_corasick::MatchKind::LeftmostFirst)
                .build(MARKERS.map(|(words, _)| words))
                .expect("a few short patterns"),
            mgids: Mgids::default(),
            details: Details::default(),
            tallies: Tallies::default(),
            lines: LineCounts::default(),
        }
    }
}

impl LogReader {
    /// Reads whole lines. The last needs no newline.
    pub fn read(&mut self, mut text: &[u8]) {
        let unterminated = text.last().is_some_and(|&last| last != b'\n');
        self.lines.total += memchr_iter(b'\n', text).count() as u64 + u64::from(unterminated);
        let mgids = std::mem::take(&mut self.mgids);
        while let Some(found) = self.markers.find(text) {
            let (head, tail) = (&text[..found.start()], &text[found.end()..]);
            let (after, rest) = tail.split_at(memchr(b'\n', tail).unwrap_or(tail.len()));
            let before = &head[memrchr(b'\n', head).map_or(0, |newline| newline + 1)..];
            let line = Line { before, after, mgids: &mgids };
            self.note(MARKERS[found.pattern().as_usize()].1(line), line);
            text = rest;
        }
        self.mgids = mgids;
    }

    /// The number of lines so far that were understood.
    pub fn explained(&self) -> u64 {
        self.lines.explained
    }

    fn note(&mut self, reading: Reading<'_>, line: Line<'_>) {
        match reading {
            Reading::Unrelated => return,
            Reading::Damaged => return self.lines.damaged += 1,
            Reading::Detail(detail) => {
                if let Some((entry, stamp)) = self.details.keep(line, detail) {
                    self.tallies.add(entry, stamp);
                }
            }
            Reading::Entry(mut entry) => {
                self.details.complete(line, &mut entry);
                self.tallies.add(entry, Stamp::find(line.before));
            }
        }
        self.lines.explained += 1;
    }

    /// What the lines come to, the worst first.
    pub fn finish(mut self) -> Summary {
        for (entry, stamp) in self.details.unclaimed() {
            self.tallies.add(entry, stamp);
        }
        self.lines.unrelated = self.lines.total - self.lines.explained - self.lines.damaged;
        Summary::new(self.lines, self.tallies)
    }
}
