//! Decodes what people paste: an MGID, a group address, a key, a mask, a code or a status.

mod facts;

use std::net::IpAddr;

use ibmcast_core::GroupName;
use ibmcast_core::status::Explanation;
use ibmcast_proto::{ComponentMask, Mgid, Mlid, PKey, QKey, SaStatus};
use serde::{Serialize, Serializer};

use crate::cause::{ErrCode, Logged, catalogue};
use crate::log::scan::{mgid_in_halves, written_mgid};
use crate::log::transport::undecorated;

/// What a text can stand for.
#[derive(Debug, Serialize)]
pub struct Decoded {
    /// The likeliest meaning, or the first of several values.
    #[serde(flatten)]
    pub first: Meaning,
    /// The others.
    pub also: Vec<Meaning>,
}

/// One thing that a value stands for.
#[derive(Debug, Serialize)]
pub struct Meaning {
    /// Named facts, of which `kind` is the first.
    #[serde(flatten, serialize_with = "as_map")]
    pub facts: Vec<(&'static str, String)>,
    /// For an error, its cause.
    pub cause: Option<Explanation>,
}

fn as_map<S: Serializer>(
    facts: &[(&'static str, String)],
    serializer: S,
) -> Result<S::Ok, S::Error> {
    serializer.collect_map(facts.iter().map(|(name, value)| (name, value)))
}

impl Decoded {
    fn from_all(meanings: impl IntoIterator<Item = Meaning>) -> Option<Self> {
        let mut meanings = meanings.into_iter();
        Some(Self { first: meanings.next()?, also: meanings.collect() })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Label {
    Err,
    Status,
    Mask,
    Mgid,
    Mlid,
    PKey,
    QKey,
}

/// The words that stand before a value where people copy it from.
const LABELS: [(&str, Label); 11] = [
    ("err", Label::Err),
    ("status", Label::Status),
    ("comp_mask", Label::Mask),
    ("component mask", Label::Mask),
    ("mask", Label::Mask),
    ("mgid", Label::Mgid),
    ("mlid", Label::Mlid),
    ("pkey", Label::PKey),
    ("p_key", Label::PKey),
    ("qkey", Label::QKey),
    ("q_key", Label::QKey),
];

fn plain(text: &str) -> String {
    String::from_utf8_lossy(&undecorated(text.as_bytes())).to_ascii_lowercase()
}

/// Decodes `text`, if all of it is one value of a known kind.
pub fn decode(text: &str) -> Option<Decoded> {
    let text = plain(text);
    let text = text.trim().trim_start_matches(['(', '[']).trim_end_matches([',', ')', ']', '.']);
    let examples = catalogue::examples().into_iter().filter(|(_, example)| example.code == text);
    Decoded::from_all(examples.map(|(source, example)| facts::of_code(source, example))).or_else(
        || {
            let labelled = LABELS
                .iter()
                .find_map(|(word, label)| Some((Some(*label), text.strip_prefix(word)?)));
            let (label, value) = labelled.unwrap_or((None, text));
            Decoded::from_all(of_value(label, value.trim_start_matches([' ', '=', ':', '.'])))
        },
    )
}

/// The groups that a paste names, such as the output of `ip link`, `ip maddr` or `saquery -g`.
pub fn groups_in(text: &str) -> Option<Decoded> {
    let text = plain(text);
    let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != ':');
    let words = words.map(|word| word.strip_prefix("mgid:").unwrap_or(word));
    let written = words.filter(|word| !matches!(word.parse(), Ok(GroupName::Address(_))));
    let halves =
        text.match_indices("0xff").filter_map(|(at, _)| mgid_in_halves(&text.as_bytes()[at + 2..]));
    let mut seen = std::collections::HashSet::new();
    let groups = written.filter_map(written_mgid).chain(halves).filter(|mgid| seen.insert(*mgid));
    Decoded::from_all(groups.map(facts::of_mgid))
}

fn of_value(label: Option<Label>, value: &str) -> Vec<Meaning> {
    if let Ok(address) = value.parse::<IpAddr>() {
        return Vec::from_iter(match (value.parse::<Mgid>(), value.parse::<GroupName>()) {
            (Ok(mgid), Ok(GroupName::Mgid(_)) | Err(_)) => Some(facts::of_mgid(mgid)),
            (Ok(mgid), _) if label == Some(Label::Mgid) => Some(facts::of_mgid(mgid)),
            _ => (address.is_multicast() || value == "255.255.255.255")
                .then(|| facts::of_address(address)),
        });
    }
    if let Some(mgid) = written_mgid(value) {
        return vec![facts::of_mgid(mgid)];
    }
    if let Ok(status @ ..0) = value.parse() {
        let failure = Logged::JoinFailed { status, sendonly: false };
        return vec![facts::of_error("kernel status", status.to_string(), failure)];
    }
    of_number(label, value.trim_end_matches(':')).unwrap_or_default()
}

/// With a label a number has one meaning. Without, it has each that it commonly could have.
fn of_number(label: Option<Label>, value: &str) -> Option<Vec<Meaning>> {
    const MGID_AND_PORT: u64 = 0b11;
    let digits = value.strip_prefix("0x").unwrap_or(value);
    let number = u64::from_str_radix(digits, 16).ok()?;
    let (marked, short) = (digits != value, u16::try_from(number).ok());
    let is = |kind, unlabelled: bool| label.map_or(unlabelled, |label| label == kind);
    // Without `0x`, only four digits are taken for a number of sixteen bits.
    let is_short = digits.len() == 4 || marked && digits.len() < 4;
    // As in a child interface's name; other bare digits are an ERR code.
    let is_key = is_short && (marked || number >= 0x7fff);

    let qkey = u32::try_from(number).ok().map(QKey);
    let qkey = qkey.filter(|qkey| is(Label::QKey, marked && facts::qkey_use(*qkey).is_some()));
    let status = short.filter(|status| {
        let is_sa = matches!(status, 0x100..=0x700) && status & 0xff == 0
            || *status == SaStatus::UNSUPPORTED.0;
        is(Label::Status, is_sa && is_short) && (marked || label.is_none())
    });
    let code = short.map(ErrCode).filter(|code| {
        let is_known = code.0 >> 8 == 0x1b || code.is_about_routing() || code.is_about_pkeys();
        digits.len() == 4 && is(Label::Err, is_known || !is_key && status.is_none())
    });
    let mlid = short.and_then(Mlid::new).filter(|_| is(Label::Mlid, is_key));
    let pkey = short.map(PKey).filter(|_| is(Label::PKey, is_key));
    let could_be_mask = match short {
        Some(small) if is_short || !marked => {
            marked && small < 0x100 && number & MGID_AND_PORT == MGID_AND_PORT
        }
        _ => qkey.is_none(),
    };
    let mask = ComponentMask::new(number).filter(|_| is(Label::Mask, could_be_mask));

    let meanings = [
        qkey.map(facts::of_qkey),
        status.map(|status| facts::of_sa_status(SaStatus(status))),
        code.map(|code| facts::of_error("OpenSM error", code.to_string(), Logged::Sm(code, None))),
        mlid.map(facts::of_mlid),
        pkey.map(facts::of_pkey),
        mask.map(facts::of_mask),
    ];
    Some(meanings.into_iter().flatten().collect())
}
