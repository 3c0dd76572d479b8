use super::*;
use crate::fixtures::*;

fn witness(gated: bool) -> [Witness; 1] {
    [Witness { index: IfIndex(1), pkey: broadcast().pkey(), gated, lingers: millis(100_000) }]
}

#[test]
fn a_group_that_the_driver_may_have_joined_unseen_is_not_counted() {
    let (mut part, start) = (Unaccounted::default(), Instant::now());
    let elsewhere = group(2).with_pkey(PKey(0x8001));
    let mut count = |gated, now| {
        part.handle_table(Some(vec![group(1), elsewhere]), &witness(gated), None, now);
        part.groups().unwrap().len()
    };
    let later = start + millis(100_000);
    assert_eq!([count(true, start), count(true, later)], [1, 2]);
    assert_eq!([count(false, later), count(true, later)], [1, 1]);
}

#[test]
fn it_is_news_when_there_are_some_and_again_when_there_are_many() {
    let mut part = Unaccounted::default();
    let news = [0, 3, 128, 129, 500, 3, 0, 1].map(|count| {
        let unknown = (0..count).map(group).collect();
        part.handle_table(Some(unknown), &[], Some(1024), Instant::now()).is_some()
    });
    assert_eq!(news, [false, true, false, true, false, false, false, true]);
}
