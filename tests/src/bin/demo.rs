//! `make demo`: the kernel alone, and then with the agent. Every figure is measured as it runs.

use ibmcast_lab::*;

const NTP: &str = "224.0.1.1";
const JOIN_EXISTING: &str = "create_sendonly_mcast_groups = 0\n";

fn main() {
    println!("Four hosts run Linux's IPoIB driver against OpenSM, on an emulated fabric.");
    let lab = Lab::start();
    old_kernels_flood(&lab);
    each_policy(&lab);
    drop(lab);
    first_burst();
    println!(
        "\n4. One unprivileged process sends to 1500 groups; then two other hosts try a new one."
    );
    for with_agent in [false, true] {
        spray(with_agent);
    }
}

fn row(label: &str, finding: impl std::fmt::Display) {
    println!("   {label:<34}{finding}");
}

fn old_kernels_flood(lab: &Lab) {
    println!("\n1. Host 3 joins NTP's group 100 times, as FreeBSD and Linux before 4.3 do.");
    let flood = || {
        let before = lab.sm.errors().len();
        for _ in 0..100 {
            if lab.sa.join(3, mgid(NTP), join_state::FULL, mask::OLD_KERNEL) == status::OK {
                lab.sa.leave(3, mgid(NTP), join_state::FULL);
            }
        }
        let errors = lab.sm.errors().split_off(before);
        format!(
            "{} ERR 1B11 lines in opensm.log",
            errors.iter().filter(|line| line.contains("1B11")).count()
        )
    };
    row("kernel alone", flood());
    let _agent = lab.host(1).agent(&format!("[[pin]]\ninterface = \"ib1\"\ngroup = \"{NTP}\""));
    row("one pin on host 1", flood());
}

fn each_policy(lab: &Lab) {
    println!("\n2. Host 1 sends to a group that nobody listens to; then host 2 starts listening.");
    let cases = [
        ("kernel alone", None, "239.2.0.1"),
        ("create_sendonly_mcast_groups = 1", Some(""), "239.2.0.2"),
        ("create_sendonly_mcast_groups = 0", Some(JOIN_EXISTING), NTP),
    ];
    for (label, settings, group) in cases {
        let agent = settings.map(|settings| lab.host(1).agent(settings));
        let _flow = lab.host(1).send(group).uid(uid::ALICE).flow(millis(50));
        sleep(secs(2));
        let created = if lab.sa.group(mgid(group)).is_some() { "created" } else { "not created" };
        let since = now();
        let receiver = lab.host(2).start_listening("ib2", group);
        let waited = receiver.wait_for(1, secs(10)).last_arrival.unwrap_or(since) - since;
        row(label, format!("{created}; the listener hears it after {} ms", waited.as_millis()));
        if let Some(agent) = agent.filter(|_| group == NTP) {
            let log = agent.log();
            for line in log
                .lines()
                .filter_map(|line| line.split_once("INFO "))
                .filter(|(_, text)| text.contains(NTP))
            {
                println!("     log: {}", line.1);
            }
        }
    }
}

fn first_burst() {
    println!("\n3. On a fabric of 648 hosts, host 1 sends a first burst of 1000 datagrams.");
    let lab = Lab::builder().tree(Tree::Hosts648).start();
    for (label, with_agent, group) in
        [("kernel alone", false, "239.3.0.1"), ("with ibmcast", true, "239.3.0.2")]
    {
        let _agent = with_agent.then(|| lab.host(1).agent(""));
        let receiver = lab.host(2).listen(group);
        sleep(secs(1));
        lab.host(1).send(group).on_own_processor().burst(1000);
        sleep(secs(1));
        let tally = receiver.tally();
        row(label, format!("{} arrive, {} out of order", tally.received, tally.reordered));
    }
}

fn spray(with_agent: bool) {
    let lab = Lab::start();
    let _agents = with_agent.then(|| [1, 2, 3].map(|host| lab.host(host).agent("")));
    lab.host(1).send("239.4.0.1").uid(uid::NOBODY).gap(millis(1)).spray(1500);
    sleep(secs(2));
    let free = Fabric::MLIDS - lab.sa.mlids().len();
    let receiver = lab.host(2).listen("239.5.0.1");
    lab.host(3).send("239.5.0.1").gap(millis(5)).burst(10);
    sleep(secs(1));
    let finding = format!(
        "{free} of {} MLIDs free; {} of 10 arrive",
        Fabric::MLIDS,
        receiver.tally().received
    );
    row(if with_agent { "with ibmcast" } else { "kernel alone" }, finding);
}
