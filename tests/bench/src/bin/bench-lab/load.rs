//! What the SM and the node have to do.

use ibmcast_bench::*;
use ibmcast_lab::*;

use crate::{ALONE, LISTENER, WITH_AGENT, fresh_group, pins};

const TRIALS: usize = 3;

pub(crate) fn refused_groups() {
    heading("20 groups that the SA refuses for lack of MLIDs, sent to for 30 s", "kernel alone");
    let lab = Lab::start();
    let _filler = lab.host(0).send("239.20.0.1").groups(1100).flow(millis(10));
    sleep(secs(15));
    let measure = |settings: Option<&str>| {
        let (mut requests, mut errors) = (Samples::default(), Samples::default());
        for trial in 0..TRIALS {
            let host = if settings.is_some() { WITH_AGENT } else { ALONE };
            let _agent = settings.map(|settings| lab.host(host).agent(settings));
            let first = format!("239.21.{trial}.1");
            let since = now();
            let flow = lab.host(host).send(&first).groups(20).flow(millis(4));
            sleep(secs(30));
            drop(flow);
            let ours = |message: &&SaMessage| message.record.mgid.octets()[12..14] == [15, 21];
            let wire = lab.wire().of(host).since(since);
            requests.0.push(wire.requests().iter().filter(ours).count() as f64);
            // OpenSM logs one line for each refusal of this kind, and names no port in it.
            let refusals = wire
                .answers()
                .iter()
                .filter(ours)
                .filter(|answer| answer.status == status::NO_RESOURCES)
                .count();
            errors.0.push(refusals as f64);
        }
        (requests, errors)
    };
    let alone = measure(None);
    for policy in [1, 0] {
        let ours = measure(Some(&format!("create_sendonly_mcast_groups = {policy}")));
        compare(&format!("policy {policy}: requests"), &alone.0, &ours.0);
        compare(&format!("policy {policy}: error lines"), &alone.1, &ours.1);
    }
}

pub(crate) fn slow_sender() {
    heading("A sender that speaks every 100 s, ten times", "kernel alone");
    let lab = Lab::start();
    let _agent = lab.host(WITH_AGENT).agent("");
    let senders = [ALONE, WITH_AGENT].map(|host| {
        let groups: Vec<_> = (0..TRIALS).map(|_| fresh_group()).collect();
        let flows: Vec<_> = groups
            .iter()
            .map(|group| lab.host(host).send(group).gap(secs(100)).start_burst(10))
            .collect();
        (groups, flows)
    });
    sleep(secs(901));
    for (label, method) in [("joins", Method::Set), ("leaves", Method::Delete)] {
        let [alone, ours] = senders.each_ref().map(|(groups, _)| {
            Samples::of(TRIALS, |trial| {
                lab.wire().about(mgid(&groups[trial])).messages(method).len() as f64
            })
        });
        compare(label, &alone, &ours);
    }
}

pub(crate) fn many_pins() {
    heading("250 pins at start, SA delay 50 ms", "one at a time");
    let lab = Lab::start();
    lab.fabric.delay_sa(millis(50));
    let (mut serial, mut ours) = (Samples::default(), Samples::default());
    for _ in 0..TRIALS {
        let groups: Vec<_> = (0..250).map(|_| fresh_group()).collect();
        let since = now();
        let mut agent = lab.host(WITH_AGENT).agent(&pins(groups.clone()));
        let wire = lab.wire().of(WITH_AGENT).since(since);
        let (first, last) =
            (wire.requests()[0].time, wire.messages(Method::Set).last().expect("a join").time);
        ours.0.push(ms(last + millis(50) - first));
        agent.terminate();
        serial.0.push(time(|| {
            for group in &groups {
                let record = Record::new(mgid(group), ALONE, join_state::SENDONLY_FULL);
                lab.sa.request(ALONE, Method::Set, mask::KERNEL, record).expect("an answer");
            }
        }));
    }
    compare("ms from the first request to the last answer", &serial, &ours);
}

pub(crate) fn sm_restart() {
    heading("A flow of 5000 datagrams a second across an SM restart", "kernel alone");
    let lab = Lab::start();
    // One host plays both parts, since the SM tells the hosts one after another.
    let lost = |settings: Option<&str>| {
        let _agent = settings.map(|settings| lab.host(WITH_AGENT).agent(settings));
        let group = fresh_group();
        let receiver = lab.host(LISTENER).listen(&group);
        Samples::of(5, |round| {
            ms(lab.outage_of_an_sm_restart(WITH_AGENT, &group, &receiver, round as u64, secs(30)))
        })
    };
    let alone = lost(None);
    for policy in [1, 0] {
        let ours = lost(Some(&format!("create_sendonly_mcast_groups = {policy}")));
        compare(&format!("policy {policy}: milliseconds of it lost"), &alone, &ours);
    }
}

pub(crate) fn late_rejoins() {
    heading("Of 200 calls to join again, those that take the driver a second try", "kernel alone");
    let lab = Lab::start();
    let agent = lab.host(WITH_AGENT).agent(&pins([fresh_group()]));
    agent.schedule_as_its_unit_does();
    let [alone, ours] =
        lab.late_rejoins([ALONE, WITH_AGENT], 200).map(|late| Samples(vec![late as f64]));
    compare("late rejoins", &alone, &ours);
}

pub(crate) fn idle() {
    heading("Idle, with 10 open flows and 100 pins", "");
    let lab = Lab::start();
    let agent = lab.host(WITH_AGENT).agent(&pins((0..100).map(|_| fresh_group())));
    let _flows: Vec<_> =
        (0..10).map(|_| lab.host(WITH_AGENT).send(&fresh_group()).flow(secs(2))).collect();
    sleep(secs(120));
    let per_minute = Samples::of(TRIALS, |_| {
        let before = wake_ups(agent.pid());
        sleep(secs(600));
        (wake_ups(agent.pid()) - before) as f64 / 10.0
    });
    figure("wake-ups a minute", per_minute);
    figure("resident MiB", Samples(vec![agent.resident_bytes() as f64 / f64::from(1 << 20)]));
}
