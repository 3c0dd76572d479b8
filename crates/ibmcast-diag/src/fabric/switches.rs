//! The cables as the SA has them, and the tables as the switches have them.

use std::collections::BTreeSet;

use foldhash::HashMap;
use ibmcast_proto::{Lid, LinkRow, MftBlock, Mlid, PortMasks, SwitchAnswer, SwitchQuestion};

use super::Line;

/// A switch, and one of its ports.
pub(super) type End = (Lid, u8);

/// What is plugged in where.
#[derive(Default)]
pub(super) struct Cables {
    /// For each switch, its ports that lead to other switches.
    trunks: HashMap<Lid, Vec<(u8, End)>>,
    /// Where each adapter's port is plugged in.
    sockets: HashMap<Lid, End>,
}

impl Cables {
    pub(super) fn new(switches: impl IntoIterator<Item = Lid>, links: &[LinkRow]) -> Self {
        let trunks = switches.into_iter().map(|lid| (lid, Vec::new())).collect();
        let mut cables = Self { trunks, ..Self::default() };
        for &LinkRow { from, to } in links {
            if !cables.trunks.contains_key(&to.0) {
                continue;
            }
            match cables.trunks.get_mut(&from.0) {
                Some(trunks) => trunks.push((from.1, to)),
                None => _ = cables.sockets.insert(from.0, to),
            }
        }
        cables.trunks.values_mut().for_each(|trunks| trunks.sort_unstable());
        cables
    }

    pub(super) fn trunks(&self, switch: Lid) -> &[(u8, End)] {
        self.trunks.get(&switch).map_or(&[], Vec::as_slice)
    }

    /// A switch that is itself a member is on its port 0.
    pub(super) fn socket_of(&self, port: Lid) -> Option<End> {
        let own = || self.trunks.contains_key(&port).then_some((port, 0));
        self.sockets.get(&port).copied().or_else(own)
    }
}

/// As much of the switches' tables as has been needed.
#[derive(Default)]
pub(super) struct Tables {
    tops: HashMap<Lid, u16>,
    blocks: HashMap<(Lid, MftBlock), PortMasks>,
    answering: BTreeSet<Lid>,
    /// Those that left a question unanswered, and get no more.
    silent: BTreeSet<Lid>,
}

impl Tables {
    pub(super) fn switches_read(&self) -> usize {
        self.answering.len()
    }

    pub(super) fn silent(&self) -> impl Iterator<Item = Lid> {
        self.silent.iter().copied()
    }

    pub(super) fn is_silent(&self, switch: Lid) -> bool {
        self.silent.contains(&switch)
    }

    pub(super) fn forget_contents(&mut self) {
        self.tops.clear();
        self.blocks.clear();
    }

    /// Asks each of these switches one question, unless it has had that.
    pub(super) fn greet(
        &mut self,
        line: &mut dyn Line,
        switches: BTreeSet<Lid>,
    ) -> Result<(), String> {
        let new = switches.into_iter().filter(|switch| !self.tops.contains_key(switch));
        let questions = new.map(|switch| (switch, SwitchQuestion::Top)).collect();
        self.ask(line, questions)
    }

    pub(super) fn read(
        &mut self,
        line: &mut dyn Line,
        mut wanted: Vec<(Lid, MftBlock)>,
    ) -> Result<(), String> {
        self.greet(line, wanted.iter().map(|(switch, _)| *switch).collect())?;
        // Block by block, so that the SMPs in flight go to different switches.
        wanted.sort_unstable_by_key(|&(switch, block)| (block, switch));
        // In portions, so that a switch that falls silent does not hold up the rest for long.
        for portion in wanted.chunks(256) {
            let questions =
                portion.iter().map(|&(switch, block)| (switch, SwitchQuestion::Block(block)));
            self.ask(line, questions.collect())?;
        }
        Ok(())
    }

    fn ask(
        &mut self,
        line: &mut dyn Line,
        mut questions: Vec<(Lid, SwitchQuestion)>,
    ) -> Result<(), String> {
        questions.retain(|(switch, _)| !self.silent.contains(switch));
        let mut answers = vec![SwitchAnswer::Refused; questions.len()];
        line.ask_switches(
            &mut questions.iter().map(|&(switch, question)| (switch, question.encode())),
            &mut |number, mad| {
                answers[number] = questions[number].1.decode(&mad).unwrap_or(SwitchAnswer::Refused);
            },
        )?;
        for ((switch, question), answer) in questions.into_iter().zip(answers) {
            match (question, answer) {
                (SwitchQuestion::Top, SwitchAnswer::Top(top)) => _ = self.tops.insert(switch, top),
                (SwitchQuestion::Block(block), SwitchAnswer::Block(masks)) => {
                    self.blocks.insert((switch, block), masks);
                    self.answering.insert(switch);
                }
                _ => _ = self.silent.insert(switch),
            }
        }
        Ok(())
    }
}

/// One MLID's entries. What is asked and has not been read is noted, and taken for "no".
pub(super) struct Entries<'a> {
    tables: &'a Tables,
    mlid: Mlid,
    pub(super) unread: Vec<(Lid, MftBlock)>,
    /// The last block, since ports are asked about in order.
    last: Option<((Lid, MftBlock), Option<&'a PortMasks>)>,
}

impl<'a> Entries<'a> {
    pub(super) fn new(tables: &'a Tables, mlid: Mlid) -> Self {
        Self { tables, mlid, unread: Vec::new(), last: None }
    }

    pub(super) fn forwards(&mut self, (switch, port): End) -> bool {
        let key = (switch, MftBlock::of(self.mlid, port));
        let masks = match self.last {
            Some((last, masks)) if last == key => masks,
            _ if self.tables.tops.get(&switch).is_some_and(|&top| self.mlid.get() > top) => None,
            _ => self.tables.blocks.get(&key).or_else(|| {
                self.unread.push(key);
                None
            }),
        };
        self.last = Some((key, masks));
        masks.is_some_and(|masks| masks.forwards(self.mlid, port))
    }
}
