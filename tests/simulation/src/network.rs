//! The way to the SA and back, with its delays and losses.

use std::time::Duration;

use ibmcast_core::Event;
use ibmcast_proto::{GroupAttributes, GroupRecord, Lid, Mgid, Mlid, Reply, Request, SaStatus};

use crate::node::port;
use crate::world::{LOCAL, World};

/// One way, on a fabric with no added delay.
const WIRE: Duration = Duration::from_micros(50);
pub(crate) const SWITCH_PROGRAMMING: Duration = Duration::from_millis(2);

#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Conditions {
    /// Added to every answer.
    pub(crate) delay: Duration,
    /// Of requests, and again of answers.
    pub(crate) loss_percent: u8,
    pub(crate) ignores_tables: bool,
}

fn record(mgid: Mgid, mlid: Mlid) -> GroupRecord {
    GroupRecord { mgid, mlid, pkey: mgid.pkey(), attributes: GroupAttributes::IPOIB_DEFAULT }
}

impl World {
    fn is_lost(&mut self) -> bool {
        self.random.u8(..100) < self.conditions.loss_percent
    }

    /// Has the SA `serve` a request, and hands its answer to `take`, unless either is lost.
    pub(crate) fn exchange<T: 'static>(
        &mut self,
        serve: impl FnOnce(&mut World) -> T + 'static,
        take: impl FnOnce(&mut World, T) + 'static,
    ) {
        let epoch = self.sm_epoch;
        self.after(WIRE, move |world| {
            if world.is_lost() || world.sm_epoch != epoch {
                return;
            }
            let answer = serve(world);
            if !world.is_lost() {
                // Answers keep their order even when the delay shrinks.
                world.last_answer =
                    world.last_answer.max(world.now + WIRE + world.conditions.delay);
                world.after(world.last_answer - world.now, move |world| {
                    if world.sm_epoch == epoch {
                        take(world, answer);
                    }
                });
            }
        });
    }

    pub(crate) fn sa_set(
        &mut self,
        mgid: Mgid,
        bits: u8,
        wanted: Option<Mlid>,
    ) -> Result<(Mlid, u8), SaStatus> {
        if self.sm.join_state(LOCAL, mgid) == 0 {
            self.programmed_at.insert(mgid, self.now + SWITCH_PROGRAMMING);
        }
        self.sm.set(LOCAL, mgid, bits, wanted)
    }

    /// Sends one of the daemon's own requests.
    pub(crate) fn ask(&mut self, request: Request) {
        if request == Request::Memberships && self.conditions.ignores_tables {
            return;
        }
        let daemon = self.daemon_epoch;
        self.exchange(
            move |world| world.serve(request),
            move |world, reply| {
                if world.daemon_epoch == daemon {
                    world.tell(Event::Reply(port(), request, reply));
                }
            },
        );
    }

    fn serve(&mut self, request: Request) -> Reply {
        let found = |mgid, mlid: Option<Mlid>| {
            mlid.map_or(Reply::Refused(SaStatus::NO_RECORDS), |mlid| {
                Reply::Group(record(mgid, mlid))
            })
        };
        match request {
            Request::Group(mgid) => found(mgid, self.sm.mlid(mgid)),
            Request::Membership(mgid) => {
                found(mgid, self.sm.mlid(mgid).filter(|_| self.sm.join_state(LOCAL, mgid) != 0))
            }
            Request::Memberships => Reply::Groups(
                self.sm.memberships(LOCAL).map(|(mgid, mlid)| record(mgid, mlid)).collect(),
            ),
            Request::Join { mgid, state, mlid, .. } => {
                match self.sa_set(mgid, state.bits(), mlid) {
                    Ok((mlid, _)) => Reply::Group(record(mgid, mlid)),
                    Err(status) => Reply::Refused(status),
                }
            }
            Request::Leave { mgid, state } if self.sm.delete(LOCAL, mgid, state.bits()) => {
                Reply::Left
            }
            Request::Leave { .. } => Reply::Refused(SaStatus::INVALID),
            Request::Groups => unreachable!("only `doctor` asks this"),
            Request::Capabilities => Reply::Capabilities { send_only_full_member: true },
            Request::LinkFrom(_) => Reply::Link { to: Lid(2) },
            Request::Switch(_) => Reply::Switch { multicast_capacity: self.capacity },
        }
    }
}
