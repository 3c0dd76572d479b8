//! What a change of SM costs a host, measured alike by scenarios and benchmarks.

use std::time::Duration;

use crate::{Lab, Method, Receiver, broadcast_mgid, eventually, millis, now, secs, sleep};

/// Spreads rounds over the kernel's tick, on which the driver's timing depends.
fn shift_phase(round: u64) {
    sleep(Duration::from_micros(round * 1370 % 4000));
}

impl Lab {
    /// Restarts the SM under a dense flow from the host, and gives how much of the flow the
    /// receiver missed. Returns after `rest`; agents need 30 s to hold their groups again.
    pub fn outage_of_an_sm_restart(
        &self,
        host: usize,
        group: &str,
        receiver: &Receiver,
        round: u64,
        rest: Duration,
    ) -> Duration {
        const GAP: Duration = Duration::from_micros(200);
        // The kernel alone can lose a group's first datagram, which is not the restart's doing.
        self.host(host).send(group).burst(1);
        sleep(millis(100));
        receiver.take_tally();
        // A sender that OpenSM held up would catch up in a burst, and lose all of that or none.
        let flow = self.host(host).send(group).on_own_processor().flow(GAP);
        sleep(millis(20));
        shift_phase(round);
        let restarted = now();
        self.sm.restart();
        // On the host's clock the new SM may take any time to reach the host.
        eventually(secs(30), "the driver rejoins", || {
            sleep(millis(50));
            let wire = self.wire().since(restarted).of(host).about(broadcast_mgid(0xffff));
            !wire.messages(Method::Set).is_empty()
        });
        receiver.wait_for(receiver.tally().received + 50, secs(30));
        let sent = flow.stop().sent;
        sleep(rest);
        GAP * (sent - receiver.take_tally().received) as u32
    }

    /// Tells each host `rounds` times to join again, and counts when its driver took over a second.
    /// They take turns, since the rate drifts with the state of the kernel's scheduler.
    pub fn late_rejoins(&self, hosts: [usize; 2], rounds: u64) -> [usize; 2] {
        let _flows = hosts.map(|host| self.host(host).send("239.8.1.1").flow(millis(700)));
        let ask = |host, round| {
            shift_phase(round);
            let asked = now();
            self.fabric.ask_to_reregister(host);
            // With the other host's turn, long enough for a second try.
            sleep(millis(1500));
            asked
        };
        let times: Vec<_> = (0..rounds).map(|round| hosts.map(|host| ask(host, round))).collect();
        [0, 1].map(|side| {
            let wire = self.wire().of(hosts[side]).about(broadcast_mgid(0xffff));
            let joins = wire.messages(Method::Set);
            let prompt = |at| joins.iter().any(|join| (at..at + secs(1)).contains(&join.time));
            times.iter().filter(|asked| !prompt(asked[side])).count()
        })
    }
}
