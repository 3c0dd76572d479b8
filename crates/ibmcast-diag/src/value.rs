//! Decodes one value: an MGID, a group address, a mask, an ERR code or a status.

use std::net::IpAddr;

use ibmcast_core::GroupName;
use ibmcast_core::cause::words::partition_name;
use ibmcast_core::status::Explanation;
use ibmcast_proto::{ComponentMask, Mgid, PKey, SaStatus, well_known_name};
use serde::{Serialize, Serializer};

use crate::cause::words::listed;
use crate::cause::{ErrCode, Logged};

/// What a value stands for.
#[derive(Debug, Serialize)]
pub struct Decoded {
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

/// The words that stand before a value where people copy it from.
const LABELS: [&str; 6] = ["err", "status", "comp_mask", "component mask", "mask", "mgid"];

/// Decodes `text`, if it is a value of a known kind.
pub fn decode(text: &str) -> Option<Decoded> {
    let text =
        text.trim().trim_start_matches('(').trim_end_matches([',', ')', '.']).to_ascii_lowercase();
    let labelled = LABELS.iter().find_map(|label| Some((*label, text.strip_prefix(label)?)));
    let (label, value) = labelled.unwrap_or(("", &text));
    let value = value.trim_start_matches([' ', '=', ':']);

    if let Ok(address) = value.parse::<IpAddr>() {
        return match (value.parse::<Mgid>(), value.parse::<GroupName>()) {
            (Ok(mgid), Ok(GroupName::Mgid(_)) | Err(_)) => Some(of_mgid(mgid)),
            (Ok(mgid), _) if label == "mgid" => Some(of_mgid(mgid)),
            _ => {
                (address.is_multicast() || value == "255.255.255.255").then(|| of_address(address))
            }
        };
    }
    if let Some(mgid) = link_address(value) {
        return Some(of_mgid(mgid));
    }
    if let Ok(status @ ..0) = value.parse() {
        return Some(of_error("kernel status", status.to_string(), Logged::JoinFailed(status)));
    }
    let value = value.trim_end_matches(':');
    let digits = value.strip_prefix("0x").unwrap_or(value);
    let number = u64::from_str_radix(digits, 16).ok()?;
    let (bare, short) = (digits == value, u16::try_from(number).ok());
    match (label, short) {
        ("status", Some(status)) if !bare => Some(of_sa_status(SaStatus(status))),
        ("", Some(status @ 0x100..=0x700)) if status & 0xff == 0 => {
            Some(of_sa_status(SaStatus(status)))
        }
        ("" | "err", Some(code))
            if digits.len() == 4 && (bare || label == "err" || code >> 8 == 0x1b) =>
        {
            Some(of_error(
                "OpenSM error",
                ErrCode(code).to_string(),
                Logged::Sm(ErrCode(code), None),
            ))
        }
        ("err" | "status" | "mgid", _) | ("", Some(_)) if bare => None,
        _ => ComponentMask::new(number).map(of_mask),
    }
}

/// The twenty bytes that `ip maddr` prints.
fn link_address(text: &str) -> Option<Mgid> {
    let bytes: Option<Vec<u8>> =
        text.split(':').map(|byte| u8::from_str_radix(byte, 16).ok()).collect();
    Mgid::from_link_address(&bytes?)
}

fn decoded(kind: &str, facts: impl IntoIterator<Item = (&'static str, Option<String>)>) -> Decoded {
    let known = facts.into_iter().filter_map(|(name, value)| Some((name, value?)));
    Decoded { facts: [("kind", kind.to_owned())].into_iter().chain(known).collect(), cause: None }
}

fn of_mgid(mgid: Mgid) -> Decoded {
    let address = mgid.likely_address();
    let usage = match address {
        _ if mgid.is_broadcast() => Some("the broadcast group, without which IPoIB has no carrier"),
        Some(address) => well_known_name(address),
        None => Some("not IP: an RDMA program's own group"),
    };
    let partition = mgid.is_ipoib().then(|| match mgid.pkey() {
        PKey(0) => "that of its definition in partitions.conf".into(),
        pkey if pkey.is_full() => partition_name(pkey),
        pkey => format!(
            "{}, but with no full-member bit, so OpenSM will not create it",
            partition_name(pkey)
        ),
    });
    let facts = [
        ("mgid", Some(mgid.to_string())),
        ("address", address.map(|address| address.to_string())),
        ("use", usage.map(Into::into)),
        ("pkey", mgid.is_ipoib().then(|| mgid.pkey().to_string())),
        ("partition", partition),
        ("scope", Some(mgid.scope().to_string())),
        (
            "note",
            address
                .filter(IpAddr::is_ipv6)
                .map(|_| "the MGID drops an IPv6 group's first 48 bits, so ff02 is a guess".into()),
        ),
    ];
    decoded("MGID", facts)
}

fn of_address(address: IpAddr) -> Decoded {
    let mgid = Mgid::for_address(address, Mgid::broadcast_of(PKey(0xffff)));
    let facts = [
        ("address", Some(address.to_string())),
        ("use", well_known_name(address).map(Into::into)),
        ("mgid", Some(mgid.to_string())),
        ("note", Some("that is on the default partition; on another, its P_Key with the top bit set replaces ffff".into())),
    ];
    decoded("group address", facts)
}

fn of_mask(mask: ComponentMask) -> Decoded {
    let lacks = mask.lacks_to_create();
    let creates = match lacks.is_empty() {
        true => "yes".into(),
        false => format!("no: it lacks {}, so a missing group gives ERR 1B11", listed(&lacks)),
    };
    let facts = [
        ("mask", Some(mask.to_string())),
        ("fields", Some(mask.fields().join(", "))),
        ("creates", Some(creates)),
        ("sender", mask.usual_sender().map(Into::into)),
    ];
    decoded("component mask", facts)
}

fn of_sa_status(status: SaStatus) -> Decoded {
    decoded("SA status", [("meaning", Some(status.to_string()))])
}

fn of_error(kind: &str, value: String, logged: Logged) -> Decoded {
    Decoded { cause: Some(logged.explain(None)), ..decoded(kind, [("value", Some(value))]) }
}
