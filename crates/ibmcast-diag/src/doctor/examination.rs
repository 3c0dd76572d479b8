//! What was read on a node, and the questions that it raises for the SA.

use std::collections::{BTreeSet, HashMap};
use std::net::IpAddr;

use ibmcast_core::settings::InterfaceSettings;
use ibmcast_core::status::{Explanation, Status};
use ibmcast_core::{Cause, Link};
use ibmcast_proto::{Gid, GroupRecord, Lid, Mgid, Mtu, PKey, Rate, Reply, Request, SaStatus};

use crate::cause::NodeFault;

/// Of an SA that gives no tables, only so many groups are asked about one by one.
const MOST_SINGLE_GROUPS: usize = 100;
/// Every node of a cluster may ask these in the same minute.
const MOST_LOCAL_QUESTIONS: usize = 3;

/// One node at one moment.
#[derive(Debug, Default)]
pub struct Examination {
    /// What is missing for the node as a whole.
    pub software: Vec<NodeFault>,
    /// The ports that carry IPoIB interfaces.
    pub ports: Vec<ExaminedPort>,
    /// What the settings have for interfaces that are not here.
    pub unmatched: Vec<Cause>,
}

/// How much of a node is looked at, and for whom.
#[derive(Debug, Clone, Copy, Default)]
pub struct Scope<'a> {
    /// One interface, or one bond's slaves.
    pub only: Option<&'a str>,
    /// Only this node's own faults, at the cost of a few questions.
    pub local: bool,
    /// For a user who may not see other users' groups.
    pub public: bool,
}

impl Examination {
    pub(super) fn interfaces(&self) -> impl Iterator<Item = &ExaminedInterface> {
        self.ports.iter().flat_map(|port| &port.interfaces)
    }

    /// An interface that nobody uses is no fault, unless it is asked about or there is no other.
    pub(super) fn is_wanted(&self, interface: &ExaminedInterface, scope: Scope<'_>) -> bool {
        match scope.only {
            Some(name) => interface.link.answers_to(name),
            None => interface.link.up || !self.interfaces().any(|other| other.link.up),
        }
    }

    /// The ports whose daemon would count its unaccounted groups otherwise now than at its last audit.
    pub fn ports_to_audit(&self, status: &Status) -> Vec<Gid> {
        let stale = status.ports.iter().filter(|known| {
            let port = self.ports.iter().find(|port| port.name() == known.name);
            let table = port.and_then(|port| port.answers.as_ref()?.table(Request::Memberships));
            let interfaces = status.interfaces.iter().filter(|it| it.port == known.name);
            let listed: BTreeSet<_> =
                interfaces.flat_map(|it| &it.groups).map(|it| it.mgid).collect();
            let unknown =
                table.map(|all| all.iter().filter(|it| !listed.contains(&it.mgid)).count());
            unknown.is_some_and(|unknown| unknown != known.unaccounted_groups.unwrap_or(0))
        });
        stale.map(|port| port.gid).collect()
    }

    /// For each port, all that a local examination asks. Interfaces with no carrier come first,
    /// since only the SA can tell whose fault that is.
    pub fn local_questions(&self, scope: Scope<'_>) -> Vec<Vec<Request>> {
        let active =
            self.ports.iter().enumerate().filter(|(_, port)| port.state == LinkState::Active);
        let all = active
            .flat_map(|(number, port)| port.interfaces.iter().map(move |each| (number, each)));
        let mut wanted: Vec<_> =
            all.filter(|(_, each)| each.link.up && self.is_wanted(each, scope)).collect();
        wanted.sort_by_key(|(_, interface)| interface.link.carrier);
        let mut questions = vec![Vec::new(); self.ports.len()];
        for (number, interface) in wanted.into_iter().take(MOST_LOCAL_QUESTIONS) {
            questions[number].push(interface.local_question());
        }
        questions
    }
}

/// How far a port has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LinkState {
    /// It has no link.
    Down,
    /// It has a link, and waits for a subnet manager.
    Waiting,
    /// It carries traffic.
    Active,
}

/// One adapter port.
#[derive(Debug)]
pub struct ExaminedPort {
    /// Its adapter's name.
    pub adapter: String,
    /// Its number on the adapter.
    pub number: u8,
    /// What is missing to use it.
    pub software: Vec<NodeFault>,
    /// Its state.
    pub state: LinkState,
    /// Its link's rate.
    pub rate: Option<Rate>,
    /// Its link's MTU.
    pub mtu: Option<Mtu>,
    /// Its P_Key table; empty if that could not be read.
    pub pkeys: Vec<PKey>,
    /// Those of [`ExaminedPort::ERROR_COUNTERS`] that it has.
    pub counters: Vec<(&'static str, u64)>,
    /// What the SA said, if it could be asked.
    pub answers: Option<Answers>,
    /// Its interfaces.
    pub interfaces: Vec<ExaminedInterface>,
}

/// One IPoIB interface.
#[derive(Debug)]
pub struct ExaminedInterface {
    /// What the kernel says about it.
    pub link: Link,
    /// Its IP MTU.
    pub mtu: u32,
    /// Its transmit errors, which count the multicast packets that were too long.
    pub failed_sends: u64,
    /// The groups that IP has joined.
    pub ip_groups: BTreeSet<IpAddr>,
    /// The groups in the driver's list.
    pub listed: BTreeSet<Mgid>,
    /// The settings that apply to it.
    pub settings: InterfaceSettings,
}

impl ExaminedInterface {
    /// A member's record has its group's values too.
    pub(super) fn local_question(&self) -> Request {
        match self.link.carrier {
            true => Request::Membership(self.link.broadcast),
            false => Request::Group(self.link.broadcast),
        }
    }

    /// The listed groups that the driver tries to join.
    pub(super) fn received(&self) -> impl Iterator<Item = Mgid> {
        self.listed.iter().copied().filter(|mgid| !mgid.is_foreign_to(self.link.broadcast))
    }

    pub(super) fn pinned(&self) -> impl Iterator<Item = Mgid> {
        self.settings.pins.iter().map(|pin| pin.group.mgid(self.link.broadcast))
    }
}

/// The SA's replies. A question that is not among them went unanswered.
#[derive(Debug, Default)]
pub struct Answers(pub HashMap<Request, Reply>);

impl Answers {
    /// What is wrong, if no SA has answered anything.
    pub(super) fn silence(&self) -> Option<Explanation> {
        if self.0.iter().any(|(question, reply)| question.found_no_sa(reply)) {
            Some(Cause::NoSm.explain(None))
        } else {
            self.0.is_empty().then(|| NodeFault::SaSilent.explain())
        }
    }

    pub(super) fn table(&self, request: Request) -> Option<&[GroupRecord]> {
        match self.0.get(&request)? {
            Reply::Groups(groups) => Some(groups),
            _ => None,
        }
    }

    /// The record, or `Some(None)` if the SA says that there is none.
    pub(super) fn record(&self, request: Request) -> Option<Option<&GroupRecord>> {
        match self.0.get(&request)? {
            Reply::Group(record) => Some(Some(record)),
            Reply::Refused(SaStatus::NO_RECORDS) => Some(None),
            _ => None,
        }
    }

    pub(super) fn capacity(&self) -> Option<u16> {
        self.0.values().find_map(|reply| match reply {
            Reply::Switch { multicast_capacity } => {
                Some(*multicast_capacity).filter(|&size| size > 0)
            }
            _ => None,
        })
    }

    pub(super) fn mlids_in_use(&self) -> Option<usize> {
        Some(
            self.table(Request::Groups)?
                .iter()
                .map(|group| group.mlid)
                .collect::<BTreeSet<_>>()
                .len(),
        )
    }
}

impl ExaminedPort {
    /// The counters that matter, each with the count from which it does. They run from boot, and
    /// a healthy port collects a few whenever a switch restarts.
    pub const ERROR_COUNTERS: [(&str, u64); 9] = [
        ("symbol_error", 10),
        ("link_error_recovery", 10),
        ("link_downed", 10),
        ("port_rcv_errors", 10),
        ("local_link_integrity_errors", 10),
        ("excessive_buffer_overrun_errors", 10),
        ("port_xmit_discards", 100),
        ("port_rcv_constraint_errors", 100),
        ("port_xmit_constraint_errors", 100),
    ];

    /// What to ask first, from the port with this LID. OpenSM logs none of it.
    pub fn first_questions(&self, lid: Lid) -> Vec<Request> {
        let general =
            [Request::Capabilities, Request::LinkFrom(lid), Request::Memberships, Request::Groups];
        let broadcasts: BTreeSet<_> =
            self.interfaces.iter().map(|interface| interface.link.broadcast).collect();
        general.into_iter().chain(broadcasts.into_iter().map(Request::Group)).collect()
    }

    /// What to ask next: the switch's capacity, and each membership that no table has confirmed.
    pub fn further_questions(&self, answers: &Answers) -> Vec<Request> {
        if answers.silence().is_some() {
            return Vec::new();
        }
        let switch = answers.0.values().find_map(|reply| match reply {
            Reply::Link { to } => Some(Request::Switch(*to)),
            _ => None,
        });
        let confirmed = answers.table(Request::Memberships).unwrap_or_default();
        let confirmed: BTreeSet<_> = confirmed.iter().map(|group| group.mgid).collect();
        let running = self.interfaces.iter().filter(|interface| interface.link.carrier);
        let expected = running.flat_map(|interface| {
            [interface.link.broadcast]
                .into_iter()
                .chain(interface.received())
                .chain(interface.pinned())
        });
        let doubtful = expected.filter(|mgid| !confirmed.contains(mgid)).take(MOST_SINGLE_GROUPS);
        switch
            .into_iter()
            .chain(doubtful.flat_map(|mgid| [Request::Membership(mgid), Request::Group(mgid)]))
            .collect()
    }
}
