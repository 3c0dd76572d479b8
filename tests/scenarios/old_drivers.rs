//! Before Linux 5.12 a driver that meets a new SM takes it to lack SendOnlyFullMember.

use ibmcast_lab::*;

use crate::support::*;

#[test]
#[ignore = "needs the lab: make test"]
fn after_a_new_sm_no_mlid_leaks_and_the_sm_is_not_blamed() {
    let lab = Lab::start();
    let agent = lab.host(1).agent(&pin("ib1", NTP, "sendonly"));
    lab.sm.restart();
    sleep(secs(10));

    lab.host(1).send("239.70.0.1").gap(millis(5)).spray(50);
    lab.host(1).send(NTP).burst(1);
    sleep(secs(1));
    let left = || (1..=50).filter_map(|last| lab.sa.group(mgid(&format!("239.70.0.{last}"))));
    assert_eq!(left().count(), 50);
    sleep(secs(600));

    assert_eq!((left().count(), lab.sa.members(mgid(NTP)).len()), (0, 1));
    let log = agent.log();
    assert!(!log.contains("no-sendonly-joins") && !log.contains("repaired"), "{log}");
}
