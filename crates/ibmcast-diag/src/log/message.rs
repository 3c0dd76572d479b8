//! Finding the known messages in text, and what each one reports.

use std::ops::Range;

use aho_corasick::{AhoCorasick, AhoCorasickKind, Match, MatchKind};
use ibmcast_proto::Mgid;
use memchr::{memchr, memrchr};

use super::scan::{Mgids, number};
use super::{Stamp, ibdiagnet, kernel, opafm, opensm};
use crate::cause::{Detail, ErrCode, Logged};

/// What one message reports.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry<'a> {
    pub(super) what: Logged,
    pub(super) group: Option<Mgid>,
    pub(super) origin: Option<Origin<'a>>,
}

impl Entry<'_> {
    /// One that names neither group nor port.
    pub(super) fn bare(what: Logged) -> Self {
        Self { what, group: None, origin: None }
    }
}

/// Whom a message is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Origin<'a> {
    Port { guid: u64, description: &'a [u8] },
    Interface { host: &'a [u8], name: &'a [u8] },
}

/// A line, divided at the words that made it worth reading.
#[derive(Debug, Clone, Copy)]
pub(super) struct Line<'a> {
    pub(super) before: &'a [u8],
    pub(super) after: &'a [u8],
    /// The host that a heading has named.
    pub(super) host: &'a [u8],
    pub(super) mgids: &'a Mgids,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum Reading<'a> {
    Entry(Entry<'a>),
    /// It gives the reason for the next error of its thread.
    Detail(Detail),
    /// It stands for the line before it.
    Again,
    Unrelated,
    Damaged,
}

/// A line that has been read.
#[derive(Debug, Clone, Copy)]
pub(super) struct Message<'a> {
    pub(super) reading: Reading<'a>,
    /// The line up to its marker, which has the time and the thread.
    pub(super) head: &'a [u8],
    /// How many lines syslog has folded into it.
    pub(super) times: u32,
}

impl Message<'_> {
    /// Whether it has every field of its kind, so that no further line could add one.
    pub(super) fn is_whole(&self) -> bool {
        match self.reading {
            Reading::Entry(Entry { what, group, origin: Some(Origin::Interface { .. }) }) => {
                group.is_some() || what != Logged::AttachFailed
            }
            Reading::Entry(Entry {
                what,
                group: Some(_),
                origin: Some(Origin::Port { description: [_, ..], .. }),
            }) => what != Logged::Sm(ErrCode::MISSING_GROUP, None),
            _ => false,
        }
    }

    /// How much was learnt, for choosing between ways to put a wrapped line together.
    pub(super) fn completeness(&self) -> usize {
        let fields = match self.reading {
            Reading::Unrelated => return 0,
            Reading::Damaged => return 1,
            Reading::Again => [false; 4],
            Reading::Detail(detail) => {
                [!matches!(detail, Detail::Field(_, None)), false, false, false]
            }
            Reading::Entry(Entry { what, group, origin }) => [
                matches!(what, Logged::Sm(_, Some(_)) | Logged::JoinFailed { sendonly: true, .. }),
                group.is_some(),
                origin.is_some(),
                matches!(origin, Some(Origin::Port { description: [_, ..], .. })),
            ],
        };
        2 + fields.into_iter().filter(|found| *found).count()
            + usize::from(Stamp::find(self.head).is_some())
    }
}

type LineReader = for<'a> fn(Line<'a>) -> Reading<'a>;

/// Lines are found by these words, so that the others cost no more than a search.
const MARKERS: [(&str, LineReader); 15] = [
    ("ERR ", opensm::error),
    ("'s RATE ", opensm::slow_port),
    ("'s MTU ", opensm::small_port),
    ("PARSE ERROR", opensm::parse_error),
    ("; retrying with default config", opensm::retreat),
    ("MC group (", opensm::skipped_group),
    ("_McMemberRecord_Set", opafm::refusal),
    ("Suboptimal rate", ibdiagnet::suboptimal_rate),
    ("join due to ", ibdiagnet::cannot_join),
    ("multicast join failed", kernel::join_failed),
    ("attach to multicast group", kernel::attach_failed),
    ("QP to multicast group", kernel::attach_failed),
    ("will cause multicast packet drops", kernel::connected_mode),
    ("too long to send", kernel::too_long),
    ("P_Key 0x", kernel::pkey_missing),
];
/// rsyslog's and syslogd's. It is the pattern after those of [`MARKERS`].
const REPEATED: &str = "repeated ";

/// The known messages.
#[derive(Debug)]
pub(super) struct Messages {
    markers: AhoCorasick,
    mgids: Mgids,
}

impl Default for Messages {
    fn default() -> Self {
        let patterns = MARKERS.iter().map(|(words, _)| *words).chain([REPEATED]);
        // The search is vectorised and leaves the automaton idle, so the one that is cheapest to build will do.
        let markers = AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .kind(Some(AhoCorasickKind::NoncontiguousNFA))
            .build(patterns);
        Self { markers: markers.expect("a few short patterns"), mgids: Mgids::default() }
    }
}

impl Messages {
    pub(super) fn markers<'a>(&'a self, text: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
        self.markers.find_iter(text).map(|marker| marker.range())
    }

    /// The first line of `text` that has a marker, and where it is, with its newline.
    pub(super) fn find<'a>(
        &'a self,
        text: &'a [u8],
        host: &'a [u8],
    ) -> Option<(Message<'a>, Range<usize>)> {
        let marker = self.markers.find(text)?;
        let start = memrchr(b'\n', &text[..marker.start()]).map_or(0, |newline| newline + 1);
        let end = memchr(b'\n', &text[marker.end()..]).map_or(text.len(), |at| marker.end() + at);
        let marker = Match::new(marker.pattern(), marker.start() - start..marker.end() - start);
        Some((self.read(&text[start..end], marker, host), start..text.len().min(end + 1)))
    }

    fn read<'a>(&'a self, line: &'a [u8], mut marker: Match, host: &'a [u8]) -> Message<'a> {
        let mut times = 1;
        loop {
            let (before, after) = (&line[..marker.start()], line[marker.end()..].trim_ascii_end());
            let reading = match MARKERS.get(marker.pattern().as_usize()) {
                Some((_, reader)) => reader(Line { before, after, host, mgids: &self.mgids }),
                None => match repeats(before, after) {
                    Some((count, quoted)) => {
                        times = count;
                        if quoted { Reading::Unrelated } else { Reading::Again }
                    }
                    None => Reading::Unrelated,
                },
            };
            // What syslog repeats is the next marker of the line.
            let is_wrapper = marker.pattern().as_usize() == MARKERS.len();
            let rest = aho_corasick::Input::new(line).range(marker.end()..);
            match is_wrapper.then(|| self.markers.find(rest)).flatten() {
                Some(next) => marker = next,
                None => return Message { reading, head: before, times },
            }
        }
    }
}

/// `message repeated 19 times`, and whether the message follows.
fn repeats(before: &[u8], after: &[u8]) -> Option<(u32, bool)> {
    let (count, rest) = number(after, 10).filter(|_| before.ends_with(b"message "))?;
    let count = u32::try_from(count).ok().filter(|count| *count > 0)?;
    Some((count, rest.strip_prefix(b" time")?.contains(&b'[')))
}
