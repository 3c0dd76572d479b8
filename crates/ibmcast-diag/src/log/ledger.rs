//! Entering each message in the tallies, with what the lines before it add.

use super::kernel::FailedAttachments;
use super::message::{Message, Messages, Origin, Reading};
use super::opensm::Details;
use super::tally::{Occurrences, Slot, Tallies};
use super::{LineCounts, Stamp, Summary};

#[derive(Debug, Default)]
pub(super) struct Ledger {
    details: Details,
    attachments: FailedAttachments,
    tallies: Tallies,
    lines: LineCounts,
    /// Where the line just before was counted.
    previous: Option<Slot>,
}

impl Ledger {
    /// Reads lines that are each a whole message.
    pub(super) fn read_lines(&mut self, mut text: &[u8], host: &[u8], messages: &Messages) {
        while let Some((message, place)) = messages.find(text, host) {
            if place.start > 0 {
                self.pass_over();
            }
            self.note(message, 1);
            text = &text[place.end..];
        }
        if !text.is_empty() {
            self.pass_over();
        }
    }

    /// A line about something else has gone by.
    pub(super) fn pass_over(&mut self) {
        self.previous = None;
    }

    /// Enters a message that took up so many `lines`.
    pub(super) fn note(&mut self, message: Message<'_>, lines: usize) {
        let Message { reading, head, times } = message;
        let stamp = Stamp::find(head);
        match (reading, self.previous.take()) {
            (Reading::Unrelated, _) | (Reading::Again, None) => return,
            (Reading::Damaged, _) => return self.lines.damaged += lines as u64,
            (Reading::Again, Some(slot)) => {
                self.previous = self.tallies.add_at(slot, Occurrences::at(stamp, times));
            }
            (Reading::Detail(detail), _) => {
                if let Some((entry, stamp)) = self.details.keep(head, detail) {
                    self.tallies.add(entry, Occurrences::at(stamp, 1));
                }
            }
            (Reading::Entry(mut entry), _) => {
                self.details.complete(head, &mut entry);
                self.attachments.complete(&mut entry);
                let stamp = match entry.origin {
                    Some(Origin::Interface { host, .. }) => stamp.map(|stamp| stamp.on_host(host)),
                    _ => stamp,
                };
                self.previous = self.tallies.add(entry, Occurrences::at(stamp, times));
            }
        }
        self.lines.explained += lines as u64;
    }

    pub(super) fn into_summary(mut self, total: u64, recognised: bool) -> Summary {
        for (entry, stamp) in self.details.unclaimed() {
            self.tallies.add(entry, Occurrences::at(stamp, 1));
        }
        let LineCounts { explained, damaged, .. } = self.lines;
        let lines = LineCounts { total, unrelated: total - explained - damaged, ..self.lines };
        Summary::new(lines, self.tallies, recognised)
    }
}
