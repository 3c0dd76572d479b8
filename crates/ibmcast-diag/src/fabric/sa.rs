//! Asking the SA for tables, gently.

use std::time::Duration;

use ibmcast_proto::{MemberFilter, MemberRow, Request, SaKey, Table};

use super::{Error, Line, Vantage};

/// After this many questions the SA gets a rest. Each has it look at every group.
const BATCH: u32 = 50;
/// Which makes 1000 questions a second at most.
const SHORTEST_BATCH: Duration = Duration::from_millis(50);
const BUSY_PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(3)];

pub(super) struct Sa<'a> {
    pub(super) line: &'a mut dyn Line,
    pub(super) vantage: &'a Vantage,
    asked_in_batch: u32,
    batch_start: Duration,
}

impl<'a> Sa<'a> {
    pub(super) fn new(line: &'a mut dyn Line, vantage: &'a Vantage) -> Self {
        Self { batch_start: line.clock(), line, vantage, asked_in_batch: 0 }
    }

    /// With the user's key, if there is one.
    pub(super) fn table<Row>(&mut self, table: &Table<Row>) -> Result<Vec<Row>, Error> {
        self.ask(table, self.vantage.key)
    }

    /// A row for each group. With a key there would be none for a group that has no member.
    pub(super) fn groups(&mut self, filter: MemberFilter) -> Result<Vec<MemberRow>, Error> {
        self.ask(&Table::members(filter), None)
    }

    fn ask<Row>(&mut self, table: &Table<Row>, key: Option<SaKey>) -> Result<Vec<Row>, Error> {
        let mut pauses = BUSY_PAUSES.into_iter();
        loop {
            self.pace();
            let Some(answer) = self.line.ask_sa(table.encode(key))? else {
                return Err(self.why_silent(key));
            };
            match table.decode(&answer)? {
                Ok(rows) => return Ok(rows),
                Err(status) => match pauses.next().filter(|_| status.is_busy()) {
                    Some(pause) => self.line.pause(pause),
                    None => return Err(Error::Refused(status)),
                },
            }
        }
    }

    /// A slow SA rests for as long as it has worked.
    fn pace(&mut self) {
        if self.asked_in_batch == BATCH {
            let took = self.line.clock().saturating_sub(self.batch_start);
            self.line.pause(took.max(SHORTEST_BATCH.saturating_sub(took)));
            (self.asked_in_batch, self.batch_start) = (0, self.line.clock());
        }
        self.asked_in_batch += 1;
    }

    fn why_silent(&mut self, key: Option<SaKey>) -> Error {
        let probe = Request::Capabilities;
        let answer = self.line.ask_sa(probe.encode(0, self.vantage.gid)).ok().flatten();
        match answer.and_then(|mad| probe.decode_reply(&mad).ok()) {
            Some(reply) if !probe.found_no_sa(&reply) => {
                key.map_or(Error::TablesIgnored, |_| Error::KeyIgnored)
            }
            _ => Error::Silent,
        }
    }
}
