use super::*;
use crate::fixtures::*;

#[test]
fn a_new_deadline_replaces_the_old_and_parts_come_least_first() {
    let (mut agenda, now) = (Agenda::new(), Instant::now());
    for (part, delay) in
        [(3, Some(1)), (2, Some(2)), (1, Some(3)), (3, Some(9)), (4, Some(1)), (4, None)]
    {
        agenda.set_deadline(part, delay.map(|delay| now + millis(delay)));
    }
    assert_eq!(agenda.next_deadline(), Some(now + millis(2)));

    agenda.wake_due(now + millis(3));

    assert_eq!(drain(|| agenda.pop()), [1, 2]);
    assert_eq!(agenda.next_deadline(), Some(now + millis(9)));
}
