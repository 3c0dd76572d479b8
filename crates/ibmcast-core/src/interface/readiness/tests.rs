use std::assert_matches;

use ibmcast_proto::{Lid, PKey};

use super::*;
use crate::fixtures::*;

struct Bench {
    readiness: Readiness,
    clock: Clock,
    port: PortState,
    holds_harm: bool,
}

impl Bench {
    fn new() -> Self {
        let (mtu, pkeys) = (GroupAttributes::IPOIB_DEFAULT.mtu, vec![PKey(0xffff)]);
        let (name, lid, sm_lid) = ("hca/1".into(), Lid(3), Lid(1));
        let port = PortState { name, active: true, lid, sm_lid, rate: None, mtu, pkeys };
        Self { readiness: Readiness::new(broadcast()), clock: clock(), port, holds_harm: false }
    }

    fn run(&mut self) -> Vec<Output> {
        let (holds_harm, port) = (self.holds_harm, &self.port);
        let situation =
            Situation { wanted: true, carrier: true, holds_harm, port, surveying: false };
        while self.readiness.handle_situation(situation, &self.clock) {}
        drain(|| self.readiness.poll_output())
    }

    fn answer(&mut self, reply: &Reply, to_create: Option<ChosenAttributes>) -> Vec<Output> {
        self.run();
        let request = self.readiness.request().unwrap();
        assert!(self.readiness.handle_reply(request, reply, to_create, &mut self.clock));
        self.run()
    }

    fn wait(&mut self) -> Vec<Output> {
        self.clock.set(self.readiness.poll_timeout().unwrap());
        self.run()
    }

    fn bound(&mut self, outcome: Result<(), String>) -> Vec<Output> {
        self.readiness.handle_bound(outcome, &mut self.clock);
        self.run()
    }
}

#[test]
fn the_sa_confirms_the_broadcast_group_and_then_the_kernel() {
    let mut bench = Bench::new();
    assert_eq!(bench.answer(&found(broadcast(), 0), None), [Output::Confirmed, Output::Bind]);
    assert_eq!(bench.readiness.ready(), None);
    assert_eq!(bench.bound(Ok(())), [Output::Ready]);

    bench.holds_harm = true;
    assert_eq!(bench.run(), [Output::Unbind, Output::Lost]);
    assert_eq!(bench.answer(&found(broadcast(), 0), None), [Output::Confirmed, Output::Ready]);
    assert_eq!(bench.readiness.ready(), Some((GroupAttributes::IPOIB_DEFAULT, false)));
}

#[test]
fn a_driver_that_is_slow_to_rejoin_is_no_news_at_first() {
    let mut bench = Bench::new();
    bench.answer(&found(broadcast(), 0), None);
    let since = bench.clock.now();
    while bench.bound(Err("not joined".into())).is_empty() {
        assert!(bench.readiness.poll_timeout() <= Some(bench.clock.now() + PROMPT_BIND_RETRY));
        assert_eq!(bench.wait(), [Output::Bind]);
    }
    assert!(bench.clock.is_past(since + DRIVER_REJOIN));
    assert_eq!(bench.readiness.obstacle(), Some(&Cause::CannotHold("not joined".into())));
}

#[test]
fn only_a_second_refusal_to_create_the_broadcast_group_is_reported() {
    let (mut bench, refusal) = (Bench::new(), SaStatus::INVALID);
    for reported in [vec![], vec![Output::Report(Cause::BroadcastRefused(refusal))]] {
        bench.answer(&MISSING, Some(ChosenAttributes::default()));
        assert_matches!(bench.readiness.request(), Some(Request::Join { .. }));
        assert_eq!(bench.answer(&Reply::Refused(refusal), None), reported);
        bench.wait();
    }
}

#[test]
fn urgency_ends_a_rest_but_not_a_backoff() {
    let mut bench = Bench::new();
    bench.readiness.handle_loss(Some(bench.clock.now() + millis(4000)));
    assert_eq!((bench.run(), bench.readiness.request()), (vec![Output::Lost], None));
    assert!(bench.readiness.handle_urgency());

    let missing = Cause::NoBroadcastGroup(PKey(0xffff));
    assert_eq!(bench.answer(&MISSING, None), [Output::Report(missing)]);
    assert!(!bench.readiness.handle_urgency());
}

#[test]
fn a_port_outside_the_partition_asks_nothing() {
    let mut bench = Bench::new();
    bench.port.pkeys.clear();
    assert_eq!(bench.run(), [Output::Report(Cause::NotInPartition(PKey(0xffff)))]);
    assert_eq!(bench.readiness.request(), None);
}
