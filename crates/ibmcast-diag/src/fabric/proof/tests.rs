use ibmcast_proto::LinkRow;
use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

const LEAVES: [Lid; 3] = [Lid(1), Lid(2), Lid(3)];
const SPINES: [Lid; 2] = [Lid(11), Lid(12)];

/// Each leaf's port 11 and 12 lead to that spine, where it is on the port of its own number.
fn fat_tree() -> (Cables, Vec<LinkRow>) {
    let mut links = Vec::new();
    for (leaf, spine) in LEAVES.into_iter().flat_map(|leaf| SPINES.map(|spine| (leaf, spine))) {
        let (low, high) = ((leaf, spine.0 as u8), (spine, leaf.0 as u8));
        links.extend([LinkRow { from: low, to: high }, LinkRow { from: high, to: low }]);
    }
    (Cables::new(LEAVES.into_iter().chain(SPINES), &links), links)
}

/// A receiver on port 1 of each leaf, and the tree through the first spine.
fn sound() -> (Vec<Seat>, BTreeSet<End>) {
    let seats =
        LEAVES.map(|leaf| Seat { port: Guid(leaf.0.into()), socket: (leaf, 1), receives: true });
    let ends = LEAVES.map(|leaf| [(leaf, 1), (leaf, 11), (Lid(11), leaf.0 as u8)]);
    (seats.into(), ends.into_iter().flatten().collect())
}

fn found(seats: &[Seat], entries: &BTreeSet<End>) -> Vec<(Flaw, Vec<usize>, Vec<usize>)> {
    let flaws = flaws(&fat_tree().0, &mut |end| entries.contains(&end), seats).into_iter();
    let with_sides = |(flaw, parted): (Flaw, Parted)| {
        let side = |is_on: fn(Flaw, &Parted, &Seat) -> bool| {
            (0..seats.len()).filter(|&number| is_on(flaw, &parted, &seats[number])).collect()
        };
        (flaw, side(Flaw::stops), side(Flaw::cuts_off))
    };
    flaws.map(with_sides).collect()
}

#[test]
fn any_one_lost_port_is_named_with_those_that_it_parts() {
    let (seats, entries) = sound();
    assert_eq!(found(&seats, &entries), []);
    for (flaw, lost, senders, receivers) in [
        (Flaw::Deaf as fn(End) -> Flaw, (Lid(2), 1), vec![0, 2], vec![1]),
        (Flaw::Missing, (Lid(11), 2), vec![0, 2], vec![1]),
        (Flaw::Missing, (Lid(2), 11), vec![1], vec![0, 2]),
    ] {
        let entries = entries.iter().copied().filter(|&end| end != lost).collect();
        assert_eq!(found(&seats, &entries), [(flaw(lost), senders, receivers)]);
    }
}

#[test]
fn a_branch_to_a_mere_sender_may_be_pruned() {
    let (mut seats, mut entries) = sound();
    seats[0].receives = false;
    entries.retain(|end| ![(Lid(1), 1), (Lid(11), 1)].contains(end));
    assert_eq!(found(&seats, &entries), []);
}

/// Follows one packet as the switches would. `None` if it gets to a switch twice.
fn switches_reached(
    links: &[LinkRow],
    entries: &BTreeSet<End>,
    from: End,
) -> Option<BTreeSet<Lid>> {
    let (mut reached, mut copies) = (BTreeSet::new(), vec![from]);
    while let Some(came_in) = copies.pop() {
        reached.insert(came_in.0).then_some(())?;
        let out = links.iter().filter(|link| link.from.0 == came_in.0 && link.from != came_in);
        copies.extend(out.filter(|link| entries.contains(&link.from)).map(|link| link.to));
    }
    Some(reached)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(2000))]

    #[test]
    fn the_verdict_is_that_of_following_every_packet(
        flips in vec(0..15_usize, 0..6),
        receives in vec(any::<bool>(), 3),
    ) {
        let ((cables, links), (mut seats, mut entries)) = (fat_tree(), sound());
        seats.iter_mut().zip(receives).for_each(|(seat, receives)| seat.receives = receives);
        let ends: Vec<_> = links.iter().map(|link| link.from).chain(seats.iter().map(|it| it.socket)).collect();
        for end in flips.into_iter().map(|number| ends[number]) {
            _ = entries.remove(&end) || entries.insert(end);
        }

        let mut explored = BTreeSet::new();
        explore(&cables, &mut |end| { explored.insert(end); entries.contains(&end) }, &seats);
        let flaws = flaws(&cables, &mut |end| { assert!(explored.contains(&end)); entries.contains(&end) }, &seats);

        let floods: Option<Vec<_>> = seats.iter().map(|seat| switches_reached(&links, &entries, seat.socket)).collect();
        prop_assert_eq!(flaws.keys().any(|flaw| matches!(flaw, Flaw::Loop(_))), floods.is_none());
        let mut all_arrive = floods.is_some();
        for (sender, reached) in floods.iter().flatten().enumerate() {
            for (_, seat) in seats.iter().enumerate().filter(|(it, seat)| seat.receives && *it != sender) {
                let arrives = reached.contains(&seat.socket.0) && entries.contains(&seat.socket);
                let parts = |(flaw, it): (&Flaw, _)| flaw.stops(it, &seats[sender]) && flaw.cuts_off(it, seat);
                prop_assert!(arrives || flaws.iter().any(parts));
                all_arrive &= arrives;
            }
        }
        prop_assert_eq!(flaws.is_empty(), all_arrive);
        for flaw in flaws.keys() {
            prop_assert!(!matches!(flaw, Flaw::Missing(end) if entries.contains(end)));
        }
    }
}
