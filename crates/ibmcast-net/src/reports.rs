//! Reading IGMP and MLD reports for the groups that a receiver has left.

use std::net::IpAddr;

const IGMP_V2_LEAVE: u8 = 0x17;
const IGMP_V3_REPORT: u8 = 0x22;
const MLD_V1_DONE: u8 = 132;
const MLD_V2_REPORT: u8 = 143;
const CHANGE_TO_INCLUDE: u8 = 3;
const BLOCK_OLD_SOURCES: u8 = 6;

/// The groups that this IP packet may announce the end of. Answers to queries name none.
pub fn groups_left(ip: &[u8]) -> Vec<IpAddr> {
    let groups = match ip.first() {
        Some(first) if first >> 4 == 6 => mld(ip),
        Some(first) => ip.get(usize::from(first & 0xf) * 4..).and_then(igmp),
        None => None,
    };
    groups.unwrap_or_default()
}

fn igmp(message: &[u8]) -> Option<Vec<IpAddr>> {
    match *message.first()? {
        IGMP_V2_LEAVE => Some(vec![address::<4>(message.get(4..)?)?]),
        IGMP_V3_REPORT => Some(records::<4>(message.get(8..)?)),
        _ => None,
    }
}

fn mld(ip: &[u8]) -> Option<Vec<IpAddr>> {
    let hop_by_hop = if *ip.get(6)? == 0 { (usize::from(*ip.get(41)?) + 1) * 8 } else { 0 };
    let message = ip.get(40 + hop_by_hop..)?;
    match *message.first()? {
        MLD_V1_DONE => Some(vec![address::<16>(message.get(8..)?)?]),
        MLD_V2_REPORT => Some(records::<16>(message.get(8..)?)),
        _ => None,
    }
}

fn address<const N: usize>(bytes: &[u8]) -> Option<IpAddr>
where
    IpAddr: From<[u8; N]>,
{
    bytes.first_chunk::<N>().map(|octets| IpAddr::from(*octets))
}

/// IGMPv3 and MLDv2 records differ only in the size of an address.
fn records<const N: usize>(mut bytes: &[u8]) -> Vec<IpAddr>
where
    IpAddr: From<[u8; N]>,
{
    let mut left = Vec::new();
    while let Some((&[kind, extra_words, high, low], rest)) = bytes.split_first_chunk() {
        if matches!(kind, CHANGE_TO_INCLUDE | BLOCK_OLD_SOURCES) {
            left.extend(address::<N>(rest));
        }
        let sources = usize::from(u16::from_be_bytes([high, low]));
        bytes = rest.get(N * (1 + sources) + usize::from(extra_words) * 4..).unwrap_or_default();
    }
    left
}

#[cfg(test)]
mod tests {
    use super::*;

    fn igmp_v3() -> Vec<u8> {
        let mut packet = vec![0x46];
        packet.resize(24, 0);
        packet.extend([IGMP_V3_REPORT, 0, 0, 0, 0, 0, 0, 3]);
        packet.extend([5, 0, 0, 1, 239, 1, 1, 1, 10, 0, 0, 9]);
        packet.extend([CHANGE_TO_INCLUDE, 0, 0, 0, 239, 2, 2, 2]);
        packet.extend([4, 0, 0, 0, 239, 3, 3, 3]);
        packet
    }

    #[test]
    fn only_the_leave_among_igmp_records_counts() {
        assert_eq!(groups_left(&igmp_v3()), [IpAddr::from([239, 2, 2, 2])]);
    }

    #[test]
    fn an_mld_leave_is_found_behind_its_router_alert() {
        let group = std::net::Ipv6Addr::new(0xff05, 0, 0, 0, 0, 0, 1, 3);
        let mut packet = vec![0x60];
        packet.resize(40, 0);
        packet.extend([58, 0, 5, 2, 0, 0, 1, 0]);
        packet.extend([MLD_V2_REPORT, 0, 0, 0, 0, 0, 0, 1, CHANGE_TO_INCLUDE, 0, 0, 0]);
        packet.extend(group.octets());
        assert_eq!(groups_left(&packet), [IpAddr::from(group)]);
    }

    #[test]
    fn a_report_cut_before_its_leave_names_nothing() {
        let packet = igmp_v3();
        for length in 0..52 {
            assert!(groups_left(&packet[..length]).is_empty(), "at {length}");
        }
    }
}
