//! Where things stand in a file, and editing it there.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use ibmcast_proto::{Mgid, PKey};

use super::flags::group_flag;

/// Positions are bytes from the start of the file.
#[derive(Debug, Default)]
pub(super) struct Layout {
    /// Each definition up to its colon.
    pub(super) headers: Vec<(PKey, Range<usize>)>,
    /// Each `mgid=` with its flags, under the link-local MGID that it stands for.
    pub(super) groups: Vec<(Mgid, Range<usize>)>,
    /// The last definition has no semicolon, which OpenSM lets pass.
    pub(super) ends_open: bool,
}

/// What a partition's headers are to say.
#[derive(Debug)]
pub(super) struct HeaderEdit {
    /// For the first header.
    pub(super) add_ipoib: bool,
    /// For every header, in place of flags of the same name.
    pub(super) flags: Vec<String>,
}

impl Layout {
    pub(super) fn edit_headers(&self, file: &[u8], edits: &BTreeMap<PKey, HeaderEdit>) -> Vec<u8> {
        let mut seen = BTreeSet::new();
        let replacements = self.headers.iter().filter_map(|(pkey, span)| {
            let edit = edits.get(pkey)?;
            let replaced: Vec<_> = edit.flags.iter().map(|flag| flag_of(flag.as_bytes())).collect();
            let mut items = file.get(span.clone())?.split(|&byte| byte == b',');
            let mut header = vec![items.next()?.to_vec()];
            header.extend(items.filter(|item| !replaced.contains(&flag_of(item))).map(Vec::from));
            let ipoib = (seen.insert(pkey) && edit.add_ipoib).then_some("ipoib");
            let added = ipoib.into_iter().chain(edit.flags.iter().map(String::as_str));
            header.extend(added.map(|flag| format!(" {flag}").into_bytes()));
            Some((span.clone(), header.join(&b',')))
        });
        splice(file, replacements)
    }

    pub(super) fn remove_groups(&self, file: &[u8], goes: impl Fn(Mgid) -> bool) -> Vec<u8> {
        let spans = self.groups.iter().filter(|(mgid, _)| goes(*mgid)).map(|(_, span)| span);
        let replacements = spans.map(|span| {
            // OpenSM reads past a semicolon that has nothing before it.
            let rest = file.get(span.end..).unwrap_or_default().iter();
            let is_last = rest.copied().find(|byte| !b" \t".contains(byte)) == Some(b';');
            (span.clone(), if is_last { b"NONE".to_vec() } else { Vec::new() })
        });
        splice(file, replacements)
    }
}

fn flag_of(item: &[u8]) -> Option<&'static str> {
    let name = item.split(|&byte| byte == b'=').next()?.trim_ascii();
    group_flag(str::from_utf8(name).ok()?).map(|(flag, _)| flag)
}

/// `replacements` come in the order of the file.
fn splice(file: &[u8], replacements: impl Iterator<Item = (Range<usize>, Vec<u8>)>) -> Vec<u8> {
    let (mut edited, mut copied) = (Vec::new(), 0);
    for (span, text) in replacements {
        edited.extend(file.get(copied..span.start).unwrap_or_default());
        edited.extend(text);
        copied = span.end;
    }
    edited.extend(file.get(copied..).unwrap_or_default());
    edited
}
