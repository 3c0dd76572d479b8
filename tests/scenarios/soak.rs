//! Long runs that must leave nothing behind. `make soak` runs them.

use ibmcast_lab::join_state::SENDONLY_FULL;
use ibmcast_lab::*;

use crate::support::*;

/// Descriptors, entries in the gate's maps, and memory other than code.
fn footprint(agent: &Agent) -> (usize, usize, u64) {
    (agent.descriptor_count(), bpf_map_entries(agent.pid()), agent.private_bytes())
}

#[track_caller]
fn assert_no_growth(agent: &Agent, warm: (usize, usize, u64)) {
    let end = footprint(agent);
    println!("{warm:?} became {end:?}");
    assert!(
        end.0 == warm.0 && end.1 <= warm.1 && end.2 <= warm.2 + (256 << 10),
        "{warm:?} became {end:?}"
    );
}

fn quiet_agent(lab: &Lab, settings: &str) -> Agent {
    // Router solicitations would come and go in the gate's maps.
    lab.host(1).sysctl("net.ipv6.conf.all.disable_ipv6", "1");
    lab.host(1).agent(settings)
}

#[test]
#[ignore = "needs the lab: make soak"]
fn ten_thousand_groups_come_and_go() {
    let lab = Lab::start();
    let agent = quiet_agent(&lab, "sendonly_idle_timeout = \"10s\"");
    let mut warm = None;
    for round in 0..27 {
        let first = format!("239.{}.0.1", 130 + round);
        lab.host(1).send(&first).gap(millis(1)).spray(400);
        sleep(secs(1));
        assert!(lab.sa.mlids().len() > 400 && bpf_map_entries(agent.pid()) > 800);
        sleep(secs(115));
        assert!(lab.sa.mlids().len() < 20);
        lab.wire();
        if round == 1 {
            warm = Some(footprint(&agent));
        }
    }
    assert_no_growth(&agent, warm.unwrap());
    assert_eq!(lab.sm.errors(), NO_ERRORS);
}

#[test]
#[ignore = "needs the lab: make soak"]
fn two_hundred_interfaces_come_and_go() {
    let lab = Lab::builder()
        .partitions("Default=0x7fff, ipoib : ALL=full ;\nBlue=0x0001, ipoib : ALL=full ;")
        .start();
    let agent =
        quiet_agent(&lab, &(pin("ib1.*", NTP, "sendonly") + &pin("ib1.*", GROUP_V6, "full")));
    let mut warm = None;
    for round in 0..210 {
        lab.host(1).run("ip link add link ib1 name ib1.8001 type ipoib pkey 0x8001 && ip address add 10.0.1.2/24 dev ib1.8001 && ip link set ib1.8001 up");
        await_state(&lab, 1, mgid_in(0x8001, NTP), SENDONLY_FULL, secs(3));
        lab.host(1).send(GROUP).on("ib1.8001").spray(5);
        lab.host(1).ip("link delete ib1.8001");
        await_state(&lab, 1, mgid_in(0x8001, NTP), 0, secs(1));
        if round == 9 {
            sleep(secs(10));
            warm = Some(footprint(&agent));
        }
    }
    sleep(secs(10));
    assert_no_growth(&agent, warm.unwrap());
    assert!(lab.sa.memberships(1).iter().all(|record| record.pkey == 0xffff));
}
