//! An SA and its switches, as bytes: 32 ports on each leaf, 32 leaves under each spine, and a root.
//!
//! Port N has GUID and LID N + 1. The leaves' LIDs follow, then the spines', then the root's.

use std::collections::HashMap;

use ibmcast_proto::{Lid, Mgid, PKey};

pub(super) const PORTS: usize = 10_000;
pub(super) const GROUPS: usize = 16_000;
const FAN: usize = 32;
const UPLINK: usize = 36;
const LEAVES: usize = PORTS.div_ceil(FAN);
const SPINES: usize = LEAVES.div_ceil(FAN);
const ROOT: usize = PORTS + LEAVES + SPINES;
const SA_HEADERS: usize = 56;

pub(super) struct Model {
    mgids: Vec<Mgid>,
    /// Each port's groups, and its JoinState in each.
    joined: Vec<Vec<(usize, u8)>>,
    /// For a switch and a group, a bit for each port.
    entries: HashMap<(usize, usize), u64>,
}

/// The switch above a node, and its port to the node.
fn above(node: usize) -> Option<(usize, usize)> {
    let (first, first_above) = match node {
        ROOT => return None,
        _ if node < PORTS => (0, PORTS),
        _ if node < PORTS + LEAVES => (PORTS, PORTS + LEAVES),
        _ => (PORTS + LEAVES, ROOT),
    };
    Some((first_above + (node - first) / FAN, 1 + (node - first) % FAN))
}

fn lid(node: usize) -> [u8; 2] {
    (node as u16 + 1).to_be_bytes()
}

/// `length` bytes, with these parts at these places.
fn record(length: usize, parts: &[(usize, &[u8])]) -> Vec<u8> {
    let mut bytes = vec![0; length];
    parts.iter().for_each(|(at, part)| bytes[*at..][..part.len()].copy_from_slice(part));
    bytes
}

impl Model {
    /// Three groups have every port. Each port has a solicited-node group with 8 senders, and the
    /// rest have 16 receivers. All but the first three are spread over the fabric at random.
    pub(super) fn new(written: bool) -> Self {
        let mut dice = fastrand::Rng::with_seed(1);
        let broadcast = Mgid::broadcast_of(PKey(0xffff));
        let mut model =
            Self { mgids: Vec::new(), joined: vec![Vec::new(); PORTS], entries: HashMap::new() };
        for group in 0..GROUPS {
            let [high, low] = (group as u16).to_be_bytes();
            let mut draw =
                |count, state| Vec::from_iter((0..count).map(|_| (dice.usize(..PORTS), state)));
            let (address, members) = match group {
                0 => ([255; 4].into(), (0..PORTS).map(|port| (port, 1)).collect()),
                1 | 2 => ([224, 0, 0, low].into(), (0..PORTS).map(|port| (port, 1)).collect()),
                _ if group < 3 + PORTS => (
                    [0xff02, 0, 0, 0, 0, 1, 0xff00, group as u16].into(),
                    [vec![(group - 3, 1)], draw(8, 8)].concat(),
                ),
                _ => ([239, 9, high, low].into(), draw(16, 1)),
            };
            model.mgids.push(Mgid::for_address(address, broadcast));
            members.into_iter().for_each(|(port, state)| model.join(group, port, state, written));
        }
        model
    }

    fn join(&mut self, group: usize, port: usize, state: u8, written: bool) {
        if self.joined[port].last().is_some_and(|last| last.0 == group) {
            return;
        }
        self.joined[port].push((group, state));
        let mut node = port;
        while let Some((switch, down)) = above(node).filter(|_| written) {
            let up = if switch == ROOT { 0 } else { 1 << UPLINK };
            *self.entries.entry((switch, group)).or_default() |= 1 << down | up;
            node = switch;
        }
    }

    pub(super) fn memberships(&self) -> usize {
        self.joined.iter().map(Vec::len).sum()
    }

    fn member(&self, group: usize, guid: u64, state: u8) -> Vec<u8> {
        let (mgid, mlid) = (self.mgids[group].octets(), (0xc000 + group as u16).to_be_bytes());
        record(
            56,
            &[(0, &mgid), (24, &guid.to_be_bytes()), (36, &mlid), (40, &[0xff; 2]), (48, &[state])],
        )
    }

    fn members(&self, request: &[u8]) -> Vec<u8> {
        let (has_key, has_port, state) = (request[43] != 0, request[55] & 2 != 0, request[104]);
        if has_port {
            let port = usize::from(u16::from_be_bytes([request[86], request[87]])) - 1;
            let joined = self.joined.get(port).into_iter().flatten();
            let matching = joined.filter(|it| state == 0 || it.1 == state);
            matching.flat_map(|it| self.member(it.0, 0, 0)).collect()
        } else if has_key {
            let all = (1..)
                .zip(&self.joined)
                .flat_map(|(guid, all)| all.iter().map(move |it| (guid, it)));
            all.flat_map(|(guid, it)| self.member(it.0, guid, it.1)).collect()
        } else {
            (0..GROUPS).flat_map(|group| self.member(group, 0, 0)).collect()
        }
    }

    pub(super) fn sa(&self, request: &[u8]) -> Vec<u8> {
        let node = |node: usize| {
            let (kind, name) = (if node < PORTS { 1 } else { 2 }, format!("node{node:05} mlx5_0"));
            record(112, &[(0, &lid(node)), (6, &[kind]), (30, &lid(node)), (44, name.as_bytes())])
        };
        let cable = |node: usize| {
            let (switch, down) = above(node).map(|(switch, down)| (lid(switch), down as u8))?;
            let (low, up) = (lid(node), if node < PORTS { 1 } else { UPLINK as u8 });
            Some([low, [up, down], switch, [0; 2], switch, [down, up], low, [0; 2]].concat())
        };
        let (stride, rows): (u8, Vec<u8>) = match request[17] {
            0x11 => (112, (0..=ROOT).flat_map(node).collect()),
            0x12 => (72, record(72, &[(0, &request[SA_HEADERS..][..2])])),
            0x14 => (
                24,
                (PORTS..=ROOT).flat_map(|it| record(24, &[(0, &lid(it)), (8, &[0x40])])).collect(),
            ),
            0x20 => (8, (0..=ROOT).filter_map(cable).flatten().collect()),
            _ => (56, self.members(request)),
        };
        let header = record(SA_HEADERS, &[(0, &request[..24]), (3, &[0x92]), (45, &[stride / 8])]);
        [header, rows].concat()
    }

    pub(super) fn switch(&self, switch: Lid, request: &[u8]) -> Vec<u8> {
        let block = usize::from(u16::from_be_bytes([request[22], request[23]]));
        let mask = |group| {
            let entry = self.entries.get(&(usize::from(switch.0) - 1, group)).unwrap_or(&0);
            ((entry >> (request[20] & 0xf0)) as u16).to_be_bytes()
        };
        let is_table = request[17] == 0x1b;
        let data: Vec<_> = (block * 32..).take(32).filter(|_| is_table).flat_map(mask).collect();
        record(256, &[(0, &request[..24]), (3, &[0x81]), (64, &data)])
    }
}
