use super::*;
use crate::Uid;
use crate::fixtures::*;

struct Bench {
    backlog: Backlog,
    memory: Shares,
    totals: PacketCounts,
    in_hand: usize,
    now: Instant,
}

fn packet(number: u32) -> Packet {
    let (sender, sequence, bytes) = (Uid(1000), Sequence(number), vec![0; 2000].into());
    Packet {
        sender,
        sequence,
        first: (number == 1).then(Duration::default),
        mark: 0,
        priority: 0,
        bytes,
    }
}

fn open(replayed: u32) -> Output {
    Output::SetRule(Some(GateRule::Open { replayed: Sequence(replayed) }))
}

fn sends(number: u32, lead: bool) -> Output {
    Output::Send { packet: packet(number), lead }
}

const TURN: Output = Output::Turn(When::InTurn);

impl Bench {
    fn keeping(count: u32) -> Self {
        let (memory, totals, in_hand) = Default::default();
        let mut bench =
            Self { backlog: Backlog::default(), memory, totals, in_hand, now: Instant::now() };
        for number in 1..=count {
            bench.with(|it, books| assert!(it.handle_packet(packet(number), books)));
        }
        bench
    }

    fn leading(count: u32) -> Self {
        let mut bench = Self::keeping(count);
        assert_eq!(bench.with(|it, books| it.handle_go(books.now, books)), [open(0), TURN]);
        assert_eq!(bench.turn(false), [sends(1, true)]);
        bench
    }

    fn with<T>(&mut self, work: impl FnOnce(&mut Backlog, &mut Books<'_>) -> T) -> Vec<Output> {
        work(
            &mut self.backlog,
            &mut Books {
                now: self.now,
                memory: &mut self.memory,
                totals: &mut self.totals,
                in_hand: &mut self.in_hand,
            },
        );
        drain(|| self.backlog.poll_output())
    }

    fn turn(&mut self, batch_left: bool) -> Vec<Output> {
        self.with(|it, books| it.handle_turn(batch_left, books))
    }

    fn wait(&mut self) -> Vec<Output> {
        self.now = self.backlog.poll_timeout().unwrap();
        self.with(Backlog::handle_timeout)
    }
}

#[test]
fn one_packet_leads_and_the_gate_opens_behind_the_last() {
    let mut bench = Bench::keeping(2);
    assert_eq!(bench.with(|it, books| it.handle_go(books.now + millis(8), books)), [open(0)]);
    assert_eq!((bench.wait(), bench.turn(true)), (vec![open(0), TURN], vec![sends(1, true)]));
    assert_eq!(bench.with(|it, _| it.handle_lead_taken(None)), [TURN]);
    assert_eq!((bench.turn(true), bench.turn(true)), (vec![sends(2, false), TURN], vec![open(2)]));
    assert_eq!((bench.memory.total(), bench.in_hand, bench.totals.replayed), (0, 0, 2));
}

#[test]
fn packets_that_come_during_the_replay_go_on_top_of_the_batch() {
    let mut bench = Bench::leading(3);
    bench.with(|it, _| it.handle_lead_taken(None));
    bench.with(|it, books| assert!(!it.handle_packet(packet(4), books)));
    assert_eq!(bench.turn(false), [sends(2, false), TURN]);
    assert_eq!(bench.turn(false), [Output::Turn(When::NextBatch)]);
}

#[test]
fn a_packet_that_the_device_refuses_keeps_its_place() {
    let mut bench = Bench::leading(2);
    bench.with(|it, books| it.handle_congestion(packet(1), books));
    assert_eq!((bench.wait(), bench.turn(true)), (vec![open(0), TURN], vec![sends(1, true)]));
    assert_eq!(bench.backlog.counts().replayed, 1);
}

#[test]
fn a_packet_that_the_kernel_refuses_is_not_counted_as_replayed() {
    let mut bench = Bench::leading(2);
    assert_eq!(bench.with(Backlog::handle_failure), [TURN]);
    assert_eq!(
        bench.backlog.counts(),
        PacketCounts { kept: 2, failed: 1, ..PacketCounts::default() }
    );
}

#[test]
fn closing_drops_what_is_kept_and_what_was_on_its_way() {
    let mut bench = Bench::keeping(3);
    bench.with(|it, books| it.handle_close(books.now + millis(500), books));
    bench.with(|it, books| assert!(!it.handle_packet(packet(4), books)));
    assert_eq!((bench.memory.total(), bench.backlog.counts().refused), (0, 4));
    bench.now += millis(500);
    bench.with(|it, books| assert!(it.handle_packet(packet(5), books)));
}

#[test]
fn a_slow_device_is_waited_for_and_one_that_takes_nothing_is_asked_ever_more_rarely_and_given_up() {
    const SLOWLY_TAKEN: u32 = 11_000;
    let mut bench = Bench::leading(SLOWLY_TAKEN + 10);
    bench.with(|it, _| it.handle_lead_taken(None));
    let refuse = |bench: &mut Bench, number| {
        bench.turn(true);
        bench.with(|it, books| it.handle_congestion(packet(number), books));
        bench.backlog.poll_timeout().map(|_| bench.wait());
    };
    let start = bench.now;
    for number in 2..SLOWLY_TAKEN {
        refuse(&mut bench, number);
        bench.turn(true);
    }
    assert!(bench.now - start > LEAD_PATIENCE && bench.totals.failed == 0);

    let start = bench.now;
    let tries = (1..100).find(|_| {
        refuse(&mut bench, SLOWLY_TAKEN);
        bench.totals.failed > 0
    });
    assert!(tries.is_some_and(|tries| tries < 50) && bench.now - start >= LEAD_PATIENCE);
    refuse(&mut bench, SLOWLY_TAKEN + 1);
    assert_eq!(bench.totals.failed, 2);
}

#[test]
fn a_batch_does_not_end_in_the_middle_of_a_datagram() {
    let mut bench = Bench::leading(1);
    let fragment = Packet { bytes: vec![0x45, 0, 0, 0, 0, 0, 0x20, 1].into(), ..packet(2) };
    bench.with(|it, books| it.handle_packet(fragment.clone(), books));
    bench.with(|it, _| it.handle_lead_taken(None));
    assert_eq!(bench.turn(false), [Output::Send { packet: fragment, lead: false }, TURN]);
}

#[test]
fn a_datagrams_fragments_go_in_a_row_and_start_again_if_they_were_interrupted() {
    let fragment = |number: u32| {
        let more = if number < 3 { 0x20 } else { 0 };
        Packet { bytes: vec![0x45, 0, 0, 0, 0, 0, more, number as u8 - 1].into(), ..packet(number) }
    };
    let goes =
        |number, when| [Output::Send { packet: fragment(number), lead: false }, Output::Turn(when)];
    let mut bench = Bench::keeping(0);
    (1..=3).for_each(|n| _ = bench.with(|it, books| it.handle_packet(fragment(n), books)));
    bench.with(|it, books| it.handle_go(books.now, books));
    bench.turn(true);
    bench.with(|it, _| it.handle_lead_taken(None));
    assert_eq!(bench.with(|it, books| it.handle_turn(false, books)), goes(2, When::Next));
    assert_eq!(bench.with(|it, books| it.handle_turn(false, books)), goes(3, When::InTurn));

    bench.with(|it, books| it.handle_interruption(fragment(3), books));

    for (number, when) in [(1, When::Next), (2, When::Next), (3, When::InTurn)] {
        assert_eq!(bench.with(|it, books| it.handle_turn(true, books)), goes(number, when));
    }
    assert_eq!((bench.totals.replayed, bench.in_hand), (3, 0));
}
