//! Other ways to ask about one group, for where a plain Get does not work.
//!
//! - mlx4 with SR-IOV drops every Get of a member record, and lets a GetTable through.
//! - opa-fm finds a record for each member, so it refuses the Get of a group that has several, and
//!   logs a warning.

use super::wire::{MAD_LEN, method};
use crate::{Gid, MalformedReply, MemberFilter, Reply, Request, SaStatus, Table};

/// One Get may just have been lost.
const RESCUES_TO_TRUST_TABLES: u8 = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Form {
    Plain,
    /// A group, by our own membership of it.
    AsMember,
    Table,
}

/// A request, as it is put.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Phrasing {
    request: Request,
    form: Form,
}

impl Phrasing {
    /// What the caller asked.
    pub fn request(self) -> Request {
        self.request
    }

    /// The MAD that asks it on behalf of `port`.
    pub fn encode(self, transaction: u32, port: Gid) -> [u8; MAD_LEN] {
        match (self.form, self.request) {
            (Form::AsMember, Request::Group(mgid)) => {
                Request::Membership(mgid).encode(transaction, port)
            }
            (Form::Table, request) => request.encode_with(method::GET_TABLE, transaction, port),
            (_, request) => request.encode(transaction, port),
        }
    }

    fn decode(self, mad: &[u8]) -> Result<Reply, MalformedReply> {
        if self.form != Form::Table {
            return self.request.decode_reply(mad);
        }
        match Table::members(MemberFilter::default()).decode(mad)?.map(|rows| rows.first().copied())
        {
            Ok(Some(row)) if Some(row.group.mgid) == self.request.group() => {
                Ok(Reply::Group(row.group))
            }
            Ok(Some(_)) => Err(MalformedReply::Subject),
            Ok(None) => Ok(Reply::Refused(SaStatus::NO_RECORDS)),
            Err(status) => Ok(Reply::Refused(status)),
        }
    }
}

/// What an answer comes to.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Heard {
    /// What a plain Get would have brought from OpenSM.
    Reply(Reply),
    /// Nothing yet: send this.
    AskAgain(Phrasing),
}

/// What one port has learnt about getting answers. Once a Get has worked with OpenSM, every
/// request is plain.
#[derive(Debug, Default)]
pub struct Dialect {
    gets_pass: bool,
    /// How often a table has been answered in place of a Get.
    rescues: u8,
    record_for_each_member: bool,
}

fn is_about_one_group(request: Request) -> bool {
    matches!(request, Request::Group(_) | Request::Membership(_))
}

impl Dialect {
    /// How to put `request`, given what is `unanswered`.
    pub fn phrase(&self, request: Request, unanswered: impl Iterator<Item = Phrasing>) -> Phrasing {
        let form = if !is_about_one_group(request) {
            Form::Plain
        } else if !self.gets_pass {
            // Tries take turns, since some SAs ignore tables.
            let is_other_turn = unanswered.filter(|it| it.request == request).count() % 2 == 1;
            let tables_first = self.rescues >= RESCUES_TO_TRUST_TABLES;
            if tables_first == is_other_turn { Form::Plain } else { Form::Table }
        } else if self.record_for_each_member && matches!(request, Request::Group(_)) {
            Form::AsMember
        } else {
            Form::Plain
        };
        Phrasing { request, form }
    }

    /// Reads `mad` as the answer to what was `asked`.
    pub fn hear(&mut self, asked: Phrasing, mad: &[u8]) -> Result<Heard, MalformedReply> {
        if asked.form == Form::Table {
            self.rescues = self.rescues.saturating_add(1);
        } else {
            self.gets_pass |= is_about_one_group(asked.request);
        }
        Ok(match (asked.request, asked.form, asked.decode(mad)?) {
            (Request::Group(_), Form::Plain, Reply::Refused(SaStatus::TOO_MANY_RECORDS)) => {
                self.record_for_each_member = true;
                Heard::AskAgain(Phrasing { form: Form::AsMember, ..asked })
            }
            // Only now a table, which has a row for every member.
            (_, Form::AsMember, Reply::Refused(SaStatus::NO_RECORDS)) => {
                Heard::AskAgain(Phrasing { form: Form::Table, ..asked })
            }
            (.., reply) => Heard::Reply(reply),
        })
    }

    /// The next SM may be of another kind. The adapter stays.
    pub fn forget_sm(&mut self) {
        self.record_for_each_member = false;
    }
}
