//! Names for the groups that turn up on clusters.

use std::net::IpAddr;

/// What a group address is commonly used for, such as "NTP".
pub fn well_known_name(address: IpAddr) -> Option<&'static str> {
    Some(match address {
        IpAddr::V4(v4) => match v4.octets() {
            [224, 0, 0, 1] => "all hosts",
            [224, 0, 0, 2] => "all routers",
            [224, 0, 0, 5 | 6] => "OSPF",
            [224, 0, 0, 9] => "RIP",
            [224, 0, 0, 13] => "PIM",
            [224, 0, 0, 18] => "VRRP",
            [224, 0, 0, 22] => "IGMP",
            [224, 0, 0, 107] | [224, 0, 1, 129..=132] => "PTP",
            [224, 0, 0, 251] => "mDNS",
            [224, 0, 0, 252] => "LLMNR",
            [224, 0, 1, 1] => "NTP",
            [239, 2, 11, 71] => "Ganglia",
            [239, 255, 255, 250] => "SSDP",
            [239, 255, 255, 253] => "SLP",
            _ => return None,
        },
        IpAddr::V6(v6) => match v6.segments() {
            [0xff02, 0, 0, 0, 0, 1, 0xff00..=0xffff, _] => "neighbour discovery",
            [0xff02 | 0xff05, 0, 0, 0, 0, 0, 1, 2] | [0xff05, 0, 0, 0, 0, 0, 1, 3] => "DHCPv6",
            [0xff02, 0, 0, 0, 0, 0, 1, 3] => "LLMNR",
            [0xff00..=0xff0f, 0, 0, 0, 0, 0, 0, group] => match group {
                0x1 => "all nodes",
                0x2 => "all routers",
                0x5 | 0x6 => "OSPF",
                0x9 => "RIP",
                0xc => "SSDP",
                0xd => "PIM",
                0x12 => "VRRP",
                0x16 => "MLD",
                0x6b | 0x181..=0x184 => "PTP",
                0xfb => "mDNS",
                0x101 => "NTP",
                _ => return None,
            },
            _ => return None,
        },
    })
}
