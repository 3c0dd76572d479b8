//! The way to the SA and back, with its delays and losses.

use std::time::Duration;

use ibmcast_core::Event;
use ibmcast_proto::{Mgid, Mlid, Reply, Request, SaStatus};

use crate::daemon::Input;
use crate::node::port;
use crate::rules::REQUEST_COST;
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
    /// Of replayed packets, which the device has no room for.
    pub(crate) congestion_percent: u8,
    /// No gate can be attached before then.
    pub(crate) gateless_until: Duration,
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
            if world.is_lost() || world.sm_epoch != epoch || !world.port_active {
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

    fn before_join(&mut self, mgid: Mgid) {
        if self.sm.mlid(mgid).is_none() {
            self.note_creation(mgid);
        }
        if self.sm.join_state(LOCAL, mgid) == 0 {
            self.programmed_at.insert(mgid, self.now + SWITCH_PROGRAMMING);
            self.activity.note_work(self.now, SWITCH_PROGRAMMING);
        }
    }

    /// The SA serves one of the kernel's joins.
    pub(crate) fn sa_set(&mut self, mgid: Mgid, bits: u8) -> Result<(Mlid, u8), SaStatus> {
        self.before_join(mgid);
        self.sm.set(LOCAL, mgid, bits, None).inspect_err(|_| self.ledger.refusals = true)
    }

    /// Sends one of the daemon's own requests.
    pub(crate) fn ask(&mut self, request: Request) {
        if request == Request::Memberships && self.conditions.ignores_tables {
            return;
        }
        let epoch = |world: &World| world.daemon.as_ref().map(|daemon| daemon.epoch);
        let asker = epoch(self);
        self.exchange(
            move |world| world.serve(request),
            move |world, reply| {
                if epoch(world) == asker {
                    world.post(Input::Event(Event::Reply(port(), request, reply)));
                }
            },
        );
    }

    fn serve(&mut self, request: Request) -> Reply {
        if let Request::Join { mgid, .. } = request {
            self.before_join(mgid);
        }
        if matches!(request, Request::SmActivity(_)) {
            return self.activity.reply(self.now);
        }
        let reply = self.sm.answer(LOCAL, request);
        // A question that finds its group stands in for one of the kernel's own requests.
        if let (Request::Group(_), Reply::Group(_)) = (request, &reply) {
            self.ledger.paid_until = self.ledger.paid_until.saturating_sub(REQUEST_COST);
        }
        reply
    }
}
