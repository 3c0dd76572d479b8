//! The kernel's count of a port's memberships, which the driver and rdma_cm share. It sends one
//! request at a time for each group, and serves waiting joins before it leaves.

use std::collections::VecDeque;
use std::time::Duration;

use ibmcast_core::{HoldError, IfIndex, InterfaceEvent};
use ibmcast_proto::{Mgid, Mlid};

use crate::daemon::Input;
use crate::sm::SENDONLY;
use crate::step::AUDIT;
use crate::world::{LOCAL, World};

const WORKQUEUE: Duration = Duration::from_micros(30);
const RESEND: Duration = Duration::from_millis(330);
const SENDS: u32 = 11;
/// A leave that fails is started again three times.
const SENDS_OF_A_LEAVE: u32 = 4 * SENDS;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Owner {
    Driver(IfIndex),
    Daemon(IfIndex),
}

#[derive(Debug, Default)]
pub(crate) struct Counted {
    waiting: VecDeque<(Owner, u8)>,
    members: Vec<(Owner, u8)>,
    /// The bits that the SA is believed to have.
    pub(crate) bits: u8,
    pub(crate) mlid: Option<Mlid>,
    /// The request on its way.
    transaction: Option<u64>,
}

impl Counted {
    pub(crate) fn owners(&self, bits: u8) -> impl Iterator<Item = Owner> {
        self.members.iter().filter(move |member| member.1 == bits).map(|member| member.0)
    }
}

impl World {
    pub(crate) fn count_join(&mut self, owner: Owner, mgid: Mgid, bits: u8) {
        self.count.entry(mgid).or_default().waiting.push_back((owner, bits));
        self.after(WORKQUEUE, move |world| world.count_work(mgid));
    }

    pub(crate) fn count_leave(&mut self, owner: Owner, mgid: Mgid) {
        if let Some(group) = self.count.get_mut(&mgid) {
            group.waiting.retain(|(other, _)| *other != owner);
            group.members.retain(|(other, _)| *other != owner);
            self.after(WORKQUEUE, move |world| world.count_work(mgid));
        }
    }

    fn count_work(&mut self, mgid: Mgid) {
        while let Some(group) =
            self.count.get_mut(&mgid).filter(|group| group.transaction.is_none())
        {
            let wanted = group.members.iter().fold(0, |all, (_, bits)| all | bits);
            match (group.waiting.front().copied(), group.mlid) {
                (Some(member @ (owner, bits)), Some(mlid)) if group.bits & bits == bits => {
                    group.waiting.pop_front();
                    group.members.push(member);
                    self.count_done(owner, mgid, Ok(mlid));
                }
                (Some(member), _) => self.count_start(mgid, Some(member), member.1),
                (None, _) if group.bits & !wanted != 0 => {
                    let unwanted = group.bits & !wanted;
                    group.bits &= wanted;
                    self.count_start(mgid, None, unwanted);
                }
                (None, _) => {
                    if group.members.is_empty() {
                        self.count.remove(&mgid);
                    }
                    return;
                }
            }
        }
    }

    /// Starts the join of `member`, or else a leave.
    fn count_start(&mut self, mgid: Mgid, member: Option<(Owner, u8)>, bits: u8) {
        self.serial += 1;
        self.count.get_mut(&mgid).expect("being worked on").transaction = Some(self.serial);
        let sends = if member.is_some() { SENDS } else { SENDS_OF_A_LEAVE };
        self.count_send(mgid, self.serial, member, bits, sends);
    }

    fn count_send(
        &mut self,
        mgid: Mgid,
        id: u64,
        member: Option<(Owner, u8)>,
        bits: u8,
        sends: u32,
    ) {
        if self.count.get(&mgid).is_none_or(|group| group.transaction != Some(id)) {
            return;
        }
        if sends == 0 {
            self.ledger.note_unanswered(mgid);
            return self.count_answer(mgid, id, member, Some(Err(HoldError::Unanswered)));
        }
        self.exchange(
            move |world| match member {
                Some(_) => Some(world.sa_set(mgid, bits).map_err(|_| HoldError::Refused)),
                None => {
                    let leaks = world.sm.leaks;
                    world.sm.delete(LOCAL, mgid, bits);
                    // The driver does this to itself too, when a flow runs while its receiver leaves.
                    let members = world.count.get(&mgid).map(|group| &group.members[..]);
                    let ours = matches!(members, Some([(Owner::Daemon(_), SENDONLY)]));
                    if world.sm.leaks > leaks {
                        world.ledger.leaks += usize::from(ours);
                        world.ledger.note_trouble(Some(mgid), world.now, AUDIT);
                    }
                    None
                }
            },
            move |world, answer| world.count_answer(mgid, id, member, answer),
        );
        self.after(RESEND, move |world| world.count_send(mgid, id, member, bits, sends - 1));
    }

    fn count_answer(
        &mut self,
        mgid: Mgid,
        id: u64,
        member: Option<(Owner, u8)>,
        answer: Option<Result<(Mlid, u8), HoldError>>,
    ) {
        let Some(group) = self.count.get_mut(&mgid).filter(|group| group.transaction == Some(id))
        else {
            return;
        };
        group.transaction = None;
        match (answer, member) {
            (Some(Ok((mlid, bits))), _) => (group.mlid, group.bits) = (Some(mlid), bits),
            (Some(Err(error)), Some(member)) if group.waiting.front() == Some(&member) => {
                group.waiting.pop_front();
                self.count_done(member.0, mgid, Err(error));
            }
            _ => {}
        }
        self.count_work(mgid);
    }

    fn count_done(&mut self, owner: Owner, mgid: Mgid, outcome: Result<Mlid, HoldError>) {
        match owner {
            Owner::Driver(index) => self.driver_joined(index, mgid, outcome.ok()),
            Owner::Daemon(index) => {
                let token = self.daemon.as_ref().expect("a daemon").holds[&index][&mgid];
                self.post(Input::Hold(index, mgid, token, InterfaceEvent::Hold(mgid, outcome)));
            }
        }
    }
}
