//! `ping` on several hosts at once.

use std::thread;
use std::time::Duration;

use ibmcast_lab::*;
use serde_json::Value;

use crate::doctor_support::{ibmcast, json};
use crate::support::*;

/// Runs the same command without root on each host, starting each `stagger` after the one before.
fn ping_on(lab: &Lab, hosts: usize, stagger: Duration, arguments: &str) -> Vec<Output> {
    let run = |host: Host| {
        sleep(stagger * host.index() as u32);
        host.try_run(&format!(
            "setpriv --reuid={} ibmcast ping {} {arguments}",
            uid::ALICE,
            host.interface()
        ))
    };
    thread::scope(|scope| {
        let running: Vec<_> = (0..hosts)
            .map(|index| lab.host(index))
            .map(|host| scope.spawn(move || run(host)))
            .collect();
        running.into_iter().map(|thread| thread.join().unwrap()).collect()
    })
}

fn peers(output: &Output) -> Vec<Value> {
    items(&json(output)["peers"]).to_vec()
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_two_hosts_that_cannot_hear_each_other_are_found() {
    let lab = Lab::start();
    lab.fabric.cut_multicast_between(&[1, 3]);

    let outputs =
        ping_on(&lab, 4, secs(2), &format!("{GROUP} 10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4 --json"));

    for (host, output) in outputs.iter().enumerate() {
        assert_eq!(peers(output).len(), 3);
        for peer in peers(output) {
            let cut = matches!(
                (host, peer["address"].as_str().unwrap()),
                (1, "10.0.0.4") | (3, "10.0.0.2")
            );
            let lost = (peer["multicast"]["lost"].as_u64(), peer["unicast"]["lost"].as_u64());
            assert_eq!(lost, (Some(if cut { 20 } else { 0 }), Some(0)), "host {host}: {peer}");
            assert_eq!(peer["cause"]["code"] == "multicast-unheard", cut, "{peer}");
        }
        assert_eq!(output.code, Some(i32::from(host % 2 == 1)));
    }
    assert!(ibmcast(lab.host(1), "doctor").success(), "membership does not prove delivery");
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_slow_join_is_a_delay_and_not_loss() {
    let lab = Lab::builder().hosts(2).start();
    assert!(lab.host(0).ping(lab.host(1).ipv6()));
    lab.fabric.delay_switch_programming(millis(450));

    let outputs = ping_on(&lab, 2, millis(20), "ff02::1:77 fd00::1 fd00::2 --json");

    let peer = &peers(&outputs[0])[0];
    assert!(outputs[0].success() && peer["cause"]["code"] == "slow-start", "{outputs:?}");
    assert!(peer["multicast"]["lost"] == 0 && peer["lost_at_start"].as_u64() > Some(0), "{peer}");
    assert!(peer["first_packet_delay_ms"].as_f64() > Some(300.0), "{peer}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn ping_ends_by_itself_when_a_peer_never_starts() {
    let lab = Lab::start();
    let start = now();

    let outputs =
        ping_on(&lab, 2, secs(1), &format!("{GROUP} 10.0.0.1 10.0.0.2 10.0.0.3 --wait 2s"));

    assert!(now() - start < secs(8));
    println!("{}", outputs[0].stdout);
    for output in outputs {
        assert_eq!(output.code, Some(1));
        assert!(output.stdout.contains("10.0.0.3: no probe arrived"), "{output:?}");
        assert_eq!(output.stdout.matches(" 0% (0 of 20)").count(), 2, "{output:?}");
    }
}
