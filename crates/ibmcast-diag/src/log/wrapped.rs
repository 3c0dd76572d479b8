//! Putting a message together again that mail, a ticket or a terminal has wrapped.
//!
//! A wrap at a space drops the space, and a terminal's drops nothing. Nothing in the text says which
//! it was, so both are tried, and the one that reads better is taken.

use super::Stamp;
use super::ledger::Ledger;
use super::message::{Message, Messages};
use super::scan::span;

/// The longest message, at 30 letters to a line.
const LONGEST_MESSAGE: usize = 12;
/// No time is further into a line than this, behind the names of a file and a host.
const HEAD: usize = 128;

/// A line, and those after it that have no time of their own.
#[derive(Debug, Default)]
pub(super) struct Paragraph {
    lines: Vec<Vec<u8>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Wrap {
    AtSpaces,
    AtColumn,
}

/// Some lines as one.
struct Joined {
    text: Vec<u8>,
    lines: usize,
    completeness: usize,
    is_whole: bool,
}

impl Paragraph {
    pub(super) fn is_ended_by(line: &[u8]) -> bool {
        // ibdiagnet starts each message with its level.
        matches!(line.trim_ascii_start(), [] | [b'-', b'A'..=b'Z', b'-', ..])
            || Stamp::find(&line[..line.len().min(HEAD)]).is_some()
    }

    pub(super) fn push(&mut self, line: &[u8]) {
        self.lines.push(line.to_vec());
    }

    pub(super) fn is_full(&self) -> bool {
        self.lines.len() >= 4 * LONGEST_MESSAGE
    }

    #[inline]
    pub(super) fn read_all(&mut self, host: &[u8], messages: &Messages, ledger: &mut Ledger) {
        if !self.lines.is_empty() {
            self.read(0, host, messages, ledger);
        }
    }

    /// Leaves the lines whose message may not be whole yet.
    pub(super) fn read_older(&mut self, host: &[u8], messages: &Messages, ledger: &mut Ledger) {
        self.read(LONGEST_MESSAGE, host, messages, ledger);
    }

    fn read(&mut self, left: usize, host: &[u8], messages: &Messages, ledger: &mut Ledger) {
        if let [line] = self.lines.as_slice() {
            ledger.read_lines(line, host, messages);
            return self.lines.clear();
        }
        let reader = Reader { host, messages };
        let marks = reader.marks(&self.lines);
        let (mut done, enough) = (0, self.lines.len().saturating_sub(left));
        while let Some(marked) = (done..self.lines.len()).find(|&at| marks[at] != Mark::None) {
            let reach = self.lines.len().min(marked + LONGEST_MESSAGE);
            let end = (marked + 1..reach).find(|&at| marks[at] == Mark::Whole).unwrap_or(reach);
            let (skipped, joined) = reader.message_at(&self.lines[done..end], marked - done);
            if done + skipped >= enough {
                break;
            }
            if skipped > 0 {
                ledger.pass_over();
            }
            if let Some(message) = reader.message(&joined.text) {
                ledger.note(message, joined.lines);
            }
            done += skipped + joined.lines;
        }
        if done < enough {
            ledger.pass_over();
        }
        self.lines.drain(..done.max(enough));
    }
}

/// Whether a marker ends on a line.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Mark {
    None,
    /// It starts on the line before.
    Broken,
    Whole,
}

struct Reader<'a> {
    host: &'a [u8],
    messages: &'a Messages,
}

impl Reader<'_> {
    fn message<'a>(&'a self, text: &'a [u8]) -> Option<Message<'a>> {
        self.messages.find(text, self.host).map(|(message, _)| message)
    }

    fn marks(&self, lines: &[Vec<u8>]) -> Vec<Mark> {
        let mut marks = vec![Mark::None; lines.len()];
        for wrap in [Wrap::AtSpaces, Wrap::AtColumn] {
            let mut text = Vec::with_capacity(lines.iter().map(|line| line.len() + 1).sum());
            let starts: Vec<_> = lines.iter().map(|line| wrap.append(&mut text, line)).collect();
            for marker in self.messages.markers(&text) {
                let line = starts.iter().rposition(|&start| start < marker.end).unwrap_or(0);
                let mark = if starts[line] <= marker.start { Mark::Whole } else { Mark::Broken };
                marks[line] = mark.max(marks[line]);
            }
        }
        marks
    }

    /// The message whose marker ends on the line `marked`, and how many lines come before it. A line
    /// belongs to it only if it adds a field, or ends a number.
    fn message_at(&self, lines: &[Vec<u8>], marked: usize) -> (usize, Joined) {
        let mut best = (marked, self.join(&lines[marked..=marked]));
        for start in (marked.saturating_sub(LONGEST_MESSAGE / 2)..=marked).rev() {
            // Only a paragraph's first line can have a time to add.
            if best.1.is_whole && start > 0 && start < marked {
                continue;
            }
            for end in (best.0 + best.1.lines - 1)..lines.len() {
                let is_next = end == best.0 + best.1.lines;
                let ends_a_number = is_next && continues_number(&best.1.text, &lines[end]);
                if best.1.is_whole && is_next && !ends_a_number {
                    break;
                }
                if (start, end + 1 - start) == (best.0, best.1.lines) {
                    continue;
                }
                let joined = self.join(&lines[start..=end]);
                if joined.completeness + usize::from(ends_a_number && start == best.0)
                    > best.1.completeness
                {
                    best = (start, joined);
                } else if best.1.is_whole {
                    break;
                }
            }
        }
        best
    }

    fn join(&self, lines: &[Vec<u8>]) -> Joined {
        let joined = |wrap: Wrap| {
            let mut text = Vec::new();
            for line in lines {
                wrap.append(&mut text, line);
            }
            let message = self.message(&text);
            let completeness = message.map_or(0, |message| message.completeness());
            let is_whole = message.is_some_and(|message| message.is_whole());
            Joined { text, lines: lines.len(), completeness, is_whole }
        };
        let (likely, other) = match lines {
            [_] => return joined(Wrap::AtSpaces),
            [first, middle @ .., _]
                if !middle.is_empty() && middle.iter().all(|line| line.len() == first.len()) =>
            {
                (joined(Wrap::AtColumn), joined(Wrap::AtSpaces))
            }
            _ => (joined(Wrap::AtSpaces), joined(Wrap::AtColumn)),
        };
        if other.completeness > likely.completeness { other } else { likely }
    }
}

impl Wrap {
    /// Returns where in `text` the line starts.
    fn append(self, text: &mut Vec<u8>, mut line: &[u8]) -> usize {
        if self == Self::AtSpaces && !text.is_empty() && !continues_number(text, line) {
            text.truncate(text.trim_ascii_end().len());
            text.push(b' ');
            line = line.trim_ascii_start();
        }
        text.extend(line);
        text.len() - line.len()
    }
}

/// Whether `next` starts with the rest of an MGID, a hexadecimal number or a status that `text` ends in.
fn continues_number(text: &[u8], next: &[u8]) -> bool {
    let belongs = |byte: &u8| byte.is_ascii_hexdigit() || matches!(byte, b':' | b'x');
    let (rest, after) = span(next, belongs);
    if rest.is_empty() || after.first().is_some_and(u8::is_ascii_alphanumeric) {
        return false;
    }
    let (before, begun) =
        text.split_at(text.iter().rposition(|byte| !belongs(byte)).map_or(0, |at| at + 1));
    match begun {
        _ if before.ends_with(b"status -") => {
            begun.len() + rest.len() <= 3 && rest.iter().all(u8::is_ascii_digit) && after.is_empty()
        }
        _ if before.last().is_some_and(u8::is_ascii_alphanumeric) => false,
        [b'0', b'x', ..] => !rest.starts_with(b":") || !after.starts_with(b" "),
        [b'f', b'f', ..] | [b'f'] => true,
        _ => false,
    }
}
