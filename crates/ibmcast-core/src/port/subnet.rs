//! What a port has learnt about its subnet, which it asks once of each SM that answers.

use ibmcast_proto::{Lid, Reply, Request};

use crate::Cause;
use crate::outbox::Outbox;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Survey {
    #[default]
    Due,
    /// The SM's abilities are being asked for, so that a join could be of the wrong kind.
    Asking,
    Done,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Output {
    Ask(Request),
    Report(Cause),
    /// The SM's abilities are known, or will not be.
    Surveyed,
}

#[derive(Debug, Default)]
pub(crate) struct Subnet {
    survey: Survey,
    sendonly_supported: Option<bool>,
    omni_path: bool,
    table_size: Option<u16>,
    /// The question about the table whose answer is awaited. `doctor` asks the same ones.
    asking: Option<Request>,
    outbox: Outbox<Output>,
}

impl Subnet {
    /// Whether the SM has SendOnlyFullMember. Not knowing is not a no.
    pub(crate) fn sendonly_supported(&self) -> Option<bool> {
        self.sendonly_supported
    }

    pub(crate) fn lacks_sendonly(&self) -> bool {
        self.sendonly_supported == Some(false)
    }

    pub(crate) fn is_omni_path(&self) -> bool {
        self.omni_path
    }

    /// The size of the nearest switch's multicast table.
    pub(crate) fn table_size(&self) -> Option<u16> {
        self.table_size
    }

    pub(crate) fn is_being_surveyed(&self) -> bool {
        self.survey == Survey::Asking
    }

    /// An interface is about to join groups through the port with this LID.
    pub(crate) fn handle_interest(&mut self, lid: Lid) {
        if self.survey == Survey::Due {
            self.survey = Survey::Asking;
            self.outbox.push(Output::Ask(Request::Capabilities));
            // opa-fm logs that question, and refuses it.
            if self.table_size.is_none() && !self.omni_path {
                self.ask_about_table(Request::LinkFrom(lid));
            }
        }
    }

    fn ask_about_table(&mut self, request: Request) {
        self.asking = Some(request);
        self.outbox.push(Output::Ask(request));
    }

    /// Takes in the answer to a question of its kind; `None` if the SA ignored it.
    pub(crate) fn handle_reply(&mut self, request: Request, reply: Option<&Reply>) {
        if request == Request::Capabilities && self.is_being_surveyed() {
            match reply {
                Some(&Reply::Capabilities { send_only_full_member, omni_path }) => {
                    if !std::mem::replace(&mut self.omni_path, omni_path) && omni_path {
                        self.asking = None;
                        self.outbox.push(Output::Report(Cause::OmniPath));
                    }
                    self.handle_abilities(send_only_full_member)
                }
                _ => self.finish_survey(),
            }
        } else if self.asking.take_if(|asked| *asked == request).is_some() {
            match reply {
                Some(&Reply::Link { to }) => self.ask_about_table(Request::Switch(to)),
                Some(&Reply::Switch { multicast_capacity: size @ 1.. }) => {
                    self.table_size = Some(size)
                }
                _ => self.outbox.push(Output::Report(Cause::TableSizeUnknown)),
            }
        }
    }

    pub(crate) fn handle_abilities(&mut self, sendonly_supported: bool) {
        let before = self.sendonly_supported.replace(sendonly_supported);
        if !sendonly_supported && before != Some(false) {
            self.outbox.push(Output::Report(Cause::NoSendonlyJoins));
        }
        self.finish_survey();
    }

    fn finish_survey(&mut self) {
        self.survey = Survey::Done;
        self.outbox.push(Output::Surveyed);
    }

    /// Another SM answers, or the old one again. Questions that were ignored say nothing about it.
    pub(crate) fn handle_reset(&mut self, port_active: bool) {
        self.survey = Survey::Due;
        // The cable may come back in another switch.
        self.table_size = self.table_size.filter(|_| port_active);
    }

    pub(crate) fn poll_output(&mut self) -> Option<Output> {
        self.outbox.pop()
    }
}

#[cfg(test)]
mod tests;
