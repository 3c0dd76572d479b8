//! A group's parts side by side, and how things look to each of them. Nothing here changes a part.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use ibmcast_proto::{Mgid, Request};

use super::backlog::{Backlog, Books};
use super::check::{self, Check, Grip};
use super::flow::{self, Flow, Footing, Reach};
use super::membership::Membership;
use super::needs::Needs;
use crate::interface::Interface;
use crate::limits::{OMNI_PATH_DELAY, REQUESTS_IN_FLIGHT, TRACKED_FLOWS};
use crate::port::{Lane, Port};
use crate::settings::{InterfaceSettings, Join, Mode, Policy};
use crate::shared::{Part, Shared};
use crate::terms::{Job, Room, Via, Want};
use crate::{Cause, Destination, GroupName, IfIndex, Subject, Uid};

/// The rest of the node.
#[derive(Debug)]
pub(crate) struct Context<'a> {
    pub(crate) interfaces: &'a mut BTreeMap<IfIndex, Interface>,
    pub(crate) port: &'a mut Port,
    pub(crate) shared: &'a mut Shared,
}

impl Context<'_> {
    pub(super) fn now(&self) -> Instant {
        self.shared.clock.now()
    }

    pub(super) fn interface(&mut self, index: IfIndex) -> &mut Interface {
        self.interfaces.get_mut(&index).expect("an interface leaves its groups before it goes")
    }

    pub(super) fn books(&mut self, index: IfIndex) -> Books<'_> {
        let Interface { counts, in_hand, .. } = self.interfaces.get_mut(&index).expect("known");
        let Shared { clock, kept: memory, .. } = self.shared;
        Books { now: clock.now(), memory, totals: &mut counts.packets, in_hand }
    }

    pub(super) fn pass_on_headroom(&mut self, index: IfIndex) {
        let limits = self.port.limits(&self.interfaces[&index]);
        self.port.scheduler.handle_headroom(self.port.admission.headroom(limits));
    }

    pub(super) fn open_bypass(&mut self, index: IfIndex) {
        let interface = self.interfaces.get_mut(&index).expect("known");
        if let Some((listed, until)) = self.port.directory.listed()
            && !interface.bypass.lasts(until)
        {
            let allowed =
                |mgid: &Mgid| interface.carries(*mgid) && !interface.settings.may_drop(*mgid);
            let groups = listed.filter(allowed).collect();
            interface.bypass.handle_overrun(groups, until);
            self.shared.agenda.wake(Part::Interface(index));
        }
    }

    pub(super) fn report(&mut self, index: IfIndex, subject: Subject, cause: Cause) {
        self.shared.report(&self.interfaces[&index].link.name, subject, cause);
    }
}

/// One interface's packets to one destination. Several IPv6 destinations can share a group.
#[derive(Debug)]
pub(super) struct Sender {
    pub(super) index: IfIndex,
    pub(super) to: Destination,
    /// Whose shares it counts against, and whose shares of undecided and vain flows it is booked in.
    pub(super) user: Uid,
    pub(super) waits_as: Option<Uid>,
    pub(super) vain_as: Option<Uid>,
    /// It had kept packets when the group was last settled.
    pub(super) keeps: bool,
    pub(super) flow: Flow,
    pub(super) backlog: Backlog,
}

/// What one interface has to do with a group, other than sending.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Interest {
    pub(super) pin: Option<(GroupName, Join)>,
    pub(super) receives: bool,
    /// When the daemon added the group to the driver's list.
    pub(super) listed_at: Option<Instant>,
    /// How long the gate has been told that the driver may need to join.
    pub(super) vouched: Option<Duration>,
}

impl Interest {
    pub(super) fn is_assured(&self) -> bool {
        self.receives || self.pin.is_some()
    }
}

/// Its `handle_*` methods only take in what has happened. `settle` draws the consequences.
#[derive(Debug)]
pub(crate) struct Group {
    pub(super) mgid: Mgid,
    pub(super) senders: Vec<Sender>,
    pub(super) interests: Vec<(IfIndex, Interest)>,
    pub(super) membership: Membership,
    pub(super) check: Check,
    /// What the scheduler has been asked for, by the membership and by the check.
    pub(super) jobs: [Option<(Lane, Job)>; 2],
}

impl Group {
    pub(crate) fn new(mgid: Mgid) -> Self {
        let (membership, check) = (Membership::new(mgid), Check::new(mgid));
        let (senders, interests, jobs) = Default::default();
        Self { mgid, senders, interests, membership, check, jobs }
    }

    pub(crate) fn find(&self, index: IfIndex, to: Destination) -> Option<usize> {
        self.senders.iter().position(|sender| (sender.index, sender.to) == (index, to))
    }

    pub(super) fn interest(&self, index: IfIndex) -> Interest {
        self.interests.iter().find(|(of, _)| *of == index).map(|(_, it)| *it).unwrap_or_default()
    }

    pub(super) fn interest_mut(&mut self, index: IfIndex) -> &mut Interest {
        let position =
            self.interests.iter().position(|(of, _)| *of == index).unwrap_or_else(|| {
                self.interests.reserve_exact(1);
                self.interests.push((index, Interest::default()));
                self.interests.len() - 1
            });
        &mut self.interests[position].1
    }

    pub(super) fn is_received(&self) -> bool {
        self.interests.iter().any(|(_, interest)| interest.receives)
    }

    pub(crate) fn is_unused(&self) -> bool {
        self.senders.is_empty() && self.interests.is_empty() && self.membership.is_spent()
    }

    pub(crate) fn has_waiting_flows(&self) -> bool {
        self.senders.iter().any(|sender| sender.flow.is_waiting())
    }

    pub(crate) fn is_queued(&self) -> bool {
        self.membership.is_queued()
    }

    pub(crate) fn is_on_trial(&self) -> bool {
        self.membership.is_on_trial()
    }

    pub(crate) fn is_asking(&self) -> bool {
        self.membership.job() == Some(Job::Ask(Request::Group(self.mgid)))
            && self.membership.is_asking()
    }

    pub(crate) fn holds_anything(&self) -> bool {
        self.membership.holds_anything()
    }

    /// The interfaces that have to do with the group, some more than once.
    pub(super) fn indexes(&self) -> impl Iterator<Item = IfIndex> {
        self.interests.iter().map(|it| it.0).chain(self.senders.iter().map(|it| it.index))
    }

    /// The name that an interface's users know the group by.
    pub(super) fn label(&self, index: IfIndex) -> GroupName {
        let pinned = self.interest(index).pin.map(|(name, _)| name);
        let sent_to = self.senders.iter().find(|it| it.index == index).map(|it| it.to.address);
        let address = sent_to.or(self.mgid.ipv4_address().map(Into::into));
        pinned.or(address.map(GroupName::Address)).unwrap_or(GroupName::Mgid(self.mgid))
    }

    /// A hold stays with its interface for as long as that can keep it.
    fn via(&self, cx: &Context<'_>) -> Option<Via> {
        let own = self.membership.via().into_iter().chain(self.indexes());
        let any = cx.interfaces.values().take_while(|_| self.membership.is_doubtful());
        let any = any.filter(|it| it.link.port == cx.port.gid && it.carries(self.mgid));
        own.filter_map(|index| cx.interfaces.get(&index)).chain(any).find_map(Interface::via)
    }

    fn room(&self, sender: &Sender, cx: &Context<'_>) -> Room {
        let limits = cx.port.limits(&cx.interfaces[&sender.index]);
        cx.port.admission.room(limits, sender.user, self.mgid, cx.now())
    }

    /// The policy for a flow, and the cause to give if that keeps its packets from going.
    pub(super) fn policy(&self, settings: &InterfaceSettings, to: Destination) -> (Policy, Cause) {
        match settings.rule_for(to.address).filter(|rule| !(*rule == Policy::Drop && to.control)) {
            _ if to.control && self.mgid.is_solicited_node() => {
                (Policy::JoinExisting, Cause::NoNeighbour)
            }
            Some(Policy::Drop) => (Policy::Drop, Cause::DroppedByRule),
            Some(rule) => (rule, Cause::NoListenerByRule),
            None if settings.create_sendonly_mcast_groups => (Policy::Create, Cause::NoListener),
            None => (Policy::JoinExisting, Cause::NoListener),
        }
    }

    /// What a flow wants of the membership, unless it waits for its interface or for nothing.
    pub(super) fn want(&self, sender: &Sender, cx: &Context<'_>) -> Option<Want> {
        let asks = sender.flow.is_waiting() && cx.interfaces[&sender.index].via().is_some();
        asks.then(|| match self.policy(&cx.interfaces[&sender.index].settings, sender.to).0 {
            Policy::Create
                if self.membership.held().is_none()
                    && cx.port.directory.get(self.mgid).is_none() =>
            {
                Want::Create(self.room(sender, cx))
            }
            _ => Want::IfExists,
        })
    }

    /// The first of the waiting flows that may ask for the most.
    pub(super) fn claimant(&self, cx: &Context<'_>) -> Option<(&Sender, Want)> {
        let wants = self.senders.iter().filter_map(|it| Some((it, self.want(it, cx)?)));
        wants.min_by_key(|(_, want)| match want {
            Want::Create(room) => (false, room.limit.is_some(), !room.may_probe),
            Want::IfExists => (true, true, true),
        })
    }

    /// How long the switches may be waited for, if a pin or a kept packet is to wait for them. What a
    /// packet has waited already counts, but may have been the SA's time and so must leave some.
    pub(super) fn patience(&self, cx: &Context<'_>) -> Option<Duration> {
        let keeping = self.senders.iter().filter(|it| !it.backlog.is_empty());
        let keeping = keeping.map(|it| (it.index, it.flow.waited(cx.now())));
        let pinning = self.interests.iter().filter(|(_, it)| it.pin.is_some());
        let waiting = keeping.chain(pinning.map(|(index, _)| (*index, Duration::ZERO)));
        let in_vain = |index: &IfIndex| {
            cx.port.subnet.is_omni_path() && cx.interfaces[index].max_delay() < OMNI_PATH_DELAY
        };
        let left = waiting.filter(|(index, _)| !self.is_received() && !in_vain(index)).map(
            |(index, waited)| {
                let whole = cx.interfaces[&index].patience();
                whole.saturating_sub(waited).max(whole / 3)
            },
        );
        left.min()
    }

    pub(super) fn needs(&self, cx: &Context<'_>) -> Needs {
        let acting = self.interests.iter().filter(|(index, _)| cx.interfaces[index].gate.acts());
        let mut needs = Needs {
            via: self.via(cx),
            silent: false,
            sendonly_supported: !cx.port.subnet.lacks_sendonly(),
            want: self.claimant(cx).map(|(_, want)| want),
            sending: self.senders.iter().any(|sender| sender.flow.is_sending()),
            in_driver: self.senders.iter().any(|sender| sender.flow.has_reached_driver()),
            pin: acting.filter_map(|(_, interest)| interest.pin).map(|(_, join)| join).max(),
            received: self.is_received(),
            unwritten: cx.port.switches.is_awaited(self.mgid),
            checking: self.check.needs_hold(),
            repairing: self.check.is_repairing(),
            faulty: self.check.fault().is_some(),
        };
        needs.silent = cx.port.scheduler.is_silent() && !Self::lacks_credit(&needs, cx);
        needs
    }

    /// A spray on many nodes can itself silence the SA, so a silence leaves new groups to the driver
    /// only within the credit. The driver could not join the others any sooner.
    fn lacks_credit(needs: &Needs, cx: &Context<'_>) -> bool {
        let interface = needs.via.map(|via| &cx.interfaces[&via.index]);
        needs.may_give_back()
            && interface.is_some_and(|it| {
                it.settings.mode != Mode::Permissive
                    && cx.port.admission.credit(cx.port.limits(it), 0).is_none()
            })
    }

    /// How long a flow may wait, if its group is sure to exist and is one of many to be joined. The
    /// driver will be slow to make so many joins too.
    fn held_up(&self, interface: &Interface, cx: &Context<'_>) -> Option<Duration> {
        let listed = cx.port.directory.get(self.mgid).is_some();
        if listed && interface.bypass.is_open() {
            return Some(Duration::ZERO);
        }
        let one_of_many = listed || cx.port.scheduler.backlog() > REQUESTS_IN_FLIGHT;
        (one_of_many && self.membership.is_queued_for_existing()).then(|| interface.patience() / 3)
    }

    pub(super) fn flow_situation(
        &self,
        nth: usize,
        needs: &Needs,
        cx: &Context<'_>,
    ) -> flow::Situation {
        let sender = &self.senders[nth];
        let (interface, interest) = (&cx.interfaces[&sender.index], self.interest(sender.index));
        let ((policy, refusal), via) =
            (self.policy(&interface.settings, sender.to), interface.via());
        let by_driver = via.is_some_and(|via| !via.can_hold) && needs.sendonly_supported;
        let is_member = self.membership.is_ready(needs);
        let undecided = sender.flow.is_waiting() && !(is_member && via.is_some());
        let burden = needs.faulty || cx.port.crowding.is_crowded(cx.now());
        let permissive = interface.settings.mode == Mode::Permissive;
        let has_credit = || {
            interface.settings.creates_every_group()
                && cx.port.admission.credit(cx.port.limits(interface), 0).is_some()
        };
        flow::Situation {
            permissive,
            asking: self.membership.is_asking(),
            waits_out_silence: cx.port.scheduler.is_silent() && !needs.silent,
            held_up: undecided.then(|| self.held_up(interface, cx)).flatten(),
            // The driver of an interface that has only just been told to join is not yet done.
            listed_until: interest.listed_at.map(|at| at + cx.port.switches.guess()),
            has_credit: permissive || (undecided && has_credit()),
            driver_idle: cx.shared.driver_idle,
            patience: interface.patience(),
            policy,
            refusal,
            allowance: match interest {
                Interest { receives: true, .. } => Cause::ReceivedHere,
                Interest { pin: Some(_), .. } => Cause::Pinned,
                _ if !needs.sendonly_supported => Cause::JoinedAsFullMember,
                _ if by_driver => Cause::JoinedByDriver,
                _ if cx.port.admission.counts_as_created(self.mgid) => Cause::JoinedOrCreated,
                _ => Cause::JoinedExisting,
            },
            limit: undecided.then(|| self.room(sender, cx).limit).flatten(),
            reach: match via {
                _ if !interface.gate.acts() => Reach::Aside(interface.gate.mode()),
                _ if needs.silent => Reach::Blocked,
                None if interface.link.carrier && interface.readiness.obstacle().is_some() => {
                    Reach::Blocked
                }
                Some(_) => Reach::Ready(cx.port.spread()),
                None => Reach::NotReady { carrier: interface.link.carrier },
            },
            footing: match via {
                _ if interest.receives => Footing::Received,
                Some(_) if is_member => Footing::Member,
                _ if by_driver || needs.is_assured() || self.membership.is_active() => {
                    Footing::Coming
                }
                _ => Footing::None,
            },
            pinned: interest.pin.is_some(),
            keeps_hold: self.holds_anything() && needs.pin.is_none(),
            recheck_interval: interface.settings.recheck_interval,
            idle_timeout: interface.settings.sendonly_idle_timeout,
            hold_is_a_burden: burden,
            sender_sprays: cx.shared.tracked_flows.of(sender.user) > TRACKED_FLOWS / 16,
            kept_packets: sender.backlog.len(),
        }
    }

    pub(super) fn check_situation(&self, needs: &Needs, cx: &Context<'_>) -> check::Situation {
        let coming = || if self.membership.is_coming(needs) { Grip::Coming } else { Grip::None };
        let grip = self.membership.held().map_or_else(coming, Grip::Held);
        let creates = |via: Via| cx.interfaces[&via.index].settings.create_broadcast_group;
        let may_create_broadcast = needs.via.is_some_and(creates);
        check::Situation { via: needs.via, grip, received: needs.received, may_create_broadcast }
    }
}
