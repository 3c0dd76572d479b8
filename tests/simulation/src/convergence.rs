//! How things must stand once nothing has happened for long enough.

use std::collections::BTreeMap;
use std::time::Duration;

use ibmcast_core::settings::Join;
use ibmcast_core::status::{GroupState, Role};
use ibmcast_proto::Mgid;

use crate::node::INDEX;
use crate::sm::{FULL, SENDONLY};
use crate::step::Step;
use crate::world::{LOCAL, World};

impl World {
    /// The SA has the receivers and pins and no more, nothing waits, and a stop leaves the pins.
    pub fn check_convergence(&mut self) {
        let status = self.status();
        let groups = || status.interfaces.iter().flat_map(|interface| &interface.groups);
        let beyond_repair = groups().filter(|group| {
            group
                .why
                .as_ref()
                .is_some_and(|why| ["mlid-changed", "no-member"].contains(&&*why.code))
        });
        // Nor is anything owed to the receivers of an interface that is left to the kernel.
        let unmanaged = self.netdevs.iter().filter(|(index, _)| self.enforced(**index).is_none());
        let unmanaged = unmanaged.flat_map(|(_, netdev)| &netdev.receivers).copied();
        let beyond_repair: Vec<_> =
            beyond_repair.map(|group| group.mgid).chain(unmanaged).collect();
        self.check_records(&beyond_repair);
        for group in groups() {
            let waits = group.state == GroupState::Pending || group.roles.contains(&Role::Sender);
            assert!(!waits, "convergence: something still waits: {group:?}");
        }
        assert!(status.ports.iter().all(|port| port.backlog == 0), "convergence: requests wait");
        let mut levels = status.interfaces.iter().map(|interface| interface.mlids_in_use);
        assert!(levels.all(|level| level.is_none()), "convergence: `mlids_in_use` is stuck");
        let gate = &self.daemon.as_ref().expect("a daemon").gate;
        assert!(!gate.has_rules(), "convergence: the gate still has rules");

        let before = self.ledger.wake_ups;
        self.run_for(Duration::from_secs(600));
        let interval = self.resolved[&INDEX].audit_interval;
        let audits = interval.map_or(0, |interval| 1200 / interval.as_secs());
        let wake_ups = (self.ledger.wake_ups - before) as u64;
        assert!(wake_ups <= 3 * audits + 30, "rule 5: wake-ups in ten idle minutes: {wake_ups}");

        self.apply(&Step::Terminate).run_for(Duration::from_secs(10));
        self.check_records(&beyond_repair);
    }

    fn check_records(&self, beyond_repair: &[Mgid]) {
        let mut expected: BTreeMap<Mgid, u8> = BTreeMap::new();
        for (mgid, join) in self.pins() {
            let held = self.sm.has_sendonly && !(mgid.is_ipoib() && self.is_hidden_by_holds(mgid));
            let bits = if join == Join::Sendonly && held { SENDONLY } else { FULL };
            expected.entry(mgid).and_modify(|other| *other = bits.min(*other)).or_insert(bits);
        }
        for netdev in self.netdevs.values() {
            let received = netdev.receivers.iter().chain([&netdev.link.broadcast]);
            expected.extend(received.map(|mgid| (*mgid, FULL)));
        }
        let at_the_sa = self.sm.memberships(LOCAL).map(|(mgid, _)| mgid);
        for mgid in
            at_the_sa.chain(expected.keys().copied()).filter(|mgid| !beyond_repair.contains(mgid))
        {
            let wanted = expected.get(&mgid).copied().unwrap_or(0);
            let actual = self.sm.join_state(LOCAL, mgid);
            // A record whose answer the kernel gave up on is left by the kernel alone as well.
            let excused = self.ledger.was_unanswered(mgid) && (actual != 0 || wanted == 0);
            assert!(
                actual == wanted || excused,
                "convergence: wrong JoinState: {mgid} has {actual}, not {wanted}"
            );
        }
    }
}
