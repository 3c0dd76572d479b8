//! The grammar of partitions.conf: headers, members and `mgid=` lines.

use std::ops::Range;

use ibmcast_proto::{GroupAttributes, Mgid, PKey};

use super::buffer::{Buffer, Item, LONGEST_LINE};
use super::flags::{Flags, number};
use super::layout::Layout;
use super::subnet::{Members, Membership, Partitions, Subnet};
use super::{DefinedGroup, Findings, LineFinding};
use crate::cause::Lint;

const BYTE_ORDER_MARK: char = '\u{feff}';
const LONGEST_EXCERPT: usize = 60;

/// A definition whose semicolon has yet to come.
#[derive(Debug, Clone, Copy)]
struct Definition {
    pkey: PKey,
    flags: Flags,
    full_by_default: bool,
    first_in_table: bool,
}

struct Reader {
    buffer: Buffer,
    /// Where in the file the buffer's line starts.
    offset: usize,
    layout: Layout,
    open: Option<Definition>,
    subnet: Subnet,
    findings: Findings,
    qos: bool,
    defines_anything: bool,
}

/// What OpenSM makes of a file.
pub(super) struct Reading {
    pub(super) groups: Vec<DefinedGroup>,
    pub(super) findings: Vec<LineFinding>,
    /// If OpenSM takes the file; otherwise why it does not.
    pub(super) taken: Result<(Partitions, Layout), Lint>,
}

pub(super) fn read(file: &[u8], qos: bool) -> Reading {
    let mut reader = Reader {
        buffer: Buffer::new(),
        offset: 0,
        layout: Layout::default(),
        open: None,
        subnet: Subnet::new(),
        findings: Findings::default(),
        qos,
        defines_anything: false,
    };
    let outcome = reader.read_lines(file);
    let Reader { subnet, mut findings, layout, .. } = reader;
    let (groups, taken) = match outcome {
        Ok(()) => {
            let (groups, partitions) = subnet.finish(&mut findings);
            (groups, Ok((partitions, layout)))
        }
        Err(fatal) => {
            findings.add(&fatal);
            (subnet.into_fallback(), Err(fatal))
        }
    };
    Reading { groups, findings: findings.found, taken }
}

fn excerpt(text: &str) -> String {
    text.chars().take(LONGEST_EXCERPT).collect()
}

/// Whether a membership word means full, if it is the start of one that OpenSM knows.
fn is_full(word: &str) -> Option<bool> {
    let known = [("full", true), ("both", true), ("limited", false)];
    known.into_iter().find(|(name, _)| name.starts_with(word)).map(|(_, full)| full)
}

impl Reader {
    /// Like OpenSM, this stops at the first mistake that makes it reject the file.
    fn read_lines(&mut self, file: &[u8]) -> Result<(), Lint> {
        for (index, line) in file.split_inclusive(|&byte| byte == b'\n').enumerate() {
            self.findings.line = Some(index + 1);
            if line.len() > LONGEST_LINE {
                self.findings.add(&Lint::LongLine(LONGEST_LINE));
            }
            for piece in line.chunks(LONGEST_LINE) {
                self.buffer.load(piece);
                self.read_line()?;
                self.offset += piece.len();
            }
        }
        self.findings.line = None;
        self.layout.ends_open = self.open.is_some();
        // With carriage returns alone, a comment at the top takes in the whole file.
        let has_bare_return = || file.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n');
        match self.defines_anything {
            true => Ok(()),
            false if has_bare_return() => Err(Lint::CarriageReturn),
            false => Err(Lint::Empty),
        }
    }

    fn read_line(&mut self) -> Result<(), Lint> {
        while self.buffer.skip_blanks() {
            self.defines_anything = true;
            let ends = self.buffer.cut(b';');
            self.buffer.step_over_cut();
            let definition = match self.open {
                Some(definition) => definition,
                None => self.read_header()?,
            };
            self.read_members(definition)?;
            self.open = (!ends).then_some(definition);
            if !ends {
                break;
            }
        }
        Ok(())
    }

    fn span(&self) -> Option<Range<usize>> {
        self.buffer.span().map(|span| self.offset + span.start..self.offset + span.end)
    }

    /// The real cause of a fatal mistake, where it is not what the text seems to say.
    fn blame(text: &str, leftover: bool, otherwise: fn(String) -> Lint) -> Lint {
        match text {
            _ if text.ends_with('\r') && !text.contains(':') => Lint::CarriageReturn,
            _ if text.starts_with(BYTE_ORDER_MARK) => Lint::ByteOrderMark,
            _ if leftover => Lint::LeftoverRead(excerpt(text)),
            _ => otherwise(excerpt(text)),
        }
    }

    fn read_header(&mut self) -> Result<Definition, Lint> {
        if !self.buffer.cut(b':') {
            return Err(Self::blame(
                &self.buffer.text(),
                self.buffer.is_past_the_end(),
                Lint::NoColon,
            ));
        }
        let span = self.span();
        let mut first_in_table = false;
        let (title, mut more) = self.buffer.item();
        let (mut flags, mut ipoib, mut full_by_default) = (Flags::default(), false, false);
        while more {
            let item;
            (item, more) = self.buffer.item();
            match item.name.as_str() {
                _ if flags.apply(&item, &mut self.findings) => {}
                name if "ipoib".starts_with(name) => ipoib = true,
                name if "defmember".starts_with(name) => {
                    match item.value.as_deref().and_then(is_full) {
                        Some(full) => full_by_default = full,
                        None => self.findings.add(&Lint::BadValue {
                            flag: "defmember",
                            value: item.value.unwrap_or_default(),
                            valid: "full, limited or both",
                        }),
                    }
                }
                "indx0" => first_in_table = true,
                _ => self.findings.add(&flags.unknown(&item)),
            }
        }
        let pkey = self.read_title(&title)?;
        let no_sl = GroupAttributes::IPOIB_DEFAULT.sl;
        if !self.qos && std::mem::replace(&mut flags.values.sl, no_sl) != no_sl {
            self.findings.add(&Lint::SlNeedsQos);
        }
        self.layout.headers.extend(span.map(|span| (pkey, span)));
        self.subnet.set_path_sl(pkey, flags.values.sl);
        if ipoib {
            if flags.scopes & !(1 << Mgid::LINK_LOCAL) != 0 {
                self.findings.add(&Lint::HeaderScope);
            }
            let mut link_local = flags;
            link_local.scopes = 0;
            self.subnet.create(Mgid::broadcast_of(pkey), pkey, link_local, &mut self.findings);
        }
        Ok(Definition { pkey, flags, full_by_default, first_in_table })
    }

    /// `NAME=PKEY`, or either alone.
    fn read_title(&mut self, title: &Item) -> Result<PKey, Lint> {
        let (name, written) = match title.value.as_deref() {
            None if title.name.starts_with(|c: char| c.is_ascii_digit()) => {
                ("", title.name.as_str())
            }
            written => (title.name.as_str(), written.unwrap_or("0")),
        };
        let read = number(written, &mut self.findings);
        if written.is_empty() || !read.rest.is_empty() {
            return Err(Self::blame(written, title.leftover, Lint::BadPKey));
        }
        if read.value > u16::MAX.into() {
            self.findings.add(&Lint::BadValue {
                flag: "P_Key",
                value: written.into(),
                valid: "a number from 1 to 0x7fff",
            });
        }
        self.subnet
            .partition(name, PKey(read.value as u16), &mut self.findings)
            .ok_or_else(|| Lint::BadPKey(written.into()))
    }

    fn read_members(&mut self, definition: Definition) -> Result<(), Lint> {
        let looks_like_header = self.open.is_some()
            && self.buffer.text().split("mgid").next().is_some_and(|text| text.contains(':'));
        loop {
            let span = self.buffer.starts_with("mgid").then(|| self.span()).flatten();
            let (item, more) = self.buffer.item();
            if item.name == "mgid" {
                self.read_group(definition, &item.value.unwrap_or_default(), more, span);
                return Ok(());
            }
            if self.read_member(definition, &item).is_none() {
                return Err(match looks_like_header && !item.leftover {
                    true => Lint::MissingSemicolon,
                    false => Self::blame(&item.name, item.leftover, Lint::BadMember),
                });
            }
            if !more {
                return Ok(());
            }
        }
    }

    fn read_member(&mut self, definition: Definition, item: &Item) -> Option<()> {
        let keywords = [
            ("NONE", Members::Nobody),
            ("ALL", Members::AllHosts),
            ("ALL_CAS", Members::AllHosts),
            ("ALL_SWITCHES", Members::Switches),
            ("ALL_ROUTERS", Members::Nobody),
            ("SELF", Members::Manager),
        ];
        let members =
            match keywords.into_iter().find(|(keyword, _)| keyword.starts_with(&item.name)) {
                Some((_, members)) => members,
                None => {
                    let guid = number(&item.name, &mut self.findings);
                    (guid.value != 0 && guid.rest.is_empty())
                        .then_some(Members::OneHost(guid.value))?
                }
            };
        let stated = item.value.as_deref().map(|word| {
            is_full(word).unwrap_or_else(|| {
                self.findings.add(&Lint::UnknownMembership(excerpt(word)));
                false
            })
        });
        let Definition { pkey, full_by_default, first_in_table, .. } = definition;
        let full = stated.unwrap_or(full_by_default);
        self.subnet.add_members(Membership { pkey, members, full, first_in_table });
        Some(())
    }

    /// OpenSM reads flags after an MGID whether or not a comma announces any.
    fn read_group(
        &mut self,
        definition: Definition,
        written: &str,
        has_flags: bool,
        span: Option<Range<usize>>,
    ) {
        let Some(mgid) = written.parse::<Mgid>().ok().filter(|_| written.trim() == written) else {
            return self.findings.add(&Lint::BadMgid(excerpt(written)));
        };
        let mut flags = definition.flags.inherited();
        loop {
            let (mut item, more) = self.buffer.item();
            item.leftover |= !has_flags;
            if !flags.apply(&item, &mut self.findings) {
                let is_member = item.name.starts_with("ALL")
                    || item.name.starts_with("0x")
                    || item.name == "SELF";
                match item.name.as_str() {
                    _ if item.leftover && (has_flags || self.buffer.is_past_the_end()) => {}
                    name if is_member || name == "mgid" => {
                        self.findings.add(&Lint::MemberAfterMgid(excerpt(name)))
                    }
                    _ => self.findings.add(&flags.unknown(&item)),
                }
            }
            if !more {
                break;
            }
        }
        let (own, header) = (flags.values, definition.flags.values);
        let pkey = definition.pkey;
        let meant = if mgid.is_ipoib() { mgid.with_pkey(pkey.full()) } else { mgid };
        self.layout.groups.extend(span.map(|span| (meant.with_scope(Mgid::LINK_LOCAL), span)));
        if !mgid.is_ipoib() {
            self.subnet.create(mgid, pkey, flags, &mut self.findings);
        } else if ![PKey(0), pkey.full()].contains(&mgid.pkey())
            && mgid != Mgid::broadcast_of(PKey(0xffff))
        {
            self.findings.add(&Lint::ForeignPKey { mgid, pkey });
        } else if (own.rate, own.mtu) != (header.rate, header.mtu) {
            self.findings.add(&Lint::RateOrMtuDiffers(meant));
        } else {
            self.subnet.create(meant, pkey, flags, &mut self.findings);
        }
    }
}
