//! Whether one group's packets get from every member to every receiver, and if not, where they stop.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use ibmcast_proto::{Guid, Lid};

use super::switches::{Cables, End};

/// Whether a switch sends the group out of a port.
pub(super) type Forwards<'a> = &'a mut dyn FnMut(End) -> bool;

/// A member, by where it is plugged in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Seat {
    pub(super) port: Guid,
    pub(super) socket: End,
    pub(super) receives: bool,
}

/// Where a tree is wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Flaw {
    /// This port to another switch should be in the entry.
    Missing(End),
    /// This port to a receiver should be.
    Deaf(End),
    /// No neighbour of this switch, or of the rest of its piece of the tree, has the group.
    Apart(Lid),
    /// This port sends packets to a switch that has had them.
    Loop(End),
}

/// The switches whose members a flaw keeps from each other.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Parted {
    senders: BTreeSet<Lid>,
    receivers: BTreeSet<Lid>,
}

impl Flaw {
    /// Whether this member misses packets for it.
    pub(super) fn cuts_off(self, parted: &Parted, seat: &Seat) -> bool {
        self == Self::Deaf(seat.socket)
            || seat.receives && parted.receivers.contains(&seat.socket.0)
    }

    /// Whether they are this member's packets.
    pub(super) fn stops(self, parted: &Parted, seat: &Seat) -> bool {
        matches!(self, Self::Deaf(socket) if socket != seat.socket)
            || parted.senders.contains(&seat.socket.0)
    }
}

/// The switches that a packet reaches from one of them.
#[derive(Default)]
struct Flood {
    reached: HashSet<Lid>,
    loops: Vec<End>,
    /// Some switch would not send the group back the way that it came.
    one_way: bool,
}

fn flood(cables: &Cables, forwards: Forwards<'_>, start: Lid) -> Flood {
    let mut flood = Flood::default();
    flood.reached.insert(start);
    let mut arrivals = vec![(start, None)];
    while let Some((switch, came_in)) = arrivals.pop() {
        for &(port, far) in cables.trunks(switch) {
            let goes_out = forwards((switch, port));
            if Some(port) == came_in {
                flood.one_way |= !goes_out;
            } else if goes_out && flood.reached.insert(far.0) {
                arrivals.push((far.0, Some(far.1)));
            } else if goes_out {
                flood.loops.push((switch, port));
            }
        }
    }
    flood
}

/// Asks about every port that [`flaws`] could need, as far as the answers so far lead.
pub(super) fn explore(cables: &Cables, forwards: Forwards<'_>, seats: &[Seat]) {
    let mut seen = HashSet::default();
    for seat in seats {
        if seat.receives {
            forwards(seat.socket);
        }
        let mut open = vec![seat.socket.0];
        while let Some(switch) = open.pop() {
            if seen.insert(switch) {
                let onward =
                    cables.trunks(switch).iter().filter(|(port, _)| forwards((switch, *port)));
                open.extend(onward.map(|(_, far)| far.0));
            }
        }
    }
}

/// None, if and only if each member's packets reach every other member that receives, once.
pub(super) fn flaws(
    cables: &Cables,
    forwards: Forwards<'_>,
    seats: &[Seat],
) -> BTreeMap<Flaw, Parted> {
    let mut flaws: BTreeMap<_, Parted> = BTreeMap::new();
    // For each switch with members, whether any of them receives.
    let mut listening: BTreeMap<Lid, bool> = BTreeMap::new();
    for seat in seats {
        *listening.entry(seat.socket.0).or_default() |= seat.receives;
        if seat.receives && seats.len() > 1 && !forwards(seat.socket) {
            flaws.insert(Flaw::Deaf(seat.socket), Parted::default());
        }
    }

    for &source in listening.keys() {
        let Flood { reached, loops, one_way } = flood(cables, forwards, source);
        // A tree that carries packets both ways looks the same from each of its switches.
        if !one_way && loops.is_empty() && listening.keys().all(|switch| reached.contains(switch)) {
            break;
        }
        flaws.extend(loops.into_iter().map(|end| (Flaw::Loop(end), Parted::default())));
        let mut explained = reached.clone();
        for (&switch, &listens) in &listening {
            if listens && !explained.contains(&switch) {
                let (flaw, piece) = piece_around(cables, forwards, switch, &reached);
                let parted = flaws.entry(flaw).or_default();
                parted.senders.insert(source);
                parted.receivers.extend(&piece);
                explained.extend(piece);
            }
        }
    }
    flaws
}

/// The piece of the tree that `start` is in and that packets do not get to, and the port to blame:
/// the one that the piece itself forwards to, or else any that leads into it.
fn piece_around(
    cables: &Cables,
    forwards: Forwards<'_>,
    start: Lid,
    has_packets: &HashSet<Lid>,
) -> (Flaw, HashSet<Lid>) {
    let mut piece = HashSet::from_iter([start]);
    let mut entrances = HashMap::default();
    let mut open = vec![start];
    while let Some(switch) = open.pop() {
        for &(port, far) in cables.trunks(switch) {
            let in_tree = forwards((switch, port));
            if has_packets.contains(&far.0) {
                entrances.entry(in_tree).or_insert(far);
            } else if in_tree && piece.insert(far.0) {
                open.push(far.0);
            }
        }
    }
    let entrance = entrances.get(&true).or(entrances.get(&false));
    (entrance.map_or(Flaw::Apart(start), |&end| Flaw::Missing(end)), piece)
}

#[cfg(test)]
mod tests;
