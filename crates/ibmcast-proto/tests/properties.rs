//! Round trips and arbitrary input, from a fixed seed.

use std::net::Ipv4Addr;

use ibmcast_proto::*;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

prop_compose! {
    fn mgids()(mut octets: [u8; 16]) -> Mgid {
        octets[0] = 0xff;
        Mgid::from_octets(octets).unwrap()
    }
}

prop_compose! {
    fn records()(
        mgid in mgids(), mlid in 0xc000..0xffff_u16, pkey: u16, qkey: u32, tclass: u8,
        flow_label in 0..1_u32 << 20, sl in 0..16_u8, mtu: u8, rate: u8, hop_limit: u8,
    ) -> GroupRecord {
        GroupRecord {
            mgid,
            mlid: Mlid::new(mlid).unwrap(),
            pkey: PKey(pkey).full(),
            attributes: GroupAttributes {
                qkey: QKey(qkey),
                tclass: TClass(tclass),
                flow_label: FlowLabel::new(flow_label).unwrap(),
                sl: Sl::new(sl).unwrap(),
                mtu: Mtu::from_code(mtu),
                rate: Rate::from_code(rate),
                hop_limit: HopLimit(hop_limit),
            },
        }
    }
}

fn join(record: GroupRecord) -> Request {
    Request::Join {
        mgid: record.mgid,
        pkey: record.pkey.base(),
        state: JoinState::Full,
        attributes: record.attributes,
        mlid: Some(record.mlid),
    }
}

/// The request turned round, as an SA that agrees with every field would answer.
fn echo(request: Request, transaction: u32) -> Vec<u8> {
    let mut mad = request.encode(transaction, Gid::from_octets([7; 16]));
    mad[3] = if mad[3] == 0x02 { 0x81 } else { mad[3] | 0x80 };
    mad.into()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(0x1b11),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_record_survives_the_wire(record in records(), transaction: u32) {
        let mad = echo(join(record), transaction);
        prop_assert_eq!(transaction_of(&mad), Some(transaction));
        prop_assert_eq!(join(record).decode_reply(&mad), Ok(Reply::Group(record)));
    }

    #[test]
    fn a_record_survives_json(record in records()) {
        let json = serde_json::to_string(&record).unwrap();
        prop_assert_eq!(serde_json::from_str::<GroupRecord>(&json).unwrap(), record);
    }

    #[test]
    fn an_ipv4_group_survives_its_mgid(bits in 0xe000_0000..=0xefff_ffff_u32, broadcast in mgids()) {
        let address = Ipv4Addr::from_bits(bits);
        let mgid = Mgid::for_address(address.into(), broadcast);
        prop_assert_eq!(mgid.ipv4_address(), Some(address));
        prop_assert_eq!(mgid.pkey(), broadcast.pkey());
    }

    #[test]
    fn a_damaged_reply_is_never_taken_for_another_group(
        record in records(),
        damage in vec((0..256_usize, any::<u8>()), 0..24),
        length in 0..=256_usize,
    ) {
        let (mgid, lid) = (record.mgid, Lid(1));
        for request in [
            join(record), Request::Group(mgid), Request::Membership(mgid), Request::Memberships,
            Request::Leave { mgid, state: JoinState::Full }, Request::Capabilities,
            Request::LinkFrom(lid), Request::Switch(lid), Request::SmActivity(lid),
        ] {
            let mut mad = echo(request, 1);
            for &(at, byte) in &damage {
                mad[at] = byte;
            }
            let reply = request.decode_reply(&mad[..length]);
            prop_assert!(length >= 56 || reply.is_err());
            if let Ok(Reply::Group(group)) = reply {
                prop_assert_eq!(group.mgid, mgid);
            }
        }
    }

    #[test]
    fn whatever_parses_is_displayed_as_the_same_value(text in "(0x)?[0-9]{0,4}(\\.5)? ?(Gb/s|k|.)?") {
        if let Ok(rate) = text.parse::<Rate>() {
            prop_assert_eq!(rate.to_string().parse(), Ok(rate));
        }
        if let Ok(mtu) = text.parse::<Mtu>() {
            prop_assert_eq!(mtu.to_string().parse(), Ok(mtu));
        }
        if let Ok(qkey) = text.parse::<QKey>() {
            prop_assert_eq!(qkey.to_string().parse(), Ok(qkey));
        }
    }
}
