//! The fixes that `ping` gives.

use std::thread;

use ibmcast_lab::*;
use serde_json::Value;

use super::site::Site;
use super::trial::Subject::Group;
use super::trial::Trial;
use crate::doctor_support::{ibmcast, json};
use crate::support::*;

fn ping(site: &mut Site) -> Value {
    let run = |host: Host| {
        let arguments = format!("{GROUP} 10.0.0.1 10.0.0.2 --wait 2s --json");
        ibmcast(host, &format!("ping {} {arguments}", host.interface()))
    };
    let peer = site.peer_pings.then(|| site.lab.host(0));
    thread::scope(|scope| {
        scope.spawn(|| peer.map(run));
        json(&run(site.host()))
    })
}

pub(super) fn trials() -> Vec<Trial> {
    vec![
        Trial::new("peer-silent", ping, |site| site.peer_pings = false)
            .by_hand(|site| site.peer_pings = true)
            .changing(Group(mgid(GROUP))),
        Trial::new("slow-start", ping, |site| {
            assert!(site.host().ping(site.lab.host(0).ipv4()));
            site.lab.fabric.delay_switch_programming(millis(450));
        })
        .changing(Group(mgid(GROUP))),
    ]
}
