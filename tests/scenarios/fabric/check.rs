//! `fabric check`.

use ibmcast_lab::join_state::{FULL, SENDONLY_FULL};
use serde_json::json;

use super::*;
use crate::support::GROUP;

#[test]
#[ignore = "needs the lab: make test"]
fn a_corrupt_entry_is_named_with_the_nodes_that_it_cuts_off() {
    // Hosts 1 and 5 share a leaf.
    let lab = Lab::builder().hosts(6).tree(Tree::Bare).start();
    let receivers = [1, 2, 5].map(|host| (host, lab.host(host).listen(GROUP)));
    let members = [1, 2, 3, 5];
    lab.host(3).send(GROUP).burst(1);
    sleep(secs(1));
    let mlid = lab.sa.group(mgid(GROUP)).unwrap().mlid;

    let sound = report(lab.host(4), "check");
    assert_eq!(
        json!([sound["switches"], sound["broken"], sound["unproven"], sound["findings"]]),
        json!([5, 0, 0, []])
    );
    assert_eq!(report(lab.host(4), &format!("check {GROUP}"))["proven"], 1);
    assert!(fabric(lab.host(4), "check").success());

    for (hop, switch, port) in [
        (Hop::DownToLeafOf(1), "simib spine", 2),
        (Hop::UpFromLeafOf(3), "simib leaf 3", 254),
        (Hop::ToAdapter(5), "simib leaf 1", 2),
    ] {
        lab.fabric.corrupt_forwarding(mlid, hop);
        // Who really misses whose packets.
        let (mut cut_off, mut unheard) = (Vec::new(), Vec::new());
        for sender in members {
            receivers.iter().for_each(|(_, receiver)| _ = receiver.take_tally());
            lab.host(sender).send(GROUP).burst(1);
            sleep(millis(100));
            for (host, _) in
                receivers.iter().filter(|(host, it)| *host != sender && it.tally().received == 0)
            {
                cut_off.push(format!("simib host {host}"));
                unheard.push(format!("simib host {sender}"));
            }
        }
        for names in [&mut cut_off, &mut unheard] {
            names.sort();
            names.dedup();
        }

        let mut found = report(lab.host(4), "check");
        found["breaks"][0].as_object_mut().unwrap().remove("lid");
        let groups = [mgid(GROUP)];
        assert_eq!(
            found["breaks"],
            json!([{ "switch": switch, "port": port, "groups": groups, "cut_off": cut_off, "unheard": unheard }])
        );
        let text = fabric(lab.host(4), &format!("check {GROUP} {}", key()));
        assert!(
            text.code == Some(1)
                && text.stdout.contains(&format!("port {port}: does not forward {GROUP}"))
        );

        lab.fabric.stop_corrupting_forwarding();
        lab.sm.reload();
        sleep(secs(1));
    }
    assert!(fabric(lab.host(4), "check").success());
}

#[test]
#[ignore = "needs the lab: make test"]
fn switches_that_only_lag_behind_a_join_are_not_blamed() {
    let lab = Lab::start();
    join(&lab, 2, GROUP, FULL);
    sleep(secs(1));
    // Below OpenSM's timeout for an SMP.
    lab.fabric.delay_switch_programming(millis(150));
    join(&lab, 3, GROUP, SENDONLY_FULL);

    let start = now();
    let found = report(lab.host(1), &format!("check {GROUP}"));

    assert_eq!((codes(&found), &found["proven"]), (vec![], &json!(1)));
    assert!(now() - start > secs(2), "it never saw the lag");
}

#[test]
#[ignore = "needs the lab: make test"]
fn switches_that_do_not_answer_prove_nothing() {
    let lab = Lab::builder().tree(Tree::Bare).start();
    [1, 2].into_iter().for_each(|adapter| join(&lab, adapter, GROUP, FULL));

    lab.fabric.ignore_smps_at(&[4]);
    let found = report(lab.host(1), "check");
    assert_eq!(
        (codes(&found), &found["proven"], &found["broken"]),
        (vec!["switch-silent"], &json!(1), &json!(0))
    );
    assert!(found["findings"][0]["place"].as_str().unwrap().starts_with("simib leaf 3"));

    lab.fabric.ignore_smps_at(&[0, 1, 2, 3, 4]);
    let output = fabric(lab.host(1), "check");
    assert!(output.code == Some(1) && output.stdout.contains("the nearest switch answers none"));
}

#[test]
#[ignore = "needs the lab: make test"]
fn switches_that_want_an_m_key_get_no_smp() {
    let options = "m_key 0x1234\nm_key_protection_level 2\nsweep_interval 0";
    let lab = Lab::builder().sm_options(options).start();
    settle();
    let smps = lab.fabric.smps();

    let output = fabric(lab.host(1), "check");

    assert!(output.code == Some(1) && output.stdout.contains("only with the SM's M_Key"));
    assert_eq!(lab.fabric.smps(), smps);
    assert!(fabric(lab.host(1), "groups").success());
}
