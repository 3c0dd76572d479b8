use super::*;
use crate::fixtures::*;

#[test]
fn a_parked_flow_gets_its_turn_with_the_next_batch() {
    let (mut pacer, now) = (Pacer::default(), Instant::now());
    let turn = (IfIndex(1), Destination { address: [239, 0, 0, 1].into(), control: false });
    assert_eq!(drain(|| pacer.has_room().then(|| pacer.spend(now))).len(), REPLAY_BATCH as usize);
    assert_eq!(pacer.poll_timeout(), None, "nothing waits");

    pacer.queue(turn, When::NextBatch);

    assert_eq!((pacer.poll_turn(now), pacer.poll_timeout()), (None, Some(now + REPLAY_TICK)));
    assert_eq!(pacer.poll_turn(now + REPLAY_TICK), Some(turn));
    assert!(pacer.has_room());
}
