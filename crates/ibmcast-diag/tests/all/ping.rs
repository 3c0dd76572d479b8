//! Two `ping` sessions on a network that loses what each test tells it to.

use std::net::IpAddr;
use std::time::Duration;

use ibmcast_diag::ping::{Loss, PeerReport, Plan, Session};

const STEP: Duration = Duration::from_millis(10);

fn session(own: [u8; 4], peer: [u8; 4]) -> Session {
    let group = [239, 1, 2, 3].into();
    let plan = Plan {
        own: own.into(),
        group,
        count: 20,
        interval: 10 * STEP,
        patience: 100 * STEP,
        size: 64,
    };
    Session::new(plan, [IpAddr::from(peer)])
}

/// What the listener, started `late` steps after the sender, makes of the sender. `copies` says how
/// often the sender's multicast or unicast arrives at a step.
fn run(late: u32, copies: impl Fn(bool, u32) -> usize) -> PeerReport {
    let (mut sender, mut listener) =
        (session([10, 0, 0, 1], [10, 0, 0, 2]), session([10, 0, 0, 2], [10, 0, 0, 1]));
    for step in 0..2000_u32 {
        let listening = step.checked_sub(late).map(|steps| STEP * steps);
        sender.send_due(STEP * step, |to, datagram| {
            if let Some(now) = listening {
                (0..copies(to.is_multicast(), step)).for_each(|_| listener.receive(datagram, now));
            }
        });
        let Some(now) = listening else { continue };
        listener.send_due(now, |_, datagram| sender.receive(datagram, STEP * step));
        if listener.next_wake(now).is_none() {
            return listener.report(now).remove(0);
        }
    }
    panic!("the run did not end");
}

fn code(report: &PeerReport) -> Option<&str> {
    report.cause.as_ref().map(|cause| cause.code.as_str())
}

#[test]
fn neither_duplicates_nor_a_late_start_count() {
    let doubled = run(35, |_, _| 2);
    assert_eq!((doubled.multicast, code(&doubled)), (Loss { received: 20, lost: 0 }, None));
    let late = run(195, |_, _| 1);
    assert_eq!((late.multicast, code(&late)), (Loss { received: 10, lost: 0 }, None));
}

#[test]
fn unicast_tells_whether_multicast_is_to_blame() {
    let gap = |step| (100..130).contains(&step);
    let multicast_only = run(0, |multicast, step| usize::from(!(multicast && gap(step))));
    assert_eq!((multicast_only.multicast.lost, code(&multicast_only)), (3, Some("multicast-loss")));
    assert_eq!(code(&run(0, |_, step| usize::from(!gap(step)))), Some("general-loss"));
    assert_eq!(code(&run(0, |multicast, _| usize::from(multicast))), Some("unicast-unheard"));
}

#[test]
fn loss_at_the_end_counts_and_loss_at_the_start_is_kept_apart() {
    let report = run(0, |multicast, step| usize::from(!multicast || (30..200).contains(&step)));
    assert_eq!(
        (report.lost_at_start, report.first_packet_delay_ms, report.multicast.lost),
        (2, Some(200.0), 1)
    );
}
